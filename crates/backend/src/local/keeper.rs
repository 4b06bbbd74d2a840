//! Keeps the state file and its journal in step.

use std::sync::{Arc, LazyLock};

use purlin_model::{JournalEntry, Stamp, State};
use purlin_syntax::Diagnostic;

use super::StateStore;
use super::lock::LockNote;
use super::state_file::StateFile;
use crate::journal::{self, JournalFile, Record, Revision, Unfinished};
use crate::state::{content_digest, encode_content, encode_head, new_stamp};
use crate::{io_error, state_digest};

/// A revision whose digest waits until it is needed: a plan never needs it.
type LazyRevision = Arc<LazyLock<Option<Revision>, Box<dyn FnOnce() -> Option<Revision> + Send>>>;

pub(super) struct Keeper {
    pub store: StateStore,
    /// Declared before the file so that it goes first: once the lock ends, the note is another's.
    _note: Option<LockNote>,
    /// A run without the lock opens the file only to write it.
    file: Option<StateFile>,
    /// What the file holds.
    stored: LazyRevision,
    /// What the next write follows. It differs from `stored` when the run read another file.
    basis: LazyRevision,
    /// The lineage for a state that has none yet.
    first_stamp: Stamp,
    backed_up: bool,
    journal: Option<JournalFile>,
    unfinished: Unfinished,
    /// The state with every entry so far, while a run is under way.
    progress: Option<State>,
    /// Whether the journal holds changes that the file lacks.
    behind: bool,
}

impl Keeper {
    pub(super) fn new(
        store: StateStore,
        lock: Option<(LockNote, StateFile)>,
        state: &State,
    ) -> Self {
        let (_note, file) = lock.unzip();
        let stored = revision_of(state);
        Self {
            store,
            _note,
            file,
            basis: stored.clone(),
            stored,
            first_stamp: new_stamp(),
            backed_up: false,
            journal: None,
            unfinished: Unfinished::default(),
            progress: None,
            behind: false,
        }
    }

    pub(super) fn continue_from(&mut self, state: &State) {
        self.basis = revision_of(state);
    }

    pub(super) fn stored(&self) -> Option<&Revision> {
        (**self.stored).as_ref()
    }

    pub(super) fn basis(&self) -> Option<&Revision> {
        (**self.basis).as_ref()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.behind && self.progress.is_some()
    }

    /// Entries build on the file, so it first catches up with the plan's moves and refresh.
    pub(super) fn begin(&mut self, state: &State) -> Result<(), Diagnostic> {
        if self.stored().is_some() || self.basis().is_some() || !state.is_empty() {
            self.write(state, None)?;
        }
        self.progress = Some(state.clone());
        Ok(())
    }

    pub(super) fn commit(&mut self, entries: Vec<JournalEntry>) -> Result<(), Diagnostic> {
        let first = self.journal.is_none().then(|| Record::Checkpoint(self.stored().cloned()));
        let records: Vec<_> =
            first.into_iter().chain(entries.into_iter().map(Record::Entry)).collect();
        // Even if the journal fails, these things have happened and a snapshot should hold them.
        if let Some(progress) = &mut self.progress {
            self.behind |= journal::replay(&records, progress) > 0;
        }
        let journal = match &mut self.journal {
            Some(journal) => journal,
            none => {
                let created = self.store.journals(&self.store.write_path).create();
                let dir = &self.store.journal_dir;
                none.insert(created.map_err(|cause| io_error("start a journal", dir, cause))?)
            }
        };
        let committed = journal.commit(&records);
        let path = self.store.shown(journal.path());
        committed.map_err(|cause| io_error("write the journal", path, cause))?;
        self.unfinished.track(&records);
        Ok(())
    }

    /// Brings the file up to date with the journal.
    pub(super) fn snapshot(&mut self) -> Result<(), Diagnostic> {
        let Some(progress) = self.progress.take() else { return Ok(()) };
        let written = self.write(&progress, None);
        self.progress = Some(progress);
        written.map(drop)
    }

