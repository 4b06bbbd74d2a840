//! A state that is open for writing.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use purlin_model::{Journal, JournalEntry, Stamp, State};
use purlin_syntax::Diagnostic;

use super::committer::Committer;
use super::keeper::Keeper;
use super::sync_parent;
use crate::{encode_state, state_digest};

/// A state that is open for writing, and the [`Journal`] of the run that writes it. Dropping it
/// stores any progress and releases the lock.
pub struct Session {
    committer: Mutex<Option<Committer>>,
    keeper: Arc<Mutex<Keeper>>,
}

impl Session {
    pub(super) fn new(keeper: Keeper) -> Self {
        Self { committer: Mutex::new(None), keeper: Arc::new(Mutex::new(keeper)) }
    }

    /// Ends any run and durably stores `state`, whose own stamp is ignored: the lineage stays, and
    /// the serial grows if the content changed. If that fails, it goes to `errored.tfstate`.
    pub fn save(&self, state: &State) -> Result<Stamp, Diagnostic> {
        self.stop_committer();
        let mut keeper = self.keeper.lock();
        keeper.finish(state, None).map_err(|error| {
            let mut stamp = keeper.next_stamp(&state_digest(state), None);
            // Recovering the journal will take the next serial, and this must be able to follow.
            stamp.serial = stamp.serial.saturating_add(1);
            rescue(&keeper.store.root, &State { stamp: Some(stamp), ..state.clone() }, error)
        })
    }

    /// Stores a state from elsewhere with its own lineage and serial, as `state push` and a
    /// migration do. Unless forced, it must be a later version of `current`, the state as loaded.
    pub fn import(&self, state: &State, current: &State, force: bool) -> Result<Stamp, Diagnostic> {
        if !force {
            check_succession(current, state)?;
        }
        self.stop_committer();
        self.keeper.lock().finish(state, state.stamp.as_ref())
    }

    fn stop_committer(&self) {
        let committer = self.committer.lock().take();
        drop(committer);
    }
}

#[async_trait]
impl Journal for Session {
    async fn begin(&self, state: &State) -> Result<(), Diagnostic> {
        self.stop_committer();
        self.keeper.lock().begin(state)?;
        let committer = Committer::start(self.keeper.clone()).map_err(|cause| {
            Diagnostic::error("Cannot start a journal")
                .detail(format!("No thread starts: {cause}."))
        })?;
        *self.committer.lock() = Some(committer);
        Ok(())
    }

    async fn record(&self, entries: Vec<JournalEntry>) -> Result<(), Diagnostic> {
        let closed =
            || Diagnostic::error("Cannot write the journal").detail("No run is under way.");
        let outcome = self.committer.lock().as_ref().and_then(|it| it.submit(entries));
        outcome.ok_or_else(closed)?.await.map_err(|_| closed())?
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
    Err(Diagnostic::error("The given state does not follow the stored one")
        .detail(detail)
        .hint("To replace the stored state anyway, use -force."))
}

/// Keeps a state that could not be stored, and adds to the error what became of it.
fn rescue(root: &Path, state: &State, error: Diagnostic) -> Diagnostic {
    let kept = encode_state(state).ok().and_then(|text| write_rescue_file(root, &text).ok());
    error.hint(match kept {
        Some(name) => format!(
            "The new state is in {name}. Remove the cause, and then store it with \
             \"purlin state push {name}\" before any other run."
        ),
        None => "The new state could not be kept in errored.tfstate either. Remove the cause and \
                 run again: the journal holds every operation that was reported as complete."
            .to_owned(),
    })
}

/// Never replaces an earlier rescue, which may be the only record of its objects.
fn write_rescue_file(root: &Path, text: &str) -> io::Result<String> {
    let mut name = "errored.tfstate".to_owned();
    for number in 1.. {
        if root.join(&name).symlink_metadata().is_err() {
            break;
        }
        name = format!("errored.{number}.tfstate");
    }
    let path = root.join(&name);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    let _ = sync_parent(&path);
    Ok(name)
}
