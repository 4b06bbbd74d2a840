//! What the end of a run, or the loss of its worker, does to a pull request.

mod apply;
mod loss;
mod plan;

use std::collections::BTreeMap;

use purlin_api::Status;
use purlin_atlantis::{ProjectState, Verb};
use purlin_runner::pull::{self, End, Outcome, Progress, Work};

use self::apply::{end_batch, place_applied};
use self::loss::{begin_recovery, end_recovery};
pub(super) use self::loss::{lose, reap};
use self::plan::end_plan;
use super::Hub;
use super::held::Held;
use super::store::records::{Job, Phase, Project, Request};
use crate::error::Result;
use crate::policy::Verdict;
use crate::store::leases::Lease;

/// Of each project, for the summary. Its job keeps the whole text.
const TEXT_BYTES: usize = 60_000;

pub(crate) struct Ending {
    pub outcome: Outcome,
    /// By project. `None` if there are no policies.
    pub verdicts: Option<BTreeMap<String, Verdict>>,
    /// The worker stopped the run for a reason of its own, and not the user's.
    pub is_given_up: bool,
    /// The end of its log, for a command with `--verbose`.
    pub log: Option<String>,
}

/// It may be repeated.
pub(crate) async fn note_progress(hub: &Hub, lease: &Lease, events: &[Progress]) -> Result<()> {
    let mut held = Held::take(hub, &lease.environment_id).await?;
    let job = held.leased(&lease.token).map(|at| held.jobs[at].clone());
    let Some(job) = job.filter(|it| counts(&held, it)) else { return Ok(()) };
    for event in events {
        match event {
            Progress::Selected(projects) if job.verb() == Verb::Plan => {
                projects.iter().for_each(|it| _ = place(&mut held, &job, it));
            }
            Progress::Ended(it) if job.verb() == Verb::Apply && job.phase == Phase::Writing => {
                place_applied(&mut held, &job, it);
            }
            Progress::Hook(run) if run.has_succeeded.is_some() => {
                let hooks = &mut held.it.round.hooks;
                hooks.retain(|it| it.time != run.time || it.description != run.description);
                hooks.push(run.clone());
            }
            _ => {}
        }
    }
    held.commit().await
}

/// Records how a run ended, and releases the lease. It may be repeated.
pub(crate) async fn finish(hub: &Hub, lease: &Lease, ending: &Ending) -> Result<()> {
    let mut held = Held::take(hub, &lease.environment_id).await?;
    let Some(at) = held.leased(&lease.token) else { return Ok(()) };
    lease.release(&mut held.tx).await?;
    held.holder = None;
    if matches!(held.jobs[at].verb(), Verb::Plan | Verb::Apply) && counts(&held, &held.jobs[at]) {
        held.it.round.log.clone_from(&ending.log);
    }
    let (outcome, job) = (&ending.outcome, &mut held.jobs[at]);
    job.shown.in_doubt.retain(|it| !outcome.in_doubt.contains(it));
    job.shown.in_doubt.extend(outcome.in_doubt.iter().cloned());
    match (job.phase, job.verb(), &outcome.end) {
        (_, _, End::Stopped | End::Broken(_)) if ending.is_given_up => lose(&mut held, at),
        (Phase::Recovering, _, end) => end_recovery(&mut held, at, *end == End::Done),
        (Phase::Writing, Verb::Apply, End::Broken(_) | End::TimedOut) => {
            let why = verdict(job, outcome).1.unwrap_or_default();
            begin_recovery(&mut held, at, why);
        }
        (Phase::Writing, Verb::Apply, _) => end_batch(&mut held, at, outcome),
        (_, Verb::Plan, _) => end_plan(&mut held, at, ending).await?,
        _ => end_other(&mut held, at, ending),
    }
    held.commit().await
}

/// The holder of the lock will change the state, so even an apply waits to be planned again.
fn wait(held: &mut Held<'_>, job: &Job, outcome: &Outcome, why: &str) {
    let names: Vec<_> = outcome.projects.iter().map(|it| it.summary.name.clone()).collect();
    let round = &mut held.it.round;
    for project in round.projects.iter_mut().filter(|it| names.contains(&it.ran.summary.name)) {
        project.end(ProjectState::Waiting, why);
    }
    let request = match job.verb() {
        Verb::Plan => job.request.clone(),
        _ => Request::plan(Work::Replan(names), &job.request.by),
    };
    round.waiting.retain(|it| *it != request);
    round.waiting.push(request);
}

/// `version`, `import` and `state rm` answer with a comment of their own.
fn end_other(held: &mut Held<'_>, at: usize, Ending { outcome, log, .. }: &Ending) {
    let job = held.jobs[at].clone();
    let (status, message) = verdict(&job, outcome);
    if job.writes() && counts(held, &job) {
        let changed =
            outcome.projects.iter().filter(|it| it.summary.state == ProjectState::Discarded);
        changed.for_each(|it| _ = place(held, &job, it));
    }
    let printed = log.clone().unwrap_or_else(|| texts(outcome));
    let parts = [job.shown.command.clone(), message.clone().unwrap_or_default(), printed];
    let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
    let headline = if status == Status::Success { "Done" } else { "Not done" };
    held.reply_for(&job, headline, &parts.join("\n\n"));
    held.enter(at, status, message);
}

/// Whether its results belong in the summary. Those of a plan that was stopped do not.
fn counts(held: &Held<'_>, job: &Job) -> bool {
    held.is_current(job) && (job.status() != Status::Aborting || job.phase != Phase::Reading)
}

fn verdict(job: &Job, outcome: &Outcome) -> (Status, Option<String>) {
    let failed = outcome
        .projects
        .iter()
        .map(|it| &it.summary)
        .find(|it| matches!(it.state, ProjectState::PlanFailed | ProjectState::ApplyFailed));
    let (status, message) = match (&outcome.end, failed) {
        (End::Done, None) => return (Status::Success, None),
        (End::Done, Some(it)) => (Status::Failure, format!("{} failed: {}", it.name, it.reason)),
        (End::Busy(why), _) => (Status::Skipped, why.clone()),
        (End::Failed(why), _) => (Status::Failure, why.clone()),
        (End::Stopped, _) => (Status::Aborted, job.shown.message.clone().unwrap_or_default()),
        (End::TimedOut, _) => (Status::Timeout, "The run reached its time limit.".into()),
        (End::Broken(why), _) => (Status::InternalFailure, why.clone()),
    };
    (status, Some(message))
}

/// Puts a project's result in place of its last, without a plan.
fn place<'h>(held: &'h mut Held<'_>, job: &Job, ran: &pull::Project) -> &'h mut Project {
    let mut ran = ran.clone();
    let text = &mut ran.summary.text;
    if text.len() > TEXT_BYTES {
        text.replace_range(text.floor_char_boundary(TEXT_BYTES).., "\n… The link has the rest.");
    }
    let projects = &mut held.it.round.projects;
    projects.retain(|it| it.name() != ran.summary.name);
    let at = projects.partition_point(|it| it.ran.order <= ran.order);
    projects.insert(at, Project { ran, job: job.id().to_owned(), verb: job.verb(), plan: None });
    &mut projects[at]
}

/// All that the projects printed, each under its name.
fn texts(outcome: &Outcome) -> String {
    let all = outcome.projects.iter().map(|it| &it.summary).filter(|it| !it.text.is_empty());
    let all: Vec<_> =
        all.map(|it| format!("── {} ──\n\n{}\n", it.name, it.text.trim_end())).collect();
    all.join("\n")
}
