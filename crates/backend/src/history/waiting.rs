//! Entries that are not in the chain yet, a file for each: that of a run under way, from which the
//! next run learns who ran it if it dies, and those that could not be added.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_history::{Ending, Entry, VERSION};
use serde::{Deserialize, Serialize};

use super::LogResult;
use super::file::replace;
use crate::StateStore;
use crate::durable::Durable;
use crate::journal::JournalFolder;
use crate::local::sync_parent;
use crate::store::JOURNAL_DIR;

const EXTENSION: &str = "entry";
/// A run shorter than this never pays for syncing its file.
const SYNC_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Waiting {
    /// The entry's, and that of its run's journal.
    pub id: String,
    path: PathBuf,
    /// Locked while the run is alive.
    held: Option<File>,
}

#[derive(Serialize, Deserialize)]
struct Stored<E> {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<E>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed: Option<String>,
}

pub(super) fn is_draft(entry: &Entry) -> bool {
    entry.outcome == Ending::Unfinished
}

impl Waiting {
    pub(super) fn new(store: &StateStore, id: String) -> Self {
        Self { path: store.journals().path(&format!("{id}.{EXTENSION}")), id, held: None }
    }

    /// Oldest first.
    pub(super) fn list(store: &StateStore) -> LogResult<Vec<Self>> {
        let paths =
            store.journals().list_of(EXTENSION).map_err(|it| format!("{JOURNAL_DIR}: {it}"))?;
        let waiting = |path: PathBuf| Self { id: JournalFolder::id_in(&path), path, held: None };
        Ok(paths.into_iter().map(waiting).collect())
    }

    /// Writes the entry of a run that begins. It is synced aside: only a power cut needs that.
    pub(super) fn hold(&mut self, store: &StateStore, entry: &Entry) -> LogResult<()> {
        let bytes = encode(store, entry).map_err(|cause| self.explain(store, cause))?;
        let write = || -> io::Result<File> {
            store.journals().prepare()?;
            let mut file = File::create_new(&self.path)?;
            let _ = file.try_lock();
            file.write_all(&bytes).inspect_err(|_| self.remove())?;
            Ok(file)
        };
        let file = write().map_err(|cause| self.explain(store, cause))?;
        if let Some(copy) = file.try_clone().ok().filter(|_| !entry.changes.is_empty()) {
            let _ = std::thread::Builder::new().spawn(move || {
                std::thread::sleep(SYNC_DELAY);
                copy.metadata().is_ok_and(|it| it.nlink() > 0).then(|| copy.persist_data())
            });
        }
        self.held = Some(file);
        Ok(())
    }

    /// Durably writes an entry that has ended.
    pub(super) fn write(&self, store: &StateStore, entry: &Entry) -> LogResult<()> {
        let write = || {
            store.journals().prepare()?;
            replace(&self.path, &encode(store, entry)?)?;
            sync_parent(&self.path)
        };
        write().map_err(|cause| self.explain(store, cause))
    }

    /// `None` if [`Self::hold`] never finished writing it, so that its run had done nothing yet.
    pub(super) fn read(&self, store: &StateStore) -> LogResult<Option<Entry>> {
        let read = || match serde_json::from_slice(&fs::read(&self.path)?) {
            Ok(stored) => decode(store, stored).map(Some),
            Err(error) if error.is_eof() => Ok(None),
            Err(_) => Err(damaged()),
        };
        read().map_err(|cause| self.explain(store, cause))
    }

    /// Whether its run is alive, as one that takes no lock on the state can be.
    pub(super) fn is_held(&self) -> bool {
        File::open(&self.path).is_ok_and(|file| match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => true,
            _ => file.unlock().is_err(),
        })
    }

    /// One that outlives this is found in the chain, and removed then.
    pub(super) fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }

    fn explain(&self, store: &StateStore, cause: io::Error) -> String {
        format!("{}: {cause}", store.shown(&self.path).display())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.held.as_ref().map(File::unlock);
    }
}

fn encode(store: &StateStore, entry: &Entry) -> io::Result<Vec<u8>> {
    let text = serde_json::value::to_raw_value(entry)?;
    let sealed = store.cipher.seal_records(text.get().as_bytes());
    let sealed = sealed.map_err(|_| io::Error::other("it cannot be encrypted"))?;
    let (entry, sealed) =
        (sealed.is_none().then_some(text), sealed.map(|it| BASE64_STANDARD.encode(it)));
    Ok(serde_json::to_vec(&Stored { version: VERSION, entry, sealed })?)
}

fn decode(store: &StateStore, stored: Stored<Entry>) -> io::Result<Entry> {
    if stored.version != VERSION {
        return Err(damaged());
    }
    let Some(sealed) = stored.sealed else { return stored.entry.ok_or_else(damaged) };
    let sealed = BASE64_STANDARD.decode(sealed).map_err(|_| damaged())?;
    let text = store.cipher.open_records(&sealed);
    let text = text.map_err(|_| io::Error::other("no key decrypts it"))?;
    serde_json::from_slice(&text).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged, or from a newer Purlin")
}
