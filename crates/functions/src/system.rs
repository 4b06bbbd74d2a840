//! The real host: the only file in this crate that touches the system.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::host::{FileKind, Host};

/// This machine's files, clock and randomness.
#[derive(Clone, Debug)]
pub struct SystemHost {
    root_dir: PathBuf,
    home_dir: Option<PathBuf>,
}

impl SystemHost {
    /// `root_dir` is the root module's folder, and must be absolute.
    pub fn new(root_dir: impl Into<PathBuf>, home_dir: Option<PathBuf>) -> SystemHost {
        SystemHost { root_dir: root_dir.into(), home_dir }
    }
}

impl Host for SystemHost {
    fn root_dir(&self) -> io::Result<&Path> {
        Ok(&self.root_dir)
    }

    fn home_dir(&self) -> io::Result<&Path> {
        self.home_dir.as_deref().ok_or_else(|| io::Error::other("HOME is not set"))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(File::open(self.root_dir.join(path))?))
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(match fs::metadata(self.root_dir.join(path))? {
            found if found.is_file() => FileKind::File,
            found if found.is_dir() => FileKind::Folder,
            _ => FileKind::Other,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.root_dir.join(folder))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn now(&self) -> io::Result<SystemTime> {
        Ok(SystemTime::now())
    }

    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()> {
        getrandom::fill(bytes).map_err(|error| io::Error::other(error.to_string()))
    }
}
