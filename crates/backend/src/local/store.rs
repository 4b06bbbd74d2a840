//! One workspace's state: reading it, and opening it for a run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use purlin_model::State;
use purlin_syntax::{Diagnostic, Diagnostics};

use super::keeper::Keeper;
use super::lock::{LockInfo, LockNote, LockRequest};
use super::state_file::StateFile;
use super::{Session, os, recovery};
use crate::journal::JournalFolder;
use crate::{decode_state, io_error};

const LOCK_RETRY: Duration = Duration::from_millis(50);

/// The files of one state. The paths are as users gave them, and resolve against the root module.
#[derive(Clone, Debug)]
pub struct StateStore {
    pub(super) root: PathBuf,
    pub(super) journal_dir: PathBuf,
    pub read_path: PathBuf,
    pub write_path: PathBuf,
    pub backup_path: Option<PathBuf>,
}

/// A state as found.
#[derive(Debug)]
pub struct Loaded {
    /// Empty and without a stamp if none is stored.
    pub state: State,
    /// What there is to say about interrupted runs.
    pub warnings: Diagnostics,
}

#[derive(Debug)]
pub enum OpenError {
    /// Another program holds the lock, and perhaps says who it is.
    Locked(Option<Box<LockInfo>>),
    Failed(Diagnostic),
}

impl StateStore {
    /// Reads the state without its lock, and so without replaying a journal.
    pub fn read(&self) -> Result<Loaded, Diagnostic> {
        let state = self.read_state()?;
        Ok(Loaded {
            state,
            warnings: recovery::pending(self, &self.read_path).into_iter().collect(),
        })
    }

    /// Opens the state for a run that may write it. With a lock, what an interrupted run recorded
    /// is recovered first. Dropping the future gives up waiting for the lock.
    pub async fn open(&self, lock: Option<LockRequest>) -> Result<(Session, Loaded), OpenError> {
        let locked = match &lock {
            Some(request) => Some(self.lock(request).await?),
            None => None,
        };
        self.load(locked).map_err(OpenError::Failed)
    }

    /// Removes the note of a lock whose holder has died. A live holder's lock cannot be broken:
    /// the system ends it with its process.
    pub fn force_unlock(&self, id: &str) -> Result<(), Diagnostic> {
        let path = self.root.join(&self.write_path);
        let cannot = |detail: String| Diagnostic::error("Cannot unlock the state").detail(detail);
        let Some(holder) = LockInfo::read(&path) else {
            return Err(cannot(format!("{} is not locked.", self.write_path.display())));
        };
        if holder.id != id {
            return Err(cannot(format!("The lock has another ID.\n\n{holder}")));
        }
        let Some(_file) = self.try_lock()? else {
            return Err(cannot(format!("The lock's holder is still running.\n\n{holder}"))
                .hint("Stop that program. A local state's lock ends with it."));
        };
        drop(LockNote::existing(&path));
        Ok(())
    }

    async fn lock(&self, request: &LockRequest) -> Result<(LockNote, StateFile), OpenError> {
        let path = self.root.join(&self.write_path);
        let started = Instant::now();
        let file = loop {
            if let Some(file) = self.try_lock().map_err(OpenError::Failed)? {
                break file;
            }
            match request.timeout.checked_sub(started.elapsed()) {
                Some(left) if !left.is_zero() => tokio::time::sleep(left.min(LOCK_RETRY)).await,
                _ => return Err(OpenError::Locked(LockInfo::read(&path).map(Box::new))),
            }
        };
        match LockNote::write(&path, &LockInfo::new(request, &self.read_path)) {
            Ok(note) => Ok((note, file)),
            Err(cause) => {
                Err(OpenError::Failed(io_error("lock the state", &self.write_path, cause)))
            }
        }
    }

    fn try_lock(&self) -> Result<Option<StateFile>, Diagnostic> {
        StateFile::try_lock(&self.root.join(&self.write_path))
            .map_err(|cause| io_error("lock the state", &self.write_path, cause))
    }

    /// The file to be written is always decoded, so that one that is unreadable is never replaced.
    fn load(&self, locked: Option<(LockNote, StateFile)>) -> Result<(Session, Loaded), Diagnostic> {
        let is_locked = locked.is_some();
        let mut state = match &locked {
            Some((_, file)) => decode(file.read(), &self.write_path)?,
            None => self.read_file(&self.write_path)?,
        };
        let mut keeper = Keeper::new(self.clone(), locked, &state);
        let mut warnings = match is_locked {
            true => recovery::recover(&mut keeper, &mut state)?,
            false => recovery::pending(self, &self.write_path).into_iter().collect(),
        };
        if self.read_path != self.write_path
            && self.key(&self.read_path) != self.key(&self.write_path)
        {
            let source = self.read()?;
            keeper.continue_from(&source.state);
            warnings.extend(source.warnings);
            state = source.state;
        }
        Ok((Session::new(keeper), Loaded { state, warnings }))
    }

    pub(super) fn read_state(&self) -> Result<State, Diagnostic> {
        self.read_file(&self.read_path)
    }

    fn read_file(&self, path: &Path) -> Result<State, Diagnostic> {
        let read = || decode(os::or_absent(fs::read(self.root.join(path))), path);
        // Without the lock, a read can overlap another program's write.
        read().or_else(|_| read())
    }

    pub(super) fn journals(&self, state: &Path) -> JournalFolder {
        JournalFolder::new(self.root.join(&self.journal_dir), &self.key(state))
    }

    /// The same for every spelling of a path, and for every place that the root module moves to.
    fn key(&self, path: &Path) -> PathBuf {
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let target = os::resolve(&root.join(path));
        target.strip_prefix(&root).unwrap_or(&target).components().collect()
    }

    /// A path for messages.
    pub(super) fn shown<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

fn decode(read: std::io::Result<Vec<u8>>, path: &Path) -> Result<State, Diagnostic> {
    let bytes = read.map_err(|cause| io_error("read the state", path, cause))?;
    decode_state(&bytes, &path.display().to_string())
}

impl From<OpenError> for Diagnostic {
    fn from(error: OpenError) -> Self {
        let holder = match error {
            OpenError::Failed(diagnostic) => return diagnostic,
            OpenError::Locked(holder) => holder.map(|info| format!("\n\n{info}")),
        };
        // Terragrunt and other wrappers retry on this headline.
        Diagnostic::error("Error acquiring the state lock")
            .detail(format!("Another program is using the state.{}", holder.unwrap_or_default()))
            .hint("Let it finish, or wait for it with a flag such as -lock-timeout=5m.")
    }
}

impl From<OpenError> for Diagnostics {
    fn from(error: OpenError) -> Self {
        Diagnostic::from(error).into()
    }
}
