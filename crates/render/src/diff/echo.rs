//! Finds the unmarked copies of an object's secrets.
//!
//! Marks do not pass through a provider, so an attribute that it computes from a sensitive argument
//! comes back unmarked: `terraform_data.output`, `tags_all`, a URL with a password in it.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use purlin_model::Block;
use purlin_value::Type;
use rustc_hash::FxHashSet;

use super::node::{Form, Node, Sequence};

/// A shorter secret would turn up inside other strings by chance, so it must be the whole string.
const MIN_CONTAINED: usize = 6;
/// A shorter number would equal unrelated ones by chance.
const MIN_DIGITS: usize = 4;
/// Up to this many secrets are sought one by one, which beats building an automaton.
const MAX_SOUGHT_SINGLY: usize = 16;

/// Flags the copies in both versions of an object, and returns the secrets.
pub(super) fn hide<'a>(
    mut before: Option<&mut Node<'a>>,
    mut after: Option<&mut Node<'a>>,
    schema: Option<&Block>,
) -> Needles {
    if !before.iter().chain(&after).any(|side| holds_hidden(side)) {
        return Needles::default();
    }
    if let (Some(before), Some(after)) = (&mut before, &mut after) {
        hide_counterparts(before, after);
    }
    let mut secrets = FxHashSet::default();
    before.iter().chain(&after).for_each(|side| collect(side, false, &mut secrets));
    let needles = Needles::new(secrets);
    for side in before.into_iter().chain(after) {
        schema.inspect(|schema| hide_mirrors(side, schema));
        side.children_mut().for_each(|attribute| hide_matches(attribute, &needles));
    }
    needles
}

fn holds_hidden(node: &Node<'_>) -> bool {
    node.is_hidden() || node.children().any(holds_hidden)
}

/// A place that is sensitive in one version is hidden in both, so both of its values are secrets.
fn hide_counterparts(before: &mut Node<'_>, after: &mut Node<'_>) {
    if before.sensitive || after.sensitive {
        before.echo = true;
        after.echo = true;
        return;
    }
    match &mut before.form {
        Form::Fields(_, fields) => {
            for (key, before) in fields {
                if let Some(after) = after.field_mut(key) {
                    hide_counterparts(before, after);
                }
            }
        }
        Form::Items(Sequence::NestedList, items) => {
            items
                .iter_mut()
                .zip(after.children_mut())
                .for_each(|(before, after)| hide_counterparts(before, after));
        }
        _ => {}
    }
}

fn collect(node: &Node<'_>, within_secret: bool, secrets: &mut FxHashSet<String>) {
    let is_secret = within_secret || node.is_hidden();
    match &node.form {
        Form::Text(text) | Form::Json(text, _) if is_secret && !text.trim().is_empty() => {
            secrets.insert(text.trim().to_owned());
        }
        Form::Literal(text)
            if is_secret && text.bytes().filter(u8::is_ascii_digit).count() >= MIN_DIGITS =>
        {
            secrets.insert(text.to_string());
        }
        _ => node.children().for_each(|child| collect(child, is_secret, secrets)),
    }
}

/// A computed attribute that equals another is hidden in the same places. This catches what has too
/// little text to search for: small numbers, bools and keys.
fn hide_mirrors(object: &mut Node<'_>, schema: &Block) {
    let Form::Fields(_, fields) = &mut object.form else { return };
    let attributes: Vec<_> =
        fields.iter().map(|(name, _)| schema.attributes().get(&**name)).collect();
    let sources: Vec<_> =
        (0..fields.len()).filter(|&index| holds_hidden(&fields[index].1)).collect();
    for (source, target) in
        sources.into_iter().flat_map(|source| (0..attributes.len()).map(move |t| (source, t)))
    {
        if let (Some(original), Some(copy)) = (attributes[source], attributes[target])
            && copy.computed
            && copy.ty == original.ty
            && copy.ty != Type::Bool
            && let Ok([(_, source), (_, target)]) = fields.get_disjoint_mut([source, target])
            && source.has_same_content(target)
        {
            hide_alike(source, target);
        }
    }
}

fn hide_alike(source: &Node<'_>, target: &mut Node<'_>) {
    target.echo |= source.is_hidden();
    source
        .children()
        .zip(target.children_mut())
        .for_each(|(source, target)| hide_alike(source, target));
}

fn hide_matches(node: &mut Node<'_>, needles: &Needles) {
    if node.is_hidden() {
        return;
    }
    node.echo = match &node.form {
        Form::Literal(text) | Form::Text(text) | Form::Json(text, _) => needles.found_in(text),
        Form::Fields(_, fields) => fields.iter().any(|(key, _)| needles.contained_in(key)),
        _ => false,
    };
    match &mut node.form {
        // Escapes in the string can disguise a secret that the document would show plainly.
        Form::Json(_, document) => hide_matches(document, needles),
        _ => node.children_mut().for_each(|child| hide_matches(child, needles)),
    }
}

/// The texts of secrets, ready to be searched for.
#[derive(Default)]
pub(super) struct Needles {
    all: FxHashSet<String>,
    automaton: Option<AhoCorasick>,
}

impl Needles {
    fn new(all: FxHashSet<String>) -> Self {
        let mut needles = Self { all, automaton: None };
        if needles.all.len() > MAX_SOUGHT_SINGLY {
            let kind = Some(AhoCorasickKind::NoncontiguousNFA);
            needles.automaton = AhoCorasick::builder().kind(kind).build(needles.long()).ok();
        }
        needles
    }

    pub(super) fn found_in(&self, text: &str) -> bool {
        self.all.contains(text.trim()) || self.contained_in(text)
    }

    fn contained_in(&self, text: &str) -> bool {
        match &self.automaton {
            Some(automaton) => automaton.is_match(text),
            None => self.long().any(|secret| text.contains(secret)),
        }
    }

    fn long(&self) -> impl Iterator<Item = &String> {
        self.all.iter().filter(|secret| secret.len() >= MIN_CONTAINED)
    }
}
