//! Finds what two sequences have in common, in time close to linear.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// Candidate matches are examined up to about this many in all, or `MIN_REACH` each way for each item.
const BUDGET: usize = 1 << 19;
const MIN_REACH: usize = 4;

/// Items that only one side has, and then perhaps one that both have.
pub(super) struct Stretch {
    pub(super) removed: Range<usize>,
    pub(super) added: Range<usize>,
    pub(super) common: Option<(usize, usize)>,
}

/// Covers both sequences with stretches, in order.
pub(super) fn align<K: Hash + Eq>(
    before: &[K],
    after: &[K],
) -> impl Iterator<Item = Stretch> + use<K> {
    let head = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    let tail = before[head..]
        .iter()
        .rev()
        .zip(after[head..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let ends = (before.len(), after.len());
    let middle = common_subsequence(&before[head..ends.0 - tail], &after[head..ends.1 - tail]);
    let common = (0..head)
        .map(|index| (index, index))
        .chain(middle.into_iter().map(move |(old, new)| (head + old, head + new)))
        .chain((1..=tail).rev().map(move |back| (ends.0 - back, ends.1 - back)));
    let mut next = (0, 0);
    common.map(Some).chain([None]).map(move |common| {
        let (old, new) = common.unwrap_or(ends);
        let stretch = Stretch { removed: next.0..old, added: next.1..new, common };
        next = (old + 1, new + 1);
        stretch
    })
}

/// One match, and the one before it in the best run that ends with it.
struct Link {
    positions: (usize, usize),
    previous: Option<usize>,
}

/// Hunt and Szymanski's algorithm. The result is a longest one unless an item repeats so often that
/// trying every pairing would be quadratic: its nth copy is then tried only against those near the nth.
fn common_subsequence<K: Hash + Eq>(before: &[K], after: &[K]) -> Vec<(usize, usize)> {
    if before.is_empty() || after.is_empty() {
        return Vec::new();
    }
    let reach = (BUDGET / before.len()).max(MIN_REACH);
    let mut copies: FxHashMap<&K, (Vec<usize>, usize)> = FxHashMap::default();
    for (position, item) in after.iter().enumerate() {
        copies.entry(item).or_default().0.push(position);
    }
    let mut links: Vec<Link> = Vec::new();
    // For each length, the run of that length that ends earliest in `after`.
    let mut runs: Vec<usize> = Vec::new();
    for (old, item) in before.iter().enumerate() {
        let Some((positions, seen)) = copies.get_mut(item) else { continue };
        let nth = (*seen).min(positions.len());
        *seen += 1;
        for &new in
            positions[nth.saturating_sub(reach)..(nth + reach).min(positions.len())].iter().rev()
        {
            let length = runs.partition_point(|&link| links[link].positions.1 < new);
            match runs.get_mut(length) {
                Some(run) if links[*run].positions.1 == new => continue,
                Some(run) => *run = links.len(),
                None => runs.push(links.len()),
            }
            links.push(Link {
                positions: (old, new),
                previous: length.checked_sub(1).map(|shorter| runs[shorter]),
            });
        }
    }
    let chain = std::iter::successors(runs.last().copied(), |&link| links[link].previous);
    let mut common: Vec<_> = chain.map(|link| links[link].positions).collect();
    common.reverse();
    common
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longest(a: &[u32], b: &[u32]) -> usize {
        match (a, b) {
            ([x, a @ ..], [y, b @ ..]) if x == y => 1 + longest(a, b),
            ([_, rest_a @ ..], [_, rest_b @ ..]) => longest(rest_a, b).max(longest(a, rest_b)),
            _ => 0,
        }
    }

    /// Checks that the stretches cover both sides in order, and counts the items in common.
    fn in_common(before: &[u32], after: &[u32]) -> usize {
        let (mut olds, mut news, mut count) = (Vec::new(), Vec::new(), 0);
        for Stretch { removed, added, common } in align(before, after) {
            olds.extend(removed.chain(common.map(|(old, _)| old)));
            news.extend(added.chain(common.map(|(_, new)| new)));
            count += usize::from(
                common.inspect(|&(old, new)| assert_eq!(before[old], after[new])).is_some(),
            );
        }
        assert!(olds.into_iter().eq(0..before.len()) && news.into_iter().eq(0..after.len()));
        count
    }

    #[test]
    fn finds_a_longest_subsequence_of_all_short_sequences() {
        let spell = |length: u32, code: u32| {
            (0..length).map(|place| code / 3u32.pow(place) % 3).collect::<Vec<_>>()
        };
        let all: Vec<_> = (0..=4)
            .flat_map(|length| (0..3u32.pow(length)).map(move |c| spell(length, c)))
            .collect();
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert_eq!(in_common(a, b), longest(a, b), "{a:?} {b:?}");
        }
    }

    #[test]
    fn keeps_a_long_repetitive_middle() {
        let around = |end: u32| {
            [end].into_iter().chain((0..50_000).map(|n| n % 2)).chain([end]).collect::<Vec<_>>()
        };
        assert_eq!(in_common(&around(7), &around(8)), 50_000);
    }
}
