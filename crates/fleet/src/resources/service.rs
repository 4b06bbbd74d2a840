//! `machine_service`: a systemd unit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;

use super::{Change, Job, Resource};
use crate::Fleet;
use crate::arguments::{Argument, Form, Role::*, Rule, is_name};
use crate::failure::Outcome;
use crate::host::{Host, Stage, quote};
use crate::object::Object;

const NAME: &str = "machine_service";
const UNIT: Rule =
    Rule::Custom(|text| is_name(&text.replace([':', '\\'], "_")), "the name of a systemd unit");

const ARGUMENTS: &[Argument] = &[
    Argument::text("name", UNIT, Required, "The unit.").replacing(),
    Argument::text("state", Rule::OneOf(&["running", "stopped"]), DefaultText("running"), "Now."),
    Argument::new("enabled", Form::Flag, DefaultFlag(true), "Whether it starts at boot."),
    Argument::new("restart_on", Form::Any, Optional, "A change restarts it."),
    Argument::computed("restarted_at", "When restart_on last made it start."),
];

pub(super) struct Service;

struct Unit {
    exists: bool,
    /// It runs, or systemd is about to start it again.
    is_running: bool,
    /// It has failed, and waits for that next start.
    has_crashed: bool,
    /// `None` for a unit that cannot be enabled.
    is_enabled: Option<bool>,
    is_stale: bool,
}

#[async_trait]
impl Resource for Service {
    fn name(&self) -> &'static str {
        NAME
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    /// A restart is due until one is recorded in state, so no failure or interrupt can lose it.
    async fn plan(&self, fleet: &Fleet, change: &mut Change<'_>) -> Outcome {
        let Some(prior) = change.known_prior() else { return Ok(()) };
        let is_due = is_restart_due(fleet, prior, change.planned);
        // A path that is only spelled out does not make the plan wait for its file.
        let approved = fleet.roster.lock().approved(NAME, prior.required("id"), "restarted_at");
        if is_due
            && change.planned.text("state") != Some("stopped")
            && approved.is_none_or(|it| !it.is_known())
        {
            change.planned.set_unknown("restarted_at");
        }
        Ok(())
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let unit = inspect(host, object).await?;
        let state = match unit.is_running {
            true if unit.has_crashed => "failing",
            true => "running",
            false => "stopped",
        };
        object.set("state", state);
        unit.is_enabled.into_iter().for_each(|is_enabled| object.set("enabled", is_enabled));
        Ok(unit.exists || unit.is_running)
    }

    async fn converge(&self, job: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let planned = &mut *change.planned;
        let mut unit = inspect(host, planned).await?;
        if unit.is_stale || !unit.exists {
            host.change(&["systemctl daemon-reload".into()], "reload systemd").await?;
            unit = inspect(host, planned).await?;
        }
        let name = change.config.required("name");
        if !unit.exists {
            return Err(host
                .cannot("find the service", &format!("There is no unit {name}."))
                .at("name"));
        }
        let files = mentioned_files(job.fleet, planned);
        let runs = planned.text("state") == Some("running");
        planned.notes.ran_on = Some(host.first_contact().await?.fingerprint);
        // Another way to the same machine is no reason for a restart.
        if let Some(prior) = change.prior.filter(|it| it.notes.ran_on == planned.notes.ran_on)
            && change.has_moved
            && !is_restart_due(job.fleet, prior, planned)
        {
            planned.set("restarted_at", prior.get("restarted_at"));
        }
        let restarts = !planned.knows("restarted_at") && planned.has("restart_on");
        let mut steps = Vec::new();
        if unit.is_enabled == Some(!planned.flag("enabled")) {
            steps.push(systemctl(if planned.flag("enabled") { "enable" } else { "disable" }, name));
        }
        if unit.is_enabled.is_none() && !planned.flag("enabled") {
            let detail = format!(
                "On {}, systemd neither enables nor disables the unit, so enabled = false has no effect.",
                host.id
            );
            job.warn("Service cannot be disabled", detail);
        }
        let starts = runs && (restarts || !unit.is_running || unit.has_crashed);
        if starts {
            // Otherwise systemd's limit on starts counts the earlier applies too.
            steps.push(format!("{{ {} 2>/dev/null; :; }}", systemctl("reset-failed", name)));
            steps.push(systemctl("restart", name));
        } else if !runs && unit.is_running {
            steps.push(systemctl("stop", name));
        }
        host.change(&steps, "change the service").await?;

        if !planned.knows("restarted_at") {
            let now = jiff::Timestamp::now().to_string();
            planned.set_or_clear("restarted_at", (starts && restarts).then_some(now));
        }
        let old = std::mem::take(&mut planned.notes.started_with);
        let current = |(path, revision): (String, Option<String>)| {
            let kept = old.get(&path).filter(|_| runs && !starts).cloned();
            Some((path, kept.or(revision)?))
        };
        planned.notes.started_with = files.into_iter().filter_map(current).collect();
        Ok(())
    }

