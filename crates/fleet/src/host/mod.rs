//! One account on one machine. Requests that arrive together go there as one script.

mod access;
mod client;
mod flight;
mod link;
mod shell;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, OwnedMutexGuard, SemaphorePermit, oneshot};

pub(crate) use self::access::{Access, Login};
pub(crate) use self::flight::Stage;
use self::flight::{AMBIGUOUS, Flight, Merging, Request};
use self::link::Link;
pub(crate) use self::link::{Controller, Greeting};
pub(crate) use self::shell::{Answer, print, quote, quote_all};
use crate::failure::{Failure, Outcome};

/// A flight leaves once no request has joined it for this long, or after `MAX_LULLS` such waits.
const LULL: Duration = Duration::from_millis(3);
const MAX_LULLS: usize = 20;

pub(crate) struct Host {
    pub(crate) id: String,
    controller: Arc<Controller>,
    access: Mutex<Access>,
    link: tokio::sync::Mutex<Link>,
    waiting: Mutex<Vec<Request>>,
    /// An apply has begun here, so the shell must hold the lock.
    is_changing: AtomicBool,
    may_retry: AtomicBool,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// Held to read, change and write back something that several objects share.
    pub(crate) edits: tokio::sync::Mutex<()>,
    pub(crate) package_lists: tokio::sync::OnceCell<()>,
    /// Directories to remove at the end of the apply, once their content has gone.
    pub(crate) late_removals: Mutex<Vec<String>>,
}

/// A user's command.
pub(crate) struct Program<'a> {
    pub(crate) text: &'a str,
    pub(crate) interpreter: Vec<&'a str>,
    pub(crate) environment: Vec<(&'a str, &'a str)>,
    pub(crate) working_dir: Option<&'a str>,
    pub(crate) timeout: Option<Duration>,
}

impl Host {
    pub(crate) fn new(controller: Arc<Controller>, access: Access) -> Self {
        Self {
            id: access.id(),
            controller,
            access: access.into(),
            link: Default::default(),
            waiting: Default::default(),
            is_changing: false.into(),
            may_retry: false.into(),
            turns: Default::default(),
            edits: Default::default(),
            package_lists: Default::default(),
            late_removals: Default::default(),
        }
    }

    pub(crate) fn has_access(&self, access: &Access) -> bool {
        *self.access.lock() == *access
    }

