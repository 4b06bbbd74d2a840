//! The connection to one host: logging in, locking, and telling why either failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::client;
use super::shell::{Answer, Shell, quote_all};
use crate::failure::{Cause, Failure, Outcome};
use crate::{Settings, random_token};

/// By default `sshd` starts to drop logins once ten are under way.
const LOGINS_PER_SERVER: usize = 8;
/// How often a dropped login is repeated. The wait doubles.
const LOGIN_RETRIES: u32 = 6;
const FIRST_LOGIN_WAIT: Duration = Duration::from_millis(200);
const LOCK_POLL: Duration = Duration::from_millis(250);

/// An address and a port.
type Endpoint = (String, Option<i64>);

/// What the connections of one fleet share.
pub(crate) struct Controller {
    pub(crate) settings: Settings,
    /// Written into lock files.
    run: String,
    writers: Semaphore,
    logins: Mutex<HashMap<Endpoint, Arc<Semaphore>>>,
    stop: Mutex<CancellationToken>,
}

impl Controller {
    pub(crate) fn new(settings: Settings) -> Self {
        let user = settings.env.iter().find(|(name, _)| name == "USER");
        let user = user.map_or("someone".into(), |(_, user)| user.to_string_lossy());
        let (user, token) = (user.escape_debug(), &random_token()[..12]);
        Self {
            run: format!("{user}, process {}, run {token}", std::process::id()),
            writers: Semaphore::new(settings.parallelism.clamp(1, Semaphore::MAX_PERMITS)),
            logins: Mutex::default(),
            stop: Mutex::default(),
            settings,
        }
    }

    pub(crate) fn interrupt(&self) {
        self.stop.lock().cancel();
    }

    /// `test` goes on to destroy its objects after an interrupt.
    pub(crate) fn resume(&self) {
        *self.stop.lock() = CancellationToken::new();
    }

    pub(crate) fn stop(&self) -> CancellationToken {
        self.stop.lock().clone()
    }

    /// Fails if the run is interrupted first.
    pub(crate) async fn wait<T>(&self, work: impl Future<Output = T>) -> Outcome<T> {
        self.stop().run_until_cancelled(work).await.ok_or_else(Failure::interrupted)
    }

    pub(super) async fn place_among_writers(&self) -> Option<SemaphorePermit<'_>> {
        self.writers.acquire().await.ok()
    }
}

/// What a host said of itself at the first login.
#[derive(Clone)]
pub(crate) struct Greeting {
    pub(crate) fingerprint: String,
    pub(crate) has_selinux: bool,
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) shell: Option<Shell>,
    pub(super) greeting: Option<Greeting>,
    /// Kept, so that a host's objects do not each wait for the same timeout.
    pub(super) refusal: Option<Failure>,
}

impl Link {
    /// Logs in unless the shell is still there, and takes the lock if asked.
    pub(super) async fn open(
        &mut self,
        controller: &Controller,
        access: &Access,
        locks: bool,
    ) -> Outcome<&mut Shell> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let opened = async {
            if self.shell.as_mut().is_none_or(Shell::has_ended) {
                self.shell = None;
                let (shell, greeting) = controller.wait(log_in(controller, access)).await??;
                (self.shell, self.greeting) = (Some(shell), Some(greeting));
            }
            if locks { self.lock(controller, access).await } else { Ok(()) }
        };
        if let Err(failure) = opened.await {
            self.refusal = Some(failure.clone()).filter(|it| it.cause != Cause::Lost);
            return Err(failure);
        }
        Ok(self.shell.as_mut().expect("it has just logged in"))
    }

    async fn lock(&mut self, controller: &Controller, access: &Access) -> Outcome {
        let deadline = Instant::now() + access.lock_timeout;
        while let Some(shell) = self.shell.as_mut().filter(|shell| !shell.is_locked) {
            let file = access.lock_file.as_deref().unwrap_or_default();
            let script = format!("lock {}; end\n", quote_all([file, &controller.run]));
            let answer = shell.ask(script.as_bytes(), 1).await.and_then(|mut all| all.pop());
            shell.is_locked = matches!(answer, Some(Answer { status: 0, .. }));
            let answer = self.check(access, answer).await?;
            let (id, text) = (access.id(), answer.text());
            match answer.status {
                0 => {}
                1 if Instant::now() < deadline => {
                    controller.wait(tokio::time::sleep(LOCK_POLL)).await?;
                }
                1 => {
                    let detail = format!("Another apply ({text}) holds the lock on {id}.");
                    return Err(Failure::new("Host is locked", detail).hint(
                        "The lock ends with that apply. lock_timeout says how long to wait.",
                    ));
                }
                _ => return Err(Failure::new("Cannot lock the host", format!("{id}: {text}"))),
            }
        }
        Ok(())
    }

    /// Turns the lack of an answer into a failure. The next request logs in again.
    pub(super) async fn check<T>(&mut self, access: &Access, answer: Option<T>) -> Outcome<T> {
        if let Some(answer) = answer {
            return Ok(answer);
        }
        let cause = match self.shell.take() {
            Some(shell) => shell.cause_of_end().await,
            None => String::new(),
        };
        let detail = format!("The connection to {} was lost.\n{cause}", access.id());
        Err(Failure::new("Host unreachable", detail).because(Cause::Lost))
    }
}

