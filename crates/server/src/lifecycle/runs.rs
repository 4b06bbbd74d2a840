//! What workers do to deployments: take them up, report on them, and get lost.

use purlin_api::{EnvironmentStatus, Kind, Secret, Status};
use purlin_runner::{End, Outcome, Planned};

use super::held::Held;
use super::schedules::{self, is_timed};
use crate::db::Db;
use crate::error::Result;
use crate::loss::{LOSS_LIMIT, what_was_recovered};
use crate::policy::Verdict;
use crate::store::artifacts::Artifact;
use crate::store::leases::{self, Lease};
use crate::store::records::{Deployed, Deployment, Environment, Inputs, Phase};

/// The step that the holder of a lease is to run.
pub(crate) struct Claim {
    pub env: Environment,
    pub deployment: Deployment,
    pub inputs: Inputs,
}

impl Claim {
    /// What earlier applies kept secret, unless it has been made a plain variable since.
    pub(crate) fn former_secrets(&self) -> impl Iterator<Item = &Secret> {
        let plain = || self.inputs.vars.values().chain(self.inputs.env.values());
        self.env.applied_secrets.iter().filter(move |secret| !plain().any(|it| *it == secret.0))
    }
}

pub(crate) struct Ending {
    pub outcome: Outcome,
    /// Of the policies, if there is a plan.
    pub verdict: Verdict,
    /// The worker stopped the run for a reason of its own, and not the user's.
    pub is_given_up: bool,
    /// The worker is shutting down, and begins no apply.
    pub is_last: bool,
}

/// Takes the lease if the environment has something to run. It may be repeated.
pub(crate) async fn claim(db: &Db, lease: &Lease) -> Result<Option<Claim>> {
    let mut held = Held::take(db, &lease.environment_id).await?;
    if held.holder.as_ref() == Some(&lease.token) {
        return Ok(current(&held));
    }
    if held.claimable().is_none() {
        return Ok(None);
    }
    while let Some(at) = held.claimable() {
        if let Some((status, message)) = needs_no_run(&held.env, &held.deployments[at]) {
            let before = held.env.at_rest;
            held.enter(at, status, message.to_owned());
            // INACTIVE would say that its state is empty, which no run has seen.
            if status == Status::Success && before != EnvironmentStatus::Inactive {
                held.env.at_rest = EnvironmentStatus::NeverDeployed;
            }
            continue;
        }
        match held.deployments[at].phase {
            Phase::Plan => begin_plan(&mut held, at),
            Phase::Apply => begin_apply(&mut held, at),
            Phase::Recover(_) => {}
        }
        lease.take(&mut held.tx).await?;
        held.holder = Some(lease.token.clone());
    }
    commit_and_go_on(held).await
}

fn needs_no_run(env: &Environment, it: &Deployment) -> Option<(Status, &'static str)> {
    let has_nothing = !env.state.is_owned && !env.state.may_adopt && env.objects == 0;
    Some(match (it.kind(), &it.phase) {
        (_, Phase::Recover(_)) => return None,
        (Kind::Destroy, _) if !env.settings.force_destroy => {
            (Status::Cancelled, "The environment no longer has force_destroy.")
        }
        (Kind::Destroy, _) if env.state.is_owned && schedules::is_called_off(env, &it.shown) => {
            (Status::Skipped, "The TTL or schedule that asked for it has changed.")
        }
        (Kind::Destroy, Phase::Plan) if has_nothing && env.deployed.is_none() => (
            Status::Success,
            "Nothing has been deployed, so its state was not opened. Objects that others have put \
             there remain: to destroy them, set -adopt and destroy again.",
        ),
        (Kind::Drift, _) if env.deployed.is_none() => {
            (Status::Skipped, "Nothing has been deployed.")
        }
        _ => return None,
    })
}

fn begin_plan(held: &mut Held, at: usize) {
    let (mut inputs, revision) = (held.env.inputs(), held.env.revision);
    let deployed = held.env.deployed.clone();
    let it = held.edit(at);
    if let Some(Deployed { inputs: mut old, commit, .. }) =
        deployed.filter(|_| it.kind() != Kind::Deploy)
    {
        // The variables belong to the configuration. Credentials may have been rotated since.
        old.env.retain(|name, _| !inputs.secrets.contains_key(name));
        old.secrets.retain(|name, _| !inputs.env.contains_key(name));
        old.env.extend(inputs.env);
        old.secrets.extend(inputs.secrets);
        (inputs, it.shown.commit) = (old, commit);
    }
    (it.inputs, it.revision) = (Some(inputs), revision);
    held.enter(at, Status::InProgress, "Planning.".to_owned());
}

