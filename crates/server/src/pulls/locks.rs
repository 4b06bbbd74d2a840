//! When locks on states are taken and released, and what follows for those in line.

use std::collections::BTreeMap;

use purlin_api::{Lock, LockRequest, StateLock, Status};
use purlin_atlantis::{ProjectState, Verb};
use purlin_runner::pull::{Claim, Grant, Hold, StateKey};

use super::held::Held;
use super::line::Obstacle;
use super::store::jobs;
use super::store::locks::{self, Strength};
use super::{Hub, rounds};
use crate::access::Caller;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::store::leases::Lease;
use crate::store::records::{Location, place};
use crate::store::{audit, environments};

/// Takes all of the locks, or a place in line for them. Gives `None` if the lease is lost. It may
/// be repeated.
pub(crate) async fn claim_states(
    hub: &Hub,
    lease: &Lease,
    claims: &[Claim],
) -> Result<Option<Grant>> {
    let mut held = Held::take(hub, &lease.environment_id).await?;
    let Some(job) = held.leased(&lease.token).map(|at| held.jobs[at].clone()) else {
        return Ok(None);
    };
    if job.status() == Status::Aborting && !job.writes() {
        return Err(Error::Conflict(job.shown.message.unwrap_or_default()));
    }
    for claim in claims {
        check_unowned(&mut held, claim).await?;
    }
    let claims: Vec<_> = claims.iter().filter(|it| it.hold != Hold::None).collect();
    let mut ids: Vec<_> = claims.iter().map(|it| held.it.state_id(&it.state)).collect();
    locks::take_turn(&mut held.tx).await?;
    let line = locks::line(&mut held.tx).await?;
    let Some(obstacle) = line.obstacle(&held.it.id, &ids) else {
        for claim in claims {
            let strength = match claim.hold {
                Hold::Pull if job.writes() => Strength::Written,
                Hold::Pull => Strength::Plan,
                Hold::Run | Hold::None => Strength::Run,
            };
            locks::take(&mut held.tx, &held.it, claim, strength).await?;
        }
        return held.tx.commit().await.map(|()| Some(Grant::Granted));
    };
    let contested = claims.iter().zip(&ids).find(|(_, id)| **id == obstacle.place().lock);
    let why = obstacle.sentence(contested.map_or("", |(it, _)| it.project.as_str()));
    if matches!(job.verb(), Verb::Plan | Verb::Apply) {
        if !job.request.starts_afresh() {
            ids.extend(line.wanted_by(&held.it.id));
        }
        locks::wait_for(&mut held.tx, &held.it, &ids).await?;
    }
    held.tx.commit().await.map(|()| Some(Grant::Busy(why)))
}

async fn check_unowned(held: &mut Held<'_>, claim: &Claim) -> Result<()> {
    let repo = held.it.pull.as_ref().map_or("", |it| &it.clone_url);
    let location = match &claim.state {
        StateKey::Kept(_) => Location::Server,
        StateKey::Remote(place) => Location::Remote(place.clone()),
    };
    let place = place(repo, &claim.dir, &claim.workspace);
    match environments::owner(&mut held.tx, &place, &location).await? {
        None => Ok(()),
        Some(name) => Err(Error::Conflict(format!(
            "The state of {} belongs to the environment {name}, so no pull request may use it.",
            claim.project
        ))),
    }
}

/// Gives up the locks, and the place in line, that a pull request no longer needs.
pub(super) async fn trim(held: &mut Held<'_>) -> Result<()> {
    let id = held.it.id.clone();
    // Planning again must not send a pull request to the back of the line.
    let is_planning = held.is_under_way(Verb::Plan);
    let is_running = held.holder.is_some() || held.is_writing();
    if !is_planning && !is_running && held.it.round.waiting.is_empty() {
        locks::leave_line(&mut held.tx, &id).await?;
    }
    if is_running {
        return Ok(());
    }
    if !held.it.is_live() {
        locks::let_go(&mut held.tx, &id).await?;
    }
    let mut unneeded = Vec::new();
    if !is_planning {
        unneeded = locks::of(&mut held.tx, &id, Strength::Plan).await?;
        for project in held.it.round.projects.iter().filter(|it| it.plan.is_some()) {
            let needed = held.it.state_id(&project.ran.state);
            unneeded.retain(|lock| *lock != needed);
        }
    }
    unneeded.extend(locks::of(&mut held.tx, &id, Strength::Run).await?);
    for lock in unneeded {
        locks::remove(&mut held.tx, &id, &lock).await?;
    }
    Ok(())
}

