//! Drives apt and dnf.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::inventory::{self, Inventory, is_version};
use crate::Fleet;
use crate::failure::Outcome;
use crate::host::{Answer, Host, Stage, quote, quote_all};
use crate::object::Object;
use crate::resources::{Job, first_program};

const APT: &str = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 -o APT::Cmd::Pattern-Only=true -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold";

const APT_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manager {
    Apt,
    Dnf,
}

impl Manager {
    pub(super) async fn of(host: &Arc<Host>, object: &Object) -> Outcome<Self> {
        let name = match object.text("manager") {
            Some(name) => Some(name),
            None => first_program(host, &["apt-get", "dnf"]).await?,
        };
        let name =
            name.ok_or_else(|| host.cannot("manage packages", "It has neither apt nor dnf."))?;
        Ok(if name == "dnf" { Self::Dnf } else { Self::Apt })
    }

    pub(super) fn name(self) -> &'static str {
        if self == Self::Apt { "apt" } else { "dnf" }
    }

    /// One listing serves a whole flight.
    pub(super) async fn inventory(self, host: &Arc<Host>) -> Outcome<Inventory> {
        let script = if self == Self::Apt { inventory::OF_DPKG } else { inventory::OF_RPM };
        Ok(Inventory::parse(&host.look(script.to_owned(), "list packages").await?))
    }

    /// Keeps `apt autoremove` from packages that came only as another's dependency. An account that
    /// may not do that still has what it asked for.
    pub(super) async fn keep(self, host: &Arc<Host>, names: &[&str]) -> Outcome {
        if self == Self::Apt && !names.is_empty() {
            host.merged(Stage::Commit, "apt-mark manual", names).await?;
        }
        Ok(())
    }

    /// A plan changes nothing, so apt answers from the lists that it has.
    pub(super) async fn can_upgrade(self, host: &Arc<Host>, names: &[&str]) -> Outcome<bool> {
        const GOAL: &str = "look for upgrades";
        if names.is_empty() {
            return Ok(false);
        }
        let names = quote_all(names.iter().copied());
        if self == Self::Dnf {
            let answer = host.script(Stage::Look, format!("dnf -q check-update {names}")).await?;
            return if answer.status == 100 {
                Ok(true)
            } else {
                host.expect(answer, GOAL).map(|_| false)
            };
        }
        let policy = host.look(format!("apt-cache policy {names}"), GOAL).await?;
        let values = |label| policy.lines().filter_map(move |line| line.trim().strip_prefix(label));
        let mut pairs = values("Installed: ").zip(values("Candidate: "));
        // A pin can leave a package with no candidate.
        Ok(pairs.any(|(installed, candidate)| ![installed, "(none)"].contains(&candidate)))
    }

    pub(super) async fn install(
        self,
        fleet: &Fleet,
        host: &Arc<Host>,
        names: &[&str],
        version: Option<&str>,
        upgrades: bool,
    ) -> Outcome {
        const GOAL: &str = "install packages";
        if self == Self::Dnf {
            let pinned = version.map(|version| format!("-{version}")).unwrap_or_default();
            let specs = Vec::from_iter(names.iter().map(|name| format!("{name}{pinned}")));
            let specs = Vec::from_iter(specs.iter().map(String::as_str));
            host.expect(host.merged(Stage::Commit, "dnf -qy install", &specs).await?, GOAL)?;
            if upgrades {
                host.expect(host.merged(Stage::Commit, "dnf -qy upgrade", &specs).await?, GOAL)?;
            }
            return Ok(());
        }
        // One source that is down fails the update, and need not matter to the install.
        let update = || patiently(fleet, || host.script(Stage::Look, format!("{APT} update")));
        let mut is_fresh = false;
        let first_update = async || {
            is_fresh = true;
            update().await.map(drop)
        };
        host.package_lists.get_or_try_init(first_update).await?;
        let downgrade = if version.is_some() { " --allow-downgrades" } else { "" };
        let command = format!("{APT}{downgrade} install");
        let install = || async {
            let mut specs = Vec::new();
            for name in names {
                specs.push(match version {
                    Some(wanted) => format!("{name}={}", whole_version(host, name, wanted).await?),
                    None => (*name).to_owned(),
                });
            }
            let specs = Vec::from_iter(specs.iter().map(String::as_str));
            patiently(fleet, || host.merged(Stage::Commit, &command, &specs)).await
        };
        let mut answer = install().await?;
        // This apply may have added a source since.
        if answer.status != 0 && !is_fresh {
            update().await?;
            answer = install().await?;
        }
        host.expect(answer, GOAL).map(drop)
    }

    /// Removes those of the packages that neither the configuration nor the host has a use for.
    pub(super) async fn release(
        self,
        job: &mut Job<'_>,
        host: &Arc<Host>,
        mut names: Vec<&str>,
    ) -> Outcome {
        let fleet = job.fleet;
        names.retain(|name| !fleet.roster.lock().wants_package(&host.id, name));
        if names.is_empty() {
            return Ok(());
        }
        let inventory = self.inventory(host).await?;
        names.retain(|name| inventory.has_files_of(name));
        let goes_anyway = |other: &str| {
            names.iter().any(|name| name.split(':').next() == Some(other))
                || fleet.roster.lock().drops_package(&host.id, other)
        };
        if names.is_empty() || self.needed_by(host, &names, &goes_anyway).await?.is_none() {
            return self.remove(host, names).await;
        }
        let mut unused = Vec::new();
        for name in &names {
            match self.needed_by(host, &[name], &goes_anyway).await? {
                Some(other) => {
                    let detail = format!("On {}, {other} needs {name}, so it stays.", host.id);
                    job.warn("Package is still needed", detail);
                }
                None => unused.push(*name),
            }
        }
        self.remove(host, unused).await
    }

    /// A package that should stay, and that the manager would remove along with these.
    async fn needed_by(
        self,
        host: &Arc<Host>,
        names: &[&str],
        goes_anyway: &(dyn Fn(&str) -> bool + Sync),
    ) -> Outcome<Option<String>> {
        let mut going: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        loop {
            let command = if self == Self::Apt { "apt-get -s remove" } else { "rpm -e --test" };
            let words = quote_all(going.iter().map(String::as_str));
            // A failure other than a dependency is left for the removal to report.
            let text = host.script(Stage::Look, format!("{command} {words}")).await?.text();
            let count = going.len();
            for other in text.lines().filter_map(|line| self.casualty(line)) {
                if !goes_anyway(other) {
                    return Ok(Some(other.to_owned()));
                }
                if !going.iter().any(|name| name == other) {
                    going.push(other.to_owned());
                }
            }
            // Unlike apt, rpm names only the direct dependents.
            if self == Self::Apt || going.len() == count {
                return Ok(None);
            }
        }
    }

    /// The package that a line of a trial removal names.
    fn casualty(self, line: &str) -> Option<&str> {
        match self {
            Self::Apt => {
                line.strip_prefix("Remv ").or(line.strip_prefix("Purg "))?.split([' ', ':']).next()
            }
            Self::Dnf => line.split_once(" is needed by (installed) ")?.1.rsplitn(3, '-').nth(2),
        }
    }

    pub(super) async fn remove(self, host: &Arc<Host>, mut names: Vec<&str>) -> Outcome {
        if !names.is_empty() {
            let inventory = self.inventory(host).await?;
            names.retain(|name| inventory.has_files_of(name));
        }
        if names.is_empty() {
            return Ok(());
        }
        let command = match self {
            Self::Apt => format!("{APT} remove"),
            Self::Dnf => "dnf -qy --setopt=clean_requirements_on_remove=False remove".to_owned(),
        };
        host.expect(host.merged(Stage::Remove, &command, &names).await?, "remove packages")
            .map(drop)
    }
}

