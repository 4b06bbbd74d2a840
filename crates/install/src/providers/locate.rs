//! Finds installed providers, and verifies them against the lock file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use purlin_model::{Constraints, ProviderAddr, Version};
use purlin_syntax::{Diagnostic, Diagnostics};

use super::package::{Checked, Unchecked, executable_in};
use super::{
    LOCK_FILE, Lock, LockFile, Providers, Requirements, accepts_locked, outside_constraints,
    unusable,
};
use crate::parallel::in_parallel;

const RUN_INIT: &str = "Run \"purlin init\" to install it.";

/// A provider that is ready to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    /// An absolute path.
    pub executable: PathBuf,
    /// The package's `h1:` checksum. A development override has none, and no version.
    pub hash: Option<String>,
    pub version: Option<Version>,
    /// Its address in the lock file, which has Terraform's host if Terraform installed it.
    pub locked_as: ProviderAddr,
}

/// A locked provider's package, found but not yet verified.
struct Installed<'a> {
    provider: &'a ProviderAddr,
    locked_as: &'a ProviderAddr,
    lock: &'a Lock,
    package: Unchecked,
}

impl Providers<'_> {
    /// Finds each required provider, apart from built-in and reattached ones.
    pub fn locate(
        &self,
        required: &Requirements,
    ) -> Result<BTreeMap<ProviderAddr, Located>, Diagnostics> {
        let locks = &LockFile::read(&self.layout.root, self.sources)?;
        let wanted = (required.iter())
            .filter(|(provider, _)| !provider.is_builtin() && !self.reattached.contains(provider));
        let (mut found, mut installed) = (BTreeMap::new(), Vec::new());
        let mut problems = Diagnostics::new();
        for (provider, constraints) in wanted {
            match self.dev_override(provider) {
                Some(folder) => {
                    let located = problems.take(overridden(provider, folder, locks));
                    found.extend(located.map(|located| (provider.clone(), located)));
                }
                None => installed.extend(problems.take(self.find(provider, constraints, locks))),
            }
        }
        // A new package can take a second to hash, and a known one less than a thread takes to start.
        let results = if installed.iter().all(|it| it.package.listing.is_remembered()) {
            installed.iter().map(|it| self.verify(it)).collect()
        } else {
            in_parallel(&installed, |it| self.verify(it))
        };
        for (Installed { provider, .. }, result) in installed.into_iter().zip(results) {
            found.extend(problems.take(result).map(|located| (provider.clone(), located)));
        }
        if problems.has_errors() { Err(problems) } else { Ok(found) }
    }

    fn find<'a>(
        &self,
        provider: &'a ProviderAddr,
        constraints: &Constraints,
        locks: &'a LockFile,
    ) -> Result<Installed<'a>, Diagnostic> {
        let name = provider.short();
        let (locked_as, lock) = locks.find(provider).ok_or_else(|| {
            Diagnostic::error("Inconsistent dependency lock file")
                .detail(format!("{name} is required, but {LOCK_FILE} selects no version of it."))
                .hint(RUN_INIT)
        })?;
        let version = &lock.version;
        if !accepts_locked(constraints, version) {
            return Err(outside_constraints(provider, version, constraints));
        }
        let folder = self.package_folder(locked_as, version);
        if !folder.is_dir() {
            let detail = format!("{name} {version} is locked, but is not in {}.", folder.display());
            return Err(Diagnostic::error("Provider not installed").detail(detail).hint(RUN_INIT));
        }
        let package = self.checker(locked_as, &lock.hashes).list(&folder).map_err(|error| {
            unusable(provider, version, &folder.display(), error.into()).hint(RUN_INIT)
        })?;
        Ok(Installed { provider, locked_as, lock, package })
    }

    fn verify(&self, installed: &Installed) -> Result<Located, Diagnostic> {
        let &Installed { provider, locked_as, lock, ref package } = installed;
        let Checked { executable, hash } =
            self.checker(locked_as, &lock.hashes).verify(package).map_err(|fault| {
                let folder = package.listing.folder.display();
                unusable(provider, &lock.version, &folder, fault).hint(RUN_INIT)
            })?;
        Ok(Located {
            executable,
            hash: Some(hash),
            version: Some(lock.version.clone()),
            locked_as: locked_as.clone(),
        })
    }
}

fn overridden(
    provider: &ProviderAddr,
    folder: &Path,
    locks: &LockFile,
) -> Result<Located, Diagnostic> {
    let executable = executable_in(folder, provider).map_err(|error| {
        Diagnostic::error("Unusable development override").detail(format!(
            "Cannot take {} from {}: {error}.",
            provider.short(),
            folder.display()
        ))
    })?;
    let locked_as = locks.find(provider).map_or(provider, |(address, _)| address).clone();
    Ok(Located { executable, hash: None, version: None, locked_as })
}
