//! What follows when a pull request opens, moves or closes. It goes by how the forge shows it now,
//! so events may be lost, doubled or out of order.

use jiff::Timestamp;
use purlin_api::Status;
use purlin_atlantis::{Command, ProjectState, Verb};
use purlin_forge::{Pull, PullState};
use purlin_runner::pull::Work;

use super::Hub;
use super::held::Held;
use super::store::outbox;
use super::store::records::{Job, Phase, Project, Record, Request, Round};
use super::store::timers::Purpose;
use crate::error::Result;
use crate::store::leases;

/// `read_at` is from before the forge was asked.
pub(super) async fn observe(held: &mut Held<'_>, pull: &Pull, read_at: Timestamp) -> Result<()> {
    if read_at < held.it.read_at {
        return Ok(());
    }
    held.it.read_at = read_at;
    let before = held.it.pull.replace(pull.clone());
    let was_open = before.as_ref().is_some_and(|it| it.state == PullState::Open);
    let is_open = pull.state == PullState::Open;
    let news = before.as_ref().filter(|_| was_open || is_open).and_then(|it| match () {
        () if it.head_commit != pull.head_commit => Some("The pull request has a newer commit."),
        () if it.base_branch != pull.base_branch => Some("The pull request has another base."),
        () if !was_open => Some("The pull request was reopened."),
        () => None,
    });
    if let Some(news) = news {
        stop_jobs(held, news, |job| job.phase == Phase::Reading).await?;
        held.it.round = Round { number: held.it.round.number + 1, ..Round::default() };
        if before.as_ref().is_some_and(|it| it.head_commit != pull.head_commit) {
            outbox::forget_statuses(&mut held.tx, &held.it.id).await?;
            held.it.posted.statuses.clear();
            held.it.posted.is_recalled = false;
            held.it.environments.clear();
        }
    }
    if was_open && !is_open {
        close(held, pull).await?;
    }
    match unfit(held.hub, &held.it, pull)? {
        Some(why) if is_open && before.is_none() && pull.is_fork => held.reply("Not planned", why),
        None if is_open && wants_autoplan(held, pull) => {
            (held.it.round.is_autoplanned, held.it.round.is_partial) = (true, true);
            held.enqueue(Request::plan(Work::Autoplan, &pull.author), held.tx.now);
        }
        _ => {}
    }
    if before.as_ref() != Some(pull) && !held.hub.settings.pull_environments.is_empty() {
        held.set_timer(Purpose::Environments).await?;
    }
    Ok(())
}

/// Why nothing may run for it, if so.
pub(super) fn unfit(hub: &Hub, record: &Record, pull: &Pull) -> Result<Option<&'static str>> {
    let rules = hub.rules(hub.forge(record.forge)?, &pull.id.repo);
    Ok(if record.is_renamed(pull) {
        Some("The repository has been renamed. Try again, if -repo-allowlist has its new name.")
    } else if pull.is_fork && !hub.settings.allow_fork_prs {
        Some("Pull requests from forks are not run, unless the server has --allow-fork-prs.")
    } else if !rules.admits_branch(&pull.base_branch) {
        Some("The server's repos.yaml does not admit this base branch.")
    } else {
        None
    })
}

pub(super) fn has_label(pull: &Pull, label: Option<&String>) -> bool {
    label.is_some_and(|label| pull.labels.contains(label))
}

fn wants_autoplan(held: &Held<'_>, pull: &Pull) -> bool {
    let settings = &held.hub.settings;
    !held.it.round.is_autoplanned
        && !settings.disable_autoplan
        && (settings.allow_draft_prs || !pull.is_draft)
        && !has_label(pull, settings.disable_autoplan_label.as_ref())
}

async fn close(held: &mut Held<'_>, pull: &Pull) -> Result<()> {
    if pull.state == PullState::Merged && held.hub.settings.apply_after_merge {
        let is_planned = held.it.round.last.is_some() || held.is_under_way(Verb::Plan);
        if is_planned && (held.is_under_way(Verb::Plan) || !held.it.round.is_done()) {
            held.it.awaits_apply = true;
            let by = pull.merged_by.as_ref().unwrap_or(&pull.author);
            held.audit(&held.actor(by), "pull.apply", &pull.head_commit).await?;
            let apply = Request::typed(Command::new(Verb::Apply), by);
            held.enqueue(Request { is_by_merge: true, ..apply }, held.tx.now);
            return Ok(());
        }
        if !is_planned && unfit(held.hub, &held.it, pull)?.is_none() {
            held.reply("Not applied", "The commit that was merged had not been planned.");
        }
    }
    let why = "The pull request is closed.";
    stop_jobs(held, why, |job| job.phase == Phase::Reading).await?;
    discard(held, why, |_| true);
    Ok(())
}

/// Drops those that are queued, and interrupts the one that runs. Returns how many it picked.
pub(super) async fn stop_jobs(
    held: &mut Held<'_>,
    why: &str,
    pick: impl Fn(&Job) -> bool + Send,
) -> Result<usize> {
    let (mut picked, first) = (held.open(), held.first());
    picked.retain(|&at| held.jobs[at].status() != Status::Aborting && pick(&held.jobs[at]));
    for &at in &picked {
        let job = &held.jobs[at];
        if job.writes() && job.phase == Phase::Reading {
            held.reply("Not run", &format!("{}: {why}", job.shown.command));
        }
        if held.holder.is_some() && first == Some(at) {
            leases::ask_to_stop(&mut held.tx, &held.it.id).await?;
            held.enter(at, Status::Aborting, why.to_owned());
        } else {
            held.enter(at, Status::Cancelled, why.to_owned());
        }
    }
    Ok(picked.len())
}

/// Takes away these projects' plans. What is applied, failed or being applied stays as it is.
pub(super) fn discard(held: &mut Held<'_>, why: &str, pick: impl Fn(&Project) -> bool) {
    use ProjectState::{Incomplete, Planned, Running, Skipped, Waiting};
    let applying = held.under_way().next().map(|it| it.applying().to_vec()).unwrap_or_default();
    for project in held.it.round.projects.iter_mut().filter(|it| pick(it)) {
        if applying.iter().any(|name| name == project.name()) {
            continue;
        }
        project.plan = None;
        if matches!(project.state(), Incomplete | Planned | Running | Skipped | Waiting) {
            project.end(ProjectState::Discarded, why);
        }
    }
}
