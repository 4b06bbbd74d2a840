//! Decides which part of one version stands opposite which part of the other.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::mem::discriminant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::align;
use super::node::{Field, Form, Node, Sequence};
use crate::{Ink, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Keep,
    Add,
    Remove,
    Update,
}

impl Edit {
    /// Writes the four columns that begin a line.
    pub(crate) fn write_symbol(self, out: &mut String, style: Style) {
        out.push_str("  ");
        match self {
            Self::Keep => out.push(' '),
            Self::Add => style.paint(out, Ink::Green, "+"),
            Self::Remove => style.paint(out, Ink::Red, "-"),
            Self::Update => style.paint(out, Ink::Yellow, "~"),
        }
        out.push(' ');
    }
}

/// The two versions of one place.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) before: Option<&'a Node<'a>>,
    pub(super) after: Option<&'a Node<'a>>,
    pub(super) edit: Edit,
}

impl<'a> Pair<'a> {
    pub(super) fn new(before: Option<&'a Node<'a>>, after: Option<&'a Node<'a>>) -> Self {
        let edit = match (before, after) {
            (None, Some(_)) => Edit::Add,
            (Some(_), None) => Edit::Remove,
            (Some(before), Some(after))
                if !std::ptr::eq(before, after) && !before.is_same(after) =>
            {
                Edit::Update
            }
            _ => Edit::Keep,
        };
        Self { before, after, edit }
    }

    /// The removal of the old version, and the addition of the new.
    pub(super) fn split(self) -> [Self; 2] {
        [Self::new(self.before, None), Self::new(None, self.after)]
    }

    pub(super) fn any(self, test: impl Fn(&Node<'a>) -> bool) -> bool {
        self.before.into_iter().chain(self.after).any(test)
    }

    /// The form of the later version.
    pub(super) fn form(self) -> &'a Form<'a> {
        self.after.or(self.before).map_or(&Form::Null, |node| &node.form)
    }

    /// Whether the versions can be compared part by part.
    pub(super) fn has_one_shape(self) -> bool {
        self.before.is_none_or(|before| discriminant(&before.form) == discriminant(self.form()))
    }

    pub(super) fn fields(self) -> impl Iterator<Item = (&'a str, Pair<'a>)> {
        let fields = |side: Option<&'a Node<'a>>| side.map_or(&[][..], Node::fields);
        by_key(fields(self.before), fields(self.after))
            .map(|(key, before, after)| (&**key, Self::new(before, after)))
    }

    pub(super) fn items(self, sequence: Sequence) -> Vec<Pair<'a>> {
        let [before, after] =
            [self.before, self.after].map(|side| side.map_or(&[][..], Node::items));
        match sequence {
            Sequence::List if self.edit == Edit::Update => by_order(before, after),
            Sequence::Set | Sequence::NestedSet if self.edit == Edit::Update => {
                by_content(before, after)
            }
            _ => {
                by_position(before, after).map(|(before, after)| Self::new(before, after)).collect()
            }
        }
    }
}

type Side<'n, 'a> = Option<&'n Node<'a>>;

pub(super) fn by_key<'n, 'a>(
    before: &'n [Field<'a>],
    after: &'n [Field<'a>],
) -> impl Iterator<Item = (&'n Cow<'a, str>, Side<'n, 'a>, Side<'n, 'a>)> {
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    std::iter::from_fn(move || {
        let order = match (before.peek(), after.peek()) {
            (Some((old, _)), Some((new, _))) => old.cmp(new),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (old, new) = (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge()));
        Some((&old.or(new)?.0, old.map(|(_, node)| node), new.map(|(_, node)| node)))
    })
}

pub(super) fn by_position<'n, 'a>(
    before: &'n [Node<'a>],
    after: &'n [Node<'a>],
) -> impl Iterator<Item = (Side<'n, 'a>, Side<'n, 'a>)> {
    (0..before.len().max(after.len())).map(|index| (before.get(index), after.get(index)))
}

/// Pairs equal elements in order. Between those, one that resembles its successor shows as edited.
fn by_order<'a>(before: &'a [Node<'a>], after: &'a [Node<'a>]) -> Vec<Pair<'a>> {
    let digests = |items: &[Node<'_>]| items.iter().map(|item| item.digest).collect::<Vec<_>>();
    let mut pairs = Vec::with_capacity(after.len());
    for stretch in align(&digests(before), &digests(after)) {
        let mut added = after[stretch.added].iter().map(|new| (new, lines_of(new))).peekable();
        for old in &before[stretch.removed] {
            let successor = added.next_if(|(new, lines)| resembles(old, new, lines));
            pairs.push(Pair::new(Some(old), successor.map(|(new, _)| new)));
        }
        pairs.extend(added.map(|(new, _)| Pair::new(None, Some(new))));
        pairs.extend(stretch.common.map(|(old, new)| Pair::new(before.get(old), after.get(new))));
    }
    pairs
}

fn lines_of<'a>(node: &'a Node<'_>) -> FxHashSet<&'a str> {
    match &node.form {
        Form::Text(text) | Form::Json(text, _) => text.split('\n').collect(),
        _ => FxHashSet::default(),
    }
}

fn resembles(old: &Node<'_>, new: &Node<'_>, new_lines: &FxHashSet<&str>) -> bool {
    match (&old.form, &new.form) {
        (Form::Fields(..), Form::Fields(..)) => true,
        (Form::Text(text) | Form::Json(text, _), _) => {
            text.split('\n').any(|line| new_lines.contains(line))
        }
        _ => false,
    }
}

/// Pairs equal elements, in the old order, and lists the new ones last.
fn by_content<'a>(before: &'a [Node<'a>], after: &'a [Node<'a>]) -> Vec<Pair<'a>> {
    let mut positions: FxHashMap<u64, VecDeque<usize>> = FxHashMap::default();
    for (position, new) in after.iter().enumerate() {
        positions.entry(new.digest).or_default().push_back(position);
    }
    let mut unpaired: Vec<_> = after.iter().map(Some).collect();
    let mut pairs = Vec::with_capacity(after.len());
    for old in before {
        let position = positions.get_mut(&old.digest).and_then(VecDeque::pop_front);
        pairs.push(Pair::new(Some(old), position.and_then(|position| unpaired[position].take())));
    }
    pairs.extend(unpaired.into_iter().flatten().map(|new| Pair::new(None, Some(new))));
    pairs
}
