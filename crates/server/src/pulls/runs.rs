//! How a worker takes up a pull request's job, and whether that may begin.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use purlin_api::Status;
use purlin_atlantis::{ProjectState, Verb};
use purlin_forge::Pull;
use purlin_runner::pull::{self, ForgeLogin, StateKey, Work};

use super::gates::{self, Facts};
use super::held::Held;
use super::order::{login_for_modules, order};
use super::store::records::{Job, Last, Merge, Phase, Record};
use super::store::timers::Purpose;
use super::store::{locks, pace, pulls};
use super::{Hub, results, rounds};
use crate::error::Result;
use crate::store::leases::Lease;

const SHORT_WAIT: Duration = Duration::from_secs(1);
/// How many of those an apply gives the forge to tell whether it would merge.
const MOST_WAITS: u32 = 20;

/// The job that the holder of a lease is to run.
pub(crate) struct Claim {
    record: Record,
    job: Job,
    at: Timestamp,
}

impl Claim {
    pub(crate) fn job(&self) -> &purlin_api::Job {
        &self.job.shown
    }

    pub(crate) fn state_id(&self, state: &StateKey) -> String {
        self.record.state_id(state)
    }

    pub(crate) fn repository_id(&self) -> String {
        self.record.repository_id()
    }

    pub(crate) async fn login_for_modules(&self, hub: &Hub) -> Result<Option<ForgeLogin>> {
        login_for_modules(hub, &self.record).await
    }

    /// Read afresh, since the head's earlier statuses may have been surveyed after the claim.
    pub(crate) async fn status_ids(&self, hub: &Hub) -> Result<Vec<String>> {
        let posted = pulls::get(&hub.db, &self.record.id).await?.posted.statuses;
        let prefix = &hub.settings.status_name;
        let ids = posted.keys().filter_map(|name| purlin_atlantis::status_id_in(prefix, name));
        Ok(BTreeSet::from_iter(ids).into_iter().map(str::to_owned).collect())
    }

    /// `input.purlin.pull_request`.
    pub(crate) fn for_policies(&self) -> Option<serde_json::Value> {
        let pull = self.record.pull.as_ref()?;
        Some(serde_json::json!({
            "repo": pull.id.repo,
            "number": pull.id.number,
            "author": pull.author,
            "base_branch": pull.base_branch,
            "head_branch": pull.head_branch,
            "commit": self.job.shown.commit,
            "requested_by": self.job.request.by,
        }))
    }

    pub(crate) fn is_plan(&self) -> bool {
        self.job.verb() == Verb::Plan
    }

    pub(crate) fn is_verbose(&self) -> bool {
        self.job.request.command.verbose
    }

    /// Whether another worker could start it over.
    pub(crate) fn is_repeatable(&self) -> bool {
        !self.job.writes()
    }
}

/// Takes the lease if the pull request has something to run. It may be repeated.
pub(crate) async fn claim(hub: &Hub, lease: &Lease) -> Result<Option<Claim>> {
    let mut held = Held::take(hub, &lease.environment_id).await?;
    let (kind, now) = (held.it.forge, held.tx.now);
    if let Some(at) = held.leased(&lease.token) {
        return Ok(Some(Claim { job: held.jobs[at].clone(), record: held.it, at: now }));
    }
    let Some(at) = held.claimable() else { return Ok(None) };
    let later = match hub.forge(kind) {
        Ok(_) if held.jobs[at].phase == Phase::Recovering => None,
        Ok(_) => pace::paused(&mut held.tx, kind).await?.map(|wait| now + wait),
        Err(cause) => {
            tracing::warn!(pull = %held.it.key, %cause, "a job was left to another worker");
            Some(now + SHORT_WAIT)
        }
    };
    if let Some(time) = later.max(held.jobs[at].not_before).filter(|&time| time > now) {
        Purpose::Wake.set(&mut held.tx, &held.it.id, time).await?;
        return held.tx.commit().await.map(|()| None);
    }
    lease.take(&mut held.tx).await?;
    (held.holder, held.jobs[at].not_before) = (Some(lease.token.clone()), None);
    if held.jobs[at].phase == Phase::Reading {
        held.enter(at, Status::InProgress, None);
    }
    let claim = Claim { record: held.it.clone(), job: held.jobs[at].clone(), at: now };
    held.commit().await.map(|()| Some(claim))
}

