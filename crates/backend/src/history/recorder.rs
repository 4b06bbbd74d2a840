//! Sees that each command that writes a state leaves one entry, however it ends.
//!
//! Nothing here fails a run: the state matters more. What goes wrong is a warning.

use std::path::Path;

use purlin_history::{Conclusion, Ending, Entry, Progress};
use purlin_model::Stamp;
use purlin_syntax::Diagnostic;

use super::waiting::{Waiting, is_draft};
use super::{LogResult, VARIABLE};
use crate::StateStore;
use crate::journal::{self, JournalFolder, Record};
use crate::remote::Patience;
use crate::store::JOURNAL_DIR;

pub(crate) struct Recorder {
    store: StateStore,
    /// The entry for what is about to be done, or under way.
    current: Option<Current>,
}

struct Current {
    entry: Entry,
    file: Waiting,
    /// `None` for an edit, and until an apply has begun.
    progress: Option<Progress>,
    outcome: Ending,
}

impl Recorder {
    pub(crate) fn new(store: StateStore) -> Self {
        Self { store, current: None }
    }

    pub(crate) fn announce(&mut self, entry: Entry) {
        let file = Waiting::new(&self.store, Entry::new_id());
        self.current = Some(Current { entry, file, progress: None, outcome: Ending::Succeeded });
    }

    /// For the name of the run's journal.
    pub(crate) fn id(&self) -> String {
        self.current.as_ref().map_or_else(Entry::new_id, |current| current.file.id.clone())
    }

    /// An apply begins.
    pub(crate) fn begin(&mut self) {
        let Some(current) = &mut self.current else { return };
        current.progress = Some(Progress::default());
        if let Err(cause) = current.file.hold(&self.store, &current.entry) {
            let warning = Diagnostic::warning("The history will lack this run if it is killed");
            self.store.around.warn(warning.detail(format!("{cause}.")));
        }
    }

    /// Nothing was changed after all.
    pub(crate) fn withdraw(&mut self) {
        self.current.take().inspect(|current| current.file.remove());
    }

    pub(crate) fn track(&mut self, records: &[Record]) {
        if let Some(Current { progress: Some(progress), .. }) = &mut self.current {
            progress.track(journal::entries(records));
        }
    }

    pub(crate) fn conclude(&mut self, conclusion: Conclusion) {
        if let Some(Current { entry, progress: Some(progress), outcome, .. }) = &mut self.current {
            conclusion.failed.iter().for_each(|addr| progress.fail(addr));
            (entry.outputs, entry.commit) = (conclusion.outputs, conclusion.commit);
            *outcome = conclusion.outcome;
        }
    }

    /// The command's last write has `stored` a state, or failed.
    pub(crate) fn end(&mut self, stored: Option<&Stamp>) {
        match (self.current.take(), stored) {
            (Some(current), Some(_)) => self.record(current, stored, Patience::Brief),
            (Some(current @ Current { progress: Some(_), .. }), None) => {
                self.record(Current { outcome: Ending::Failed, ..current }, None, Patience::None)
            }
            _ => {}
        }
    }

    /// The run ends with no last write.
    pub(crate) fn abandon(&mut self, stored: Option<&Stamp>) {
        if let Some(current) = self.current.take().filter(|current| current.progress.is_some()) {
            self.record(
                Current { outcome: Ending::Interrupted, ..current },
                stored,
                Patience::None,
            );
        }
    }

    /// Ends the entry of the dead run that left this journal, which is about to be removed.
    pub(crate) fn salvage(&self, path: &Path, records: &[Record]) {
        let file = Waiting::new(&self.store, JournalFolder::id_in(path));
        // Catching up reports one that cannot be read.
        let Some(mut entry) = file.read(&self.store).ok().flatten().filter(is_draft) else {
            return;
        };
        let mut progress = Progress::default();
        progress.track(journal::entries(records));
        entry.outcome = Ending::Killed;
        progress.settle(&mut entry);
        if let Err(cause) = file.write(&self.store, &entry) {
            let warning = Diagnostic::warning("The history will lack the results of a killed run");
            self.store.around.warn(warning.detail(format!("{cause}.")));
        }
    }

    /// Adds the entries that wait, once the lock is held and the journals are recovered.
    pub(crate) fn catch_up(&self) {
        if let Err(cause) = self.add_waiting(None, Patience::None) {
            self.warn_of_delay(&cause);
        }
    }

    fn record(&self, current: Current, stored: Option<&Stamp>, patience: Patience) {
        let Current { mut entry, file, progress, outcome } = current;
        entry.end(outcome, stored);
        if let Some(progress) = progress {
            progress.settle(&mut entry);
        }
        // A remote state that could not be stored is out of reach, or under another's lock.
        let added = match stored.is_none() && self.store.files().is_none() {
            true => Err("The state could not be stored".to_owned()),
            false => self
                .add_waiting(Some(&file.id), patience)
                .and_then(|()| self.store.append(&file.id, &entry, patience)),
        };
        let Err(cause) = added else { return file.remove() };
        match file.write(&self.store, &entry) {
            Ok(()) => self.warn_of_delay(&cause),
            Err(other) => {
                let warning = Diagnostic::warning("The history lacks this run");
                let detail = format!("{cause}. Its entry could not be kept for later: {other}.");
                self.store.around.warn(warning.detail(detail));
            }
        }
    }

    /// Stops at the first that cannot be added, so that they stay in order.
    fn add_waiting(&self, own: Option<&str>, patience: Patience) -> LogResult<()> {
        let store = &self.store;
        for file in Waiting::list(store)?.iter().filter(|it| Some(&*it.id) != own && !it.is_held())
        {
            let mut entry = match file.read(store) {
                Ok(Some(entry)) => entry,
                Ok(None) => {
                    own.is_none().then(|| file.remove());
                    continue;
                }
                Err(cause) => {
                    own.is_none().then(|| store.warn_of_unread(&cause));
                    continue;
                }
            };
            if is_draft(&entry) {
                // Only a run with the state's lock has looked for its journal.
                if own.is_some() {
                    continue;
                }
                entry.outcome = Ending::Killed;
                Progress::doubt(&mut entry);
            }
            store.append(&file.id, &entry, patience)?;
            file.remove();
        }
        Ok(())
    }

    fn warn_of_delay(&self, cause: &str) {
        let detail = format!(
            "{cause}. What it lacks is kept in {JOURNAL_DIR}, and the next command that locks the \
             state in this folder tries again."
        );
        let mut warning = Diagnostic::warning("Cannot write the history").detail(detail);
        if self.store.files().is_none() {
            warning = warning.hint(format!(
                "If these credentials may not write beside the state, set {VARIABLE}=local."
            ));
        }
        self.store.around.warn(warning);
    }
}
