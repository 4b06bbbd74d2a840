//! Runs deployments and pull requests' jobs, each under a lease that it keeps renewing.

mod job;
mod ledger;
mod pull;
mod pull_ledger;
mod recorder;

use std::sync::Arc;
use std::time::Duration;

use purlin_api::Kind;
use purlin_runner::{End, Mask, Outcome, Runner, Stop};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::db::Db;
use crate::error::{Error, Result};
use crate::lifecycle::{self, Claim, Ending};
use crate::policy::{self, Verdict};
use crate::pulls::{self, Hub};
use crate::store::leases::{self, Lease};
use crate::store::records::Phase;
use ledger::RunLedger;
use recorder::Recorder;

const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Also how soon a cancelled run hears of it.
const RENEW_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Worker {
    pub db: Db,
    pub lease: Duration,
    pub slots: usize,
    pulls: Arc<Hub>,
    runner: Runner,
    free: Semaphore,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Worker {
    pub(crate) fn new(pulls: Arc<Hub>, runner: Runner, slots: usize, lease: Duration) -> Arc<Self> {
        let (free, tasks, closing) =
            (Semaphore::new(slots), TaskTracker::new(), Default::default());
        Arc::new(Self { db: pulls.db.clone(), lease, slots, pulls, runner, free, tasks, closing })
    }

    /// Runs whatever this environment or pull request has to run, whether or not the handle is kept.
    pub(crate) fn look_at(self: &Arc<Self>, environment_id: String) -> JoinHandle<()> {
        let worker = self.clone();
        self.tasks.spawn(async move {
            let Ok(_slot) = worker.free.acquire().await else { return };
            let token = uuid::Uuid::new_v4().to_string();
            let lease = Lease { environment_id, token, length: worker.lease };
            let worked = match pulls::is_id(&lease.environment_id) {
                true => worker.work_on_pull(&lease).await,
                false => worker.work(&lease).await,
            };
            if let Err(cause) = worked {
                tracing::error!(environment = lease.environment_id, %cause, "a run was given up");
            }
        })
    }

    pub(crate) fn has_free_slot(&self) -> bool {
        self.free.available_permits() > 0
    }

    /// Hands plans on to other workers, and waits for applies to end.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.free.close();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn work(&self, lease: &Lease) -> Result<()> {
        let mut since = Instant::now();
        let first = patiently(&self.closing, || {
            since = Instant::now();
            lifecycle::claim(&self.db, lease)
        });
        let Some(first) = first.await? else { return Ok(()) };
        let stop = Stop::default();
        let recorder = Recorder::new(&self.db, lease, first.deployment.id(), stop.kill.clone());
        let state_id = first.env.state.id.clone();
        let ledger = Arc::new(RunLedger { recorder: recorder.clone(), state_id });
        let steps = async {
            let mut next = Some(first);
            while let Some(claim) = next {
                next = self.step(lease, claim, &ledger, &stop).await?;
            }
            Ok(())
        };
        // Its own task, so that nothing that a step does can delay a renewal.
        let keeper = tokio::spawn(keep(self.db.clone(), lease.clone(), since, stop.clone()));
        let logger = tokio::spawn(recorder.stream_log());
        let result = steps.await;
        keeper.abort();
        logger.abort();
        result
    }

    async fn step(
        &self,
        lease: &Lease,
        claim: Claim,
        ledger: &Arc<RunLedger>,
        stop: &Stop,
    ) -> Result<Option<Claim>> {
        let (environment, deployment) = (&claim.env.name, claim.deployment.id());
        let phase = &claim.deployment.phase;
        tracing::info!(environment, deployment, step = phase.name(), "run started");
        let own = Stop { interrupt: stop.interrupt.child_token(), ..stop.clone() };
        let outcome = match patiently(&stop.kill, || job::of(&self.db, &claim)).await {
            Ok(job) => {
                let mut run = std::pin::pin!(self.runner.run(job, ledger.clone(), own.clone()));
                tokio::select! {
                    outcome = &mut run => outcome,
                    () = self.closing.cancelled(), if *phase == Phase::Plan => {
                        own.interrupt.cancel();
                        run.await
                    }
                }
            }
            Err(cause) => broken(&cause),
        };
        ledger.recorder.flush_log().await;
        let (outcome, verdict) = match patiently(&stop.kill, || self.judge(&claim, &outcome)).await
        {
            Ok(verdict) => (outcome, verdict),
            Err(cause) => (broken(&cause), Verdict::Silent),
        };
        let is_last = self.closing.is_cancelled();
        let is_given_up = stop.kill.is_cancelled() || (is_last && *phase == Phase::Plan);
        let mut ending = Ending { outcome, verdict, is_given_up, is_last };
        tracing::info!(environment, deployment, step = phase.name(), "run ended");
        match patiently(&stop.kill, || lifecycle::finish(&self.db, lease, phase, &ending)).await {
            // Such as a plan that is too large for the database.
            Err(cause @ Error::Internal(_)) => {
                ending.outcome = broken(&cause);
                lifecycle::finish(&self.db, lease, phase, &ending).await
            }
            other => other,
        }
    }

    async fn judge(&self, claim: &Claim, outcome: &Outcome) -> Result<Verdict> {
        let End::Planned(planned) = &outcome.end else { return Ok(Verdict::Silent) };
        let mut deployment = claim.deployment.shown.clone();
        if deployment.kind == Kind::Drift {
            return Ok(Verdict::Silent);
        }
        deployment.changes = Some(planned.changes);
        deployment.commit = outcome.commit.clone().or(deployment.commit);
        let context =
            serde_json::json!({"environment": claim.env.shown(None), "deployment": deployment});
        let mut verdict = policy::judge(&self.db, planned.json.clone(), context).await?;
        if let Verdict::Hold(reasons) | Verdict::Deny(reasons) = &mut verdict {
            let secrets = claim.inputs.secrets.values().chain(claim.former_secrets());
            let mask = Mask::new(secrets.map(|it| it.0.as_str())).map_err(Error::Internal)?;
            let given = self.runner.mask().map_err(Error::Internal)?;
            reasons.iter_mut().for_each(|text| *text = given.hide(&mask.hide(text)));
            policy::abridge(reasons);
        }
        Ok(verdict)
    }
}

