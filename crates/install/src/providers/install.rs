//! Chooses providers' versions, installs their packages and updates the lock file.

use std::collections::BTreeSet;
use std::path::PathBuf;

use purlin_model::{Constraints, ProviderAddr, Version};
use purlin_syntax::{Diagnostic, Diagnostics};

use super::catalog::Catalog;
use super::lock_file::terraform_twin;
use super::package::{self, Checker, Package};
use super::{
    LOCK_FILE, Lock, LockFile, Providers, Requirements, accepts_locked, outside_constraints,
    unusable,
};
use crate::Progress;
use crate::cli_config::{Location, Method};
use crate::files::{link, write_atomically};

/// The flags of `init` that concern providers.
#[derive(Clone, Debug, Default)]
pub struct InstallOptions {
    /// Choose the newest allowed versions, whatever is locked.
    pub upgrade: bool,
    /// `-lockfile=readonly`.
    pub read_only_lock: bool,
    /// Mirrors that replace all other sources: absolute, or relative to the root module.
    pub plugin_dirs: Vec<PathBuf>,
}

impl Providers<'_> {
    /// Installs what is required. After an error, the lock file is as it was.
    pub fn install(
        &self,
        required: &Requirements,
        options: &InstallOptions,
        progress: &dyn Fn(Progress),
    ) -> Diagnostics {
        if options.upgrade && options.read_only_lock {
            let detail = "-upgrade changes the lock file, which -lockfile=readonly forbids.";
            return Diagnostic::error("Conflicting options").detail(detail).into();
        }
        let old = match LockFile::read(&self.layout.root, self.sources) {
            Ok(old) => old,
            Err(problems) => return problems,
        };
        let mut methods: Vec<_> = (options.plugin_dirs.iter())
            .map(|dir| Method::for_all(Location::FilesystemMirror(self.layout.root.join(dir))))
            .collect();
        if methods.is_empty() {
            methods.clone_from(&self.cli_config.methods);
        }
        let mut new = old.clone();
        let needed: BTreeSet<_> = required
            .keys()
            .flat_map(|it| [Some(it.clone()), terraform_twin(it)])
            .flatten()
            .collect();
        new.providers.retain(|provider, _| needed.contains(provider));
        let mut run = Run {
            providers: *self,
            options,
            methods,
            progress,
            old: &old,
            new,
            problems: Diagnostics::new(),
        };
        for (provider, constraints) in required {
            let outcome = run.provide(provider, constraints);
            run.problems.take(outcome);
        }
        if !run.problems.has_errors() {
            let outcome = run.save();
            run.problems.take(outcome);
        }
        run.problems
    }
}

struct Run<'a> {
    providers: Providers<'a>,
    options: &'a InstallOptions,
    methods: Vec<Method>,
    progress: &'a dyn Fn(Progress),
    old: &'a LockFile,
    new: LockFile,
    problems: Diagnostics,
}

/// The package chosen for a provider.
struct Choice {
    address: ProviderAddr,
    version: Version,
    package: Package,
}