/// Reads the pull request afresh, and gives what to run. If that is nothing, the lease has been
/// released. It may be repeated until the run starts.
pub(crate) async fn prepare(hub: &Hub, lease: &Lease, claim: &Claim) -> Result<Option<pull::Job>> {
    let Claim { record, job, at: read_at } = claim;
    if job.phase == Phase::Recovering {
        return order(hub, record, job, None).await;
    }
    let apply_status = purlin_atlantis::combined_status(&hub.settings.status_name, Verb::Apply);
    let facts = gates::read(hub.forge(record.forge)?, &record.key, job, &apply_status).await;
    let wait = match &facts {
        Err(cause) => hub.wait_after(record.forge, cause, hub.failures.add(job.id())).await?,
        Ok(_) => {
            hub.failures.clear(job.id());
            None
        }
    };
    let mut held = Held::take(hub, &record.id).await?;
    let Some(at) = held.leased(&lease.token) else { return Ok(None) };
    if let Ok(facts) = &facts {
        rounds::observe(&mut held, &facts.pull, *read_at).await?;
        if held.it.head() != record.head() {
            // The new head's statuses are yet to be surveyed.
            held.set_timer(Purpose::Look).await?;
        }
    }
    let begins = match (&facts, wait) {
        _ if held.jobs[at].phase == Phase::Writing => facts.is_ok(),
        _ if held.jobs[at].status() == Status::Aborting => false,
        (Ok(facts), _) => begin(&mut held, at, facts).await?,
        (Err(cause), Some(wait)) => put_off(&mut held, at, wait, format!("It waits: {cause}.")),
        (Err(cause), None) => refuse(&mut held, at, format!("The forge refused: {cause}.")),
    };
    if !begins {
        if matches!(held.jobs[at].status(), Status::Aborting | Status::InProgress) {
            results::lose(&mut held, at);
        }
        lease.release(&mut held.tx).await?;
        held.holder = None;
        return held.commit().await.map(|()| None);
    }
    let (record, job) = (held.it.clone(), held.jobs[at].clone());
    held.commit().await?;
    order(hub, &record, &job, facts.as_ref().ok()).await
}

/// Returns whether it is to run now.
async fn begin(held: &mut Held<'_>, at: usize, facts: &Facts) -> Result<bool> {
    let job = held.jobs[at].clone();
    if !held.is_current(&job) || !held.it.is_live() {
        return Ok(refuse(held, at, "The pull request has changed, or is closed.".into()));
    }
    let stand = |it: &Pull| (it.state, it.head_commit.clone(), it.base_branch.clone());
    let is_overtaken = held.it.pull.as_ref().map(stand) != Some(stand(&facts.pull));
    if is_overtaken || held.hub.closing.is_cancelled() {
        return Ok(put_off(held, at, SHORT_WAIT, "It waits for a worker.".into()));
    }
    if let Some(why) = rounds::unfit(held.hub, &held.it, &facts.pull)?.or(facts.bar.as_deref()) {
        return Ok(refuse(held, at, why.into()));
    }
    if let Some(lock) = locks::apply_lock(&mut held.tx).await?.filter(|_| job.writes()) {
        let reason = lock.reason.map(|text| format!(": {text}")).unwrap_or_default();
        return Ok(refuse(held, at, format!("Applies are locked by {}{reason}.", lock.by)));
    }
    if job.verb() == Verb::Apply && job.batches.is_empty() {
        gates::add_fixed_requirements(held)?;
        if !begin_apply(held, at, facts) {
            return Ok(false);
        }
    }
    if job.request.starts_afresh() && !held.it.is_open() {
        // Once it is merged, it differs from its base in no file.
        let mut names = held.it.round.names(|it| !it.is_done());
        names.append(&mut held.it.round.unplanned);
        if names.is_empty() {
            return Ok(refuse(held, at, "It is merged, and has no project to plan again.".into()));
        }
        held.it.round.is_partial = false;
        held.jobs[at].request.work = Work::Replan(names);
    }
    let job = held.jobs[at].clone();
    note_written(&mut held.it, &job);
    let round = &mut held.it.round;
    if job.request.starts_afresh() {
        (round.projects, round.unplanned, round.waiting, round.notes) = Default::default();
    }
    round.is_partial |= job.request.starts_afresh() || round.last.is_none();
    if matches!(job.verb(), Verb::Plan | Verb::Apply) {
        let is_autoplan = job.request.work == Work::Autoplan;
        round.last = Some(Last { job: job.id().to_owned(), verb: job.verb(), is_autoplan });
        (round.problem, round.log) = (None, None);
    }
    if job.writes() {
        (held.jobs[at].phase, held.jobs[at].losses) = (Phase::Writing, 0);
    }
    Ok(true)
}