/// Kills the run as soon as others may think that its worker is lost.
async fn keep(db: Db, lease: Lease, mut renewed: Instant, stop: Stop) {
    let renew = || async {
        sleep(RENEW_EVERY).await;
        let began = Instant::now();
        let mut tx = db.begin().await?;
        let stops = lease.renew(&mut tx).await?;
        tx.commit().await.map(|()| stops.map(|stops| (began, stops)))
    };
    // For when this process is paused.
    let allow =
        |renewed: Instant| stop.deadline.set(renewed.into_std() + lease.length.mul_f64(0.95));
    allow(renewed);
    // The margin is for the kill to take effect.
    while let Ok(reply) = timeout_at(renewed + lease.length.mul_f64(0.9), renew()).await {
        match reply {
            Ok(Some((began, stops))) => {
                renewed = began;
                allow(renewed);
                if stops >= leases::KILL {
                    stop.kill.cancel();
                } else if stops > 0 {
                    stop.interrupt.cancel();
                }
            }
            Ok(None) => break,
            Err(cause) => tracing::warn!(%cause, "a lease could not be renewed"),
        }
    }
    stop.kill.cancel();
}

/// Tries again through an outage of the database, until `until` is cancelled.
async fn patiently<T, F>(until: &CancellationToken, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    loop {
        match call().await {
            Err(Error::Unavailable(_)) if !until.is_cancelled() => sleep(RETRY_AFTER).await,
            result => return result,
        }
    }
}

fn broken(cause: &Error) -> Outcome {
    End::Broken(cause.to_string()).into()
}
