//! The end of a plan.

use purlin_api::{PlanView, Status};
use purlin_atlantis::{ProjectState, Requirement};
use purlin_runner::pull::{End, Work};

use super::{Ending, counts, place, texts, verdict, wait};
use crate::error::Result;
use crate::policy::Verdict;
use crate::pulls::held::Held;
use crate::pulls::rounds;
use crate::pulls::store::records::{Job, Plan, Project, Request};
use crate::pulls::store::timers::Purpose;
use crate::store::artifacts::Artifact;

pub(super) async fn end_plan(held: &mut Held<'_>, at: usize, ending: &Ending) -> Result<()> {
    let (job, outcome) = (held.jobs[at].clone(), &ending.outcome);
    if !counts(held, &job) {
        held.enter(at, Status::Aborted, job.shown.message);
        return Ok(());
    }
    let view = PlanView { text: texts(outcome), steps: Vec::new() };
    if !view.text.is_empty() {
        Artifact::View.put(&mut held.tx, job.id(), &serde_json::to_vec(&view)?).await?;
    }
    let mut plan = None;
    if let (End::Done, Some(tree), Some(commits)) =
        (&outcome.end, &outcome.stored, &outcome.commits)
    {
        Artifact::Bundle.put(&mut held.tx, job.id(), tree).await?;
        held.it.trees.insert(job.id().to_owned());
        plan = Some(Plan { job: job.id().to_owned(), at: held.tx.now, commits: commits.clone() });
    }
    held.add_notes(outcome.notes.iter().cloned());
    for ran in &outcome.projects {
        let project = place(held, &job, ran);
        if matches!(project.state(), ProjectState::Planned | ProjectState::NoChanges) {
            project.plan.clone_from(&plan);
        }
        let ruling = ending.verdicts.as_ref().and_then(|all| all.get(project.name()));
        let note = ruling.and_then(|it| enforce(project, it));
        held.add_notes(note);
    }
    let (mut status, mut message) = verdict(&job, outcome);
    let round = &mut held.it.round;
    round.is_judged = ending.verdicts.is_some();
    round.is_partial &=
        !job.request.starts_afresh() || (outcome.end != End::Done && outcome.projects.is_empty());
    if let Some(reach) = &outcome.reach {
        round.unaffected.clone_from(&reach.unaffected);
        if let Some(awaited) = reach.awaited.as_ref().filter(|_| round.is_partial) {
            round.expect(awaited.iter().chain(&held.it.written).cloned());
        }
    }
    match &outcome.end {
        End::Done => round.automerge = outcome.automerge,
        End::Busy(why) => wait(held, &job, outcome, why),
        _ => fail_plan(held, message.as_deref().unwrap_or_default()),
    }
    let round = &held.it.round;
    if round.automerge && round.has(ProjectState::PlanFailed) {
        let why = "With automerge, no plan is kept while another fails.";
        rounds::discard(held, why, |it| it.state() == ProjectState::Planned);
    }
    let is_denied = |it: &Project| it.job == job.id() && it.state() == ProjectState::Denied;
    if held.it.round.projects.iter().any(is_denied) {
        (status, message) = (Status::Failure, Some("A policy denies the plan.".into()));
    }
    held.enter(at, status, message);
    if job.request.starts_afresh() && outcome.end == End::Done {
        plan_abandoned(held, &job);
    }
    if held.hub.settings.apply_after_merge {
        // For the base's tip, which may have moved since the plan fetched it.
        held.set_timer(Purpose::Look).await?;
    }
    Ok(())
}

/// What was applied and has since left the branch must be undone before the merge.
fn plan_abandoned(held: &mut Held<'_>, job: &Job) {
    let planned = held.it.round.names(|_| true);
    let left = Vec::from_iter(held.it.written.iter().filter(|it| !planned.contains(it)).cloned());
    if !left.is_empty() {
        let note = format!(
            "An earlier commit was applied to {}, which this one no longer changes. Apply the plan \
             that undoes it, or unlock to leave it as it is.",
            left.join(", ")
        );
        held.add_notes([note]);
        held.enqueue(Request::plan(Work::Replan(left), &job.request.by), held.tx.now);
    }
}

/// Gives a note for the summary.
fn enforce(project: &mut Project, verdict: &Verdict) -> Option<String> {
    match verdict {
        Verdict::Deny(reasons) => project.end(ProjectState::Denied, &reasons.join("; ")),
        Verdict::Hold(reasons) if project.state() == ProjectState::Planned => {
            let requirements = &mut project.ran.apply_requirements;
            requirements.retain(|it| *it != Requirement::Approved);
            requirements.push(Requirement::Approved);
            let (name, reasons) = (project.name(), reasons.join("; "));
            return Some(format!("A policy holds {name} for approval: {reasons}"));
        }
        Verdict::Hold(_) | Verdict::Allow | Verdict::Silent => {}
    }
    None
}

pub(super) fn fail_plan(held: &mut Held<'_>, why: &str) {
    let round = &mut held.it.round;
    for project in round.projects.iter_mut().filter(|it| it.state() == ProjectState::Running) {
        project.end(ProjectState::PlanFailed, why);
    }
    round.problem = Some(why.to_owned());
}
