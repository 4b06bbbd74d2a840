//! What a command in a comment does, once its author has been found to have the right.

use jiff::Timestamp;
use purlin_api::Status;
use purlin_atlantis::{Command, ProjectState, Verb};
use purlin_forge::Pull;

use super::held::Held;
use super::rounds;
use super::store::locks;
use super::store::outbox::Write;
use super::store::records::{Phase, Request};
use crate::error::Result;

const OPEN_LIMIT: usize = 20;

pub(super) async fn obey(
    held: &mut Held<'_>,
    command: Command,
    by: &str,
    asked_at: Timestamp,
) -> Result<()> {
    let Some(pull) = held.it.pull.clone() else { return Ok(()) };
    if let Some(why) = refusal(held, &pull, command.verb)? {
        held.reply("Not run", &why);
        return Ok(());
    }
    held.audit(&held.actor(by), &format!("pull.{}", command.verb.name()), &pull.head_commit)
        .await?;
    match command.verb {
        Verb::Unlock => return unlock(held, by).await,
        Verb::Cancel => return cancel(held, by).await,
        Verb::Plan if held.hub.settings.discard_approval_on_plan && held.it.is_open() => {
            held.it.round.owes_dismissal = true;
            held.writes.push(Write::DismissApprovals);
        }
        _ => {}
    }
    let request = Request::typed(command, by);
    let is_in_line = held.under_way().last().is_some_and(|last| {
        last.status() == Status::Queued && last.verb() == Verb::Plan && last.request == request
    });
    if !is_in_line {
        held.enqueue(request, asked_at);
    }
    Ok(())
}

fn refusal(held: &Held<'_>, pull: &Pull, verb: Verb) -> Result<Option<String>> {
    let settings = &held.hub.settings;
    let why = match verb {
        Verb::Cancel => return Ok(None),
        _ if !held.it.is_live() => "The pull request is closed.",
        Verb::Unlock if rounds::has_label(pull, settings.disable_unlock_label.as_ref()) => {
            "A label of the pull request forbids unlocking it."
        }
        Verb::Unlock if held.is_writing() => {
            "A state is being changed. Wait for that, or cancel it."
        }
        Verb::Unlock => return Ok(None),
        Verb::Apply if settings.apply_after_merge && held.it.is_open() => {
            "This server applies a pull request when it is merged."
        }
        _ if held.open().len() >= OPEN_LIMIT => {
            return Ok(Some(format!("{OPEN_LIMIT} commands are in line already.")));
        }
        _ => return Ok(rounds::unfit(held.hub, &held.it, pull)?.map(str::to_owned)),
    };
    Ok(Some(why.to_owned()))
}

async fn unlock(held: &mut Held<'_>, by: &str) -> Result<()> {
    let why = format!("{by} unlocked the pull request.");
    rounds::stop_jobs(held, &why, |_| true).await?;
    rounds::discard(held, &why, |_| true);
    (held.it.awaits_apply, held.it.round.merge) = (false, None);
    held.it.written.clear();
    locks::let_go(&mut held.tx, &held.it.id).await?;
    held.reply("Unlocked", "The pull request's locks are released, and its plans are discarded.");
    Ok(())
}

async fn cancel(held: &mut Held<'_>, by: &str) -> Result<()> {
    let why = format!("{by} cancelled it.");
    let was_waiting = held.it.round.has(ProjectState::Waiting);
    let stopped = rounds::stop_jobs(held, &why, |job| job.phase != Phase::Recovering).await?;
    let is_unplanned = |state| matches!(state, ProjectState::Waiting | ProjectState::Running);
    rounds::discard(held, &why, |it| is_unplanned(it.state()));
    held.it.round.merge = None;
    match () {
        () if stopped == 0 && !was_waiting => held.reply("Not run", "There is nothing to cancel."),
        () if held.is_writing() => {
            held.reply(
                "Cancelled",
                "The operations that have begun will end, and no other begins.",
            );
        }
        () => held.reply("Cancelled", "What was running or waiting is stopped."),
    }
    Ok(())
}
