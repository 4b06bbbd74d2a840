//! Cuts a failing sequence down to what makes it fail.

use super::model::{Item, Repeat, Revision};

const SIMPLIFICATIONS: [fn(&mut Item); 7] = [
    |item| item.references.clear(),
    |item| item.repeat = Repeat::Once,
    |item| item.fault = None,
    |item| item.secret = false,
    |item| item.create_before_destroy = false,
    |item| (item.ignore_changes, item.prevent_destroy) = (None, false),
    |item| (item.version, item.generation) = (0, 0),
];

/// One pass of ever smaller cuts, each kept if the sequence `fails` without that part.
pub(super) fn shrink(
    mut best: Vec<Revision>,
    fails: impl Fn(&[Revision]) -> bool,
) -> Vec<Revision> {
    let attempt = |best: &mut Vec<Revision>, cut: &dyn Fn(&mut Vec<Revision>)| {
        let mut smaller = best.clone();
        cut(&mut smaller);
        if smaller != *best && fails(&smaller) {
            *best = smaller;
        }
    };
    for step in (0..best.len()).rev() {
        attempt(&mut best, &|revisions| _ = revisions.remove(step));
    }
    let mut ids: Vec<_> = best.iter().flat_map(|it| &it.items).map(|item| item.id).collect();
    ids.sort_unstable();
    ids.dedup();
    for step in 0..best.len() {
        attempt(&mut best, &|revisions| revisions[step].refactorings.clear());
        attempt(&mut best, &|revisions| revisions[step].arguments.clear());
    }
    for &id in ids.iter().rev() {
        attempt(&mut best, &|revisions| revisions.iter_mut().for_each(|it| it.remove(id)));
    }
    for (id, simplify) in ids.iter().flat_map(|&id| SIMPLIFICATIONS.map(|it| (id, it))) {
        attempt(&mut best, &|revisions| {
            let items = revisions.iter_mut().flat_map(|revision| &mut revision.items);
            items.filter(|item| item.id == id).for_each(simplify);
        });
    }
    best
}
