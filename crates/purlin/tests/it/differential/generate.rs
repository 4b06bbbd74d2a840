//! Makes a random configuration and edits it, the same way for the same seed.

use super::model::{Fault, Id, Item, Key, Kind, Place, Reference, Repeat, Revision, Style};
use super::source::block;
use crate::random::Random;

pub(super) fn sequence(seed: u64) -> Vec<Revision> {
    let mut generator =
        Generator { random: Random(seed), next_id: 0, secrets: false, now: Revision::default() };
    generator.secrets = generator.random.chance(25);
    generator.fill(None, 0);
    let mut revisions: Vec<Revision> = Vec::new();
    let steps = 3 + generator.random.below(2);
    for step in 0..steps {
        if step > 0 {
            generator.forget_last_step();
            (0..=generator.random.below(4)).for_each(|_| generator.edit());
        }
        generator.inject_faults(if step == 0 { 10 } else { 35 });
        generator.now.arguments = generator.arguments(revisions.last(), step + 1 == steps);
        revisions.push(generator.now.clone());
    }
    revisions
}

const IGNORED: [&str; 5] = ["all", "[input]", "[input.n]", "[input[\"v\"]]", "[triggers_replace]"];

struct Generator {
    random: Random,
    next_id: Id,
    secrets: bool,
    now: Revision,
}

impl Generator {
    fn fill(&mut self, call: Option<Id>, depth: usize) {
        (0..self.random.below(2) + depth.min(1))
            .for_each(|_| _ = self.add(Kind::Variable, call, depth));
        let size = if depth == 0 { 3 + self.random.below(4) } else { 1 + self.random.below(3) };
        (0..size).for_each(|_| self.add_any(call, depth));
        (0..=self.random.below(2)).for_each(|_| _ = self.add(Kind::Output, call, depth));
    }

    fn add_any(&mut self, parent: Option<Id>, depth: usize) {
        let kind = match self.random.below(20) {
            0..4 if depth < 2 => Kind::Call,
            4..6 => Kind::Data,
            6..8 => Kind::Local,
            _ => Kind::Resource,
        };
        self.add(kind, parent, depth);
    }

    fn add(&mut self, kind: Kind, parent: Option<Id>, depth: usize) -> usize {
        let (id, name) = self.new_name();
        // A root output that does not own up to a secret is an error.
        let secrecy = if kind == Kind::Output && parent.is_none() { 95 } else { 25 };
        self.now.items.push(Item {
            id,
            kind,
            name,
            parent,
            secret: self.secrets && self.random.chance(secrecy),
            create_before_destroy: self.random.chance(20),
            prevent_destroy: self.random.chance(2),
            ignore_changes: self.random.chance(10).then(|| self.random.one_of(&IGNORED)),
            ..Item::default()
        });
        let index = self.now.items.len() - 1;
        self.repeat_anew(index);
        (0..=self.random.below(3)).for_each(|_| self.add_reference(index));
        if kind == Kind::Call {
            self.fill(Some(id), depth + 1);
        }
        index
    }

    fn new_name(&mut self) -> (Id, String) {
        self.next_id += 1;
        (self.next_id, format!("n{}", self.next_id))
    }

    fn repeat_anew(&mut self, index: usize) {
        let item = &self.now.items[index];
        let leaders = self.now.visible(item).filter(|other| self.now.has_keys(other));
        let leader = self.random.any(leaders.map(|leader| Repeat::Like(leader.id)));
        self.now.items[index].repeat = match self.random.below(12) {
            _ if !item.is_block() => Repeat::Once,
            0 => Repeat::Enabled(self.random.chance(70)),
            1..3 => self.count(),
            3..5 => self.for_each(),
            5..7 => leader.unwrap_or_default(),
            _ => Repeat::Once,
        };
    }

    fn count(&mut self) -> Repeat {
        Repeat::Count(self.random.one_of(&[0, 1, 1, 2, 2, 2, 3]))
    }

    fn for_each(&mut self) -> Repeat {
        Repeat::ForEach(self.random.one_of(&["", "a", "b", "ab", "ab", "ab", "bc", "abc"]))
    }

