//! What dpkg or rpm has on a host.

use std::collections::BTreeMap;

/// Each prints a line for a package: its selection, state, `Multi-Arch`, name, architecture and version.
pub(super) const OF_DPKG: &str = r"printf 'native :' && dpkg --print-architecture && dpkg-query -Wf '${db:Status-Want} ${db:Status-Status} ${Multi-Arch} ${Package} :${Architecture} ${Version}\n'";
pub(super) const OF_RPM: &str = r"rpm -qa --qf 'install installed no %{NAME} .%{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\n'";

/// By each name that the manager takes for them, with and without the architecture. rpm can have
/// several versions under one, as of the kernel.
pub(super) struct Inventory(BTreeMap<String, Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    name: String,
    version: String,
    /// An install or a removal has not been left half done.
    is_whole: bool,
    is_held: bool,
}

impl Inventory {
    pub(super) fn parse(listing: &str) -> Self {
        let native = listing.lines().find_map(|line| line.strip_prefix("native "));
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for line in listing.lines() {
            let [selection, state, multi_arch, name, arch, version] =
                *Vec::from_iter(line.split(' '))
            else {
                continue;
            };
            let is_whole = match state {
                "installed" | "triggers-pending" | "triggers-awaited" => true,
                "half-installed" | "unpacked" | "half-configured" => false,
                _ => continue,
            };
            let entry = Entry {
                name: name.into(),
                version: version.into(),
                is_whole,
                is_held: selection == "hold",
            };
            // Another architecture's library stands beside the machine's own, and not for it.
            let bare = (multi_arch != "same" || Some(arch) == native).then_some("");
            for suffix in
                [Some(arch), bare, native.filter(|_| arch == ":all")].into_iter().flatten()
            {
                entries.entry(format!("{name}{suffix}")).or_default().push(entry.clone());
            }
        }
        Self(entries)
    }

    /// Whether the package is installed, and in `version` if that is given.
    pub(super) fn meets(&self, name: &str, version: Option<&str>) -> bool {
        self.versions(name).any(|it| version.is_none_or(|wanted| is_version(it, wanted)))
    }

    pub(super) fn versions(&self, name: &str) -> impl Iterator<Item = &str> {
        self.entries(name).iter().filter(|it| it.is_whole).map(|it| &*it.version)
    }

    /// Whether there is anything to remove.
    pub(super) fn has_files_of(&self, name: &str) -> bool {
        !self.entries(name).is_empty()
    }

    pub(super) fn is_held(&self, name: &str) -> bool {
        self.entries(name).iter().any(|it| it.is_held)
    }

    pub(super) fn missing_from(&self, other: &Self) -> Vec<&str> {
        let bare = self.0.iter().filter(|(key, entries)| **key == entries[0].name);
        bare.map(|(name, _)| &**name).filter(|name| !other.has_files_of(name)).collect()
    }

    fn entries(&self, name: &str) -> &[Entry] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}

/// Whether `wanted` is the `whole` version, perhaps without its epoch or its release.
pub(super) fn is_version(whole: &str, wanted: &str) -> bool {
    let (epoch, rest) = whole.split_once(':').unwrap_or(("0", whole));
    let (wanted_epoch, wanted) = wanted.split_once(':').unwrap_or((epoch, wanted));
    epoch == wanted_epoch
        && (rest == wanted || rest.rsplit_once('-').is_some_and(|(start, _)| start == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_and_architectures_count_as_the_managers_have_them() {
        let inventory = Inventory::parse(
            "native :amd64
install installed same libc6 :amd64 2
install installed same libc6 :i386 1
install installed same libz :i386 1
install installed no wine32 :i386 1
install triggers-pending  man-db :all 1
install half-configured no broken :amd64 1
deinstall config-files no gone :amd64 1
install installed no kernel .x86_64 5-1
install installed no kernel .x86_64 6-1",
        );
        for (name, versions, has_files) in [
            ("libc6", "2", true),
            ("libc6:i386", "1", true),
            ("libz", "", false),
            ("wine32", "1", true),
            ("man-db:amd64", "1", true),
            ("broken", "", true),
            ("gone", "", false),
            ("kernel", "5-1 6-1", true),
        ] {
            let found = Vec::from_iter(inventory.versions(name)).join(" ");
            assert_eq!((&*found, inventory.has_files_of(name)), (versions, has_files), "{name}");
        }
    }

    #[test]
    fn a_version_may_lack_its_epoch_and_release() {
        for wanted in ["2:1.0-3", "1.0-3", "2:1.0", "1.0"] {
            assert!(is_version("2:1.0-3", wanted), "{wanted}");
        }
        for wanted in ["0:1.0-3", "1", "1.0-30"] {
            assert!(!is_version("2:1.0-3", wanted), "{wanted}");
        }
        assert!(is_version("1.0-3", "0:1.0-3"));
    }
}
