//! One run of a pull request, as the worker leads it: the checkout, the run, and its outcome.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use purlin_atlantis::{ProjectState, Verb};

use super::serve::Server;
use super::wire::{CheckedOut, Checkout, Report, Run};
use super::{Brief, End, Job, Ledger, Outcome, Tree, Work};
use crate::confine::Grant;
use crate::folders::is_plain_id;
use crate::log::Log;
use crate::mask::Mask;
use crate::process::Process;
use crate::supervisor::Supervisor;
use crate::wire::{Order, Task, malformed};
use crate::{Runner, Stop};

pub(crate) async fn run(runner: &Runner, job: &Job, ledger: &dyn Ledger, stop: &Stop) -> Outcome {
    let mask = match mask(runner, job) {
        Ok(mask) => mask,
        Err(sentence) => return End::Failed(sentence).into(),
    };
    let folder = format!("pull.{}", job.pull_id);
    let turn = stop.kill.run_until_cancelled(runner.work_dir.turn(&folder)).await;
    let Some(turn) = turn else { return End::Stopped.into() };
    let sink = |text: &str| ledger.log(text);
    let log = Log::new(&sink, mask);
    let supervisor = |is_recovery| Supervisor::new(runner, &log, turn.dir(), stop, is_recovery);

    let first = supervisor(matches!(job.brief.work, Work::Recover(_)));
    let mut outcome = attempt(&first, job, job.brief.clone(), ledger).await;
    if let Work::Apply(names) = &job.brief.work
        && first.was_cut_off.load(Relaxed)
        && !stop.kill.is_cancelled()
    {
        // The states are still this worker's, and nobody else knows of the need.
        let brief = Brief { work: Work::Recover(names.clone()), ..job.brief.clone() };
        outcome.in_doubt = attempt(&supervisor(true), job, brief, ledger).await.in_doubt;
    }
    if let Err(cause) = turn.dir().remove().await {
        log.say(&format!("The run's folder could not be removed: {cause}."));
    }
    log.finish();
    outcome
}

fn mask(runner: &Runner, job: &Job) -> Result<Mask, String> {
    if !is_plain_id(&job.pull_id) {
        return Err(format!("{:?} cannot be the id of a pull request.", job.pull_id));
    }
    let token = match &job.tree {
        Tree::Git(remote) => remote.login.as_ref().map(|(_, token)| &*token.0),
        Tree::Stored(_) => None,
    };
    Mask::new(runner.variables.secrets.iter().map(String::as_str).chain(token))
}

async fn attempt(
    supervisor: &Supervisor<'_>,
    job: &Job,
    brief: Brief,
    ledger: &dyn Ledger,
) -> Outcome {
    let is_apply = matches!(brief.work, Work::Apply(_));
    let is_plan = !is_apply && brief.verb() == Verb::Plan;
    let mut server = Server::new(supervisor, ledger, &brief);
    let mut outcome = Outcome::from(End::Done);
    let work = carry_out(supervisor, job, brief, &mut server, &mut outcome);
    let result = supervisor.within_limit(work).await;
    outcome.end = result.unwrap_or_else(End::Broken);
    outcome.projects = server.projects;

    let has_succeeded = |state| {
        use ProjectState::{Applied, Discarded, NoChanges, Planned};
        matches!(state, Planned | NoChanges | Applied | Discarded)
    };
    let is_whole = outcome.end == End::Done
        && outcome.projects.iter().all(|project| has_succeeded(project.summary.state));
    if !is_whole && supervisor.was_stopped(matches!(outcome.end, End::Broken(_)), is_apply) {
        outcome.end = if supervisor.is_late.load(Relaxed) { End::TimedOut } else { End::Stopped };
    }
    if outcome.end != End::Done {
        settle(&mut outcome, is_plan);
    }
    outcome
}