fn begin_apply(held: &mut Held, at: usize) {
    held.enter(at, Status::InProgress, "Applying.".to_owned());
}

/// Records how a step ended, and gives the next if it follows under the same lease. It may be
/// repeated.
pub(crate) async fn finish(
    db: &Db,
    lease: &Lease,
    ran: &Phase,
    ending: &Ending,
) -> Result<Option<Claim>> {
    let mut held = Held::take(db, &lease.environment_id).await?;
    let is_ours = held.holder.as_ref() == Some(&lease.token);
    let Some(at) = held.first().filter(|_| is_ours) else { return Ok(None) };
    if held.deployments[at].phase != *ran {
        return Ok(current(&held));
    }
    let Outcome { end, commit, holdings, in_doubt } = &ending.outcome;
    let shown = &mut held.edit(at).shown;
    shown.commit = commit.clone().or(shown.commit.take());
    let new: Vec<_> = in_doubt.iter().filter(|it| !shown.in_doubt.contains(it)).cloned().collect();
    shown.in_doubt.extend(new);
    // A plan may have read a state that is not yet, or will never be, this environment's.
    if let Some(holdings) = holdings.as_ref().filter(|_| *ran != Phase::Plan) {
        (held.env.objects, held.env.outputs) = (holdings.objects, holdings.outputs.clone());
        held.env.state.is_vacant = holdings.objects == 0;
    }
    let goes_on = match (ran, end) {
        (Phase::Plan, End::Planned(planned)) => end_plan(&mut held, at, planned, ending).await?,
        (_, End::Stopped | End::Broken(_)) if ending.is_given_up => {
            lose(&mut held, at);
            false
        }
        (Phase::Recover(status), _) => {
            end_recovery(&mut held, at, *status, matches!(end, End::Done));
            false
        }
        _ => {
            end_run(&mut held, at, &ending.outcome);
            false
        }
    };
    if !goes_on {
        lease.release(&mut held.tx).await?;
        held.holder = None;
    }
    commit_and_go_on(held).await
}

/// Returns whether its apply begins at once.
async fn end_plan(held: &mut Held, at: usize, planned: &Planned, ending: &Ending) -> Result<bool> {
    held.edit(at).shown.changes = Some(planned.changes);
    let it = held.deployments[at].shown.clone();
    Artifact::View.put(&mut held.tx, &it.id, &serde_json::to_vec(&planned.view)?).await?;
    let (status, message) = match &ending.verdict {
        _ if it.status == Status::Aborting => (Status::Aborted, it.message.clone()),
        _ if it.kind == Kind::Drift => (
            Status::Success,
            Some(match planned.changes.drifted {
                0 => "No drift.".to_owned(),
                1 => "1 object has drifted.".to_owned(),
                count => format!("{count} objects have drifted."),
            }),
        ),
        Verdict::Deny(why) => {
            (Status::Failure, Some(with_reasons("A policy denies the plan", why)))
        }
        _ if !planned.has_changes => (Status::Queued, None),
        Verdict::Hold(why) => (
            Status::WaitingForUser,
            Some(with_reasons("A policy holds the plan for approval", why)),
        ),
        Verdict::Allow => (Status::Queued, None),
        Verdict::Silent if held.env.settings.auto_approve || is_timed(&it) => {
            (Status::Queued, None)
        }
        Verdict::Silent => (Status::WaitingForUser, Some("The plan needs approval.".to_owned())),
    };
    if status == Status::WaitingForUser
        && held.deployments[at + 1..].iter().any(|it| is_timed(&it.shown))
    {
        held.enter(at, Status::Cancelled, "It was time to destroy the environment.".to_owned());
        return Ok(false);
    }
    if status.is_open() {
        Artifact::Bundle.put(&mut held.tx, &it.id, &planned.bundle).await?;
        Artifact::Plan.put(&mut held.tx, &it.id, &planned.plan).await?;
        (held.edit(at).phase, held.edit(at).losses) = (Phase::Apply, 0);
    }
    let goes_on = status == Status::Queued
        && !ending.is_last
        && !ending.is_given_up
        && held.env.lock.is_none()
        && needs_no_run(&held.env, &held.deployments[at]).is_none();
    match goes_on {
        true => begin_apply(held, at),
        false => held.enter(at, status, message),
    }
    Ok(goes_on)
}