    /// Ends any run with `state` as its result.
    pub(super) fn finish(
        &mut self,
        state: &State,
        after: Option<&Stamp>,
    ) -> Result<Stamp, Diagnostic> {
        // If this fails, the progress is still worth one more try when the keeper is dropped.
        let stamp = self.write(state, after)?;
        self.progress = None;
        self.discard_spent_journal();
        Ok(stamp)
    }

    /// Stores what an abandoned journal adds up to, and removes that journal.
    pub(super) fn absorb(
        &mut self,
        journal: JournalFile,
        state: &State,
        records: &[Record],
    ) -> Result<Stamp, Diagnostic> {
        // If that run could not write a first state, its errored.tfstate has this lineage.
        if let Some(stamp) = journal::last_stamp(records) {
            self.first_stamp.lineage = stamp.lineage.clone();
        }
        self.journal = Some(journal);
        self.behind = true;
        let stamp = self.finish(state, None)?;
        // The run to come makes its own backup, of the recovered state.
        self.backed_up = false;
        Ok(stamp)
    }

    /// The stamp that content with this digest gets: the serial grows only if the content changes.
    pub(super) fn next_stamp(&self, digest: &[u8; 32], after: Option<&Stamp>) -> Stamp {
        let basis = self.basis();
        let last = after.or(basis.map(|it| &it.stamp)).unwrap_or(&self.first_stamp);
        let changed = basis.is_none_or(|basis| basis.digest != *digest);
        Stamp { serial: last.serial.saturating_add(changed.into()), lineage: last.lineage.clone() }
    }

    fn write(&mut self, state: &State, after: Option<&Stamp>) -> Result<Stamp, Diagnostic> {
        let content = encode_content(state)?;
        let digest = content_digest(&content);
        let next = Revision { stamp: self.next_stamp(&digest, after), digest };
        if let Some(journal) = &mut self.journal {
            // The state matters more than the journal, all of whose entries it is about to hold.
            let _ = journal.commit(&vec![Record::Checkpoint(Some(next.clone()))]);
        }
        if self.stored() != Some(&next) {
            self.replace_file(&next, &content)?;
        }
        let stamp = next.stamp.clone();
        self.stored = Arc::new(LazyLock::new(Box::new(|| Some(next))));
        self.basis = self.stored.clone();
        self.behind = false;
        Ok(stamp)
    }

    fn replace_file(&mut self, next: &Revision, content: &str) -> Result<(), Diagnostic> {
        let loses_content = self.stored().is_some_and(|stored| stored.digest != next.digest);
        // A run that starts from nothing has nothing to back up, and its own snapshots must not
        // replace a backup that may be all that is left of a lost state.
        self.backed_up |= self.stored().is_none();
        let StateStore { root, write_path, backup_path, .. } = &self.store;
        let failed = |cause| io_error("write the state", write_path, cause);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(StateFile::open_unlocked(&root.join(write_path)).map_err(failed)?),
        };
        if let Some(path) = backup_path.as_ref().filter(|_| loses_content && !self.backed_up) {
            let copied = file.copy_to(&root.join(path));
            copied.map_err(|cause| io_error("back up the state", path, cause))?;
            self.backed_up = true;
        }
        file.replace(&[&encode_head(&next.stamp), content]).map_err(failed)
    }

    /// A journal with unfinished operations stays, so that the next run names them. A broken one
    /// would name some that did finish.
    fn discard_spent_journal(&mut self) {
        let finished = self.unfinished.0.is_empty();
        let spent = |journal: &mut JournalFile| !self.behind && (finished || journal.is_broken());
        if let Some(journal) = self.journal.take_if(spent) {
            journal.remove();
        }
    }
}

/// A run that ends without saving still leaves the file current if it can, and else its journal.
impl Drop for Keeper {
    fn drop(&mut self) {
        if self.is_behind() {
            let _ = self.snapshot();
        }
        self.discard_spent_journal();
    }
}

fn revision_of(state: &State) -> LazyRevision {
    let state = state.clone();
    Arc::new(LazyLock::new(Box::new(move || {
        Some(Revision { stamp: state.stamp.clone()?, digest: state_digest(&state) })
    })))
}
