//! Flushes files to disk on every file system that can.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Like [`File::sync_all`] and [`File::sync_data`]. On macOS those ask the drive to empty its
/// cache, which SMB and some other file systems refuse; a plain `fsync` is then all there is.
pub(crate) trait Durable {
    fn persist_all(&self) -> io::Result<()>;
    fn persist_data(&self) -> io::Result<()>;
}

impl Durable for File {
    fn persist_all(&self) -> io::Result<()> {
        self.sync_all().or_else(|cause| fall_back(self, cause))
    }

    fn persist_data(&self) -> io::Result<()> {
        self.sync_data().or_else(|cause| fall_back(self, cause))
    }
}

/// Only after a refusal: a flush that failed can seem to succeed the second time.
fn fall_back(file: &File, cause: io::Error) -> io::Result<()> {
    if !matches!(cause.raw_os_error(), Some(libc::ENOTSUP | libc::ENOTTY)) {
        return Err(cause);
    }
    // SAFETY: the descriptor is open, and no memory is involved.
    match unsafe { libc::fsync(file.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_retried_and_a_failure_is_not() {
        let file = tempfile::tempfile().unwrap();
        let after = |errno| fall_back(&file, io::Error::from_raw_os_error(errno));
        assert!(after(libc::ENOTSUP).is_ok());
        assert_eq!(after(libc::EIO).unwrap_err().raw_os_error(), Some(libc::EIO));
    }
}
