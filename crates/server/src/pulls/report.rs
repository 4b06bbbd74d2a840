//! Brings the forge up to date with a pull request: its summary comment, and its `statuses`.

use purlin_atlantis::{ProjectState, ProjectSummary, Summary, Verb};
use purlin_forge::Status;
use purlin_forge::StatusState::Pending;

use super::held::Held;
use super::statuses::{combined, details, is_combined};
use super::store::outbox::Write;
use super::store::records::{Posted, Project};
use crate::error::Result;

/// Adds the writes that bring the forge up to date.
pub(super) fn changes(held: &mut Held<'_>) -> Result<()> {
    if let Some(summary) = summary(held) {
        let hash = Some(blake3::hash(&serde_json::to_vec(&summary)?).to_string());
        if held.it.posted.summary_hash != hash {
            held.it.posted.summary_hash = hash;
            held.writes.push(Write::Summary(Box::new(summary)));
        }
    }
    let combined = combined(held).into_iter().map(|it| (it, true));
    for (status, is_combined) in combined.chain(details(held).into_iter().map(|it| (it, false))) {
        let posted = held.it.posted.statuses.get(&status.name);
        // Writes are scarce, so a new link alone is not worth one.
        let is_same = posted
            .is_some_and(|it| it.state == status.state && it.description == status.description);
        // Nothing would ever follow it.
        let is_futile = status.state == Pending && !held.it.is_live();
        if !is_same && !is_futile {
            held.it.posted.statuses.insert(status.name.clone(), status.clone());
            let commit = held.it.head().to_owned();
            held.writes.push(Write::Status { commit, status, is_combined });
        }
    }
    Ok(())
}

/// Writes once more those statuses that had been `posted` and that the forge has not `shown` since.
pub(super) fn repeat_lost(held: &mut Held<'_>, posted: &Posted, shown: &[Status]) {
    // Or each poll would try them all again.
    if held.hub.refused_statuses.has(&held.it.id) {
        return;
    }
    let is_lost = |name: &&String| shown.iter().all(|it| it.name != **name);
    let lost = Vec::from_iter(posted.statuses.keys().filter(is_lost));
    // Otherwise the pipeline is the same, and the rest are on their way or were refused.
    if lost.len() < posted.statuses.len() && !lost.iter().any(|it| is_combined(held.hub, it)) {
        return;
    }
    for status in lost.into_iter().filter_map(|name| held.it.posted.statuses.get(name)).cloned() {
        let (commit, is_combined) =
            (held.it.head().to_owned(), is_combined(held.hub, &status.name));
        held.writes.push(Write::Status { commit, status, is_combined });
    }
}

fn summary(held: &Held<'_>) -> Option<Summary> {
    let (round, settings) = (&held.it.round, &held.hub.settings);
    let is_planning = held.is_under_way(Verb::Plan);
    // A pull request that touches no project gets no comment that nobody asked for.
    let is_asked = round.last.as_ref().is_some_and(|it| !it.is_autoplan)
        && !settings.silence_no_projects
        && !is_planning;
    let is_empty = round.projects.is_empty() && round.problem.is_none() && round.notes.is_empty();
    if is_empty && !is_asked && held.it.posted.summary_hash.is_none() {
        return None;
    }
    let applying = held.under_way().next().map(|it| it.applying()).unwrap_or_default();
    let project = |it: &Project| {
        let mut summary = ProjectSummary { url: Some(link(&it.job)), ..it.ran.summary.clone() };
        if it.plan.is_some() && applying.contains(&summary.name) {
            summary.state = ProjectState::Running;
        }
        summary
    };
    let unplanned = format!("Still to be planned: {}.", round.unplanned.join(", "));
    let activity = match () {
        () if !applying.is_empty() => Some("Applying."),
        () if is_planning => Some("Planning."),
        () if round.has(ProjectState::Waiting) => Some("It is planned when its turn comes."),
        () if !round.unplanned.is_empty() => Some(&*unplanned),
        () if round.last.is_none() || (round.is_partial && round.problem.is_none()) => {
            Some("This commit is not planned.")
        }
        () if settings.apply_after_merge && held.it.is_open() && !round.is_done() => {
            Some("It is applied when it is merged.")
        }
        () => None,
    };
    Some(Summary {
        verb: round.last.as_ref().map_or(Verb::Plan, |it| it.verb),
        commit: held.it.head().to_owned(),
        activity: activity.map(str::to_owned),
        problem: round.problem.clone(),
        notes: round.notes.clone(),
        projects: round.projects.iter().map(project).collect(),
        url: round.last.as_ref().map(|it| link(&it.job)),
        executable_name: settings.commands.executable_name.clone(),
        log: round.log.clone(),
    })
}

pub(super) fn link(job: &str) -> String {
    format!("/jobs/{job}")
}