    /// Two blocks can describe one account, each with a key of its own.
    pub(crate) fn offer_keys_of(&self, other: Access) {
        let keys = &mut self.access.lock().keys;
        for key in other.keys {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }

    /// Lets the next request try again to log in and to lock.
    pub(crate) fn forget_failures(&self) {
        self.may_retry.store(true, Ordering::Relaxed);
    }

    /// Logs in if that has never been done.
    pub(crate) async fn first_contact(&self) -> Outcome<Greeting> {
        let mut link = self.link().await;
        if link.greeting.is_none() {
            link.open(&self.controller, &self.access(), false).await?;
        }
        link.greeting.clone().ok_or_else(Failure::interrupted)
    }

    /// Waits until nothing else is changing this one thing.
    pub(crate) async fn begin_change(&self, thing: Option<String>) -> Option<OwnedMutexGuard<()>> {
        self.is_changing.store(true, Ordering::Relaxed);
        let turns = self.turns.lock().entry(thing?).or_default().clone();
        Some(turns.lock_owned().await)
    }

    pub(crate) async fn end_changes(self: &Arc<Self>) {
        let mut late = std::mem::take(&mut *self.late_removals.lock());
        if !late.is_empty() {
            late.sort_by(|a, b| b.cmp(a));
            let paths = quote_all(late.iter().map(String::as_str));
            let _ = self.script(Stage::Remove, format!("rmdir -- {paths}")).await;
        }
        if self.is_changing.swap(false, Ordering::Relaxed)
            && let Some(shell) = &mut self.link().await.shell
        {
            shell.is_locked = false;
            shell.ask(b"unlock; end\n", 1).await;
        }
    }

    pub(crate) async fn close(&self) {
        let mut link = self.link().await;
        link.greeting = None;
        if let Some(shell) = link.shell.take() {
            shell.close().await;
        }
    }

    /// Runs a script in the shell itself. It joins the next flight at once, awaited or not.
    pub(crate) fn script(
        self: &Arc<Self>,
        stage: Stage,
        script: String,
    ) -> impl Future<Output = Outcome<Answer>> + use<> {
        self.send(stage, Merging::Whole, script, String::new())
    }

    /// Like [`Host::script`], for a command that can take others' arguments too, and be repeated.
    pub(crate) fn merged(
        self: &Arc<Self>,
        stage: Stage,
        command: &str,
        arguments: &[&str],
    ) -> impl Future<Output = Outcome<Answer>> + use<> {
        let arguments = quote_all(arguments.iter().copied());
        self.send(stage, Merging::AllOrEach, command.to_owned(), arguments)
    }

    /// What `command` prints for one path, where that is a single line also for an error.
    pub(crate) fn line(
        self: &Arc<Self>,
        stage: Stage,
        command: &'static str,
        path: &str,
    ) -> impl Future<Output = Outcome<String>> + use<> {
        let (host, path) = (self.clone(), quote(path));
        let shared = self.send(stage, Merging::LineEach, command.to_owned(), path.clone());
        async move {
            let mut answer = shared.await?;
            if answer.status == AMBIGUOUS {
                answer = host.script(stage, format!("{command} {path}")).await?;
            }
            answer.output.pop_if(|byte| *byte == b'\n');
            Ok(answer.text())
        }
    }

    /// The output of a script that only reads, and must succeed.
    pub(crate) async fn look(self: &Arc<Self>, script: String, goal: &str) -> Outcome<String> {
        Ok(self.expect(self.script(Stage::Look, script).await?, goal)?.text())
    }

    /// Runs commands up to the first that fails.
    pub(crate) async fn change(self: &Arc<Self>, commands: &[String], goal: &str) -> Outcome {
        if commands.is_empty() {
            return Ok(());
        }
        self.expect(self.script(Stage::Commit, commands.join(" && ")).await?, goal).map(drop)
    }

    /// `goal` completes "Cannot".
    pub(crate) fn expect(&self, answer: Answer, goal: &str) -> Outcome<Answer> {
        if answer.status == 0 { Ok(answer) } else { Err(self.cannot(goal, &answer.text())) }
    }

    pub(crate) fn cannot(&self, goal: &str, cause: &str) -> Failure {
        const SHOWN_LINES: usize = 20;
        let lines: Vec<_> = cause.trim().lines().collect();
        let cause = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
        Failure::new(format!("Cannot {goal}"), format!("On {}:\n{cause}", self.id))
    }

    /// Runs a user's command. An interrupt ends it.
    pub(crate) async fn run(&self, program: &Program<'_>) -> Outcome<Answer> {
        let access = self.access();
        let mut link = self.link().await;
        let _place = self.prepare(&mut link, &access).await?;
        // Another local shell costs next to nothing, and lets commands overlap.
        let mut own = Link::default();
        let link = if access.is_local {
            drop(link);
            &mut own
        } else {
            &mut *link
        };
        let shell = link.open(&self.controller, &access, false).await?;
        let stop = self.controller.stop();
        if stop.is_cancelled() {
            return Err(Failure::interrupted());
        }
        let answer = shell.ask_until(&program.script(), &stop).await;
        match link.check(&access, answer).await? {
            answer if answer.status != 0 && stop.is_cancelled() => Err(Failure::interrupted()),
            answer => Ok(answer),
        }
    }

    /// Sends content too large for a script as it is, into a new private file.
    pub(crate) async fn upload(&self, draft: &str, content: &[u8]) -> Outcome<Answer> {
        let (access, mut link) = (self.access(), self.link().await);
        let _place = self.prepare(&mut link, &access).await?;
        let shell = link.open(&self.controller, &access, false).await?;
        let (noted, draft, size) = (note_draft(draft), quote(draft), content.len());
        let script = format!("{noted}; receive {draft} {size} 9>&-; end\n");
        // The first answer says that the shell has stopped reading ahead.
        let answers = match shell.ask(script.as_bytes(), 1).await {
            Some(_) => shell.ask(content, 1).await,
            None => None,
        };
        link.check(&access, answers.and_then(|mut all| all.pop())).await
    }

    fn send(
        self: &Arc<Self>,
        stage: Stage,
        merging: Merging,
        command: String,
        arguments: String,
    ) -> impl Future<Output = Outcome<Answer>> + use<> {
        let (reply, answer) = oneshot::channel();
        let mut waiting = self.waiting.lock();
        if waiting.is_empty() {
            tokio::spawn(self.clone().fly());
        }
        waiting.push(Request { stage, merging, command, arguments, reply });
        async { answer.await.unwrap_or_else(|_| Err(Failure::interrupted())) }
    }

    async fn fly(self: Arc<Self>) {
        let (access, mut link) = (self.access(), self.link().await);
        // A failure here is kept, or else tried again below.
        let _ = link.open(&self.controller, &access, false).await;
        for _ in 0..MAX_LULLS {
            let count = self.waiting.lock().len();
            tokio::time::sleep(LULL).await;
            if self.waiting.lock().len() == count {
                break;
            }
        }
        let flight = Flight::new(std::mem::take(&mut *self.waiting.lock()));
        let answers = async {
            let _place = self.prepare(&mut link, &access).await?;
            let shell = link.open(&self.controller, &access, false).await?;
            let answers = shell.ask(flight.script.as_bytes(), flight.answer_count).await;
            link.check(&access, answers).await
        };
        let answers = answers.await;
        flight.land(answers);
    }

    /// In an apply, takes the host's lock and then one of the `-parallelism` places.
    async fn prepare(
        &self,
        link: &mut Link,
        access: &Access,
    ) -> Outcome<Option<SemaphorePermit<'_>>> {
        let is_changing = self.is_changing.load(Ordering::Relaxed);
        link.open(&self.controller, access, is_changing).await?;
        Ok(if is_changing { self.controller.place_among_writers().await } else { None })
    }

