//! Lays out a pair of nodes as lines. `state show` is compared as text, so the layout is OpenTofu's.

use std::borrow::Cow;

use super::node::{Form, Record, Sequence};
use super::pair::{Edit, Pair};
use crate::text::{plural, put, quoted};
use crate::{Ink, Style};

/// The attributes by which people recognise an object, shown even when unchanged.
const LANDMARKS: [&str; 3] = ["id", "name", "tags"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// With symbols, and unchanged parts folded.
    Changes,
    /// With symbols, and nothing folded.
    Everything,
    /// As configuration is written.
    Plain,
}

pub(super) fn write(out: &mut String, pair: Pair<'_>, layout: Layout, style: Style) {
    let place = Place {
        depth: 0,
        unfold: layout != Layout::Changes,
        to_null: true,
        forces_replacement: false,
    };
    Printer { out, style, symbols: layout != Layout::Plain }.value(pair, place);
}

pub(crate) fn attribute_name(name: &str) -> Cow<'_, str> {
    if purlin_syntax::is_identifier(name) { Cow::Borrowed(name) } else { Cow::Owned(quoted(name)) }
}

pub(super) struct Printer<'o> {
    pub(super) out: &'o mut String,
    pub(super) style: Style,
    symbols: bool,
}

/// What a value's surroundings decide about it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) depth: usize,
    pub(super) unfold: bool,
    /// Whether a removal ends in `-> null`.
    pub(super) to_null: bool,
    pub(super) forces_replacement: bool,
}

impl Place {
    /// The place of `child`. With `inherits`, a changed child says so if its parent forces replacement.
    fn inside(self, child: Pair<'_>, inherits: bool) -> Self {
        let inherited = inherits && self.forces_replacement && child.edit != Edit::Keep;
        let forces_replacement = inherited || child.any(|node| node.forces_replacement);
        Self { depth: self.depth + 1, forces_replacement, ..self }
    }

    /// The same place, for a part of a value that needs no remarks of its own.
    pub(super) fn quiet(self) -> Self {
        Self { to_null: false, forces_replacement: false, ..self }
    }

    fn folds(self, pair: Pair<'_>) -> bool {
        pair.edit == Edit::Keep && !self.unfold
    }
}

