//! Asks the installation methods which packages they have.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use purlin_model::{ProviderAddr, Version};
use purlin_syntax::Diagnostic;

use super::package::{Package, platform};
use crate::cli_config::{Location, Method};
use crate::files::names_in;

/// What can be had of one provider.
#[derive(Default)]
pub(super) struct Catalog {
    /// Each version, with its package if there is one for this platform.
    pub versions: BTreeMap<Version, Option<Package>>,
    searched: Vec<String>,
    /// Methods that apply to the provider, and that Purlin cannot use.
    pub unsupported: Vec<String>,
}

impl Catalog {
    /// Where several methods have a version, the first one supplies it.
    pub(super) fn gather(methods: &[Method], provider: &ProviderAddr) -> Result<Self, Diagnostic> {
        let mut catalog = Self::default();
        for method in methods.iter().filter(|method| method.covers(provider)) {
            match &method.location {
                Location::FilesystemMirror(mirror) => {
                    catalog.search(mirror, provider).map_err(|error| {
                        Diagnostic::error("Unreadable provider mirror")
                            .detail(format!("Cannot search {}: {error}.", mirror.display()))
                    })?;
                }
                Location::ImpliedDirect if !catalog.versions.is_empty() => {}
                Location::Direct | Location::ImpliedDirect => {
                    catalog.unsupported.push(format!("the registry {}", provider.host));
                }
                Location::NetworkMirror => catalog.unsupported.push("a network_mirror".into()),
                Location::OciMirror => catalog.unsupported.push("an oci_mirror".into()),
            }
        }
        Ok(catalog)
    }

    fn search(&mut self, mirror: &Path, provider: &ProviderAddr) -> io::Result<()> {
        let note = if mirror.is_dir() { "" } else { " (no such folder)" };
        self.searched.push(format!("{}{note}", mirror.display()));
        let (platform, prefix) = (platform(), format!("terraform-provider-{}_", provider.name));
        // Addresses are in lower case, but a mirror's folders need not be.
        let mut folders = vec![mirror.to_owned()];
        for part in [&provider.host, &provider.namespace, &provider.name] {
            for parent in std::mem::take(&mut folders) {
                let names = names_in(&parent)?.into_iter().filter(|it| it.to_lowercase() == **part);
                folders.extend(names.map(|name| parent.join(name)).filter(|it| it.is_dir()));
            }
        }
        for folder in folders {
            for name in names_in(&folder)? {
                let (path, lower) = (folder.join(&name), name.to_lowercase());
                let packed = lower.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".zip"));
                if let Some((version, target)) = packed.and_then(|rest| rest.split_once('_')) {
                    self.add(version, (target == platform).then_some(Package::Archive(path)));
                } else if path.is_dir() && !names_in(&path)?.is_empty() {
                    let unpacked = path.join(&platform);
                    self.add(&name, unpacked.is_dir().then_some(Package::Folder(unpacked)));
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, version: &str, package: Option<Package>) {
        if let Ok(version) = version.parse() {
            let first = self.versions.entry(version).or_default();
            *first = first.take().or(package);
        }
    }

    /// The error for when it lacks `wanted`, a phrase such as "hashicorp/aws 5.0.0".
    pub(super) fn lacks(&self, wanted: &str) -> Diagnostic {
        let mut detail = format!("Cannot find {wanted} for {}.", platform());
        if !self.searched.is_empty() {
            detail += &format!("\nSearched: {}.", self.searched.join(", "));
        }
        let usable = self.versions.iter().filter(|(_, package)| package.is_some());
        let usable: Vec<_> = usable.map(|(version, _)| version.to_string()).collect();
        if !usable.is_empty() {
            detail += &format!("\nAvailable: {}.", usable.join(", "));
        }
        if self.unsupported.is_empty() {
            if self.searched.is_empty() {
                detail +=
                    "\nNo method in the CLI configuration's provider_installation includes it.";
            }
            return Diagnostic::error("Provider not available").detail(detail);
        }
        let unsupported = self.unsupported.join(" or ");
        Diagnostic::error("Unsupported provider source")
            .detail(format!("{detail}\nPurlin cannot download from {unsupported} yet."))
            .hint(
                "Install it with \"tofu init\" or \"terraform init\", whose work Purlin uses; or \
                 from a folder, with -plugin-dir or a filesystem_mirror.",
            )
    }
}
