//! The end of one run of an apply.

use purlin_api::Status;
use purlin_atlantis::{ProjectState, Verb};
use purlin_runner::pull::{self, End, Outcome, Work};

use super::{counts, place, verdict, wait};
use crate::pulls::held::Held;
use crate::pulls::rounds;
use crate::pulls::store::records::{Job, Phase, Project, Request};

pub(super) fn end_batch(held: &mut Held<'_>, at: usize, outcome: &Outcome) {
    let job = held.jobs[at].clone();
    let (status, message) = verdict(&job, outcome);
    let it = &mut held.jobs[at];
    it.batches.pop_front();
    it.phase = Phase::Reading;
    if !counts(held, &job) {
        let result = message.as_deref().unwrap_or("It succeeded.");
        let (commit, names) = (&job.shown.commit, job.applying().join(", "));
        let detail = format!("The pull request moved while {names} of {commit} was being applied.");
        held.reply("An earlier apply has ended", &format!("{detail} {result}"));
        return held.enter(at, status, message);
    }
    held.add_notes(outcome.notes.iter().cloned());
    held.add_notes(outcome.in_doubt.iter().map(|it| format!("This operation is in doubt: {it}")));
    match &outcome.end {
        End::Busy(why) => wait(held, &job, outcome, why),
        _ => outcome.projects.iter().for_each(|it| place_applied(held, &job, it)),
    }
    if let End::Failed(why) = &outcome.end {
        held.it.round.problem = Some(why.clone());
    }
    if !held.it.is_live() {
        held.enter(at, status, message);
        return rounds::discard(held, "The pull request is closed.", |_| true);
    }
    let goes_on = outcome.end == End::Done && job.status() != Status::Aborting;
    if goes_on && !held.jobs[at].batches.is_empty() {
        return held.enter(at, Status::Queued, "More projects are to be applied.".to_owned());
    }
    let has_failed = |it: &Project| it.job == job.id() && it.state() == ProjectState::ApplyFailed;
    match held.it.round.names(has_failed).first().filter(|_| status == Status::Success) {
        Some(name) => held.enter(at, Status::Failure, format!("{name} failed.")),
        None => held.enter(at, status, message),
    }
    let remaining = remaining(&held.it.round.projects);
    if goes_on && !remaining.is_empty() {
        held.enqueue(Request::plan(Work::Replan(remaining), &job.request.by), held.tx.now);
    }
}

/// The projects that have work outside what was approved, and those that were skipped behind them.
fn remaining(projects: &[Project]) -> Vec<String> {
    let mut names = Vec::new();
    for project in projects {
        let is_behind = project.ran.needs.iter().any(|need| names.contains(need));
        match project.state() {
            ProjectState::Incomplete => names.push(project.name().to_owned()),
            ProjectState::Skipped if is_behind => names.push(project.name().to_owned()),
            _ => {}
        }
    }
    names
}

/// A project that was skipped keeps its plan, and the conditions on it.
pub(super) fn place_applied(held: &mut Held<'_>, job: &Job, ran: &pull::Project) {
    let mut projects = held.it.round.projects.iter_mut();
    match projects.find(|it| it.name() == ran.summary.name) {
        Some(it) if ran.summary.state == ProjectState::Skipped => {
            (it.job, it.verb) = (job.id().to_owned(), Verb::Apply);
            it.ran.summary.state = ProjectState::Skipped;
            it.ran.summary.reason.clone_from(&ran.summary.reason);
        }
        _ => _ = place(held, job, ran),
    }
}
