//! Keeps the stored state and its journal in step.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use purlin_model::{JournalEntry, Stamp, State};
use purlin_syntax::Diagnostic;

use crate::cipher::Decoded;
use crate::history::Recorder;
use crate::journal::{self, JournalFile, Record, Revision, Unfinished};
use crate::local::OpenFile;
use crate::remote::{OpenRemote, Patience, WriteFailure};
use crate::state::{content_digest, encode_content, encode_head, new_stamp};
use crate::store::JOURNAL_DIR;
use crate::{StateStore, io_error, state_digest};

/// A revision whose digest waits until it is needed: a plan never needs it.
type LazyRevision = Arc<LazyLock<Option<Revision>, Box<dyn FnOnce() -> Option<Revision> + Send>>>;

/// Where a run writes. It holds the lock, if one was taken.
pub(crate) enum Storage {
    Local(Box<OpenFile>),
    Remote(Arc<OpenRemote>),
}

/// A version of the state that the journal knows of, and that is yet to be stored.
pub(super) struct Draft {
    revision: Revision,
    /// `None` if it is stored already.
    bytes: Option<Bytes>,
    /// Whether it holds changes that are otherwise only in the journal.
    catches_up: bool,
}

pub(crate) struct Keeper {
    pub store: StateStore,
    pub recorder: Recorder,
    storage: Storage,
    /// What the storage holds.
    stored: LazyRevision,
    /// What the next write follows. It differs from `stored` when the run read another file,
    /// and after a write that may or may not have arrived.
    basis: LazyRevision,
    /// The lineage for a state that has none yet.
    first_stamp: Stamp,
    backed_up: bool,
    journal: Option<JournalFile>,
    unfinished: Unfinished,
    /// The state with every entry so far, while a run is under way.
    progress: Option<State>,
    /// Whether the journal holds changes that no stored or drafted state has.
    behind: bool,
    /// Whether the stored state is to be written again for its encryption alone.
    is_outdated: bool,
    /// Why the last write was refused, if another program has the lock or has written the state.
    pub conflict: Option<Diagnostic>,
    /// Whether something has written the state since an interrupted run did.
    pub has_stray_journal: bool,
    /// Journals that only name what earlier runs left in doubt. They go once this run has told of it.
    pub reminders: Vec<JournalFile>,
}

impl Draft {
    pub(super) fn send(&self, remote: &OpenRemote, patience: Patience) -> Result<(), WriteFailure> {
        self.bytes
            .as_ref()
            .map_or(Ok(()), |bytes| remote.write(bytes, &self.revision.stamp, patience))
    }
}

impl Keeper {
    pub(crate) fn new(store: StateStore, storage: Storage, found: &Decoded) -> Self {
        let stored = revision_of(&found.state);
        Self {
            recorder: Recorder::new(store.clone()),
            store,
            storage,
            basis: stored.clone(),
            stored,
            first_stamp: new_stamp(),
            backed_up: false,
            journal: None,
            unfinished: Unfinished::default(),
            progress: None,
            behind: false,
            is_outdated: found.is_outdated,
            conflict: None,
            has_stray_journal: false,
            reminders: Vec::new(),
        }
    }

    pub(super) fn remote(&self) -> Option<&Arc<OpenRemote>> {
        match &self.storage {
            Storage::Local(_) => None,
            Storage::Remote(remote) => Some(remote),
        }
    }

