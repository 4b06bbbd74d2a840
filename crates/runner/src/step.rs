//! One step, as the worker leads it: the checkout, the run, and the answers to its calls.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::child::credentials_in;
use crate::folders::{CHECKOUT, is_plain_id};
use crate::log::Log;
use crate::mask::Mask;
use crate::process::{Channel, Process};
use crate::supervisor::Supervisor;
use crate::wire::{Call, CheckedOut, Checkout, Order, Report, Run, Summary, Task, Work, malformed};
use crate::{End, Job, Ledger, Outcome, Planned, Runner, Source, Step, Stop};

pub(crate) async fn run(runner: &Runner, job: &Job, ledger: &dyn Ledger, stop: &Stop) -> Outcome {
    let mask = match check(job).and_then(|()| mask(runner, job)) {
        Ok(mask) => mask,
        Err(sentence) => return End::Failed(sentence).into(),
    };
    let turn = runner.work_dir.turn(&job.environment_id);
    let Some(turn) = stop.kill.run_until_cancelled(turn).await else { return End::Stopped.into() };
    let sink = |text: &str| ledger.log(text);
    let log = Log::new(&sink, mask);
    let attempt = |step| {
        let is_recovery = matches!(step, &Step::Recover { .. });
        let supervisor = Supervisor::new(runner, &log, turn.dir(), stop, is_recovery);
        Attempt { job, step, ledger, supervisor }
    };

    let first = attempt(&job.step);
    let mut outcome = first.within_limit().await;
    if let Step::Apply { bundle, .. } = &job.step
        && first.supervisor.was_cut_off.load(Relaxed)
        && !stop.kill.is_cancelled()
    {
        // The environment is still this worker's, and nobody else knows of the need.
        let recovery = Step::Recover { bundle: bundle.clone() };
        outcome = Outcome { end: outcome.end, ..attempt(&recovery).within_limit().await };
    }
    if let Err(cause) = turn.dir().remove().await {
        log.say(&format!("The run's folder could not be removed: {cause}."));
    }
    log.finish();
    outcome
}

fn check(job: &Job) -> Result<(), String> {
    let id = &job.environment_id;
    if !is_plain_id(id) {
        return Err(format!("{id:?} cannot be the id of an environment."));
    }
    let secrets = job.secrets.iter().map(|(name, secret)| (name, &secret.0));
    let is_invalid = |(name, value): &(&String, &String)| {
        name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
    };
    match job.env.iter().chain(secrets).find(is_invalid) {
        Some((name, _)) => Err(format!("{name:?} cannot be passed as an environment variable.")),
        None => Ok(()),
    }
}

fn mask(runner: &Runner, job: &Job) -> Result<Mask, String> {
    let login = match &job.step {
        Step::Plan { source: Source::Git { repo, .. }, .. } => credentials_in(repo),
        _ => None,
    };
    let secrets = job.secrets.values().chain(&job.former_secrets).map(|secret| &*secret.0);
    Mask::new(
        secrets.chain(runner.variables.secrets.iter().map(String::as_str)).chain(login.as_deref()),
    )
}

struct Attempt<'a> {
    job: &'a Job,
    step: &'a Step,
    ledger: &'a dyn Ledger,
    supervisor: Supervisor<'a>,
}

