//! The open state file: its lock, and replacing it atomically without ever letting go.
//!
//! OpenTofu's lock is on the file and not on its name, so a new file is locked before it is renamed
//! into place. That leaves the old file. An OpenTofu with `-lock-timeout` keeps retrying the file
//! that it first opened: given the old one, it would plan from a stale state and write its result
//! where no name leads. So a replaced file is spoiled, which turns that loss into an error. And if
//! someone has it open, it stays locked until the end and is then brought up to date and put back,
//! so that the waiter carries on as after another OpenTofu.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::note::hidden_sibling;
use super::os;
use crate::durable::Durable;

pub(super) struct StateFile {
    /// With links resolved, so that a rename replaces their target.
    path: PathBuf,
    file: File,
    locked: bool,
    /// Whether opening it made it, in which case it goes again if it stays empty.
    created: bool,
    /// The names of the next file while it is written, and of `awaited`.
    new_path: PathBuf,
    old_path: PathBuf,
    /// A replaced file for whose lock another program may be waiting.
    awaited: Option<File>,
}

impl StateFile {
    /// Opens and locks the file, making it if need be. `None` if another holds the lock.
    pub(super) fn try_lock(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let (path, file, created) = open(path)?;
            if !os::try_lock(&file)? {
                return Ok(None);
            }
            // The last holder may have replaced or removed it since it was opened.
            if os::is_at(&file, &path) {
                let locked = Self::new(path, file, created, "", true);
                // A crash may have left these.
                let _ = (fs::remove_file(&locked.new_path), fs::remove_file(&locked.old_path));
                return Ok(Some(locked));
            }
        }
    }

    pub(super) fn open_unlocked(path: &Path) -> io::Result<Self> {
        let (path, file, created) = open(path)?;
        Ok(Self::new(path, file, created, &format!("-{}", uuid::Uuid::new_v4().simple()), false))
    }

    fn new(path: PathBuf, file: File, created: bool, unique: &str, locked: bool) -> Self {
        let new_path = hidden_sibling(&path, &format!("purlin-new{unique}"));
        let old_path = hidden_sibling(&path, &format!("purlin-old{unique}"));
        Self { path, file, locked, created, new_path, old_path, awaited: None }
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&self.file).rewind()?;
        (&self.file).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes a file as private as this one. A failure leaves an older copy whole.
    pub(super) fn back_up(&self, contents: &[u8], path: &Path) -> io::Result<()> {
        if os::is_at(&self.file, path) {
            return Err(io::Error::other("it is the state file itself"));
        }
        let mode = self.file.metadata()?.mode() & 0o777;
        let copy = |path: &Path| {
            let mut options = OpenOptions::new();
            let mut copy = options.write(true).create(true).truncate(true).mode(mode).open(path)?;
            copy.write_all(contents).map(|()| copy)
        };
        if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            return copy(path).map(drop);
        }
        let path = os::resolve(path);
        let new_path = hidden_sibling(&path, "purlin-new");
        let _ = fs::remove_file(&new_path);
        let renamed = copy(&new_path)
            .and_then(|new| new.persist_all())
            .and_then(|()| fs::rename(&new_path, &path));
        renamed.or_else(|cause| {
            let _ = fs::remove_file(&new_path);
            if forbids_renaming(&cause) { copy(&path)?.persist_all() } else { Err(cause) }
        })
    }

    /// Returns once the new contents are durable.
    pub(super) fn replace(&mut self, contents: &[u8]) -> io::Result<()> {
        if !self.file.metadata()?.is_file() {
            // A device, such as /dev/null.
            return (&self.file).write_all(contents);
        }
        match self.rename_new_file_in(contents) {
            Ok(old) => {
                let synced = os::sync_parent(&self.path);
                self.retire(old);
                synced
            }
            Err(cause) => {
                let _ = fs::remove_file(&self.new_path);
                if forbids_renaming(&cause) { self.overwrite(contents) } else { Err(cause) }
            }
        }
    }

    /// Returns the file that was replaced.
    fn rename_new_file_in(&mut self, contents: &[u8]) -> io::Result<File> {
        let mut options = OpenOptions::new();
        let new =
            options.read(true).write(true).create_new(true).mode(0o600).open(&self.new_path)?;
        if self.locked && !os::try_lock(&new)? {
            return Err(io::Error::other("another program locked the new file"));
        }
        // Only root may give a file away, and some mounted file systems have no owners or modes.
        let old = self.file.metadata()?;
        let _ = fchown(&new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&new, None, Some(old.gid())));
        let _ = new.set_permissions(old.permissions());
        (&new).write_all(contents)?;
        new.persist_all()?;

        self.awaited.take_if(|awaited| os::is_open_elsewhere(awaited) == Some(false));
        if self.awaited.is_none() {
            // A file that has lost its last name cannot be given another.
            let _ = fs::remove_file(&self.old_path);
            let _ = fs::hard_link(&self.path, &self.old_path);
        }
        fs::rename(&self.new_path, &self.path)?;
        Ok(std::mem::replace(&mut self.file, new))
    }

    fn overwrite(&self, contents: &[u8]) -> io::Result<()> {
        // Growing by spaces first lets a full disk fail the write while the old state is whole.
        let old_len = self.file.metadata()?.len();
        let new_len = contents.len();
        let spaces = vec![b' '; new_len.saturating_sub(old_len as usize)];
        self.file
            .write_all_at(&spaces, old_len)
            .inspect_err(|_| drop(self.file.set_len(old_len)))?;
        (&self.file).rewind()?;
        (&self.file).write_all(contents)?;
        self.file.set_len(new_len as u64)?;
        self.file.persist_all()
    }

    fn retire(&mut self, old: File) {
        let may_be_awaited = outlasts_readers(&old);
        let has_old_path = os::is_at(&old, &self.old_path);
        // Any other name is a user's hard link, and so perhaps their backup.
        if old.metadata().is_ok_and(|it| it.nlink() == u64::from(has_old_path)) {
            spoil(&old);
        }
        if may_be_awaited && has_old_path {
            self.awaited = Some(old);
        }
    }

    fn put_back(&self, awaited: &File) -> io::Result<()> {
        let contents = self.read()?;
        let Some((first, rest)) = contents.split_at_checked(1) else { return Ok(()) };
        // It stays spoiled for as long as it can.
        awaited.write_all_at(rest, 1)?;
        awaited.set_len(contents.len() as u64)?;
        awaited.persist_all()?;
        awaited.write_all_at(first, 0)?;
        let renamed = awaited.persist_all().and_then(|()| fs::rename(&self.old_path, &self.path));
        renamed.inspect_err(|_| spoil(awaited))?;
        // Until the rename is durable, a power cut gives the name back to the file it replaced.
        let synced = os::sync_parent(&self.path);
        spoil(&self.file);
        synced
    }
}