    pub(crate) fn continue_from(&mut self, state: &State) {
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

    /// Entries build on the stored state, so it first catches up with the plan's moves and refresh.
    pub(super) fn begin(&mut self, state: &State) -> Result<(), Diagnostic> {
        self.recorder.begin();
        if self.stored().is_some() || self.basis().is_some() || !state.is_empty() {
            self.write(state, None, Patience::Brief).inspect_err(|_| self.recorder.withdraw())?;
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
        self.recorder.track(&records);
        let journal = match &mut self.journal {
            Some(journal) => journal,
            none => {
                let created = self.store.journals().create(&self.recorder.id());
                let dir = JOURNAL_DIR.as_ref();
                none.insert(created.map_err(|cause| io_error("start a journal", dir, cause))?)
            }
        };
        let committed = journal.commit(&records, &*self.store.cipher);
        let path = self.store.shown(journal.path());
        committed.map_err(|cause| io_error("write the journal", path, cause))?;
        self.unfinished.track(&records);
        Ok(())
    }

    /// Brings the stored state up to date with the journal.
    pub(super) fn snapshot(&mut self) -> Result<(), Diagnostic> {
        let Some(progress) = self.progress.take() else { return Ok(()) };
        let written = self.write(&progress, None, Patience::Brief);
        self.progress = Some(progress);
        written.map(drop)
    }

    /// The first half of a snapshot, if one is due. Commits can go on until [`Self::settle`].
    pub(super) fn draft_snapshot(&mut self) -> Option<Result<Draft, Diagnostic>> {
        let progress = self.progress.take_if(|_| self.behind)?;
        let draft = self.draft(&progress, None);
        self.progress = Some(progress);
        Some(draft)
    }

    /// Ends any run with `state` as its result.
    pub(super) fn finish(
        &mut self,
        state: &State,
        after: Option<&Stamp>,
    ) -> Result<Stamp, Diagnostic> {
        // If this fails, a file is worth one more try when the keeper is dropped. A store has had many.
        if self.remote().is_some() {
            self.progress = None;
        }
        let written = self.write(state, after, Patience::Lasting);
        // While the journal is there, a crash cannot lose the entry.
        self.recorder.end(written.as_ref().ok());
        let stamp = written?;
        self.progress = None;
        self.discard_spent_journal();
        Ok(stamp)
    }

    /// For a run that ends without saving. Returns whether the stored state has all its results;
    /// if not, the journal stays.
    pub(super) fn wind_up(&mut self) -> bool {
        if self.is_behind() {
            let _ = self.snapshot();
        }
        if self.progress.is_some() {
            let stored = self.stored().filter(|_| !self.behind).map(|it| it.stamp.clone());
            self.recorder.abandon(stored.as_ref());
        }
        self.discard_spent_journal();
        !self.behind
    }

    /// Stores what an abandoned journal adds up to, and removes that journal.
    pub(super) fn absorb(
        &mut self,
        journal: JournalFile,
        state: &State,
        records: &[Record],
    ) -> Result<Stamp, Diagnostic> {
        // This takes the stamp that the run last tried to write. Its errored.tfstate follows that
        // directly, and so cannot be pushed over what later runs write.
        let after = journal::last_stamp(records)
            .map(|last| Stamp { serial: last.serial.saturating_sub(1), ..last.clone() })
            .filter(|after| self.stored().is_none_or(|it| it.stamp.serial < after.serial));
        self.journal = Some(journal);
        self.behind = true;
        let stamp = self.finish(state, after.as_ref())?;
        // The run to come makes its own backup, of the recovered state.
        self.backed_up = false;
        Ok(stamp)
    }

    /// The stamp for a result that could not be stored, which decides whether it can be pushed.
    pub(super) fn rescue_stamp(&self, state: &State) -> Stamp {
        if self.conflict.is_some() {
            // It must not pass for a later version of what the other program wrote.
            return self.stored().map_or(&self.first_stamp, |stored| &stored.stamp).clone();
        }
        let stamp = self.next_stamp(&state_digest(state), None);
        // Recovering the journal will take the next serial, and this must be able to follow.
        Stamp { serial: stamp.serial.saturating_add(1), ..stamp }
    }

    /// The stamp that content with this digest gets: the serial grows only if the content changes.
    fn next_stamp(&self, digest: &[u8; 32], after: Option<&Stamp>) -> Stamp {
        let basis = self.basis();
        let last = after.or(basis.map(|it| &it.stamp)).unwrap_or(&self.first_stamp);
        let changed = self.is_outdated || basis.is_none_or(|basis| basis.digest != *digest);
        Stamp { serial: last.serial.saturating_add(changed.into()), lineage: last.lineage.clone() }
    }

    fn write(
        &mut self,
        state: &State,
        after: Option<&Stamp>,
        patience: Patience,
    ) -> Result<Stamp, Diagnostic> {
        let draft = self.draft(state, after)?;
        let sent = match self.remote() {
            Some(remote) => draft.send(remote, patience),
            None => self.replace_file(&draft).map_err(|error| WriteFailure {
                error,
                was_sent: false,
                is_conflict: false,
            }),
        };
        self.settle(draft, sent)
    }

    fn draft(&mut self, state: &State, after: Option<&Stamp>) -> Result<Draft, Diagnostic> {
        let content = encode_content(state)?;
        let digest = content_digest(&content);
        let revision = Revision { stamp: self.next_stamp(&digest, after), digest };
        let is_new = self.is_outdated || self.stored() != Some(&revision);
        let cipher = &*self.store.cipher;
        let seal = || cipher.seal_state((encode_head(&revision.stamp) + &content).into_bytes());
        let bytes = is_new.then(seal).transpose()?.map(Bytes::from);
        if let Some(journal) = &mut self.journal {
            // The state matters more than the journal, all of whose entries it is about to hold.
            let _ = journal.commit(&vec![Record::Checkpoint(Some(revision.clone()))], cipher);
        }
        Ok(Draft { revision, bytes, catches_up: std::mem::take(&mut self.behind) })
    }

    /// Takes note of what became of a draft.
    pub(super) fn settle(
        &mut self,
        draft: Draft,
        sent: Result<(), WriteFailure>,
    ) -> Result<Stamp, Diagnostic> {
        let stamp = draft.revision.stamp.clone();
        let revision: LazyRevision = Arc::new(LazyLock::new(Box::new(|| Some(draft.revision))));
        let Err(failure) = sent else {
            (self.stored, self.basis) = (revision.clone(), revision);
            (self.is_outdated, self.conflict) = (false, None);
            return Ok(stamp);
        };
        self.behind |= draft.catches_up;
        if failure.was_sent {
            // No other content may get this serial.
            self.basis = revision;
        }
        if failure.is_conflict {
            self.conflict = Some(failure.error.clone());
        }
        Err(failure.error)
    }

    fn replace_file(&mut self, draft: &Draft) -> Result<(), Diagnostic> {
        let loses_content =
            self.stored().is_some_and(|stored| stored.digest != draft.revision.digest);
        // A run that starts from nothing has nothing to back up, and its own snapshots must not
        // replace a backup that may be all that is left of a lost state.
        self.backed_up |= self.stored().is_none();
        let (Storage::Local(file), Some(bytes)) = (&mut self.storage, &draft.bytes) else {
            return Ok(());
        };
        if (loses_content || self.is_outdated) && !self.backed_up {
            file.back_up(self.is_outdated.then_some(&*self.store.cipher))?;
            self.backed_up = true;
        }
        file.replace(bytes)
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

impl Drop for Keeper {
    fn drop(&mut self) {
        self.wind_up();
        self.reminders.drain(..).for_each(JournalFile::remove);
    }
}

fn revision_of(state: &State) -> LazyRevision {
    let state = state.clone();
    Arc::new(LazyLock::new(Box::new(move || {
        Some(Revision { stamp: state.stamp.clone()?, digest: state_digest(&state) })
    })))
}