/// Waits out another apt, as a new machine often has: `DPkg::Lock::Timeout` covers only dpkg's locks.
async fn patiently<F: Future<Output = Outcome<Answer>>>(
    fleet: &Fleet,
    attempt: impl Fn() -> F,
) -> Outcome<Answer> {
    let deadline = Instant::now() + APT_PATIENCE;
    loop {
        let answer = attempt().await?;
        let is_locked_out = answer.status != 0 && answer.text().contains("E: Could not get lock");
        if !is_locked_out || Instant::now() >= deadline {
            return Ok(answer);
        }
        fleet.controller.wait(tokio::time::sleep(Duration::from_secs(1))).await?;
    }
}

/// apt takes only a whole version, with its epoch and revision. This gives the newest that fits.
async fn whole_version(host: &Arc<Host>, name: &str, wanted: &str) -> Outcome<String> {
    let table = host.look(format!("apt-cache madison {}", quote(name)), "list versions").await?;
    let rows = table.lines().filter(|row| row.ends_with(" Packages"));
    let fitting = rows
        .filter_map(|row| Some(row.split('|').nth(1)?.trim()))
        .filter(|it| is_version(it, wanted));
    Ok(fitting.min_by_key(|it| *it != wanted).unwrap_or(wanted).to_owned())
}
