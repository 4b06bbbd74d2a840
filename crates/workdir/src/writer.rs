//! The way out for all that a run writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use purlin_backend::Session;
use purlin_history::{Conclusion, Entry};
use purlin_model::{Journal, JournalEntry, State};
use purlin_syntax::Diagnostic;

use crate::hosts::Hosts;

pub(crate) struct StateWriter {
    /// Taken out at the end, so that the lock goes even if a task still holds the journal.
    session: Mutex<Option<Arc<Session>>>,
    hosts: Hosts,
    has_begun: AtomicBool,
}

impl StateWriter {
    pub(crate) fn new(session: Session, hosts: Hosts) -> Self {
        Self { session: Mutex::new(Some(Arc::new(session))), hosts, has_begun: false.into() }
    }

    /// See [`Session::announce`].
    pub(crate) fn announce(&self, entry: Entry) {
        let _ = self.session().map(|session| session.announce(entry));
    }

    pub(crate) fn conclude(&self, conclusion: Conclusion) {
        let _ = self.session().map(|session| session.conclude(conclusion));
    }

    pub(crate) fn inherits_doubts(&self) -> bool {
        self.session().is_ok_and(|session| session.inherits_doubts())
    }

    /// Stores `state`, and releases the lock.
    pub(crate) fn save(&self, state: &State) -> Result<(), Diagnostic> {
        let session = self.session.lock().take().ok_or_else(closed)?;
        session.save(&self.hosts.restored(state)).map(drop)
    }

    /// Like [`Self::save`], but an apply that was refused before it began stores nothing, not even
    /// its plan's moves and imports.
    pub(crate) fn end_apply(&self, state: &State) -> Result<(), Diagnostic> {
        if self.has_begun.load(Ordering::Acquire) {
            return self.save(state);
        }
        *self.session.lock() = None;
        Ok(())
    }

    /// Like [`Self::end_apply`], but keeps the lock for another apply.
    pub(crate) fn end_round(&self, state: &State) -> Result<(), Diagnostic> {
        self.has_begun.store(false, Ordering::Release);
        self.session()?.save(&self.hosts.restored(state)).map(drop)
    }

    fn session(&self) -> Result<Arc<Session>, Diagnostic> {
        self.session.lock().clone().ok_or_else(closed)
    }
}

#[async_trait]
impl Journal for StateWriter {
    async fn begin(&self, state: &State) -> Result<(), Diagnostic> {
        self.session()?.begin(&self.hosts.restored(state)).await?;
        self.has_begun.store(true, Ordering::Release);
        Ok(())
    }

    async fn record(&self, mut entries: Vec<JournalEntry>) -> Result<(), Diagnostic> {
        for entry in &mut entries {
            if let JournalEntry::Put(_, object) = entry {
                self.hosts.restore(object);
            }
        }
        self.session()?.record(entries).await
    }
}

fn closed() -> Diagnostic {
    Diagnostic::error("Cannot write the state").detail("The run has ended.")
}