fn note_written(record: &mut Record, job: &Job) {
    let names = job.batches.front().map_or(&[][..], |batch| &batch.names);
    for project in record.round.projects.iter().filter(|it| names.iter().any(|n| n == it.name())) {
        if project.ran.is_deleted {
            record.written.remove(project.name());
        } else if project.state() == ProjectState::Planned {
            record.written.insert(project.name().to_owned());
        }
    }
}

/// Returns whether there is anything to apply.
fn begin_apply(held: &mut Held<'_>, at: usize, facts: &Facts) -> bool {
    let choice = gates::choose(held, &held.jobs[at], facts);
    if choice.is_undecided && held.jobs[at].waits < MOST_WAITS {
        held.jobs[at].waits += 1;
        return put_off(held, at, SHORT_WAIT, "The forge is checking the merge.".into());
    }
    let (settings, command) = (&held.hub.settings, &held.jobs[at].request.command);
    let merges = held.it.round.automerge
        && choice.refusals.is_empty()
        && !command.auto_merge_disabled
        && !rounds::has_label(&facts.pull, settings.disable_automerge_label.as_ref());
    let merge =
        merges.then(|| Merge { method: command.merge_method.or(settings.automerge_method) });
    let refusals = choice.refusals.join("\n");
    if choice.batches.is_empty() {
        let round = &mut held.it.round;
        let is_applied = round.is_done() && round.has(ProjectState::Applied);
        if merge.is_some() && is_applied && command.target.is_all() {
            round.merge = merge;
            held.enter(at, Status::Success, "Everything is applied, so it only merges.".to_owned());
            return false;
        }
        if !refusals.is_empty() {
            return refuse(held, at, refusals);
        }
        let nothing = "There is no plan to apply.".to_owned();
        if !settings.silence_no_projects {
            return refuse(held, at, nothing);
        }
        held.enter(at, Status::Skipped, nothing);
        return false;
    }
    if !refusals.is_empty() {
        held.reply("Not all is applied", &refusals);
    }
    (held.it.round.merge, held.jobs[at].batches) = (merge, choice.batches);
    true
}

fn refuse(held: &mut Held<'_>, at: usize, why: String) -> bool {
    held.reply(if held.jobs[at].verb() == Verb::Apply { "Not applied" } else { "Not run" }, &why);
    held.enter(at, Status::Skipped, why);
    false
}

fn put_off(held: &mut Held<'_>, at: usize, wait: Duration, why: String) -> bool {
    held.jobs[at].not_before = held.tx.now.checked_add(wait).ok();
    held.enter(at, Status::Queued, why);
    false
}
