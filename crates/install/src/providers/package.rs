//! Provider packages on disk: where they lie, and how one is put in place.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use purlin_model::{ProviderAddr, Version};

use super::hash;
use crate::files::{Staging, create_parent, link, names_in};

/// Several times the largest provider known; it stops an archive that would fill the disk.
const MAX_UNPACKED_BYTES: u64 = 16 << 30;

/// This machine, as packages name it: `linux_amd64`.
pub fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        other => other,
    };
    format!("{os}_{arch}")
}

/// The place of an unpacked package, the same in a mirror, a cache and a working folder.
pub(super) fn folder_in(base: &Path, provider: &ProviderAddr, version: &Version) -> PathBuf {
    base.join(format!("{provider}/{version}/{}", platform()))
}

/// Why a package cannot be used.
#[derive(Debug)]
pub(super) enum Fault {
    Io(io::Error),
    /// It has this checksum, which the lock file does not list.
    Mismatch(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// An unpacked package that is fit to run.
pub(super) struct Checked {
    pub executable: PathBuf,
    pub hash: String,
}

/// Judges packages of one version of one provider.
#[derive(Clone, Copy)]
pub(super) struct Checker<'a> {
    pub provider: &'a ProviderAddr,
    /// If it is empty, any package passes.
    pub allowed: &'a BTreeSet<String>,
    pub hash_cache: Option<&'a Path>,
}

impl Checker<'_> {
    pub(super) fn check(&self, folder: &Path) -> Result<Checked, Fault> {
        let executable = executable_in(folder, self.provider)?;
        let hash = hash::of_folder(folder, self.hash_cache)?;
        if self.allowed.is_empty() || self.allowed.contains(&hash) {
            Ok(Checked { executable, hash })
        } else {
            Err(Fault::Mismatch(hash))
        }
    }

    fn without_hashes(self) -> Self {
        static NONE: BTreeSet<String> = BTreeSet::new();
        Self { allowed: &NONE, ..self }
    }
}

pub(super) fn executable_in(folder: &Path, provider: &ProviderAddr) -> io::Result<PathBuf> {
    let prefix = format!("terraform-provider-{}", provider.name);
    let fits = |name: &&String| {
        name.strip_prefix(&prefix)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
    };
    let found =
        names_in(folder)?.iter().filter(fits).map(|it| folder.join(it)).find(|it| it.is_file());
    found.ok_or_else(|| io::Error::other(format!("it holds no program named {prefix}")))
}

/// A package that a source has made available.
#[derive(Clone, Debug)]
pub(super) enum Package {
    Folder(PathBuf),
    Archive(PathBuf),
}

impl Package {
    pub(super) fn path(&self) -> &Path {
        let (Self::Folder(path) | Self::Archive(path)) = self;
        path
    }

    /// Puts the package at `target` if it passes, and returns its `h1:` checksum.
    pub(super) fn install(&self, target: &Path, checker: Checker) -> Result<String, Fault> {
        match self {
            Self::Folder(folder) => {
                // Checksums of archives say nothing about a folder, and OpenTofu lets it pass.
                let comparable = checker.allowed.iter().any(|hash| !hash.starts_with("zh:"));
                let checker = if comparable { checker } else { checker.without_hashes() };
                let hash = checker.check(folder)?.hash;
                link(folder, target)?;
                Ok(hash)
            }
            Self::Archive(archive) => {
                let vouched = checker.allowed.iter().any(|hash| hash.starts_with("zh:"))
                    && checker.allowed.contains(&hash::of_archive(archive)?);
                let checker = if vouched { checker.without_hashes() } else { checker };
                let staging = Staging::beside(target)?;
                unpack(archive, &staging.path())?;
                let hash = Checker { hash_cache: None, ..checker }.check(&staging.path())?.hash;
                // Others may be running what is there, so an equal package stays.
                if !hash::of_folder(target, checker.hash_cache).is_ok_and(|old| old == hash) {
                    staging.commit()?;
                }
                Ok(hash)
            }
        }
    }
}

/// Makes only folders and ordinary files, all inside `folder`.
fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(archive)?)?;
    let mut room = MAX_UNPACKED_BYTES;
    fs::create_dir(folder)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let outside = || io::Error::other(format!("{:?} leads out of the archive", entry.name()));
        let path = folder.join(entry.enclosed_name().ok_or_else(outside)?);
        if entry.is_dir() {
            fs::create_dir_all(path)?;
            continue;
        }
        create_parent(&path)?;
        let mode = entry.unix_mode().map_or(0o755, |mode| mode & 0o777 | 0o600);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        room -= io::copy(&mut entry.take(room), &mut file)?;
        if room == 0 {
            let limit = MAX_UNPACKED_BYTES >> 30;
            return Err(io::Error::other(format!("it unpacks to more than {limit} GiB")));
        }
    }
    Ok(())
}

/// Runs `work` while holding the lock that OpenTofu takes on a package in the plugin cache.
pub(super) fn exclusively<T>(folder: &Path, work: impl FnOnce() -> T) -> io::Result<T> {
    // A file lock of this kind belongs to the whole process.
    static THREADS: Mutex<()> = Mutex::new(());
    let _turn = THREADS.lock();
    create_parent(folder)?;
    let file = File::create(folder.with_extension("lock"))?;
    // SAFETY: the descriptor is open for as long as `file` lives.
    while unsafe { libc::lockf(file.as_raw_fd(), libc::F_LOCK, 0) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(work())
}