async fn log_in(controller: &Controller, access: &Access) -> Outcome<(Shell, Greeting)> {
    let queue = || Arc::new(Semaphore::new(LOGINS_PER_SERVER));
    let queue = controller.logins.lock().entry(access.first_hop()).or_insert_with(queue).clone();
    let _turn = queue.acquire().await;
    let (deadline, mut retries) = (Instant::now() + access.connect_timeout, 0..LOGIN_RETRIES);
    let (shell, said) = loop {
        let (command, _files) = client::command(access, &controller.settings)
            .map_err(|cause| unreachable(access, &format!("Cannot write a key file: {cause}.")))?;
        match (Shell::start(command, access.connect_timeout).await, retries.next()) {
            (Ok(started), _) => break started,
            // The queue knows nothing of other programs, nor of a jump host in `ssh_config`.
            (Err(cause), Some(retry)) if was_dropped(&cause) && Instant::now() < deadline => {
                let spread = 0.5 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0;
                tokio::time::sleep((FIRST_LOGIN_WAIT * (1 << retry)).mul_f64(spread)).await;
            }
            (Err(cause), _) => return Err(unreachable(access, &cause)),
        }
    };
    let fingerprint = blake3::hash(said.as_bytes()).to_hex()[..16].to_owned();
    Ok((shell, Greeting { fingerprint, has_selinux: said.ends_with("\nselinux\n") }))
}

/// Whether a server hung up with no reason given, as `sshd` does past `MaxStartups`.
fn was_dropped(complaints: &str) -> bool {
    let signs = ["_exchange_identification: ", "Connection closed by ", "Connection reset by "];
    let mut lines = complaints.lines().filter(|line| !line.starts_with("Warning: ")).peekable();
    lines.peek().is_some() && lines.all(|line| signs.iter().any(|sign| line.contains(sign)))
}

fn unreachable(access: &Access, cause: &str) -> Failure {
    let failure = |cause: &str| {
        Failure::new("Host unreachable", format!("Cannot log in to {}.\n{cause}", access.id()))
            .because(Cause::Unreachable)
    };
    if !cause.contains("Host key verification failed") {
        failure(cause)
    } else if access.host_key.is_some() && cause.contains(client::PINNED_ALIAS) {
        failure("Host key verification failed: the host key is not the one in host_key.")
            .hint("If the machine was installed anew, check its key and put that in host_key.")
    } else {
        failure(cause)
            .hint("Check the host key, and pin it with host_key or put it in known_hosts. To trust a new host at first sight, set ssh_options = { StrictHostKeyChecking = \"accept-new\" }.")
    }
}

#[cfg(test)]
mod tests {
    use super::was_dropped;

    #[test]
    fn only_a_login_that_ends_for_no_reason_is_repeated() {
        let closed = "kex_exchange_identification: Connection closed by remote host\nConnection closed by UNKNOWN port 65535";
        assert!(
            was_dropped(closed)
                && was_dropped("Warning: Permanently added\nConnection reset by 192.0.2.1 port 22")
        );
        for reason in ["a@b: Permission denied (publickey).", "stdio forwarding failed"] {
            assert!(!was_dropped(&format!("{reason}\n{closed}")));
        }
    }
}
