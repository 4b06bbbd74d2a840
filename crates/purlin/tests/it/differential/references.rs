//! How references are spelled, and which instances they make wait for which.

use std::collections::BTreeSet;
use std::mem::discriminant;

use super::model::{Item, Key, Kind, Place, Reference, Repeat, Revision, Style};

pub(super) struct Resolved<'a> {
    pub text: String,
    target: &'a Item,
    /// What is read of a module.
    output: Option<&'a Item>,
    pick: Pick,
}

#[derive(Clone, Copy)]
enum Pick {
    All,
    Literal(Key),
    Own,
}

/// The usable references of `item` in one place.
pub(super) fn resolved<'a>(revision: &'a Revision, item: &Item, place: Place) -> Vec<Resolved<'a>> {
    let Some(holder) = revision.holder(item) else { return Vec::new() };
    let allowed = match place {
        Place::Value => item.kind != Kind::Call,
        Place::DependsOn => item.is_block() || item.kind == Kind::Output,
        Place::TriggersReplace | Place::ReplaceTriggeredBy => item.kind == Kind::Resource,
    };
    let references = item.references.iter().filter(|reference| allowed && reference.place == place);
    references.filter_map(|reference| resolve(revision, holder, reference)).collect()
}

fn resolve<'a>(
    revision: &'a Revision,
    holder: &Item,
    reference: &Reference,
) -> Option<Resolved<'a>> {
    let &Reference { place, style, choice, .. } = reference;
    let target = revision.visible(holder).find(|item| item.id == reference.target)?;
    let (repeat, keys) = (revision.repeat(target), revision.keys(target));
    let keyed = revision.has_keys(target);
    let same_kind = keyed && discriminant(&repeat) == discriminant(&revision.repeat(holder));
    let complete = revision.keys(holder).iter().all(|key| keys.contains(key));
    let pick = match (style, place) {
        (Style::OwnKey, Place::Value | Place::TriggersReplace) if same_kind => Pick::Own,
        (Style::OwnKey, Place::ReplaceTriggeredBy) if same_kind && complete => Pick::Own,
        (Style::Whole, _) => Pick::All,
        _ if keyed && !keys.is_empty() => Pick::Literal(keys[choice % keys.len()]),
        _ => Pick::All,
    };
    let name = target.address();
    let picked = match pick {
        Pick::All => name.clone(),
        Pick::Literal(key) => format!("{name}{key}"),
        Pick::Own => format!("{name}[{}]", own_key(repeat)?),
    };
    let outputs: Vec<_> =
        revision.children(Some(target.id)).filter(|item| item.kind == Kind::Output).collect();
    let mut output = None;
    let text = match (place, target.kind) {
        (Place::DependsOn, _) => target.is_block().then_some(picked)?,
        (Place::ReplaceTriggeredBy, Kind::Resource) if keys.is_empty() => return None,
        (Place::ReplaceTriggeredBy, Kind::Resource) if keyed && matches!(pick, Pick::All) => picked,
        (Place::ReplaceTriggeredBy, Kind::Resource) => {
            picked + ["", ".id", ".output", ".input"][choice / 3 % 4]
        }
        (Place::ReplaceTriggeredBy, _) => return None,
        (_, Kind::Local | Kind::Variable) => picked,
        _ => {
            let attribute = match target.kind {
                Kind::Resource => ["id", "id", "output.v", "input.v"][choice / 3 % 4],
                Kind::Data => "outputs.v",
                _ => &output.insert(*outputs.get(choice / 3 % outputs.len().max(1))?).name,
            };
            let follows = revision.leader(holder).is_some_and(|leader| leader.id == target.id);
            let plain = format!("{picked}.{attribute}");
            match (pick, repeat, choice / 12 % 4) {
                (Pick::Own, Repeat::ForEach(_), 1..) if follows => {
                    format!("each.value.{attribute}")
                }
                (Pick::Own, ..) if !complete => format!("try({plain}, \"none\")"),
                (_, Repeat::Enabled(_), 0) => format!("try({plain}, \"none\")"),
                (_, Repeat::Enabled(_), _) => format!("{name} != null ? {plain} : \"none\""),
                (Pick::All, _, 0) if keyed => format!("length({name})"),
                (Pick::All, Repeat::Count(_), 1..3) => {
                    format!("join(\",\", {name}[*].{attribute})")
                }
                (Pick::All, ..) if keyed => {
                    format!("join(\",\", [for x in {name} : x.{attribute}])")
                }
                _ => plain,
            }
        }
    };
    Some(Resolved { text, target, output, pick })
}

pub(super) fn own_key(repeat: Repeat) -> Option<&'static str> {
    match repeat {
        Repeat::Count(_) => Some("count.index"),
        Repeat::ForEach(_) => Some("each.key"),
        _ => None,
    }
}

/// A line for each resource instance: its address, then all those that it waits for, however
/// narrowly the program orders them.
pub(super) fn waits(revision: &Revision) -> String {
    let mut text = String::new();
    for item in revision.items.iter().filter(|item| is_resource(item)) {
        for keys in revision.instances(item) {
            let mut walk = Walk { revision, seen: BTreeSet::new(), found: Vec::new() };
            walk.instance(item, &keys);
            if walk.found.len() > 1 {
                text += &(walk.found.join(" ") + "\n");
            }
        }
    }
    text
}

fn is_resource(item: &Item) -> bool {
    matches!(item.kind, Kind::Resource | Kind::Data)
}

struct Walk<'a> {
    revision: &'a Revision,
    seen: BTreeSet<String>,
    found: Vec<String>,
}

impl Walk<'_> {
    fn instance(&mut self, item: &Item, keys: &[Key]) {
        let revision = self.revision;
        let address = revision.instance_address(item, keys);
        if !self.seen.insert(address.clone()) {
            return;
        }
        if is_resource(item) {
            self.found.push(address);
        }
        let module = &keys[..keys.len() - 1];
        if let Some(call) = revision.parent(item) {
            self.instance(call, module);
        }
        let holder_keys = if item.kind == Kind::Variable { module } else { keys };
        let Some((own, scope)) = holder_keys.split_last() else { return };
        let places =
            [Place::Value, Place::TriggersReplace, Place::DependsOn, Place::ReplaceTriggeredBy];
        for reference in places.into_iter().flat_map(|place| resolved(revision, item, place)) {
            let picked =
                revision.keys(reference.target).into_iter().filter(|key| match reference.pick {
                    Pick::All => true,
                    Pick::Literal(literal) => *key == literal,
                    Pick::Own => key == own,
                });
            for keys in picked.map(|key| [scope, &[key]].concat()) {
                match reference.output {
                    Some(output) => self.instance(output, &[&keys[..], &[Key::None]].concat()),
                    None => self.contents(reference.target, &keys),
                }
            }
        }
        if let (Some(leader), Key::Index(_)) = (revision.leader(item), own) {
            for key in revision.keys(leader) {
                self.instance(leader, &[scope, &[key]].concat());
            }
        }
    }

    /// An instance, and all the resources in it if it is a module's.
    fn contents(&mut self, item: &Item, keys: &[Key]) {
        self.instance(item, keys);
        for child in self.revision.children(Some(item.id)).filter(|child| child.is_block()) {
            for key in self.revision.keys(child) {
                self.contents(child, &[keys, &[key]].concat());
            }
        }
    }
}