    async fn remove(&self, _: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        let (unit, name) = (inspect(host, object).await?, object.required("name"));
        let stop = unit.is_running.then(|| systemctl("stop", name));
        let disable = (unit.is_enabled == Some(true)).then(|| systemctl("disable", name));
        host.change(&Vec::from_iter(stop.into_iter().chain(disable)), "stop the service").await
    }
}

fn is_restart_due(fleet: &Fleet, prior: &Object, planned: &Object) -> bool {
    let is_rewritten = |(path, revision): (&String, &Option<String>)| {
        prior.notes.started_with.get(path).is_some_and(|it| Some(it) != revision.as_ref())
    };
    (prior.differs(planned, "restart_on") && planned.has("restart_on"))
        || mentioned_files(fleet, planned).iter().any(is_rewritten)
}

fn systemctl(verb: &str, name: &str) -> String {
    format!("systemctl --no-ask-password {verb} -- {}", quote(name))
}

async fn inspect(host: &Arc<Host>, object: &Object) -> Outcome<Unit> {
    let name = object.required("name");
    let verb =
        "show -p LoadState,ActiveState,SubState,Result,UnitFileState,SourcePath,NeedDaemonReload";
    let text = host.look(systemctl(verb, name), "ask systemd").await?;
    let facts: HashMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
    // In a chroot, systemctl succeeds and tells nothing.
    let load = *facts.get("LoadState").ok_or_else(|| host.cannot("ask systemd", &text))?;
    let fact = |name| facts.get(name).copied().unwrap_or_default();
    Ok(Unit {
        exists: load != "not-found",
        is_running: ["active", "activating", "reloading", "refreshing"]
            .contains(&fact("ActiveState")),
        has_crashed: fact("SubState").starts_with("auto-restart") && fact("Result") != "success",
        is_enabled: match fact("UnitFileState") {
            "enabled" => Some(true),
            "disabled" | "enabled-runtime" | "linked" | "linked-runtime" | "masked" => Some(false),
            // systemd leaves an init script's links to the distribution's own tool.
            "generated" if fact("SourcePath").contains("/init.d/") => {
                Some(host.script(Stage::Look, systemctl("is-enabled", name)).await?.status == 0)
            }
            _ => None,
        },
        is_stale: fact("NeedDaemonReload") == "yes",
    })
}

/// The revisions of the host's files whose id, path or hash is in `restart_on`. They tell of a
/// repair, which leaves the hash as it was.
fn mentioned_files(fleet: &Fleet, service: &Object) -> BTreeMap<String, Option<String>> {
    let (roster, mut files) = (fleet.roster.lock(), BTreeMap::new());
    service.get("restart_on").walk(&mut |_, part| {
        let file = part.as_str().and_then(|text| roster.file(service.required("host"), text));
        files.extend(file.map(|file| (file.path.clone(), file.revision.clone())));
        true
    });
    files
}
