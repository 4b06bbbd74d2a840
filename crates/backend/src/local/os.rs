//! What the local backend needs of the operating system.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(super) use platform::{is_open_elsewhere, try_lock, unlock};

use crate::durable::Durable;

/// Takes a missing file as an empty result.
pub(crate) fn or_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|cause| match cause.kind() {
        ErrorKind::NotFound => Ok(T::default()),
        _ => Err(cause),
    })
}

/// Makes durable that `path` was created or renamed.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let synced = File::open(parent(path)).and_then(|dir| dir.persist_all());
    synced.or_else(|cause| match cause.kind() {
        // Some file systems cannot sync a folder, and some folders can be entered but not opened.
        ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied => Ok(()),
        _ => Err(cause),
    })
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where a write to `path` lands, even through a link to a file that does not exist yet.
pub(super) fn resolve(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let targets = std::iter::successors(Some(path.to_owned()), |link| {
        fs::read_link(link).ok().map(|target| parent(link).join(target))
    });
    let target = targets.take(MAX_LINKS).last().unwrap_or_default();
    match (parent(&target).canonicalize(), target.file_name()) {
        (Ok(dir), Some(name)) => dir.join(name),
        _ => target,
    }
}

/// Whether `path` still names this open file.
pub(super) fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

/// OpenTofu takes a POSIX record lock. Such a lock belongs to a process and ends when the process
/// closes *any* descriptor of the file, which will not do when many root modules share a process.
/// The locks below belong to one open file, and the kernel still makes them exclude OpenTofu's.
#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    use libc::{c_int, c_short};

    /// `false` if another holds the lock.
    pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
        match set_lock(file, libc::F_WRLCK) {
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    pub(crate) fn unlock(file: &File) -> io::Result<()> {
        set_lock(file, libc::F_UNLCK)
    }

    fn set_lock(file: &File, kind: c_int) -> io::Result<()> {
        // SAFETY: `flock` holds only integers. Zeros mean the whole file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as c_short;
        // SAFETY: the descriptor is open, and the call reads `lock` only while it runs.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) })
    }

    /// `None` if the system does not say. The kernel grants a write lease only to the one opener.
    pub(crate) fn is_open_elsewhere(file: &File) -> Option<bool> {
        const F_SETSIG: c_int = 10;
        // SAFETY: the descriptor is open, and each command used here takes one integer.
        let control =
            |command, value: c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
        // An open during the lease raises a signal. SIGIO would end the process; this is ignored.
        checked(control(F_SETSIG, libc::SIGURG)).ok()?;
        match checked(control(libc::F_SETLEASE, libc::F_WRLCK)) {
            Ok(()) => {
                control(libc::F_SETLEASE, libc::F_UNLCK);
                Some(false)
            }
            Err(cause) => (cause.raw_os_error() == Some(libc::EAGAIN)).then_some(true),
        }
    }

    fn checked(result: c_int) -> io::Result<()> {
        if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

/// On macOS and the BSDs, `flock` belongs to one open file and excludes record locks too.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::fs::{File, TryLockError};
    use std::io;

    pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
        match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub(crate) fn unlock(file: &File) -> io::Result<()> {
        file.unlock()
    }

    pub(crate) fn is_open_elsewhere(_: &File) -> Option<bool> {
        None
    }
}
