//! Provider packages on disk: where they lie, and whether one is fit to run.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::io;
use std::path::{Path, PathBuf};

use purlin_model::{ProviderAddr, Version};

use super::hash::Listing;
use crate::files::names_in;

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
    Download(String),
    /// It has this checksum, which its source did not promise.
    Altered(String),
    /// It has this checksum, which the lock file does not list.
    Mismatch(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// An unpacked package whose checksum is yet to be compared.
pub(super) struct Unchecked {
    executable: PathBuf,
    pub listing: Listing,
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
        self.verify(&self.list(folder)?)
    }

    /// The first half of a check, which reads none of the package's files.
    pub(super) fn list(&self, folder: &Path) -> io::Result<Unchecked> {
        let executable = executable_in(folder, self.provider)?;
        Ok(Unchecked { executable, listing: Listing::of(folder, self.hash_cache)? })
    }

    pub(super) fn verify(&self, package: &Unchecked) -> Result<Checked, Fault> {
        let hash = package.listing.hash()?;
        if self.allowed.is_empty() || self.allowed.contains(&hash) {
            Ok(Checked { executable: package.executable.clone(), hash })
        } else {
            Err(Fault::Mismatch(hash))
        }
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
