//! The one order that a set's elements are kept in. Users see it through `tolist` and in state.

use std::cmp::Ordering;

use rustc_hash::FxHashSet;

use crate::{Kind, Marks, Notation, Value, go_quote};

/// Unmarks, sorts and deduplicates the elements of a new set, and returns the marks that they had.
///
/// Elements that hold unknowns are all kept, since they may turn out to differ.
pub(crate) fn canonicalize(items: &mut Vec<Value>) -> Marks {
    let mut marks = Marks::NONE;
    for item in items.iter_mut().filter(|item| !item.deep_marks().is_empty()) {
        marks |= item.deep_marks();
        *item = item.unmark_deep().0;
    }
    if items.len() < 2 {
        return marks;
    }
    if items[0].ty().is_primitive() {
        items.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| compare_primitives(a, b)));
        items.dedup_by(|a, b| a.is_known() && a == b);
    } else {
        let mut seen = FxHashSet::default();
        items.retain(|item| !item.is_wholly_known() || seen.insert(item.clone()));
        items.sort_by_cached_key(|item| {
            let mut text = String::new();
            write_sort_text(item, &mut text);
            (rank(item), text)
        });
    }
    marks
}

fn rank(value: &Value) -> u8 {
    match value.kind() {
        Kind::Unknown => 1,
        Kind::Null => 2,
        _ => 0,
    }
}

fn compare_primitives(a: &Value, b: &Value) -> Ordering {
    match (a.kind(), b.kind()) {
        (Kind::String(a), Kind::String(b)) => a.cmp(b),
        (Kind::Number(a), Kind::Number(b)) => a.compare(b),
        (Kind::Bool(a), Kind::Bool(b)) => a.cmp(&b),
        _ => Ordering::Equal,
    }
}

/// The text that go-cty hashes and sorts compound elements by; every byte of it affects the order.
fn write_sort_text(value: &Value, out: &mut String) {
    let (open, close, keys) = match value.kind() {
        Kind::Unknown => return out.push('?'),
        Kind::Null => return out.push('~'),
        Kind::Bool(value) => return out.push(if value { 'T' } else { 'F' }),
        Kind::Number(number) => return out.push_str(&number.format(Notation::General, Some(10))),
        Kind::String(text) => return go_quote(text, out),
        Kind::List(_) | Kind::Set(_) => ('[', ']', &[][..]),
        Kind::Tuple(_) | Kind::Object(_) => ('<', '>', &[][..]),
        Kind::Map(fields) => ('{', '}', fields.keys()),
    };
    out.push(open);
    for (index, child) in value.children().iter().enumerate() {
        if let Some(key) = keys.get(index) {
            go_quote(key, out);
            out.push(':');
        }
        write_sort_text(child, out);
        out.push(';');
    }
    out.push(close);
}