async fn carry_out(
    supervisor: &Supervisor<'_>,
    job: &Job,
    brief: Brief,
    server: &mut Server<'_>,
    outcome: &mut Outcome,
) -> io::Result<End> {
    let Supervisor { runner, log, dir, stop, .. } = supervisor;
    dir.create(runner.policy.cli_config.clone()).await?;
    let (checked_out, stored) = match &job.tree {
        Tree::Stored(stored) => (None, Some(stored.clone())),
        Tree::Git(remote) => {
            // Apart from the environments' mirrors, which must not lend what the token gave.
            let mirror = runner.work_dir.mirror(&format!("pull requests of {}", remote.url))?;
            let writes = [mirror.clone(), dir.own()];
            let task = Task::PullCheckout(Checkout {
                remote: remote.clone(),
                strategy: brief.planning.checkout_strategy,
                mirror,
                own: dir.own(),
                scratch: dir.scratch(),
            });
            match supervisor.with_credentials::<CheckedOut>(task, &writes, None).await? {
                Ok(found) => (Some(found), None),
                Err(reason) => return Ok(End::Failed(log.shown_text(&reason))),
            }
        }
    };
    outcome.commits = checked_out.as_ref().map(|found| found.commits.clone());

    let program = runner.program.canonicalize()?;
    let mut reach = runner.policy.for_run(dir);
    reach.iter_mut().for_each(|reach| reach.grants.push(Grant::read(&program)));
    let env = runner.variables.for_pull(&brief.facts.user, dir);
    let who = format!("pull-{}@purlin-server", job.pull_id);
    let task = Task::Pull(Box::new(Run { brief, own: dir.own(), program, who, checked_out }));
    let (process, mut channel) = Process::start(&runner.program)?;
    let talk = async {
        channel.send(&Order { reach, env, task }, stored.as_slice()).await?;
        server.serve(&mut channel).await
    };
    let (report, parts) = process.supervise(log, stop, talk).await?;
    server.drop_stray_journals().await?;
    take(report, parts, log, outcome)
}

/// Fills in the report, as anyone may see it.
fn take(report: Report, parts: Vec<Bytes>, log: &Log, outcome: &mut Outcome) -> io::Result<End> {
    let shown = |texts: Vec<String>| texts.iter().map(|text| log.shown(text)).collect();
    let mut parts = parts.into_iter();
    outcome.stored = parts.next().filter(|stored| !stored.is_empty());
    outcome.json = report.json.into_iter().zip(parts).collect();
    (outcome.automerge, outcome.reach) = (report.automerge, report.reach);
    (outcome.notes, outcome.in_doubt) = (shown(report.notes), shown(report.in_doubt));
    match report.end {
        End::Done => Ok(End::Done),
        End::Busy(holder) => Ok(End::Busy(log.shown(&holder))),
        End::Failed(reason) => Ok(End::Failed(log.shown_text(&reason))),
        End::Stopped | End::TimedOut | End::Broken(_) => Err(malformed()),
    }
}

/// After a run that did not come to its end, no project is under way and no plan counts.
fn settle(outcome: &mut Outcome, is_plan: bool) {
    outcome.stored = None;
    outcome.json.clear();
    let failed = if is_plan { ProjectState::PlanFailed } else { ProjectState::ApplyFailed };
    let (state, reason) = match &outcome.end {
        End::Busy(holder) => (ProjectState::Waiting, &**holder),
        End::Stopped => (failed, "The run was stopped."),
        End::TimedOut => (failed, "The run's time limit was up."),
        End::Failed(reason) | End::Broken(reason) => (failed, reason.lines().next().unwrap_or("")),
        End::Done => return,
    };
    for summary in outcome.projects.iter_mut().map(|project| &mut project.summary) {
        let has_plan = matches!(summary.state, ProjectState::Planned | ProjectState::NoChanges);
        if summary.state == ProjectState::Running || (is_plan && has_plan) {
            (summary.state, summary.reason) = (state, reason.to_owned());
        }
    }
}

impl Brief {
    pub(crate) fn verb(&self) -> Verb {
        match self.work {
            Work::Command => self.command.verb,
            Work::Autoplan | Work::Replan(_) => Verb::Plan,
            Work::Apply(_) | Work::Recover(_) => Verb::Apply,
        }
    }
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        Self {
            end,
            commits: None,
            projects: Vec::new(),
            stored: None,
            json: Default::default(),
            automerge: false,
            reach: None,
            notes: Vec::new(),
            in_doubt: Vec::new(),
        }
    }
}
