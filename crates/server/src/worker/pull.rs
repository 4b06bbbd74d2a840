//! Runs one job of a pull request.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_atlantis::ProjectState;
use purlin_runner::Stop;
use purlin_runner::pull::{self, End, Outcome};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::pull_ledger::PullLedger;
use super::recorder::Recorder;
use super::{Worker, keep, patiently};
use crate::db::Db;
use crate::error::{Error, Result};
use crate::policy::{self, Verdict};
use crate::pulls::{self, Claim, Ending};
use crate::store::leases::Lease;
use crate::store::logs;

const VERBOSE_BYTES: usize = 20_000;

impl Worker {
    pub(super) async fn work_on_pull(&self, lease: &Lease) -> Result<()> {
        let mut since = Instant::now();
        let claim = patiently(&self.closing, || {
            since = Instant::now();
            pulls::claim(&self.pulls, lease)
        });
        let Some(claim) = claim.await? else { return Ok(()) };
        let stop = Stop::default();
        let recorder = Recorder::new(&self.db, lease, &claim.job().id, stop.kill.clone());
        let keeper = tokio::spawn(keep(self.db.clone(), lease.clone(), since, stop.clone()));
        let logger = tokio::spawn(recorder.clone().stream_log());
        let result = self.run_job(Arc::new(claim), recorder, &stop).await;
        keeper.abort();
        logger.abort();
        result
    }

    async fn run_job(&self, claim: Arc<Claim>, recorder: Arc<Recorder>, stop: &Stop) -> Result<()> {
        let (hub, lease, shown) = (&*self.pulls, &recorder.lease, claim.job());
        let (pull, job) = (shown.pull.as_str(), shown.id.as_str());
        let outcome = match patiently(&stop.kill, || pulls::prepare(hub, lease, &claim)).await {
            Ok(None) => return Ok(()),
            Ok(Some(order)) => {
                tracing::info!(pull, job, "run started");
                self.run_order(order, &claim, &recorder, stop).await
            }
            Err(cause) => broken(&cause),
        };
        recorder.flush_log().await;
        let judged = patiently(&stop.kill, || self.judge_projects(&claim, &outcome)).await;
        let (outcome, verdicts) = match judged {
            Ok(verdicts) => (outcome, verdicts),
            Err(cause) => (broken(&cause), None),
        };
        let is_given_up =
            stop.kill.is_cancelled() || (self.closing.is_cancelled() && claim.is_repeatable());
        let log = if claim.is_verbose() { log_tail(&self.db, job).await.ok() } else { None };
        let mut ending = Ending { outcome, verdicts, is_given_up, log };
        tracing::info!(pull, job, "run ended");
        match patiently(&stop.kill, || pulls::finish(hub, lease, &ending)).await {
            // Such as a tree that is too large for the database.
            Err(cause @ Error::Internal(_)) => {
                ending.outcome = broken(&cause);
                pulls::finish(hub, lease, &ending).await
            }
            other => other,
        }
    }

    async fn run_order(
        &self,
        order: pull::Job,
        claim: &Arc<Claim>,
        recorder: &Arc<Recorder>,
        stop: &Stop,
    ) -> Outcome {
        let (progress, mut news) = mpsc::unbounded_channel();
        let (hub, claim) = (self.pulls.clone(), claim.clone());
        let is_repeatable = claim.is_repeatable();
        let ledger = Arc::new(PullLedger::new(recorder.clone(), hub, claim, progress));
        let own = Stop { interrupt: stop.interrupt.child_token(), ..stop.clone() };
        let run = async {
            let mut run = std::pin::pin!(self.runner.run_pull(order, ledger.clone(), own.clone()));
            let mut outcome = tokio::select! {
                outcome = &mut run => outcome,
                () = self.closing.cancelled(), if is_repeatable => {
                    own.interrupt.cancel();
                    run.await
                }
            };
            outcome.notes.extend(ledger.close());
            outcome
        };
        let report = async {
            let mut is_over = false;
            while !is_over {
                let mut batch = Vec::new();
                news.recv_many(&mut batch, usize::MAX).await;
                is_over = batch.iter().any(Option::is_none);
                let events: Vec<_> = batch.into_iter().flatten().collect();
                let note = || pulls::note_progress(&self.pulls, &recorder.lease, &events);
                if !events.is_empty()
                    && let Err(cause) = patiently(&stop.kill, note).await
                {
                    tracing::warn!(%cause, "a run's progress was not stored");
                }
            }
        };
        tokio::join!(run, report).0
    }

    /// Gives `None` if there is nothing to judge, or nothing to judge by.
    async fn judge_projects(
        &self,
        claim: &Claim,
        outcome: &Outcome,
    ) -> Result<Option<BTreeMap<String, Verdict>>> {
        if !claim.is_plan() || policy::list(&self.db).await?.is_empty() {
            return Ok(None);
        }
        let (mut verdicts, mask) = (BTreeMap::new(), self.runner.mask().map_err(Error::Internal)?);
        for pull::Project { summary, dir, workspace, .. } in &outcome.projects {
            if !matches!(summary.state, ProjectState::Planned | ProjectState::NoChanges) {
                continue;
            }
            let project = json!({"name": summary.name, "dir": dir, "workspace": workspace});
            let context = json!({"pull_request": claim.for_policies(), "project": project});
            let mut verdict = match outcome.json.get(&summary.name) {
                Some(plan) => policy::judge(&self.db, plan.clone(), context).await?,
                None => {
                    Verdict::Deny(vec!["The workflow left no plan in PLANFILE to judge.".into()])
                }
            };
            if let Verdict::Hold(reasons) | Verdict::Deny(reasons) = &mut verdict {
                reasons.iter_mut().for_each(|text| *text = mask.hide(text));
                policy::abridge(reasons);
            }
            verdicts.insert(summary.name.clone(), verdict);
        }
        Ok(Some(verdicts))
    }
}

/// The whole lines at the end of a job's log that a comment has room for.
async fn log_tail(db: &Db, job: &str) -> Result<String> {
    let (mut tail, mut after) = (String::new(), 0);
    loop {
        let (text, next, is_all) = logs::stretch(db, job, after).await?;
        tail += &text;
        if let Some(excess @ 1..) = tail.len().checked_sub(VERBOSE_BYTES) {
            let line_end = tail.bytes().skip(excess).position(|byte| byte == b'\n');
            tail.drain(..line_end.map_or(tail.len(), |at| excess + at + 1));
        }
        if is_all {
            return Ok(tail);
        }
        after = next;
    }
}

fn broken(cause: &Error) -> Outcome {
    End::Broken(cause.to_string()).into()
}