    fn add_reference(&mut self, index: usize) {
        let item = &self.now.items[index];
        let Some(holder) = self.now.holder(item) else { return };
        let leader = self.now.leader(holder).filter(|_| self.random.chance(60));
        let Some(target) = leader.or(self.random.any(self.now.visible(holder))) else { return };
        let place = match (item.kind, self.random.below(10)) {
            (Kind::Resource, 0..3) => Place::TriggersReplace,
            (Kind::Resource, 3) => Place::ReplaceTriggeredBy,
            (Kind::Resource | Kind::Output, 4) | (Kind::Data | Kind::Call, 0..3) => {
                Place::DependsOn
            }
            _ => Place::Value,
        };
        let style = self.random.one_of(&[Style::Whole, Style::LiteralKey, Style::OwnKey]);
        let reference =
            Reference { target: target.id, place, style, choice: self.random.below(48) };
        self.now.items[index].references.push(reference);
    }

    fn forget_last_step(&mut self) {
        self.now.refactorings.retain(|_| self.random.chance(40));
        for item in &mut self.now.items {
            item.fault = item.fault.filter(|_| self.random.chance(20));
        }
    }

    fn edit(&mut self) {
        let Some(index) = self.random.any(0..self.now.items.len()) else { return };
        let resource = self.any_of(Kind::Resource).unwrap_or(index);
        let block = if self.now.items[index].is_block() { index } else { resource };
        let items = &mut self.now.items;
        match self.random.below(30) {
            0..4 => items[index].version += 1 + self.random.below(2),
            4..9 => items[resource].generation += 1,
            9..11 => self.add_reference(index),
            11..13 => _ = items[index].references.pop(),
            13..15 => {
                let parent = items[index].parent;
                self.add_any(parent, 1);
            }
            15..18 => self.remove(block),
            18..21 => self.resize(block),
            21..23 => self.change_repetition(block),
            23 => self.rename(block),
            24 => self.move_between_modules(block),
            25 => items[resource].create_before_destroy ^= true,
            26 if self.secrets => items[index].secret ^= true,
            26 => items[resource].ignore_changes = Some(self.random.one_of(&IGNORED)),
            27 => self.import(),
            _ => {
                // What referred to it no longer can, and it may now refer to them.
                let item = items.remove(block);
                items.push(item);
                self.add_reference(self.now.items.len() - 1);
            }
        }
    }

    fn any_of(&mut self, kind: Kind) -> Option<usize> {
        self.random.any((0..self.now.items.len()).filter(|&at| self.now.items[at].kind == kind))
    }

    fn remove(&mut self, index: usize) {
        let item = self.now.items[index].clone();
        if matches!(item.kind, Kind::Resource | Kind::Call) && self.random.chance(35) {
            let lifecycle = format!("lifecycle {{ destroy = {} }}", self.random.chance(35));
            let text = block("removed", [format!("from = {}", item.address()), lifecycle]);
            self.now.refactorings.push((item.parent, text));
        }
        self.now.remove(item.id);
    }

    fn resize(&mut self, index: usize) {
        self.now.items[index].repeat = match self.now.items[index].repeat {
            Repeat::Count(_) => self.count(),
            Repeat::ForEach(_) => self.for_each(),
            Repeat::Enabled(enabled) => Repeat::Enabled(!enabled),
            _ => return self.change_repetition(index),
        };
    }

    fn change_repetition(&mut self, index: usize) {
        let before = self.now.keys(&self.now.items[index]);
        self.repeat_anew(index);
        let item = &self.now.items[index];
        let after = self.now.keys(item);
        let from = before.iter().find(|key| !after.contains(key));
        if let Some((from, to)) = from.zip(after.iter().find(|key| !before.contains(key))) {
            let name = item.address();
            self.record_move(index, item.parent, format!("{name}{from}"), format!("{name}{to}"));
        }
    }

    fn rename(&mut self, index: usize) {
        let from = self.now.items[index].address();
        self.now.items[index].name = self.new_name().1;
        let item = &self.now.items[index];
        self.record_move(index, item.parent, from, item.address());
    }

