//! `machine_package`, for apt and dnf.

mod inventory;
mod manager;
use std::sync::Arc;

use async_trait::async_trait;

use self::inventory::Inventory;
use self::manager::Manager;
use super::{Change, Job, Resource, at_most_one};
use crate::arguments::{Argument, Form, Role::*, Rule, invalid, is_name};
use crate::failure::{Failure, Outcome};
use crate::host::Host;
use crate::object::Object;

pub(crate) const NAME: &str = "machine_package";

/// To apt, a final dash means removal.
const PACKAGE: Rule = Rule::Custom(
    |text| {
        text.starts_with(char::is_alphanumeric)
            && !text.ends_with('-')
            && is_name(&text.replace(':', "_"))
    },
    "the name of a package",
);
const VERSION: Rule = Rule::Custom(
    |text| !text.ends_with('-') && is_name(&text.replace([':', '~', '^'], "_")),
    "an exact version",
);

const ARGUMENTS: &[Argument] = &[
    Argument::text("name", PACKAGE, Optional, "One package."),
    Argument::new("names", Form::Set(PACKAGE), Optional, "Several packages."),
    Argument::text("version", VERSION, Optional, "The version to have."),
    Argument::text("manager", Rule::OneOf(&["apt", "dnf"]), Observed, "The package manager."),
    Argument::text(
        "state",
        Rule::OneOf(&["present", "latest", "absent"]),
        DefaultText("present"),
        "With \"latest\", it is upgraded when the host knows of a newer version.",
    ),
];

pub(super) struct Package;

#[async_trait]
impl Resource for Package {
    fn name(&self) -> &'static str {
        NAME
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    fn check(&self, config: &Object) -> Outcome {
        if !config.has("name") && !config.has("names") {
            return Err(Failure::new("Missing required argument", "Set name or names."));
        }
        if config.text("version").is_some() && config.text("state") == Some("latest") {
            return Err(invalid("version", "A package cannot be both pinned and the latest."));
        }
        at_most_one(config, &["name", "names"])
    }

    fn key(&self, object: &Object) -> Option<String> {
        (object.knows("name") && object.knows("names")).then(|| names(object).join(","))
    }

    fn import(&self, key: &str, object: &mut Object) -> Outcome {
        match key.contains(',') {
            true => object.set_texts("names", key.split(',').filter(|name| !name.is_empty())),
            false => object.set("name", key),
        }
        Ok(())
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let (stored, manager) = (object.clone(), Manager::of(host, object).await?);
        object.set("manager", manager.name());
        let (wanted, inventory) = (names(&stored), manager.inventory(host).await?);
        if stored.notes.absent {
            return Ok(wanted.iter().any(|name| inventory.has_files_of(name)));
        }
        let mut present =
            Vec::from_iter(wanted.iter().copied().filter(|name| inventory.meets(name, None)));
        if present.is_empty() {
            return Ok(wanted.is_empty());
        }
        if stored.has("names") {
            object.set_texts("names", present.iter().copied());
        }
        let other = present.iter().find(|name| !inventory.meets(name, stored.text("version")));
        if let Some(version) = other.and_then(|name| inventory.versions(name).next()) {
            object.set("version", version);
        }
        present.retain(|name| !inventory.is_held(name));
        if stored.text("state") == Some("latest") && manager.can_upgrade(host, &present).await? {
            object.set("state", "present");
        }
        Ok(true)
    }

    async fn converge(&self, job: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let (config, wanted) = (change.config, names(change.config));
        let manager = Manager::of(host, change.planned).await?;
        change.planned.set("manager", manager.name());
        let (version, is_latest) = (config.text("version"), config.text("state") == Some("latest"));
        let old = manager.inventory(host).await?;
        let (met, due): (Vec<&str>, Vec<&str>) = wanted
            .iter()
            .partition(|name| old.meets(name, version) && (!is_latest || old.is_held(name)));
        manager.keep(host, &met).await?;
        if !due.is_empty() {
            manager.install(job.fleet, host, &due, version, is_latest).await?;
            let new = manager.inventory(host).await?;
            warn_of_displaced(job, host, &old, &new);
            if let Some(name) = due.iter().find(|name| !new.meets(name, version)) {
                let cause = format!("{name} is still not installed under that name and version.");
                return Err(host
                    .cannot("install packages", &cause)
                    .hint("Name a real package, not a virtual one."));
            }
        }
        let before = change.prior.filter(|it| !it.notes.absent).map(names).unwrap_or_default();
        let dropped = before.into_iter().filter(|name| !wanted.contains(name)).collect();
        manager.release(job, host, dropped).await
    }

    async fn remove(&self, job: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        Manager::of(host, object).await?.release(job, host, names(object)).await
    }

    async fn purge(&self, _: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        Manager::of(host, object).await?.remove(host, names(object)).await
    }
}

pub(crate) fn names(object: &Object) -> Vec<&str> {
    object.text("name").into_iter().chain(object.texts("names")).collect()
}

/// An install removes what conflicts with it, which no plan has shown.
fn warn_of_displaced(job: &mut Job<'_>, host: &Host, old: &Inventory, new: &Inventory) {
    let mut gone = old.missing_from(new);
    gone.retain(|name| !job.fleet.roster.lock().drops_package(&host.id, name));
    if !gone.is_empty() {
        let detail = format!("On {}, these made way for new ones: {}.", host.id, gone.join(", "));
        job.warn("Installing removed other packages", detail);
    }
}