/// Every failure here leaves the stored state whole, so none is reported.
impl Drop for StateFile {
    fn drop(&mut self) {
        if let Some(awaited) = &self.awaited
            && os::is_open_elsewhere(awaited) != Some(false)
            && os::is_at(&self.file, &self.path)
            && outlasts_readers(awaited)
        {
            outlasts_readers(&self.file);
            let _ = self.put_back(awaited);
        }
        let _ = fs::remove_file(&self.old_path);
        let unused = self.created && self.file.metadata().is_ok_and(|it| it.len() == 0);
        if unused
            && os::is_at(&self.file, &self.path)
            && os::is_open_elsewhere(&self.file) != Some(true)
            && fs::remove_file(&self.path).is_ok()
        {
            spoil(&self.file);
        }
        // Closing is not enough while a child process between fork and exec shares a descriptor.
        for file in self.awaited.iter().chain([&self.file]) {
            let _ = os::unlock(file);
        }
    }
}

fn open(path: &Path) -> io::Result<(PathBuf, File, bool)> {
    let created = !path.exists();
    if created {
        fs::create_dir_all(os::parent(path))?;
    }
    let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
    Ok((os::resolve(path), file, created))
}

/// Whether the file is a mount point, or its folder is closed to us.
fn forbids_renaming(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::ResourceBusy | ErrorKind::PermissionDenied)
}

/// Gives mere readers of a file a moment to finish. Says whether someone may still have it open.
fn outlasts_readers(file: &File) -> bool {
    for _ in 0..50 {
        match os::is_open_elsewhere(file) {
            Some(true) => std::thread::sleep(Duration::from_millis(2)),
            answer => return answer.is_none(),
        }
    }
    true
}

/// Makes a file invalid as JSON, at a place that any reader already under way has passed.
fn spoil(file: &File) {
    let _ = file.write_all_at(b"!", 0);
}