    /// Into a module that its module calls, or else out into the caller.
    fn move_between_modules(&mut self, index: usize) {
        let item = &self.now.items[index];
        let calls = self.now.children(item.parent).filter(|it| it.kind == Kind::Call);
        let inward = self.random.any(calls.filter(|call| call.id != item.id));
        let Some(call) = inward.or(self.now.parent(item)) else { return self.rename(index) };
        let key = self.random.any(self.now.keys(call)).unwrap_or(Key::None);
        let (outside, holder) = (item.address(), call.parent);
        let inside = format!("{}{key}.{outside}", call.address());
        let (parent, from, to) = if inward.is_some() {
            (Some(call.id), outside, inside)
        } else {
            (holder, inside, outside)
        };
        self.now.items[index].parent = parent;
        self.record_move(index, holder, from, to);
    }

    fn record_move(&mut self, index: usize, holder: Option<Id>, from: String, to: String) {
        if matches!(self.now.items[index].kind, Kind::Resource | Kind::Call)
            && self.random.chance(75)
        {
            let text = block("moved", [format!("from = {from}"), format!("to = {to}")]);
            self.now.refactorings.push((holder, text));
        }
    }

    fn import(&mut self) {
        let parent = self.any_of(Kind::Call).filter(|_| self.random.chance(40));
        let index = self.add(Kind::Resource, parent.map(|call| self.now.items[call].id), 1);
        let item = &self.now.items[index];
        if let Some(keys) = self.random.any(self.now.instances(item)) {
            let to = format!("to = {}", self.now.instance_address(item, &keys));
            let text = block("import", [to, format!("id = \"imported-{}\"", item.id)]);
            self.now.refactorings.push((None, text));
        }
    }

    fn inject_faults(&mut self, percent: usize) {
        use Fault::*;
        let faults = [
            Create,
            Create,
            CreateFirst,
            CreateFirst,
            CreateTolerated,
            Destroy,
            Destroy,
            Postcondition,
            Harmless,
        ];
        while self.random.chance(percent)
            && let Some(index) = self.any_of(Kind::Resource)
        {
            let item = &mut self.now.items[index];
            item.fault = Some(self.random.one_of(&faults));
            item.generation += usize::from(self.random.chance(80));
        }
    }

    fn arguments(&mut self, previous: Option<&Revision>, is_last: bool) -> Vec<String> {
        let mut arguments = Vec::new();
        let has_faults = self.now.items.iter().any(|item| item.fault.is_some());
        if self.random.chance(if has_faults { 50 } else { 10 }) {
            arguments.push("-ordering=block".to_owned());
        }
        let Some(previous) = previous else {
            arguments.extend(self.selection(10, None));
            return arguments;
        };
        match self.random.below(100) {
            0..4 => arguments.push("-destroy".to_owned()),
            4..7 => arguments.push("-refresh-only".to_owned()),
            7..12 => arguments.push("-refresh=false".to_owned()),
            12..24 => {
                let resource = self.any_of(Kind::Resource).map(|index| &self.now.items[index]);
                let keys = resource.and_then(|item| self.random.any(self.now.instances(item)));
                let address =
                    resource.zip(keys).map(|(it, keys)| self.now.instance_address(it, &keys));
                arguments.extend(address.map(|address| format!("-replace={address}")));
            }
            24..50 if is_last => arguments.push("-destroy".to_owned()),
            _ => {}
        }
        arguments.extend(self.selection(20, Some(previous)));
        arguments
    }

    /// Sometimes, one or two of `-target` or of `-exclude`, which may name what has been removed.
    fn selection(&mut self, percent: usize, previous: Option<&Revision>) -> Vec<String> {
        let flag = self.random.one_of(&["-target", "-target", "-exclude"]);
        let count = if self.random.chance(percent) { self.random.one_of(&[1, 1, 2]) } else { 0 };
        let select = |_| {
            let revision = previous.filter(|_| self.random.chance(30)).unwrap_or(&self.now);
            let item = self.random.any(revision.items.iter().filter(|item| item.is_block()))?;
            let mut keys = self.random.any(revision.instances(item))?;
            if self.random.chance(60) {
                *keys.last_mut()? = Key::None;
            }
            Some(format!("{flag}={}", revision.instance_address(item, &keys)))
        };
        (0..count).filter_map(select).collect()
    }
}
