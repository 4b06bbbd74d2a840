//! Follows an apply in memory, so that one which is cut off still leaves a state to save.

use std::collections::BTreeSet;

use async_trait::async_trait;
use parking_lot::Mutex;
use purlin_model::{Journal, JournalEntry, ObjectAddr, Operation, State};
use purlin_syntax::Diagnostic;

pub(crate) struct MemoryJournal(Mutex<Progress>);

struct Progress {
    state: State,
    /// Creates that began and have no result yet.
    creating: BTreeSet<ObjectAddr>,
}

impl MemoryJournal {
    pub(crate) fn new(state: State) -> Self {
        Self(Mutex::new(Progress { state, creating: BTreeSet::new() }))
    }

    /// The state so far, and the objects that are being created.
    pub(crate) fn progress(&self) -> (State, Vec<ObjectAddr>) {
        let Progress { state, creating } = &*self.0.lock();
        (state.clone(), creating.iter().cloned().collect())
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn begin(&self, state: &State) -> Result<(), Diagnostic> {
        self.0.lock().state = state.clone();
        Ok(())
    }

    async fn record(&self, entries: Vec<JournalEntry>) -> Result<(), Diagnostic> {
        let Progress { state, creating } = &mut *self.0.lock();
        for entry in entries {
            match entry {
                JournalEntry::Intent(addr, Operation::Create) => _ = creating.insert(addr),
                JournalEntry::Intent(..) => {}
                JournalEntry::Outcome(addr) => _ = creating.remove(&addr),
                JournalEntry::Put(addr, object) => _ = state.objects.insert(addr, object),
                JournalEntry::Remove(addr) => _ = state.objects.remove(&addr),
            }
        }
        Ok(())
    }
}
