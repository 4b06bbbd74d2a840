//! Pairing the elements of two sets without trying every pair.

use std::hash::{Hash, Hasher};

use purlin_value::{Kind, Value};
use rustc_hash::{FxHashMap, FxHasher};

/// The elements of a set, grouped by some of their [`parts`].
pub(super) struct Groups {
    positions: Vec<usize>,
    groups: FxHashMap<u64, Vec<usize>>,
}

impl Groups {
    pub(super) fn new(elements: &[Value], positions: Vec<usize>) -> Groups {
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        for (index, element) in elements.iter().enumerate() {
            groups.entry(fingerprint(element, &positions)).or_default().push(index);
        }
        Groups { positions, groups }
    }

    /// The indexes, in order, of at least those elements that agree with `element` on the parts.
    pub(super) fn like(&self, element: &Value) -> &[usize] {
        self.groups.get(&fingerprint(element, &self.positions)).map_or(&[], Vec::as_slice)
    }
}

/// The pieces of an element that keep their positions as unknowns become known.
pub(super) fn parts(element: &Value) -> &[Value] {
    match element.kind() {
        Kind::List(_) | Kind::Tuple(_) | Kind::Map(_) | Kind::Object(_) => element.children(),
        _ => std::slice::from_ref(element),
    }
}

/// A value's hash leaves out its marks and refinements.
fn fingerprint(element: &Value, positions: &[usize]) -> u64 {
    let mut hasher = FxHasher::default();
    for position in positions {
        parts(element).get(*position).hash(&mut hasher);
    }
    hasher.finish()
}
