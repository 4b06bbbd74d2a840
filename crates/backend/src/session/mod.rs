//! A state that is open for writing.

mod abandon;
mod committer;
mod keeper;
pub(crate) mod recovery;
mod rescue;
mod uploader;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use purlin_history::{Conclusion, Entry};
use purlin_model::{Journal, JournalEntry, Stamp, State};
use purlin_syntax::Diagnostic;
use tokio::sync::oneshot;

pub use self::abandon::abandon_remote_states;
pub(crate) use self::keeper::{Keeper, Storage};
use self::rescue::rescue;
use self::worker::Worker;
use crate::state_digest;

/// A state that is open for writing, and the [`Journal`] of the run that writes it. Dropping it
/// stores any progress and releases the lock.
pub struct Session {
    shared: Arc<Shared>,
    is_remote: bool,
}

struct Shared {
    run: Mutex<Option<Run>>,
    keeper: Arc<Mutex<Keeper>>,
}

/// The threads of a run that is under way.
struct Run {
    committer: Worker<committer::Request>,
    _uploader: Option<Worker<()>>,
}

impl Session {
    pub(crate) fn new(keeper: Keeper) -> Self {
        let is_remote = keeper.remote().is_some();
        let shared = Arc::new(Shared { run: Mutex::new(None), keeper: Arc::new(keeper.into()) });
        if is_remote {
            abandon::enrol(&shared);
        }
        Self { shared, is_remote }
    }

    /// Gives the history's entry for the next apply or edit, which is added when that ends.
    pub fn announce(&self, entry: Entry) {
        self.shared.keeper.lock().recorder.announce(entry);
    }

    /// Whether an earlier run left operations in doubt, whose last trace goes with this session.
    pub fn inherits_doubts(&self) -> bool {
        !self.shared.keeper.lock().reminders.is_empty()
    }

    /// Completes the entry of an apply, before its state is saved.
    pub fn conclude(&self, conclusion: Conclusion) {
        self.shared.keeper.lock().recorder.conclude(conclusion);
    }

    /// Ends any run and durably stores `state`, whose own stamp is ignored: the lineage stays, and
    /// the serial grows if the content changed. If that fails, it goes to `errored.tfstate`.
    pub fn save(&self, state: &State) -> Result<Stamp, Diagnostic> {
        self.end_run();
        let mut keeper = self.shared.keeper.lock();
        keeper.finish(state, None).map_err(|error| rescue(&keeper, state, error))
    }

    /// Stores a state from elsewhere with its own lineage and serial, as `state push` and a
    /// migration do. Unless forced, it must be a later version of `current`, the state as loaded.
    pub fn import(&self, state: &State, current: &State, force: bool) -> Result<Stamp, Diagnostic> {
        self.end_run();
        let mut keeper = self.shared.keeper.lock();
        if !force {
            check_succession(current, state)?;
            // That run's errored.tfstate can have a higher serial than what others have written.
            if keeper.has_stray_journal && keeper.remote().is_some() {
                return Err(does_not_follow(
                    "Another program has written the stored state since a run here was interrupted.",
                ));
            }
        }
        keeper.finish(state, state.stamp.as_ref())
    }

    /// Holds the guard until the threads have ended, so that no other write overtakes an upload.
    fn end_run(&self) {
        *self.shared.run.lock() = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_remote {
            abandon::withdraw(&self.shared);
        }
    }
}

#[async_trait]
impl Journal for Session {
    async fn begin(&self, state: &State) -> Result<(), Diagnostic> {
        self.end_run();
        let remote = self.shared.keeper.lock().remote().cloned();
        self.shared.keeper.lock().begin(state)?;
        let uploader = remote.map(|remote| {
            let keeper = self.shared.keeper.clone();
            Worker::start("uploads", move |stop| uploader::run(&keeper, &remote, &stop))
        });
        let keeper = self.shared.keeper.clone();
        let committer =
            Worker::start("journal", move |requests| committer::run(&keeper, &requests))?;
        *self.shared.run.lock() = Some(Run { committer, _uploader: uploader.transpose()? });
        Ok(())
    }

    async fn record(&self, entries: Vec<JournalEntry>) -> Result<(), Diagnostic> {
        let closed =
            || Diagnostic::error("Cannot write the journal").detail("No run is under way.");
        let (reply, outcome) = oneshot::channel();
        let sent =
            self.shared.run.lock().as_ref().and_then(|run| run.committer.send((entries, reply)));
        sent.ok_or_else(closed)?;
        outcome.await.map_err(|_| closed())?
    }
}

fn check_succession(current: &State, next: &State) -> Result<(), Diagnostic> {
    let Some(old) = current.stamp.as_ref().filter(|_| !current.is_empty()) else { return Ok(()) };
    let detail = match &next.stamp {
        None => "It is an empty file.".to_owned(),
        Some(new) if old.lineage.is_empty() || new.lineage.is_empty() => return Ok(()),
        Some(new) if old.lineage != new.lineage => {
            format!("It has the lineage {:?}, and the stored state {:?}.", new.lineage, old.lineage)
        }
        Some(new) if new.serial < old.serial => {
            format!("It has the serial {}, and the stored state is at {}.", new.serial, old.serial)
        }
        Some(new) if new.serial == old.serial && state_digest(current) != state_digest(next) => {
            format!("It has the stored state's serial, {}, and other content.", old.serial)
        }
        Some(_) => return Ok(()),
    };
    Err(does_not_follow(&detail))
}

fn does_not_follow(detail: &str) -> Diagnostic {
    Diagnostic::error("The given state does not follow the stored one")
        .detail(detail)
        .hint("To replace the stored state anyway, use -force.")
}