    fn access(&self) -> Access {
        self.access.lock().clone()
    }

    async fn link(&self) -> MutexGuard<'_, Link> {
        let mut link = self.link.lock().await;
        if self.may_retry.swap(false, Ordering::Relaxed) {
            link.refusal = None;
        }
        link
    }
}

impl<'a> Program<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let (interpreter, environment) = Default::default();
        Self { text, interpreter, environment, working_dir: None, timeout: None }
    }

    fn script(&self) -> String {
        let exports =
            self.environment.iter().map(|(name, value)| format!("export {name}={}", quote(value)));
        let directory = self.working_dir.map(|path| format!("cd -- {}", quote(path)));
        let setup = Vec::from_iter(exports.chain(directory)).join(" && ");
        let seconds = self.timeout.unwrap_or_default().as_secs_f64().to_string();
        // The program comes as a file, so that it is not among any process's arguments.
        let interpreter = match self.interpreter[..] {
            [] => vec!["sh"],
            [ref words @ .., "-c"] => words.to_vec(),
            [ref words @ .., flags] if is_cluster(flags) => {
                [words, &[flags.trim_end_matches('c')]].concat()
            }
            ref words => words.to_vec(),
        };
        let words = [&*setup, self.text, &seconds].into_iter().chain(interpreter);
        format!("run {}; end\n", quote_all(words))
    }
}

/// Whether a word is several one-letter options, such as `-ec`.
fn is_cluster(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| c.is_ascii_alphabetic()))
}

/// A command that has the shell remove a staged file if it is still there at the end.
pub(crate) fn note_draft(path: &str) -> String {
    format!("drafts=\"$drafts \"{}", quote(&quote(path)))
}
