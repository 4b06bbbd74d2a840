//! What users and pushes do to deployments.

use purlin_api::{self as api, DeploymentRequest, EnvironmentStatus, Kind, Role, Status, Trigger};

use super::held::Held;
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::store::records::{Environment, Phase};
use crate::store::{deployments, environments, leases};
use crate::{App, repository};

const OPEN_LIMIT: usize = 100;

/// Also returns whether the deployment is new.
pub(crate) async fn request(
    app: &App,
    by: &Caller,
    name: &str,
    request: DeploymentRequest,
) -> Result<(api::Deployment, bool)> {
    by.needs(Role::Deployer)?;
    let DeploymentRequest { kind, rejoin, request_id } = request;
    if request_id.as_ref().is_some_and(|id| id.len() > 200) {
        return Err(Error::Invalid("A request_id has at most 200 bytes.".into()));
    }
    let mut held = Held::take(&app.db, name).await?;
    if let Some(id) = &request_id
        && let Some(first) = deployments::answer_to(&mut held.tx, &held.env.id, id).await?
    {
        return Ok((first.shown, false));
    }
    let joined = rejoin.then(|| in_flight(&held, kind)).flatten();
    let at = match joined {
        Some(at) => at,
        None => {
            check_request(app, &held, kind)?;
            let at = held.enqueue(kind, Trigger::User, &by.name);
            let id = held.deployments[at].id().to_owned();
            held.audit(&by.name, &format!("deployment.{kind}"), &id).await?;
            at
        }
    };
    if let Some(id) = &request_id {
        deployments::note_answer(&mut held.tx, id, &held.deployments[at].shown).await?;
    }
    Ok((held.commit_showing(at).await?, joined.is_none()))
}

/// The last one in line, if it will do what a new one would. Drift checks behind it do not count.
fn in_flight(held: &Held, kind: Kind) -> Option<usize> {
    let counts = |at: &usize| kind == Kind::Drift || held.deployments[*at].kind() != Kind::Drift;
    held.open().into_iter().rfind(counts).filter(|&at| {
        let it = &held.deployments[at];
        let is_current = it.inputs.is_none() || it.revision == held.env.revision;
        let may_be_skipped = it.shown.trigger == Trigger::Push
            && it.phase == Phase::Plan
            && (it.is_idle() || !held.env.settings.paths.is_empty());
        let will_do = kind != Kind::Deploy || (is_current && !may_be_skipped);
        it.kind() == kind && it.status() != Status::Aborting && will_do
    })
}

fn check_request(app: &App, held: &Held, kind: Kind) -> Result<()> {
    held.check_unlocked()?;
    let Environment { name, settings, deployed, state, .. } = &held.env;
    let check_repo = || app.allowlist.iter().try_for_each(|list| list.check(&settings.repo));
    let refuse = |text| Err(Error::Conflict(text));
    match kind {
        _ if held.deployments.len() >= OPEN_LIMIT => {
            refuse(format!("{name} already has {OPEN_LIMIT} deployments in line."))
        }
        Kind::Destroy if !settings.force_destroy => refuse(format!(
            "{name} cannot be destroyed without force_destroy. \
             Run \"purlin env update {name} -force-destroy\" first."
        )),
        Kind::Drift if deployed.is_none() && held.first().is_none() => {
            refuse(format!("{name} has not been deployed, so it cannot drift."))
        }
        // These would fetch the repository.
        Kind::Destroy if deployed.is_none() && (state.may_adopt || state.is_owned) => check_repo(),
        Kind::Deploy => check_repo(),
        _ => Ok(()),
    }
}

pub(crate) async fn approve(app: &App, by: &Caller, id: &str) -> Result<api::Deployment> {
    let (mut held, at) = take(app, by, id).await?;
    let it = &held.deployments[at];
    if it.status() != Status::WaitingForUser {
        // The answer to an earlier try may have been lost.
        let is_repeat =
            it.shown.approved_by.as_ref() == Some(&by.name) && it.status() != Status::Cancelled;
        return if is_repeat { Ok(it.shown.clone()) } else { Err(cannot("approved", &it.shown)) };
    }
    held.check_unlocked()?;
    held.edit(at).shown.approved_by = Some(by.name.clone());
    held.enter(at, Status::Queued, format!("{} approved the plan.", by.name));
    held.audit(&by.name, "deployment.approve", id).await?;
    held.commit_showing(at).await
}

/// One that runs is asked to stop, as by a first Ctrl-C.
pub(crate) async fn cancel(app: &App, by: &Caller, id: &str) -> Result<api::Deployment> {
    let (held, at) = take(app, by, id).await?;
    stop(held, at, by).await
}