impl Printer<'_> {
    pub(super) fn value(&mut self, pair: Pair<'_>, place: Place) {
        let is_update = pair.edit == Edit::Update;
        if pair.any(|node| node.sensitive) || (pair.any(|node| node.echo) && !is_update) {
            return self.hidden(pair, place);
        }
        match pair.form() {
            _ if is_update
                && pair.before.zip(pair.after).is_some_and(|(a, b)| a.echo && b.echo) =>
            {
                self.hidden(pair, place);
            }
            _ if !pair.has_one_shape() || pair.any(|node| node.echo) => {
                self.transition(pair, place)
            }
            Form::Null => {
                self.style.paint(self.out, Ink::Faint, "null");
                self.replacement_remark(place);
            }
            Form::Unknown => self.word("(known after apply)", pair, place),
            Form::WriteOnly => self.word("(write-only attribute)", pair, place),
            Form::Literal(_) if is_update => self.transition(pair, place),
            Form::Literal(text) => self.word(text, pair, place),
            Form::Text(text) => self.text(text, pair, place),
            Form::Json(..) => self.json(pair, place),
            Form::Items(sequence, _) => self.sequence(*sequence, pair, place),
            Form::Fields(Record::Block, _) => self.block(pair, place),
            Form::Fields(record, _) => self.record(*record, pair, place),
        }
    }

    fn hidden(&mut self, pair: Pair<'_>, place: Place) {
        if !matches!(pair.form(), Form::Fields(Record::Block, _)) {
            return self.word("(sensitive value)", pair, place);
        }
        self.open('{', place);
        for line in
            ["  # This block holds or held a sensitive value,\n", "  # so it is not shown.\n", "}"]
        {
            self.margin(place.depth, Edit::Keep);
            self.out.push_str(line);
        }
    }

    /// Writes `old -> new`.
    pub(super) fn transition(&mut self, pair: Pair<'_>, place: Place) {
        let [old, new] = pair.split();
        self.value(old, place.quiet());
        self.style.paint(self.out, Ink::Yellow, " -> ");
        self.value(new, place.quiet());
        self.replacement_remark(place);
    }

    fn sequence(&mut self, sequence: Sequence, pair: Pair<'_>, place: Place) {
        let items = pair.items(sequence);
        if items.is_empty() {
            return self.word("[]", pair, place);
        }
        let inherits = sequence == Sequence::NestedSet;
        self.open('[', if inherits { place.quiet() } else { place });
        let mut folded = 0;
        for (index, &item) in items.iter().enumerate() {
            let neighbours = &items[index.saturating_sub(1)..items.len().min(index + 2)];
            let is_context =
                sequence == Sequence::List && neighbours.iter().any(|near| near.edit != Edit::Keep);
            if place.folds(item) && !is_context {
                folded += 1;
                continue;
            }
            if sequence == Sequence::List {
                self.fold(std::mem::take(&mut folded), "element", place);
            }
            let unfold = place.unfold || item.edit == Edit::Keep;
            let inner = Place { unfold, to_null: false, ..place.inside(item, inherits) };
            self.begin_line(item, inner);
            self.value(item, inner);
            self.out.push_str(",\n");
        }
        self.fold(folded, "element", place);
        self.close("]", pair, place);
    }

    fn record(&mut self, record: Record, pair: Pair<'_>, place: Place) {
        let fields: Vec<_> = pair.fields().collect();
        if fields.is_empty() {
            return self.word("{}", pair, place);
        }
        self.open('{', if record == Record::NestedMap { place.quiet() } else { place });
        let to_null =
            record == Record::NestedObject || (record == Record::Map && pair.edit != Edit::Remove);
        self.assignments(record, &fields, Place { to_null, ..place });
        self.close("}", pair, place);
    }

    /// Writes the `key = value` lines of the record at `place`.
    fn assignments(&mut self, record: Record, fields: &[(&str, Pair<'_>)], place: Place) {
        let is_map = matches!(record, Record::Map | Record::NestedMap);
        let label = |key| if is_map { Cow::Owned(quoted(key)) } else { attribute_name(key) };
        let labels: Vec<_> = fields.iter().map(|(key, _)| label(key)).collect();
        let width = labels
            .iter()
            .filter(|_| record != Record::NestedMap)
            .map(|label| label.len())
            .max()
            .unwrap_or(0);
        let is_changing = fields.iter().any(|(_, field)| field.edit != Edit::Keep);
        let mut folded = 0;
        for (&(key, mut field), label) in fields.iter().zip(labels) {
            if matches!(field.form(), Form::WriteOnly) && field.edit == Edit::Keep {
                // The provider gets a write-only argument anew with each change.
                field.edit = if is_changing { Edit::Update } else { Edit::Keep };
                if record == Record::NestedObject && !is_changing {
                    continue;
                }
            }
            let mut inner = place.inside(field, record == Record::NestedMap);
            inner.unfold |= !is_map && LANDMARKS.contains(&key);
            if inner.folds(field) {
                folded += 1;
                continue;
            }
            self.begin_line(field, inner);
            self.out.push_str(&label);
            self.spaces(width.saturating_sub(label.chars().count()));
            self.out.push_str(" = ");
            self.value(field, inner);
            let is_object =
                matches!(field.form(), Form::Fields(Record::Object | Record::NestedObject, _));
            let has_comma = is_map && is_object && !field.any(|node| node.is_hidden());
            self.out.push_str(if has_comma { ",\n" } else { "\n" });
        }
        self.fold(folded, if is_map { "element" } else { "attribute" }, place);
    }

    fn block(&mut self, pair: Pair<'_>, place: Place) {
        let (groups, attributes): (Vec<_>, Vec<_>) =
            pair.fields().partition(|(_, field)| field.any(|node| node.is_block_group));
        if attributes.is_empty() && groups.is_empty() && !pair.any(|node| node.has_empty_group) {
            self.out.push_str("{}");
            return self.replacement_remark(place);
        }
        self.open('{', place);
        self.assignments(Record::Block, &attributes, place);
        let mut folded = 0;
        for (name, group) in groups {
            let group_place =
                Place { forces_replacement: group.any(|node| node.forces_replacement), ..place };
            let mut blocks = blocks_of(group);
            folded += blocks.extract_if(.., |(_, block)| place.folds(*block)).count();
            if !blocks.is_empty() && !attributes.is_empty() {
                self.out.push('\n');
            }
            for (label, block) in blocks {
                self.nested_block(name, label, block, group_place.inside(block, true));
            }
        }
        if folded > 0 {
            self.out.push('\n');
        }
        self.fold(folded, "block", place);
        self.close("}", pair, place.quiet());
    }

    fn nested_block(&mut self, name: &str, label: Option<&str>, block: Pair<'_>, place: Place) {
        self.begin_line(block, place);
        put!(self.out, "{} ", attribute_name(name));
        if let Some(label) = label {
            put!(self.out, "{} ", quoted(label));
        }
        self.value(block, place);
        self.out.push('\n');
    }

    /// Writes any note on sensitivity, and then the margin.
    fn begin_line(&mut self, pair: Pair<'_>, place: Place) {
        if let Some((before, after)) =
            pair.before.zip(pair.after).filter(|(a, b)| a.sensitive != b.sensitive)
        {
            let fate = if after.sensitive { "will be" } else { "will no longer be" };
            let content =
                if before.has_same_content(after) { " The value is unchanged." } else { "" };
            self.spaces(4 * place.depth + 2);
            self.out.push_str("# ");
            self.style.paint(self.out, Ink::Yellow, "Warning");
            put!(self.out, ": this {fate} marked as sensitive.{content}\n");
        }
        self.margin(place.depth, pair.edit);
    }

    fn fold(&mut self, count: usize, noun: &str, place: Place) {
        if count > 0 {
            self.margin(place.depth + 1, Edit::Keep);
            self.style.paint_with(self.out, Ink::Faint, |out| {
                put!(out, "# ({count} unchanged {noun}{} hidden)", plural(count));
            });
            self.out.push('\n');
        }
    }

    /// Writes a value that fits on its line.
    pub(super) fn word(&mut self, text: &str, pair: Pair<'_>, place: Place) {
        self.out.push_str(text);
        self.null_remark(pair, place);
        self.replacement_remark(place);
    }

    fn open(&mut self, bracket: char, place: Place) {
        self.out.push(bracket);
        self.replacement_remark(place);
        self.out.push('\n');
    }

    pub(super) fn close(&mut self, closer: &str, pair: Pair<'_>, place: Place) {
        self.margin(place.depth, Edit::Keep);
        self.out.push_str(closer);
        self.null_remark(pair, place);
    }

    fn null_remark(&mut self, pair: Pair<'_>, place: Place) {
        if place.to_null && pair.edit == Edit::Remove {
            self.style.paint(self.out, Ink::Faint, " -> null");
        }
    }

    pub(super) fn replacement_remark(&mut self, place: Place) {
        if place.forces_replacement {
            self.style.paint(self.out, Ink::Red, " # forces replacement");
        }
    }

    pub(super) fn margin(&mut self, depth: usize, edit: Edit) {
        self.spaces(4 * depth);
        if self.symbols {
            edit.write_symbol(self.out, self.style);
        }
    }

    fn spaces(&mut self, count: usize) {
        const SPACES: &str = "                                ";
        (0..count / SPACES.len()).for_each(|_| self.out.push_str(SPACES));
        self.out.push_str(&SPACES[..count % SPACES.len()]);
    }
}

/// The blocks of one type, each with its label if it has one.
fn blocks_of(group: Pair<'_>) -> Vec<(Option<&str>, Pair<'_>)> {
    match group.form() {
        _ if !group.has_one_shape() => group.split().into_iter().flat_map(blocks_of).collect(),
        Form::Items(sequence, _) => {
            group.items(*sequence).into_iter().map(|block| (None, block)).collect()
        }
        Form::Fields(Record::NestedMap, _) if !group.any(|node| node.echo) => {
            group.fields().map(|(label, block)| (Some(label), block)).collect()
        }
        _ => vec![(None, group)],
    }
}
