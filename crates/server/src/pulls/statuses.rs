//! The statuses that a pull request's head is to have.
//!
//! Invariant: none that speaks of a plan or an apply stays green unless this round has made it so.

use purlin_atlantis::{self as atlantis, ProjectState, Verb};
use purlin_forge::Status;
use purlin_forge::StatusState::{self, Failure, Pending, Success};

use super::held::Held;
use super::report::link;
use super::store::records::Project;
use super::{Hub, gates};

/// Those that branch protection names.
pub(super) fn combined(held: &Held<'_>) -> Vec<Status> {
    let (round, [plan, apply, policy]) = (&held.it.round, combined_names(held.hub));
    let is_posted = |name: &&String| held.it.posted.statuses.contains_key(*name);
    let planning = held.under_way().find(|it| it.verb() == Verb::Plan);
    let Some(last) = round.last.as_ref().filter(|_| planning.is_none()) else {
        // What an earlier plan of this commit made green must not stay so.
        let names = [&plan, &apply, &policy].into_iter();
        let names = names.filter(|name| is_posted(name) || (*name == &plan && planning.is_some()));
        let (text, job) =
            planning.map_or(("Not planned.", None), |it| ("Planning.", Some(it.id())));
        return names.map(|name| status(name.clone(), Pending, text.into(), job)).collect();
    };
    let overall = |verb, each: fn(&Project) -> StatusState| {
        let states: Vec<_> = round.projects.iter().map(each).collect();
        let done = states.iter().filter(|it| **it == Success).count();
        let progress = atlantis::progress_description(verb, done, states.len());
        match &round.problem {
            Some(problem) if last.verb == verb => (Failure, problem.clone()),
            _ if states.contains(&Failure) => (Failure, progress),
            _ if round.is_partial => (Pending, "Not all projects are planned.".into()),
            _ if round.has(ProjectState::Waiting) => (Pending, "Waiting for a lock.".into()),
            _ if done < states.len() || (verb == Verb::Apply && round.problem.is_some()) => {
                (Pending, progress)
            }
            _ => (Success, progress),
        }
    };
    let (planned, mut applied) = (overall(Verb::Plan, of_plan), overall(Verb::Apply, of_apply));
    let is_denied = round.has(ProjectState::Denied);
    if held.hub.settings.apply_after_merge && held.it.is_open() && planned.0 == Success {
        // As a required check, it would otherwise block the merge that it waits for.
        applied = match gates::unmet_before_merge(held) {
            Some(unmet) => (Pending, unmet),
            None => (Success, "It is applied after the merge.".into()),
        };
    }
    let judged = match planned.0 {
        _ if is_denied => (Failure, "A policy denies a plan.".into()),
        Success => (Success, "The policies pass.".into()),
        Pending | Failure => (Pending, "Not all projects are planned.".into()),
    };
    let has_policies = round.is_judged || is_posted(&&policy);
    let all =
        [Some((plan, planned)), Some((apply, applied)), has_policies.then_some((policy, judged))];
    let all = all.into_iter().flatten();
    all.map(|(name, (state, text))| status(name, state, text, Some(&last.job))).collect()
}

/// Those of projects, hooks and environments. A project's come only once there is a result.
pub(super) fn details(held: &Held<'_>) -> Vec<Status> {
    let (round, prefix) = (&held.it.round, &held.hub.settings.status_name);
    let mut all: Vec<_> = held.it.environments.values().cloned().collect();
    for project in round.projects.iter().filter(|it| it.state() != ProjectState::Running) {
        for (verb, state) in [(Verb::Plan, of_plan(project)), (Verb::Apply, of_apply(project))] {
            let name = atlantis::project_status(prefix, verb, &project.ran.status_id);
            let text = match (state, verb) {
                (Pending, _) if !held.it.posted.statuses.contains_key(&name) => continue,
                (Pending, Verb::Plan) => "Not planned.",
                (Pending, _) => "Not applied.",
                (Failure, _) => project.ran.summary.reason.as_str(),
                (Success, Verb::Plan) => "Planned.",
                (Success, _) if project.state() == ProjectState::NoChanges => "No changes.",
                (Success, _) => "Applied.",
            };
            all.push(status(name, state, text.into(), Some(&project.job)));
        }
    }
    all.extend(leftovers(held, &all));
    for hook in &round.hooks {
        let name = atlantis::hook_status(prefix, hook.time, &hook.description);
        let state = if hook.has_succeeded == Some(true) { Success } else { Failure };
        let job = round.last.as_ref().map(|it| it.job.as_str());
        all.push(status(name, state, hook.status.clone(), job));
    }
    all
}

/// Whether a status is about plans or applies, and has this server's prefix.
pub(super) fn is_own(hub: &Hub, name: &str) -> bool {
    is_combined(hub, name) || is_a_projects(hub, name)
}

pub(super) fn is_combined(hub: &Hub, name: &str) -> bool {
    combined_names(hub).iter().any(|it| it == name)
}

fn combined_names(hub: &Hub) -> [String; 3] {
    let prefix = &hub.settings.status_name;
    let [plan, apply] = [Verb::Plan, Verb::Apply].map(|it| atlantis::combined_status(prefix, it));
    [plan, apply, format!("{prefix}/policy_check")]
}

fn is_a_projects(hub: &Hub, name: &str) -> bool {
    let start = |verb| atlantis::project_status(&hub.settings.status_name, verb, "");
    name.starts_with(&start(Verb::Plan)) || name.starts_with(&start(Verb::Apply))
}

/// Takes back what the commit says of projects that have no result in this round. A whole round
/// can lack a project that changed, since `autoplan` may be off for it.
fn leftovers(held: &Held<'_>, current: &[Status]) -> Vec<Status> {
    let (round, prefix) = (&held.it.round, &held.hub.settings.status_name);
    let is_whole = round.last.is_some() && !round.is_partial && !held.is_under_way(Verb::Plan);
    let is_unaffected = |name: &str| {
        let is_its = |verb, id: &String| atlantis::project_status(prefix, verb, id) == name;
        round.unaffected.iter().any(|id| is_its(Verb::Plan, id) || is_its(Verb::Apply, id))
    };
    let is_left = |it: &&Status| {
        is_a_projects(held.hub, &it.name) && current.iter().all(|other| other.name != it.name)
    };
    let take_back = |it: &Status| {
        let (state, text) = match it.state {
            _ if is_whole && is_unaffected(&it.name) => {
                (Success, "The pull request does not affect it.")
            }
            Pending => return None,
            Success | Failure => (Pending, "Not planned."),
        };
        Some(status(it.name.clone(), state, text.into(), None))
    };
    held.it.posted.statuses.values().filter(is_left).filter_map(take_back).collect()
}

fn of_plan(project: &Project) -> StatusState {
    use ProjectState::*;
    match project.state() {
        Skipped if project.verb == Verb::Plan => Failure,
        Planned | NoChanges | Applied | ApplyFailed | Skipped => Success,
        PlanFailed | Denied => Failure,
        Running | Waiting | Incomplete | Discarded => Pending,
    }
}

fn of_apply(project: &Project) -> StatusState {
    match project.state() {
        ProjectState::ApplyFailed => Failure,
        _ if project.is_done() => Success,
        _ => Pending,
    }
}

fn status(name: String, state: StatusState, description: String, job: Option<&str>) -> Status {
    Status { name, state, description, url: job.map(link) }
}
