//! Orders diagnostics, and gathers those that say the same thing.

use std::cmp::Reverse;
use std::hash::Hash;

use purlin_syntax::{Diagnostic, Sources};
use rustc_hash::{FxHashMap, FxHashSet};

/// Warnings and then errors, each by place, without duplicates. Instances are visited in no fixed
/// order, so their addresses and values break ties.
pub(crate) fn in_order<'a>(
    diagnostics: &'a [Diagnostic],
    sources: &Sources,
) -> Vec<&'a Diagnostic> {
    let mut seen = FxHashSet::default();
    let mut ordered: Vec<_> =
        diagnostics.iter().filter(|diagnostic| seen.insert(*diagnostic)).collect();
    ordered.sort_by_cached_key(|&diagnostic| {
        let place = diagnostic
            .span
            .map(|span| (sources.get(span.file).map(|file| file.name.clone()), span.start));
        let address = diagnostic.address.as_deref().map(|address| (address.len(), address));
        // Those with no place keep their order, which may tell a story.
        let words = diagnostic.span.map(|_| (&diagnostic.values, &diagnostic.detail));
        (Reverse(diagnostic.severity), place, address, words)
    });
    ordered
}

/// One problem, as each of one or more instances has it.
pub(super) type Problem<'a> = Vec<&'a Diagnostic>;

/// A problem to show in full, and any others that share its headline.
pub(super) type Group<'a> = Vec<Problem<'a>>;

pub(super) fn group<'a>(ordered: &[&'a Diagnostic], consolidate: bool) -> Vec<Group<'a>> {
    let problems = gather(ordered.iter().copied(), |&diagnostic| {
        let detail: Vec<&str> = match diagnostic.address.as_deref() {
            Some(address) if !address.is_empty() => diagnostic.detail.split(address).collect(),
            _ => vec![&diagnostic.detail],
        };
        Some((&diagnostic.summary, diagnostic.span, detail, &diagnostic.hint, &diagnostic.related))
    });
    gather(problems, |problem| {
        let first: &'a Diagnostic = problem[0];
        (consolidate && first.span.is_some()).then_some(&first.summary)
    })
}

/// Puts items that share a key together, where the first of them stood.
fn gather<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> Option<K>,
) -> Vec<Vec<T>> {
    let mut positions = FxHashMap::default();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let position =
            key(&item).map_or(groups.len(), |key| *positions.entry(key).or_insert(groups.len()));
        match groups.get_mut(position) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}
