//! Finds a value in a collection, in constant time once that collection has been searched often.
//!
//! `[for x in a : x if contains(b, x)]` is how the language intersects lists, so a plain scan would
//! make a common idiom quadratic.

use std::cell::RefCell;
use std::collections::VecDeque;

use purlin_value::Value;
use rustc_hash::FxHashMap;

const MIN_INDEXED_LENGTH: usize = 32;
const SCANS_BEFORE_INDEXING: usize = 4;
const REMEMBERED_COLLECTIONS: usize = 8;

pub(crate) struct Search {
    pub(crate) first_equal: Option<usize>,
    /// The first element, before any equal one, that unknowns keep from being compared.
    pub(crate) first_undecided: Option<usize>,
}

/// Both values must be free of marks.
pub(crate) fn search(collection: &Value, wanted: &Value) -> Search {
    thread_local! {
        static RECENT: RefCell<VecDeque<Searched>> = const { RefCell::new(VecDeque::new()) };
    }
    if collection.len() < MIN_INDEXED_LENGTH {
        return scan(collection.children(), wanted);
    }
    RECENT.with_borrow_mut(|recent| {
        let position = recent.iter().position(|entry| entry.collection.shares_contents(collection));
        let mut entry = (position.and_then(|position| recent.remove(position)))
            .unwrap_or_else(|| Searched { collection: collection.clone(), scans: 0, index: None });
        let found = entry.search(wanted);
        recent.push_front(entry);
        recent.truncate(REMEMBERED_COLLECTIONS);
        found
    })
}

/// The value without marks. For a large collection it is the same one as last time, so that one
/// secret in a list does not make every search of that list copy it.
pub(crate) fn unmarked(value: &Value) -> Value {
    thread_local! {
        static RECENT: RefCell<VecDeque<(Value, Value)>> = const { RefCell::new(VecDeque::new()) };
    }
    if value.len() < MIN_INDEXED_LENGTH {
        return value.unmark_deep().0;
    }
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, plain)) = recent.iter().find(|(marked, _)| marked.shares_contents(value)) {
            return plain.clone();
        }
        let plain = value.unmark_deep().0;
        recent.push_front((value.clone(), plain.clone()));
        recent.truncate(REMEMBERED_COLLECTIONS);
        plain
    })
}

struct Searched {
    collection: Value,
    scans: usize,
    index: Option<Index>,
}

impl Searched {
    fn search(&mut self, wanted: &Value) -> Search {
        let items = self.collection.children();
        if self.scans < SCANS_BEFORE_INDEXING || !wanted.is_wholly_known() {
            self.scans += 1;
            return scan(items, wanted);
        }
        self.index.get_or_insert_with(|| Index::of(items)).search(wanted)
    }
}

pub(crate) struct Index {
    first_positions: FxHashMap<Value, usize>,
    /// Those with unknowns in them, which a hash cannot rule out. Each is listed once.
    undecided: Vec<(usize, Value)>,
}

impl Index {
    pub(crate) fn of(items: &[Value]) -> Index {
        let mut index = Index { first_positions: FxHashMap::default(), undecided: Vec::new() };
        for (position, item) in items.iter().enumerate() {
            let is_first =
                *index.first_positions.entry(item.clone()).or_insert(position) == position;
            if is_first && !item.is_wholly_known() {
                index.undecided.push((position, item.clone()));
            }
        }
        index
    }

    /// `wanted` must be wholly known.
    pub(crate) fn search(&self, wanted: &Value) -> Search {
        let first_equal = self.first_positions.get(wanted).copied();
        let earlier = self
            .undecided
            .iter()
            .take_while(|(position, _)| first_equal.is_none_or(|equal| *position < equal));
        let first_undecided =
            earlier.filter(|(_, item)| item.try_equals(wanted).is_none()).map(|(at, _)| *at).next();
        Search { first_equal, first_undecided }
    }
}

fn scan(items: &[Value], wanted: &Value) -> Search {
    let mut first_undecided = None;
    for (position, item) in items.iter().enumerate() {
        match item.try_equals(wanted) {
            Some(true) => return Search { first_equal: Some(position), first_undecided },
            Some(false) => {}
            None => first_undecided = first_undecided.or(Some(position)),
        }
    }
    Search { first_equal: None, first_undecided }
}
