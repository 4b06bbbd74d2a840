//! Applies a plan's paths to nodes: the causes of a replacement, and the drift that matters.

use std::borrow::Cow;

use purlin_value::PathStep;
use rustc_hash::FxHashMap;

use super::node::{Form, Node, Record, Sequence};
use super::pair::{Pair, by_key, by_position};

/// Flags the place that `path` names in each version, or the nearest one that is shown. Returns
/// whether the place is write-only.
pub(super) fn flag_replacement<'a>(
    mut before: Option<&mut Node<'a>>,
    mut after: Option<&mut Node<'a>>,
    path: &[PathStep],
) -> bool {
    let mut is_write_only = None;
    if let Some((step, rest)) = path.split_first() {
        let inner_before = before.as_deref_mut().and_then(|node| child(node, step));
        let inner_after = after.as_deref_mut().and_then(|node| child(node, step));
        if inner_before.is_some() || inner_after.is_some() {
            is_write_only = Some(flag_replacement(inner_before, inner_after, rest));
        }
    }
    let mut changes_unseen = is_write_only == Some(true);
    for node in before.into_iter().chain(after) {
        // An attribute that neither version of a block shows is not the block's doing.
        let misses_attribute =
            !path.is_empty() && matches!(node.form, Form::Fields(Record::Block, _));
        node.forces_replacement |=
            (is_write_only.is_none() && !misses_attribute) || node.is_hidden();
        changes_unseen |= matches!(node.form, Form::WriteOnly);
        node.changes_unseen |= changes_unseen;
    }
    changes_unseen
}

fn child<'n, 'a>(node: &'n mut Node<'a>, step: &PathStep) -> Option<&'n mut Node<'a>> {
    let key = key_of(step)?;
    match node.form {
        Form::Items(Sequence::List | Sequence::NestedList, ref mut items) => {
            items.get_mut(key.parse::<usize>().ok()?)
        }
        _ => node.field_mut(&key),
    }
}

/// A step as text, since providers and references write an index as a number or as a string.
fn key_of(step: &PathStep) -> Option<Cow<'_, str>> {
    match step {
        PathStep::Attr(name) => Some(Cow::Borrowed(name)),
        PathStep::Index(key) => {
            key.as_str().map(Cow::Borrowed).or_else(|| Some(key.as_i64()?.to_string().into()))
        }
    }
}

/// A version that follows `after` on the relevant paths and `before` everywhere else.
pub(super) fn restrict<'a>(
    before: Option<&Node<'a>>,
    after: Option<&Node<'a>>,
    relevant: &[&[PathStep]],
) -> Option<Node<'a>> {
    if relevant.is_empty() {
        return before.cloned();
    }
    let Some(old) = before else { return after.cloned() };
    let mut below: FxHashMap<Cow<'_, str>, Vec<&[PathStep]>> = FxHashMap::default();
    for path in relevant {
        let Some(key) = path.first().and_then(key_of) else { return after.cloned() };
        below.entry(key).or_default().push(&path[1..]);
    }
    let inner = |key: &str, before, after| {
        restrict(before, after, below.get(key).map_or(&[], Vec::as_slice))
    };
    let form = match &old.form {
        _ if !Pair::new(before, after).has_one_shape() => return after.cloned(),
        Form::Fields(record, fields) => {
            let pairs = by_key(fields, after.map_or(&[], Node::fields));
            let fields = pairs
                .filter_map(|(key, before, after)| Some((key.clone(), inner(key, before, after)?)));
            Form::Fields(*record, fields.collect())
        }
        Form::Items(Sequence::NestedList, items) => {
            let pairs = by_position(items, after.map_or(&[], Node::items)).enumerate();
            let items = pairs
                .filter_map(|(index, (before, after))| inner(&index.to_string(), before, after));
            Form::Items(Sequence::NestedList, items.collect())
        }
        _ => return after.cloned(),
    };
    let echo = old.echo || after.is_some_and(Node::is_hidden);
    Some(Node {
        sensitive: old.sensitive,
        echo,
        is_block_group: old.is_block_group,
        ..Node::new(form)
    })
}
