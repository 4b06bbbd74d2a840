//! What a worker does for any run: it keeps the time, and starts the children that have its
//! credentials.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::folders::RunDir;
use crate::log::Log;
use crate::process::Process;
use crate::pull::ForgeLogin;
use crate::wire::{Answer, Fetch, Order, Task, Wish};
use crate::{Refusal, Runner, Stop};

/// How long operations have to end after the time limit, unless that is shorter.
const GRACE: Duration = Duration::from_secs(120);

pub(crate) struct Supervisor<'a> {
    pub runner: &'a Runner,
    pub log: &'a Log<'a>,
    pub dir: RunDir,
    /// The worker's, which the time limit and a lost lease also set off.
    pub stop: Stop,
    pub is_late: AtomicBool,
    /// Whether the time limit killed it.
    pub was_cut_off: AtomicBool,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        runner: &'a Runner,
        log: &'a Log<'a>,
        dir: RunDir,
        stop: &Stop,
        is_recovery: bool,
    ) -> Self {
        // What a cancelled apply did must be recovered all the same.
        let interrupt = if is_recovery { Default::default() } else { stop.interrupt.child_token() };
        let stop =
            Stop { interrupt, kill: stop.kill.child_token(), deadline: stop.deadline.clone() };
        Self { runner, log, dir, stop, is_late: false.into(), was_cut_off: false.into() }
    }

    /// The error is a sentence.
    pub(crate) async fn within_limit<T>(
        &self,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T, String> {
        let result = tokio::select! {
            result = work => result,
            never = self.keep_time() => match never {},
        };
        result.map_err(|cause| self.log.shown(&format!("The run broke off: {cause}.")))
    }

    /// Whether a run that failed, or else broke off, did so because it was told to stop.
    pub(crate) fn was_stopped(&self, broke_off: bool, is_apply: bool) -> bool {
        // An apply that died by itself is to be recovered, whatever else has happened.
        self.stop.kill.is_cancelled()
            || (self.stop.interrupt.is_cancelled() && !(broke_off && is_apply))
    }

    async fn keep_time(&self) -> std::convert::Infallible {
        let limit = self.runner.time_limit;
        tokio::time::sleep(limit).await;
        self.is_late.store(!self.stop.interrupt.is_cancelled(), Relaxed);
        self.log.say(&format!("\nThe time limit of {limit:?} is up. Interrupting the run."));
        self.stop.interrupt.cancel();
        tokio::time::sleep(GRACE.min(limit)).await;
        self.log.say("The run has not ended. Killing it.");
        self.was_cut_off.store(true, Relaxed);
        self.stop.kill.cancel();
        std::future::pending().await
    }

    /// Has a child with the worker's credentials do one task. An interrupt kills it.
    pub(crate) async fn with_credentials<T: DeserializeOwned>(
        &self,
        task: Task,
        writes: &[PathBuf],
        login: Option<&ForgeLogin>,
    ) -> io::Result<Answer<T>> {
        let reach = self.runner.policy.for_fetch(&[writes, &[self.dir.scratch()]].concat());
        let order = Order { reach, env: self.runner.variables.for_fetch(&self.dir, login), task };
        let (process, mut channel) = Process::start(&self.runner.program)?;
        let talk = async {
            channel.send(&order, &[]).await?;
            let answer = self.stop.interrupt.run_until_cancelled(channel.receive()).await;
            answer.map_or_else(|| Ok(Err("Interrupted.".to_owned())), |answer| Ok(answer?.0))
        };
        process.supervise(self.log, &self.stop, talk).await
    }

    /// `target` is a folder that the run can read.
    pub(crate) async fn fetch(
        &self,
        wish: Wish,
        target: PathBuf,
        login: Option<&ForgeLogin>,
    ) -> io::Result<Answer<Json>> {
        let shelves = self.runner.policy.shelves.clone();
        let task = Task::Fetch(Fetch { wish, target: target.clone(), shelves });
        self.with_credentials(task, &[target], login).await
    }

    /// A run that has been fenced gets no answer: it is killed.
    pub(crate) async fn ask<T>(
        &self,
        call: impl Future<Output = Result<T, Refusal>>,
    ) -> io::Result<Answer<T>> {
        match self.stop.kill.run_until_cancelled(call).await {
            Some(Ok(value)) => Ok(Ok(value)),
            Some(Err(Refusal::Denied(sentence))) => Ok(Err(sentence)),
            Some(Err(Refusal::Fenced)) | None => {
                self.stop.kill.cancel();
                Err(io::ErrorKind::Interrupted.into())
            }
        }
    }
}