/// Whom each pull request in line waited for, when this process last looked.
pub(super) type Rivals = tokio::sync::Mutex<BTreeMap<String, String>>;

/// Plans the pull requests whose turn has come, and tells the others whom they wait for now. Each
/// keeps its place until it has the locks.
pub(super) async fn call_next(hub: &Hub, rivals: &Rivals) -> Result<()> {
    let mut rivals = rivals.lock().await;
    let before = std::mem::take(&mut *rivals);
    if locks::waiting(&hub.db).await?.is_empty() {
        return Ok(());
    }
    let mut tx = hub.db.begin().await?;
    let (line, busy) = (locks::line(&mut tx).await?, jobs::busy_pulls(&mut tx).await?);
    tx.commit().await?;
    for (id, obstacle) in line.waiters() {
        if busy.contains(id) {
            continue;
        }
        if let Some(rival) = obstacle.as_ref().map(|it| &it.place().pull_id) {
            rivals.insert(id.to_owned(), rival.clone());
            if before.get(id) == Some(rival) {
                continue;
            }
        }
        let mut held = Held::take(hub, id).await?;
        match obstacle {
            _ if held.first().is_some() => continue,
            Some(obstacle) => explain_wait(&mut held, &obstacle),
            None => {
                for request in std::mem::take(&mut held.it.round.waiting) {
                    held.enqueue(request, held.tx.now);
                }
            }
        }
        held.commit().await?;
    }
    Ok(())
}

fn explain_wait(held: &mut Held<'_>, obstacle: &Obstacle<'_>) {
    let names = held.it.round.names(|it| held.it.state_id(&it.ran.state) == obstacle.place().lock);
    let Some(name) = names.first() else { return };
    for project in &mut held.it.round.projects {
        if project.state() == ProjectState::Waiting {
            project.ran.summary.reason = obstacle.sentence(name);
        }
    }
}

/// By its ID, or by Atlantis's, which is encoded once more than its URL needs.
pub(crate) async fn find_lock(db: &Db, id: &str) -> Result<StateLock> {
    let path = percent_encoding::percent_decode_str(id).decode_utf8_lossy();
    let id = locks::id_by_path(db, &path).await?.unwrap_or_else(|| id.to_owned());
    locks::list(db).await?.into_iter().find(|it| it.id == id).ok_or_else(missing)
}

fn missing() -> Error {
    Error::NotFound("There is no such lock. It may have been released.".into())
}

/// Takes a lock from its pull request, and discards the plan that rests on it.
pub(crate) async fn release(hub: &Hub, by: &Caller, id: &str) -> Result<StateLock> {
    by.needs_lock_rights()?;
    let lock = find_lock(&hub.db, id).await?;
    let mut held = Held::take(hub, &lock.pull_id).await?;
    if held.holder.is_some() || held.is_writing() {
        let busy = format!("{} has a job under way. Wait for it, or cancel it.", lock.pull);
        return Err(Error::Conflict(busy));
    }
    if !locks::remove(&mut held.tx, &lock.pull_id, &lock.id).await? {
        return Err(missing());
    }
    let why = format!("{} released the lock of {}.", by.name, lock.project);
    let names = held.it.round.names(|it| held.it.state_id(&it.ran.state) == lock.id);
    rounds::stop_jobs(&mut held, &why, |job| job.writes()).await?;
    rounds::discard(&mut held, &why, |it| {
        it.state() != ProjectState::Waiting && names.iter().any(|name| name == it.name())
    });
    held.reply("Unlocked", &format!("{why} Its plan is discarded."));
    held.audit(&by.name, "lock.release", &lock.project).await?;
    held.commit().await.map(|()| lock)
}

/// While it is set, no pull request begins to change a state.
pub(crate) async fn set_apply_lock(
    hub: &Hub,
    by: &Caller,
    request: Option<LockRequest>,
) -> Result<Option<Lock>> {
    by.needs_lock_rights()?;
    let mut tx = hub.db.begin().await?;
    let lock = request.map(|LockRequest { reason }| {
        let reason = reason.filter(|it| !it.trim().is_empty());
        Lock { by: by.name.clone(), reason, at: tx.now }
    });
    let action = if lock.is_some() { "applies.lock" } else { "applies.unlock" };
    let reason = lock.as_ref().and_then(|it| it.reason.as_deref()).unwrap_or_default();
    audit::record(&mut tx, &by.name, action, "pull requests", reason).await?;
    locks::save_apply_lock(&mut tx, lock.as_ref()).await?;
    tx.commit().await.map(|()| lock)
}
