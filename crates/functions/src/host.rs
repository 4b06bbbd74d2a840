//! The outside world, as the functions see it.

use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

/// Files, the clock and randomness. A relative path starts at the root module's folder.
///
/// Errors must not name the path, which may be sensitive.
pub trait Host: Send + Sync {
    /// The absolute path of the root module's folder. Fails if files are not available at all.
    fn root_dir(&self) -> io::Result<&Path>;

    /// The folder that `~` stands for.
    fn home_dir(&self) -> io::Result<&Path>;

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>>;

    /// What is at `path`, following symbolic links.
    fn kind(&self, path: &Path) -> io::Result<FileKind>;

    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    fn now(&self) -> io::Result<SystemTime>;

    /// Fills `bytes` from a source that is fit for cryptography.
    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    /// A device, pipe or socket.
    Other,
}

/// Refuses everything, for expressions that must depend on nothing but their text.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHost;

impl Host for NoHost {
    fn root_dir(&self) -> io::Result<&Path> {
        refuse()
    }

    fn home_dir(&self) -> io::Result<&Path> {
        refuse()
    }

    fn open(&self, _: &Path) -> io::Result<Box<dyn Read>> {
        refuse()
    }

    fn kind(&self, _: &Path) -> io::Result<FileKind> {
        refuse()
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        refuse()
    }

    fn now(&self) -> io::Result<SystemTime> {
        refuse()
    }

    fn fill_random(&self, _: &mut [u8]) -> io::Result<()> {
        refuse()
    }
}

fn refuse<T>() -> io::Result<T> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "files, the clock and randomness are not available here",
    ))
}