fn end_run(held: &mut Held, at: usize, outcome: &Outcome) {
    let it = &held.deployments[at];
    let objects = held.env.objects;
    let (status, message) = match &outcome.end {
        End::Done if it.kind() == Kind::Destroy && objects > 0 => {
            (Status::Failure, Some(format!("The state still holds {objects} objects.")))
        }
        End::Done => (Status::Success, None),
        End::Skipped => (Status::Skipped, Some("No file that matches has changed.".to_owned())),
        End::Failed(headline) => (Status::Failure, Some(headline.clone())),
        End::Stopped => (Status::Aborted, it.shown.message.clone()),
        End::TimedOut => (Status::Timeout, Some("The run reached its time limit.".to_owned())),
        End::Broken(cause) => (Status::InternalFailure, Some(cause.clone())),
        End::Planned(_) => (Status::InternalFailure, Some("An apply gave a plan.".to_owned())),
    };
    let is_cut_off = outcome.holdings.is_none() && !matches!(outcome.end, End::Failed(_));
    match it.phase {
        Phase::Apply if is_cut_off => {
            let status = if status == Status::Success { Status::InternalFailure } else { status };
            begin_recovery(held, at, status, message);
        }
        Phase::Apply => end_apply(held, at, status, message),
        _ => held.enter(at, status, message),
    }
}

fn end_apply(held: &mut Held, at: usize, status: Status, message: Option<String>) {
    if let Some(inputs) = held.deployments[at].inputs.as_ref().filter(|_| status == Status::Success)
    {
        held.env.applied_secrets = inputs.secrets.values().cloned().collect();
    }
    held.enter(at, status, message);
    if held.env.at_rest == EnvironmentStatus::Inactive {
        held.env.state.is_owned = false;
        schedules::stop_ttl(&mut held.env);
    } else if held.env.state.is_owned {
        schedules::start_ttl(&mut held.env, held.tx.now);
    }
}

fn begin_recovery(held: &mut Held, at: usize, status: Status, message: Option<String>) {
    let it = held.edit(at);
    (it.phase, it.losses, it.shown.message) = (Phase::Recover(status), 0, message);
}

fn end_recovery(held: &mut Held, at: usize, status: Status, is_recovered: bool) {
    let it = &held.deployments[at].shown;
    let result = what_was_recovered(is_recovered, &it.in_doubt);
    let message = it.message.iter().chain([&result]).cloned().collect::<Vec<_>>().join(" ");
    end_apply(held, at, status, Some(message));
}

/// Deals with an environment whose lease has run out.
pub(crate) async fn reap(db: &Db, environment_id: &str) -> Result<()> {
    let mut held = Held::take(db, environment_id).await?;
    if !leases::revoke(&mut held.tx, environment_id).await? {
        return Ok(());
    }
    held.holder = None;
    if let Some(at) = held.first() {
        let deployment = held.deployments[at].id();
        tracing::warn!(environment = held.env.name, deployment, "a worker was lost");
        lose(&mut held, at);
    }
    held.commit().await
}

/// Planning changes nothing, so it is done again. An apply never is.
fn lose(held: &mut Held, at: usize) {
    held.edit(at).losses += 1;
    let it = &held.deployments[at];
    let gives_up = it.losses >= LOSS_LIMIT;
    let (status, message) = match it.phase {
        Phase::Apply if it.is_killed => {
            let message = it.shown.message.clone();
            return begin_recovery(held, at, Status::Aborted, message);
        }
        Phase::Apply => {
            let message = "Its worker was lost during the apply.".to_owned();
            return begin_recovery(held, at, Status::InternalFailure, Some(message));
        }
        Phase::Recover(status) if gives_up => return end_recovery(held, at, status, false),
        Phase::Recover(_) => return,
        Phase::Plan if it.status() == Status::Aborting => {
            (Status::Aborted, it.shown.message.clone())
        }
        Phase::Plan if gives_up => {
            (Status::InternalFailure, Some(format!("{LOSS_LIMIT} workers were lost planning it.")))
        }
        Phase::Plan => (Status::Queued, Some("Its worker was lost. Another will plan it.".into())),
    };
    held.enter(at, status, message);
}

async fn commit_and_go_on(held: Held) -> Result<Option<Claim>> {
    let claim = current(&held);
    held.commit().await.map(|()| claim)
}

fn current(held: &Held) -> Option<Claim> {
    let deployment = held.deployments[held.first().filter(|_| held.holder.is_some())?].clone();
    Some(Claim { env: held.env.clone(), inputs: deployment.inputs.clone()?, deployment })
}

fn with_reasons(headline: &str, reasons: &[String]) -> String {
    match reasons {
        [] => format!("{headline}."),
        _ => format!("{headline}: {}", reasons.join("; ")),
    }
}
