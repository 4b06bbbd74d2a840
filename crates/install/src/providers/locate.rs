//! Finds installed providers, and verifies them against the lock file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use purlin_model::{Constraints, ProviderAddr, Version};
use purlin_syntax::{Diagnostic, Diagnostics};

use super::hash::Examined;
use super::package::{Checked, executable_in};
use super::{
    LOCK_FILE, LockFile, Providers, Requirements, accepts_locked, outside_constraints, unusable,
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

impl Providers<'_> {
    /// Finds each required provider, apart from built-in and reattached ones.
    pub fn locate(
        &self,
        required: &Requirements,
    ) -> Result<BTreeMap<ProviderAddr, Located>, Diagnostics> {
        let locks = &LockFile::read(&self.layout.root, self.sources)?;
        let wanted: Vec<_> = (required.iter())
            .filter(|(provider, _)| !provider.is_builtin() && !self.reattached.contains(provider))
            .collect();
        let find = |&(provider, constraints): &(_, _)| self.find(provider, constraints, locks);
        // A new package can take a second to hash, and a known one less than a thread takes to start.
        let results = if wanted.iter().all(|(provider, _)| self.is_remembered(provider, locks)) {
            wanted.iter().map(find).collect()
        } else {
            in_parallel(&wanted, find)
        };
        let (mut found, mut problems) = (BTreeMap::new(), Diagnostics::new());
        for ((provider, _), result) in wanted.into_iter().zip(results) {
            found.extend(problems.take(result).map(|located| (provider.clone(), located)));
        }
        if problems.has_errors() { Err(problems) } else { Ok(found) }
    }

    fn is_remembered(&self, provider: &ProviderAddr, locks: &LockFile) -> bool {
        locks.find(provider).zip(self.cache_dir).is_some_and(|((address, lock), cache)| {
            Examined::is_remembered(&self.package_folder(address, &lock.version), cache)
        })
    }

    fn find(
        &self,
        provider: &ProviderAddr,
        constraints: &Constraints,
        locks: &LockFile,
    ) -> Result<Located, Diagnostic> {
        let name = provider.short();
        if let Some(folder) = self.dev_override(provider) {
            let executable = executable_in(folder, provider).map_err(|error| {
                Diagnostic::error("Unusable development override")
                    .detail(format!("Cannot take {name} from {}: {error}.", folder.display()))
            })?;
            let locked_as = locks.find(provider).map_or(provider, |(address, _)| address).clone();
            return Ok(Located { executable, hash: None, version: None, locked_as });
        }
        let (address, lock) = locks.find(provider).ok_or_else(|| {
            Diagnostic::error("Inconsistent dependency lock file")
                .detail(format!("{name} is required, but {LOCK_FILE} selects no version of it."))
                .hint(RUN_INIT)
        })?;
        let version = &lock.version;
        if !accepts_locked(constraints, version) {
            return Err(outside_constraints(provider, version, constraints));
        }
        let folder = self.package_folder(address, version);
        if !folder.is_dir() {
            let detail = format!("{name} {version} is locked, but is not in {}.", folder.display());
            return Err(Diagnostic::error("Provider not installed").detail(detail).hint(RUN_INIT));
        }
        let Checked { executable, hash } = (self.checker(address, &lock.hashes).check(&folder))
            .map_err(|fault| {
                unusable(provider, version, &folder.display(), fault).hint(RUN_INIT)
            })?;
        Ok(Located {
            executable,
            hash: Some(hash),
            version: Some(version.clone()),
            locked_as: address.clone(),
        })
    }
}