impl Attempt<'_> {
    async fn within_limit(&self) -> Outcome {
        let (supervisor, mut commit) = (&self.supervisor, None);
        let result = supervisor.within_limit(self.carry_out(&mut commit)).await;
        let mut outcome = result.unwrap_or_else(|sentence| End::Broken(sentence).into());
        let is_apply = matches!(self.step, Step::Apply { .. });
        let was_stopped = match outcome.end {
            End::Failed(_) => supervisor.was_stopped(false, is_apply),
            End::Broken(_) => supervisor.was_stopped(true, is_apply),
            _ => false,
        };
        if was_stopped {
            outcome.end =
                if supervisor.is_late.load(Relaxed) { End::TimedOut } else { End::Stopped };
        }
        Outcome { commit, ..outcome }
    }

    async fn carry_out(&self, commit: &mut Option<String>) -> io::Result<Outcome> {
        self.supervisor.dir.create(self.supervisor.runner.policy.cli_config.clone()).await?;
        let none = Bytes::new();
        let (work, bundle, plan) = match self.step {
            Step::Plan { kind, source: Source::Git { repo, git_ref, only_if } } => {
                let mirror = self.supervisor.runner.work_dir.mirror(repo)?;
                let writes = [mirror.clone(), self.supervisor.dir.own()];
                let task = Task::Checkout(Checkout {
                    repo: repo.clone(),
                    git_ref: git_ref.clone(),
                    only_if: only_if.clone(),
                    mirror,
                    target: self.supervisor.dir.own().join(CHECKOUT),
                    scratch: self.supervisor.dir.scratch(),
                });
                let found = match self
                    .supervisor
                    .with_credentials::<CheckedOut>(task, &writes, None)
                    .await?
                {
                    Ok(found) => found,
                    Err(headline) => {
                        return Ok(End::Failed(self.supervisor.log.shown(&headline)).into());
                    }
                };
                *commit = Some(found.commit);
                if !found.is_needed {
                    return Ok(End::Skipped.into());
                }
                (Work::Plan(*kind), &none, &none)
            }
            Step::Plan { kind, source: Source::Bundle(bundle) } => {
                (Work::Plan(*kind), bundle, &none)
            }
            Step::Apply { bundle, plan } => (Work::Apply, bundle, plan),
            Step::Recover { bundle } => (Work::Recover, bundle, &none),
        };
        self.run(work, vec![bundle.clone(), plan.clone()]).await
    }

    async fn run(&self, work: Work, mut parts: Vec<Bytes>) -> io::Result<Outcome> {
        let journals = match self.supervisor.ask(self.ledger.journals()).await? {
            Ok(journals) => journals,
            Err(sentence) => return Ok(End::Failed(sentence).into()),
        };
        parts.extend(journals.values().cloned());
        let order = Order {
            reach: self.supervisor.runner.policy.for_run(&self.supervisor.dir),
            env: self.supervisor.runner.variables.for_run(
                self.job,
                &self.supervisor.dir,
                self.supervisor.log,
            ),
            task: Task::Run(Run {
                work,
                own: self.supervisor.dir.own(),
                dir: self.job.dir.clone(),
                vars: self.job.vars.clone(),
                who: format!("environment-{}@purlin-server", self.job.environment_id),
                journals: journals.keys().cloned().collect(),
            }),
        };
        let (process, mut channel) = Process::start(&self.supervisor.runner.program)?;
        let talk = async {
            channel.send(&order, &parts).await?;
            self.serve(&mut channel).await
        };
        let (report, parts) =
            process.supervise(self.supervisor.log, &self.supervisor.stop, talk).await?;
        let outcome = self.outcome(work, report, parts)?;
        if work == Work::Apply && matches!(outcome.end, End::Done) {
            // Those that did not match the state were shown with the plan, which was let through.
            for name in journals.keys() {
                let _ = self.supervisor.ask(self.ledger.remove_journal(name)).await;
            }
        }
        Ok(outcome)
    }

    async fn serve(&self, channel: &mut Channel) -> io::Result<(Report, Vec<Bytes>)> {
        loop {
            let (call, parts) = channel.receive().await?;
            let part = || parts.first().cloned().ok_or_else(malformed);
            let (ledger, mut state) = (self.ledger, None);
            let answer = match call {
                Call::End(report) => return Ok((report, parts)),
                Call::Fetch(wish) => {
                    channel
                        .send(
                            &self
                                .supervisor
                                .fetch(wish, self.supervisor.dir.fetched(), None)
                                .await?,
                            &[],
                        )
                        .await?;
                    continue;
                }
                Call::Confirm => self.supervisor.ask(ledger.confirm()).await?,
                Call::ClaimState(found) => self.supervisor.ask(ledger.claim_state(found)).await?,
                Call::ReadState => {
                    self.supervisor.ask(ledger.read_state()).await?.map(|found| state = found)
                }
                Call::WriteState => self.supervisor.ask(ledger.write_state(part()?)).await?,
                Call::AppendJournal(name) => {
                    self.supervisor
                        .ask(ledger.append_journal(journal_name(&name)?, part()?))
                        .await?
                }
                Call::RemoveJournal(name) => {
                    self.supervisor.ask(ledger.remove_journal(journal_name(&name)?)).await?
                }
            };
            channel.send(&answer, state.as_slice()).await?;
        }
    }

    /// The report, as anyone may see it.
    fn outcome(&self, work: Work, report: Report, parts: Vec<Bytes>) -> io::Result<Outcome> {
        let (Report { result, mut holdings, in_doubt }, log) = (report, self.supervisor.log);
        let end = match (result, work, <[Bytes; 3]>::try_from(parts)) {
            (Err(headline), ..) => End::Failed(log.shown(&headline)),
            (Ok(None), Work::Apply | Work::Recover, _) => End::Done,
            (Ok(Some(summary)), Work::Plan(_), Ok([bundle, plan, json])) => {
                let Summary { mut view, changes, has_changes } = summary;
                view.text = log.shown_text(&view.text);
                for (place, step) in view.steps.iter_mut().enumerate() {
                    (step.address, step.action) =
                        (log.shown(&step.address), log.shown(&step.action));
                    step.after.retain(|earlier| *earlier < place);
                }
                End::Planned(Box::new(Planned { bundle, plan, json, view, changes, has_changes }))
            }
            _ => return Err(malformed()),
        };
        for output in holdings.iter_mut().flat_map(|holdings| holdings.outputs.values_mut()) {
            output.sensitive |= log.mask.finds(&output.value.to_string());
            // An object's type has its keys.
            if log.mask.finds(&output.kind.to_string()) && output.sensitive {
                output.kind = "dynamic".into();
            }
        }
        let in_doubt = in_doubt.iter().map(|operation| log.shown(operation)).collect();
        Ok(Outcome { end, commit: None, holdings, in_doubt })
    }
}

/// It will name a file in later runs.
pub(crate) fn journal_name(name: &str) -> io::Result<&str> {
    let is_plain = |stem: &str| stem.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let is_valid = name.len() <= 128 && name.strip_suffix(".journal").is_some_and(is_plain);
    is_valid.then_some(name).ok_or_else(malformed)
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        Self { end, commit: None, holdings: None, in_doubt: Vec::new() }
    }
}