/// Like [`cancel`], but a run is killed, and what it was doing is left in doubt.
pub(crate) async fn kill(app: &App, by: &Caller, id: &str) -> Result<api::Deployment> {
    let (mut held, at) = take(app, by, id).await?;
    let it = &held.deployments[at];
    let runs = matches!(it.status(), Status::InProgress | Status::Aborting);
    if !runs || matches!(it.phase, Phase::Recover(_)) {
        return stop(held, at, by).await;
    }
    if !std::mem::replace(&mut held.edit(at).is_killed, true) {
        leases::ask_to_kill(&mut held.tx, &held.env.id).await?;
        held.enter(at, Status::Aborting, format!("{} had it killed.", by.name));
        held.audit(&by.name, "deployment.kill", id).await?;
    }
    held.commit_showing(at).await
}

async fn stop(mut held: Held, at: usize, by: &Caller) -> Result<api::Deployment> {
    let it = &held.deployments[at];
    let id = it.id().to_owned();
    let status = match it.status() {
        Status::Cancelled | Status::Aborting | Status::Aborted => return Ok(it.shown.clone()),
        Status::InProgress if matches!(it.phase, Phase::Recover(_)) => {
            return Err(Error::Conflict(
                "Its apply has already stopped, and what it did is being put in the state.".into(),
            ));
        }
        Status::InProgress => Status::Aborting,
        _ if it.is_idle() => Status::Cancelled,
        _ => return Err(cannot("cancelled", &it.shown)),
    };
    if status == Status::Aborting {
        leases::ask_to_stop(&mut held.tx, &held.env.id).await?;
    }
    held.enter(at, status, format!("{} cancelled it.", by.name));
    held.audit(&by.name, "deployment.cancel", &id).await?;
    held.commit_showing(at).await
}

/// Deploys the environments that follow `git_ref`, such as `refs/heads/main`, of a repository with
/// any of these URLs. Returns their deployments.
pub(crate) async fn pushed(
    app: &App,
    urls: &[String],
    git_ref: &str,
    is_default_branch: bool,
) -> Result<Vec<api::Deployment>> {
    let short = git_ref.strip_prefix("refs/heads/").or(git_ref.strip_prefix("refs/tags/"));
    let follows = |env: &Environment| match env.settings.git_ref.as_deref() {
        None | Some("HEAD") => is_default_branch,
        name => name == short || name == Some(git_ref),
    };
    let keys: std::collections::BTreeSet<_> =
        urls.iter().map(|it| repository::push_key(it)).collect();
    let mut queued = Vec::new();
    for key in keys {
        for id in environments::following(&app.db, &key).await? {
            let mut held = Held::take(&app.db, &id).await?;
            let is_gone = is_gone(&mut held).await?;
            if !follows(&held.env) || is_gone || check_request(app, &held, Kind::Deploy).is_err() {
                continue;
            }
            for at in held.open() {
                let it = &held.deployments[at];
                if it.shown.trigger == Trigger::Push && it.is_idle() && it.phase == Phase::Plan {
                    held.enter(at, Status::Skipped, "A later push took its place.".to_owned());
                }
            }
            let at = held.enqueue(Kind::Deploy, Trigger::Push, Trigger::Push.as_str());
            let id = held.deployments[at].id().to_owned();
            held.audit(Trigger::Push.as_str(), "deployment.deploy", &id).await?;
            queued.push(held.commit_showing(at).await?);
        }
    }
    Ok(queued)
}

/// A push does not bring back what has been destroyed, or is about to be.
async fn is_gone(held: &mut Held) -> Result<bool> {
    let open = held.deployments.iter().map(|it| it.kind()).rfind(|it| *it != Kind::Drift);
    Ok(match (open, held.env.at_rest, &held.env.last_deployment) {
        (Some(kind), ..) => kind == Kind::Destroy,
        (None, EnvironmentStatus::NeverDeployed, Some(last)) => {
            let last = deployments::get(&mut held.tx, last).await?;
            (last.kind(), last.status()) == (Kind::Destroy, Status::Success)
        }
        (None, at_rest, _) => at_rest == EnvironmentStatus::Inactive,
    })
}

/// With the deployment's place in the list, even if it is over.
async fn take(app: &App, by: &Caller, id: &str) -> Result<(Held, usize)> {
    by.needs(Role::Deployer)?;
    let environment_id = deployments::get(&app.db, id).await?.shown.environment_id;
    let mut held = Held::take(&app.db, &environment_id).await?;
    if let Some(at) = held.deployments.iter().position(|it| it.id() == id) {
        return Ok((held, at));
    }
    let ended = deployments::get(&mut held.tx, id).await?;
    held.deployments.insert(0, ended);
    Ok((held, 0))
}

fn cannot(what: &str, it: &api::Deployment) -> Error {
    Error::Conflict(format!("Deployment {} is {}, so it cannot be {what}.", it.id, it.status))
}
