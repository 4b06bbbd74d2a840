//! Provider processes, from their start to an account of their end.

mod child;
mod log;
mod output;
mod spawn;
#[cfg(target_os = "linux")]
mod vfork;

use std::io;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use purlin_syntax::Diagnostic;
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use self::log::Log;
use self::output::LastWords;
pub(crate) use self::spawn::Program;
use self::spawn::Spawned;
use crate::grpc::{Channel, frame};
use crate::proto::{Rpc, SHUTDOWN_URL};

/// How long the end of a run waits for a provider to exit by itself.
const HASTY_GRACE: Duration = Duration::from_millis(100);
/// How long a process that is killed, or whose connection broke, may take to be gone.
const DEATH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait for the rest of a dead process's output; its children can keep the pipe open.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);

/// A running provider, which is killed when this is dropped.
pub(crate) struct Process {
    kill: CancellationToken,
    /// Holds a value once the process is gone and its socket folder removed.
    exit: watch::Receiver<Option<io::Result<ExitStatus>>>,
    last_words: Arc<LastWords>,
    /// Set when the process is worth asking to exit, instead of just killing it.
    control: OnceLock<Channel>,
    ended_by_us: AtomicBool,
    death_reported: AtomicBool,
}

impl Process {
    /// Also gives the first line of standard output, or an error if there will be none.
    pub(crate) async fn spawn(
        program: Program,
        socket_dir: TempDir,
        log: Log,
    ) -> io::Result<(Arc<Self>, oneshot::Receiver<String>)> {
        let Spawned { mut child, tether, stdout, stderr } = spawn::tethered(program).await?;
        let first_line = output::watch_stdout(stdout, log.clone());
        let last_words = output::watch_stderr(stderr, log);
        let kill = CancellationToken::new();
        let (exited, exit) = watch::channel(None);
        let killed = kill.clone();
        tokio::spawn(async move {
            if killed.run_until_cancelled(child.wait()).await.is_none() {
                child.kill();
            }
            let status = child.wait().await;
            tether.release().await;
            drop(socket_dir);
            exited.send_replace(Some(status));
        });
        let (control, ended_by_us, death_reported) = Default::default();
        Ok((
            Arc::new(Self { kill, exit, last_words, control, ended_by_us, death_reported }),
            first_line,
        ))
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.kill.is_cancelled() && self.exit.borrow().is_none()
    }

    pub(crate) fn end_gracefully_through(&self, channel: &Channel) {
        self.control.get_or_init(|| channel.clone());
    }

    /// Returns once the process is gone. One that was used gets `grace` to exit by itself.
    pub(crate) async fn end(&self, grace: Duration) {
        self.ended_by_us.store(true, Relaxed);
        if let Some(channel) = self.control.get() {
            let leave = async {
                // The server usually stops before it has answered.
                let _ = channel.call(SHUTDOWN_URL, frame(&())).await;
                self.exited().await
            };
            let _ = timeout(grace, leave).await;
        }
        self.kill.cancel();
        let _ = timeout(DEATH_TIMEOUT, self.exited()).await;
    }

    /// Why a call got no answer, if it is because the process ended. A panic is quoted only once.
    pub(crate) async fn explain_death(&self, provider: &str, rpc: Rpc) -> Option<Diagnostic> {
        if self.ended_by_us.load(Relaxed) {
            let detail = format!("It was closed before it answered the {rpc:?} call.");
            return Some(
                Diagnostic::error(format!("The provider {provider} is no longer running"))
                    .detail(detail),
            );
        }
        let status = self.await_death().await?;
        let crash = Diagnostic::error(format!("The provider {provider} crashed"));
        let detail = format!("It ended ({status}) before it answered the {rpc:?} call.");
        if self.death_reported.swap(true, Relaxed) {
            return Some(crash.detail(detail));
        }
        Some(match self.last_words.panic() {
            Some(panic) => crash
                .detail(format!("{detail}\n\n{panic}"))
                .hint("This is a bug in the provider; report it with this text to the provider's maintainers."),
            None => crash.detail(detail).hint("It may have run out of memory. TF_LOG=debug shows what it logged."),
        })
    }

    /// Continues a sentence about an executable that closed its output without a handshake.
    pub(crate) async fn why_it_never_started(&self) -> String {
        let Some(status) = self.await_death().await else {
            return "closed its output without a handshake.".into();
        };
        let output = self.last_words.panic().unwrap_or_else(|| self.last_words.tail());
        format!("ended ({status}) without a handshake.\n\n{output}").trim_end().into()
    }

    async fn await_death(&self) -> Option<String> {
        let status = timeout(DEATH_TIMEOUT, self.exited()).await.ok()?;
        let _ = timeout(OUTPUT_TIMEOUT, self.last_words.complete()).await;
        Some(status)
    }

    /// Waits for the end, and describes it.
    async fn exited(&self) -> String {
        match self.exit.clone().wait_for(Option::is_some).await.as_deref() {
            Ok(Some(Ok(status))) => status.to_string(),
            _ => "status unknown".into(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill.cancel();
    }
}

/// The processes of one factory.
#[derive(Clone, Default)]
pub(crate) struct Roster(Arc<Mutex<Vec<Member>>>);

struct Member {
    process: Weak<Process>,
    /// Outlasts the process's handle, so that one that was merely dropped is waited for too.
    exit: watch::Receiver<Option<io::Result<ExitStatus>>>,
}

impl Roster {
    pub(crate) fn add(&self, process: &Arc<Process>) {
        let mut members = self.0.lock();
        members.retain(|member| member.exit.borrow().is_none());
        members.push(Member { process: Arc::downgrade(process), exit: process.exit.clone() });
    }

    pub(crate) async fn end_all(&self) {
        let members = std::mem::take(&mut *self.0.lock());
        let endings = members.into_iter().map(|mut member| async move {
            match member.process.upgrade() {
                Some(process) => process.end(HASTY_GRACE).await,
                None => drop(timeout(DEATH_TIMEOUT, member.exit.wait_for(Option::is_some)).await),
            }
        });
        JoinSet::from_iter(endings).join_all().await;
    }
}
