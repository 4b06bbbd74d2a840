//! A run that was cut off, or whose worker was lost.

use purlin_api::Status;
use purlin_atlantis::{ProjectState, Verb};

use super::plan::fail_plan;
use crate::error::Result;
use crate::loss::{LOSS_LIMIT, what_was_recovered};
use crate::pulls::Hub;
use crate::pulls::held::Held;
use crate::pulls::store::records::{Phase, Project};
use crate::store::leases;

pub(super) fn begin_recovery(held: &mut Held<'_>, at: usize, why: String) {
    (held.jobs[at].phase, held.jobs[at].losses) = (Phase::Recovering, 0);
    held.enter(at, Status::InProgress, why);
}

pub(super) fn end_recovery(held: &mut Held<'_>, at: usize, is_recovered: bool) {
    let job = held.jobs[at].clone();
    let result = what_was_recovered(is_recovered, &job.shown.in_doubt);
    let message = format!("{} {result}", job.shown.message.as_deref().unwrap_or_default());
    if held.is_current(&job) {
        let is_cut_off =
            |it: &&mut Project| it.plan.is_some() && job.applying().contains(&it.ran.summary.name);
        for project in held.it.round.projects.iter_mut().filter(is_cut_off) {
            (project.job, project.verb) = (job.id().to_owned(), Verb::Apply);
            project.end(ProjectState::ApplyFailed, "The apply was cut off.");
        }
    }
    held.reply("The apply was cut off", &format!("{message} It is not repeated: plan again."));
    held.enter(at, Status::InternalFailure, message);
}

/// Deals with a pull request whose lease has run out.
pub(in crate::pulls) async fn reap(hub: &Hub, id: &str) -> Result<()> {
    let mut held = Held::take(hub, id).await?;
    if !leases::revoke(&mut held.tx, id).await? {
        return Ok(());
    }
    held.holder = None;
    if let Some(at) = held.first() {
        tracing::warn!(pull = %held.it.key, job = held.jobs[at].id(), "a worker was lost");
        lose(&mut held, at);
    }
    held.commit().await
}

/// What only reads is run again. What writes never is.
pub(in crate::pulls) fn lose(held: &mut Held<'_>, at: usize) {
    held.jobs[at].losses += 1;
    let job = held.jobs[at].clone();
    let gives_up = job.losses >= LOSS_LIMIT;
    let (status, message) = match job.phase {
        Phase::Writing if job.verb() == Verb::Apply => {
            return begin_recovery(held, at, "Its worker was lost during the apply.".into());
        }
        Phase::Recovering if gives_up => return end_recovery(held, at, false),
        Phase::Recovering => return,
        Phase::Writing => {
            let why =
                "Its worker was lost, and it is not repeated. Plan to see whether it was done.";
            held.reply("Not known to be done", &format!("{}: {why}", job.shown.command));
            (Status::InternalFailure, why.to_owned())
        }
        Phase::Reading if job.status() == Status::Aborting => {
            (Status::Aborted, job.shown.message.unwrap_or_default())
        }
        Phase::Reading if gives_up => {
            let why = format!("{LOSS_LIMIT} workers were lost running it.");
            fail_plan(held, &why);
            (Status::InternalFailure, why)
        }
        Phase::Reading => (Status::Queued, "Its worker was lost. Another will run it.".into()),
    };
    held.enter(at, status, message);
}