impl Run<'_> {
    fn provide(
        &mut self,
        provider: &ProviderAddr,
        constraints: &Constraints,
    ) -> Result<(), Diagnostic> {
        if provider.is_builtin() {
            (self.progress)(Progress::ProviderBuiltIn(provider));
            return check_builtin(provider, constraints);
        }
        if self.providers.reattached.contains(provider) {
            return Ok(());
        }
        let locked = self.old.find(provider).filter(|_| !self.options.upgrade);
        if let Some((address, lock)) = locked {
            if !accepts_locked(constraints, &lock.version) {
                return Err(outside_constraints(provider, &lock.version, constraints));
            }
            if self.reuse(address, &lock.version, constraints)? {
                return Ok(());
            }
        } else {
            (self.progress)(Progress::FindingProvider(provider, constraints));
        }
        let choice = match self.choose(provider, constraints, locked.map(|(_, lock)| &lock.version))
        {
            // A provider under development may have no release at all.
            Err(_) if self.providers.dev_override(provider).is_some() => {
                (self.progress)(Progress::ProviderOverridden(provider));
                return Ok(());
            }
            choice => choice?,
        };
        if locked.is_some_and(|(address, _)| *address != choice.address) {
            self.problems
                .push(Diagnostic::warning("Provider locked a second time").detail(format!(
                "Terraform's package of {0} {1} is not available, so OpenTofu's is used, which the \
                 locked checksums do not cover. {LOCK_FILE} keeps an entry for each.",
                provider.short(),
                choice.version
            )));
        }
        if !self.reuse(&choice.address, &choice.version, constraints)? {
            self.fetch(&choice, constraints)?;
        }
        Ok(())
    }

    /// In a folder that Terraform initialised, its packages come first, so that it keeps working.
    fn choose(
        &mut self,
        provider: &ProviderAddr,
        constraints: &Constraints,
        locked: Option<&Version>,
    ) -> Result<Choice, Diagnostic> {
        let twin = terraform_twin(provider).filter(|twin| {
            let has = |address| self.old.providers.contains_key(address);
            !has(provider) && (has(twin) || self.old.by_terraform)
        });
        match twin.and_then(|twin| self.newest(&twin, constraints, locked).ok()) {
            Some(choice) => Ok(choice),
            None => self.newest(provider, constraints, locked),
        }
    }

    fn newest(
        &mut self,
        address: &ProviderAddr,
        constraints: &Constraints,
        locked: Option<&Version>,
    ) -> Result<Choice, Diagnostic> {
        let (catalog, name) = (Catalog::gather(&self.methods, address)?, address.short());
        let fits = |version: &Version| match locked {
            Some(locked) => version == locked,
            None => constraints.allows_provider(version),
        };
        // A newest version without a package for this platform is an error, not a reason to take
        // an older one: everyone on a team must choose alike.
        let (version, package) = match catalog.versions.iter().rfind(|(version, _)| fits(version)) {
            Some((version, Some(package))) => (version.clone(), package.clone()),
            Some((version, None)) => return Err(catalog.lacks(&format!("{name} {version}"))),
            None => {
                return Err(catalog.lacks(&match locked {
                    Some(version) => format!("the locked version {version} of {name}"),
                    None if constraints.is_empty() => name,
                    None => format!("a version of {name} matching \"{constraints}\""),
                }));
            }
        };
        if locked.is_none() && !catalog.unsupported.is_empty() {
            self.problems.push(Diagnostic::warning("Provider source not consulted").detail(format!(
                "{name} {version} was chosen from local mirrors. There may be a newer version in {}, \
                 which Purlin cannot download from yet.",
                catalog.unsupported.join(" or ")
            )));
        }
        Ok(Choice { address: address.clone(), version, package })
    }

    /// Takes a package that the working folder or the plugin cache already has, if it can be trusted.
    fn reuse(
        &mut self,
        address: &ProviderAddr,
        version: &Version,
        constraints: &Constraints,
    ) -> Result<bool, Diagnostic> {
        let (providers, allowed) = (self.providers, self.locked_hashes(address, version));
        let (checker, target) =
            (providers.checker(address, &allowed), providers.package_folder(address, version));
        let hash = if !allowed.is_empty()
            && let Ok(present) = checker.check(&target)
        {
            (self.progress)(Progress::ProviderPresent(address, version));
            present.hash
        } else if (!allowed.is_empty() || providers.cli_config.trust_plugin_cache)
            && let Some(cached) = self.in_plugin_cache(address, version)
            && let Ok(found) = checker.check(&cached)
        {
            link(&cached, &target)
                .map_err(|error| unusable(address, version, &target, error.into()))?;
            (self.progress)(Progress::ProviderFromCache(address, version));
            found.hash
        } else {
            return Ok(false);
        };
        self.record(address, version, constraints, hash);
        Ok(true)
    }

    fn fetch(&mut self, choice: &Choice, constraints: &Constraints) -> Result<(), Diagnostic> {
        let Choice { address, version, package } = choice;
        let (providers, allowed) = (self.providers, self.locked_hashes(address, version));
        let hash = (self.place(choice, providers.checker(address, &allowed)))
            .map_err(|fault| unusable(address, version, package.path(), fault))?;
        (self.progress)(Progress::ProviderInstalled(address, version));
        self.record(address, version, constraints, hash);
        Ok(())
    }

    fn place(&self, choice: &Choice, checker: Checker) -> Result<String, package::Fault> {
        let Choice { address, version, package } = choice;
        let target = self.providers.package_folder(address, version);
        let Some(cached) = self.in_plugin_cache(address, version) else {
            return package.install(&target, checker);
        };
        let hash = package::exclusively(&cached, || package.install(&cached, checker))??;
        link(&cached, &target)?;
        Ok(hash)
    }

    fn in_plugin_cache(&self, address: &ProviderAddr, version: &Version) -> Option<PathBuf> {
        Some(package::folder_in(
            self.providers.cli_config.plugin_cache_dir.as_ref()?,
            address,
            version,
        ))
    }

    fn locked_hashes(&self, address: &ProviderAddr, version: &Version) -> BTreeSet<String> {
        let lock = self.old.providers.get(address).filter(|lock| lock.version == *version);
        lock.map(|lock| lock.hashes.clone()).unwrap_or_default()
    }

    fn record(
        &mut self,
        address: &ProviderAddr,
        version: &Version,
        constraints: &Constraints,
        hash: String,
    ) {
        let mut hashes = self.locked_hashes(address, version);
        hashes.insert(hash);
        let lock = Lock { version: version.clone(), constraints: constraints.clone(), hashes };
        self.new.providers.insert(address.clone(), lock);
    }

    fn save(&self) -> Result<(), Diagnostic> {
        let (old, new) = (self.old, &self.new);
        if new.selects_same(old) {
            return Ok(());
        }
        if self.options.read_only_lock {
            let problem = if new.providers.keys().eq(old.providers.keys()) {
                Diagnostic::warning("Lock file not updated")
                    .detail(format!("{LOCK_FILE} lacks checksums of the installed packages."))
            } else {
                Diagnostic::error("Lock file is out of date")
                    .detail(format!("The required providers are not those that {LOCK_FILE} lists."))
            };
            return Err(
                problem.hint("Run \"purlin init\" without -lockfile=readonly to update it.")
            );
        }
        let path = self.providers.layout.root.join(LOCK_FILE);
        write_atomically(&path, new.to_string().as_bytes()).map_err(|error| {
            Diagnostic::error("Lock file not saved")
                .detail(format!("Cannot write {LOCK_FILE}: {error}."))
        })?;
        let created = old.providers.is_empty();
        (self.progress)(if created {
            Progress::LockFileCreated
        } else {
            Progress::LockFileUpdated
        });
        Ok(())
    }
}

fn check_builtin(provider: &ProviderAddr, constraints: &Constraints) -> Result<(), Diagnostic> {
    let detail = if *provider != ProviderAddr::builtin() {
        format!("There is no built-in provider named \"{}\".", provider.name)
    } else if !constraints.is_empty() {
        format!("{provider} is built in, so it takes no version constraint.")
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("Invalid built-in provider").detail(detail))
}
