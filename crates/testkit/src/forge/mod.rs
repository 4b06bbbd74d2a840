//! A private repository on a forge, and the people who work in it: on a real Gitea, or on a strict
//! fake of GitHub or GitLab.

mod clone;
mod courier;
mod fake;
mod gitea;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::clone::WorkingCopy;
use self::courier::Courier;
pub use self::courier::Webhooks;
pub use self::fake::{APP_ID, APP_NAME};
use crate::server::{Answer, Seen, Server};

/// It can write, and on Gitea administer.
pub const BOT: &str = "purlin-bot";
/// Can write, and makes every push.
pub const AUTHOR: &str = "writer";
/// Can write.
pub const REVIEWER: &str = "reviewer";
/// Can only read, and owns the fork.
pub const OUTSIDER: &str = "outsider";
pub const WEBHOOK_SECRET: &str = "the-secret-of-the-webhooks";

/// Paths with their text.
pub type Files<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Right {
    Read,
    Write,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Pending,
    Success,
    Failure,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub state: Check,
    pub description: String,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}

/// What a person does to a pull request.
#[derive(Clone, Copy)]
enum Act<'a> {
    Approve(&'a str),
    RequestChanges(&'a str),
    EditComment(u64, &'a str),
    DeleteComment(u64),
    Retarget(&'a str),
    Retitle(&'a str),
    Label(&'a [&'a str]),
    RunPipeline,
    Close,
    Reopen,
    Merge(&'a str),
}

/// What one kind of forge can be set to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// GitHub lets the bot dismiss no review.
    NoDismissals,
    /// GitHub has revoked the App's tokens so far.
    RevokedAppTokens,
    /// GitLab's pipelines test the result of the merge.
    MergedResults,
    /// GitLab lists the statuses of all of a commit's pipelines, as before version 17.8.
    UnfilteredStatuses,
    /// GitLab cannot lock the pipeline to add a status.
    BusyPipeline,
    /// GitLab refuses every status, as when a pipeline has all the jobs that it may have.
    FullPipeline,
    /// GitLab's members await an owner's approval.
    AwaitingMembers,
    /// The authors of GitLab's merge requests have chosen to squash.
    Squashing,
    /// A rule of Gitea's protection of `main`, by its name in the API.
    Protection(&'static str),
}

/// What differs between the real forge and the fakes.
trait Host: Send + Sync {
    /// Answers the API and git.
    fn serve(&self, request: &Seen) -> Answer;
    fn repo(&self) -> &str;
    fn password(&self, user: &str) -> String;
    fn set_right(&self, user: &str, right: Right);
    fn add_to_team(&self, team: &str, user: &str);
    fn protect(&self, approvals: usize, statuses: &[&str]);
    fn turn_on(&self, setting: Setting);
    fn rename(&self, path: &str);
    /// Gives the fork's path.
    fn fork(&self) -> String;
    fn open(&self, user: &str, head_repo: &str, branch: &str, title: &str) -> u64;
    fn comment(&self, number: u64, user: &str, body: &str) -> u64;
    fn act(&self, number: u64, act: Act);
    /// With the head.
    fn state(&self, number: u64) -> (PullState, String);
    fn comments(&self, number: u64) -> Vec<Comment>;
    fn statuses(&self, commit: &str) -> BTreeMap<String, Status>;
    fn set_status(&self, commit: &str, name: &str, state: Check);
    fn take_complaints(&self) -> Vec<String>;
}

/// A test fails when it is dropped with complaints that were not taken.
pub struct Forge {
    pub kind: Kind,
    host: Arc<dyn Host>,
    front: Server,
    courier: Arc<Courier>,
    copy: Mutex<WorkingCopy>,
    outage: Arc<Mutex<Option<(Instant, u16)>>>,
}

impl Forge {
    /// Its branch `main` has `files`. `None` if the test should be skipped.
    pub fn start(kind: Kind, files: Files) -> Option<Self> {
        let (front, courier) = (Server::plain(), Courier::start());
        let host: Arc<dyn Host> = match kind {
            Kind::Gitea => Arc::new(gitea::Repository::create(courier.clone())?),
            _ => Arc::new(fake::Fake::new(kind, front.url(""), courier.clone())),
        };
        let outage: Arc<Mutex<Option<(Instant, u16)>>> = Arc::default();
        let (behind, current) = (host.clone(), outage.clone());
        front.handle("/", move |request| {
            let outage = current.lock().unwrap().filter(|_| request.path.starts_with("/api/"));
            let left = |(end, status): (Instant, u16)| {
                Some((end.checked_duration_since(Instant::now())?, status))
            };
            Some(match outage.and_then(left) {
                Some((_, 502)) => Answer::status(502),
                Some((left, status)) => {
                    Answer::status(status).header("Retry-After", &(left.as_secs() + 1).to_string())
                }
                None => behind.serve(request),
            })
        });
        let forge = Self { kind, host, front, courier, copy: Mutex::default(), outage };
        forge.push("main", files);
        Some(forge)
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.front.url("")
    }

    /// `acme/NAME`.
    pub fn repo(&self) -> &str {
        self.host.repo()
    }

    /// Without credentials.
    pub fn clone_url(&self) -> String {
        self.front.url(&format!("/{}.git", self.repo()))
    }

    pub fn token(&self) -> String {
        self.host.password(BOT)
    }

    /// The private key of GitHub's App, as PEM. `None` if the test should be skipped.
    pub fn app_key(&self) -> Option<&'static str> {
        fake::app_key()
    }

    /// The variables with which Atlantis would serve this repository.
    pub fn env(&self) -> Vec<(String, String)> {
        let (prefix, address) = match self.kind {
            Kind::GitHub => ("GH", "HOSTNAME"),
            Kind::GitLab => ("GITLAB", "HOSTNAME"),
            Kind::Gitea => ("GITEA", "BASE_URL"),
        };
        let own = [
            (address, self.url()),
            ("USER", BOT.into()),
            ("TOKEN", self.token()),
            ("WEBHOOK_SECRET", WEBHOOK_SECRET.into()),
        ];
        let allowlist = ("ATLANTIS_REPO_ALLOWLIST".into(), "127.0.0.1*/acme/*".into());
        let own = own.map(|(name, value)| (format!("ATLANTIS_{prefix}_{name}"), value));
        own.into_iter().chain([allowlist]).collect()
    }

    /// Webhooks go to `/events` on this port of loopback.
    pub fn send_webhooks_to(&self, port: u16) {
        self.courier.aim(port);
    }

    /// Gitea sends its webhooks a moment after the act, and the setting of that moment counts.
    pub fn set_webhooks(&self, webhooks: Webhooks) {
        self.courier.set(webhooks);
    }

    /// Every webhook so far, whether or not it arrived.
    pub fn webhooks(&self) -> Vec<Seen> {
        self.courier.history()
    }

    /// The API refuses every call for so long, with `Retry-After`.
    pub fn rate_limit(&self, time: Duration) {
        let status = if self.kind == Kind::GitHub { 403 } else { 429 };
        *self.outage.lock().unwrap() = Some((Instant::now() + time, status));
    }

    /// The API answers 502 for so long.
    pub fn break_down(&self, time: Duration) {
        *self.outage.lock().unwrap() = Some((Instant::now() + time, 502));
    }

    /// What the API and git were asked, but for the API calls of this type's own methods.
    pub fn requests(&self) -> Vec<Seen> {
        self.front.requests()
    }

    /// The calls that broke a fake's documented rules.
    pub fn take_complaints(&self) -> Vec<String> {
        self.host.take_complaints()
    }

    pub fn set_right(&self, user: &str, right: Right) {
        self.host.set_right(user, right);
    }

    /// A team of `acme`, or a group of GitLab's.
    pub fn add_to_team(&self, team: &str, user: &str) {
        self.host.add_to_team(team, user);
    }

    /// What a merge into `main` needs. On GitLab, naming any status requires them all.
    pub fn protect(&self, approvals: usize, statuses: &[&str]) {
        self.host.protect(approvals, statuses);
    }

    pub fn turn_on(&self, setting: Setting) {
        self.host.turn_on(setting);
    }

    pub fn refuse_dismissals(&self) {
        self.turn_on(Setting::NoDismissals);
    }

    /// Once, to another `acme/NAME`, which [`Self::repo`] then gives. The old name redirects.
    pub fn rename(&self, path: &str) {
        self.host.rename(path);
    }

    /// Commits to `branch`, which starts from `main` if it is new, and gives the commit.
    pub fn push(&self, branch: &str, files: Files) -> String {
        self.commit(self.repo(), branch, files, &[])
    }

    /// Like [`Self::push`], but removes files and folders.
    pub fn remove(&self, branch: &str, paths: &[&str]) -> String {
        self.commit(self.repo(), branch, &[], paths)
    }

    /// Replaces `branch` with one commit on top of `main`.
    pub fn force_push(&self, branch: &str, files: Files) -> String {
        self.copy.lock().unwrap().push(&self.remote(self.repo()), "main", branch, files, &[])
    }

    /// `None` if there is no such branch.
    pub fn tip(&self, branch: &str) -> Option<String> {
        self.copy.lock().unwrap().tip(&self.remote(self.repo()), branch)
    }

    pub fn read(&self, branch: &str, path: &str) -> String {
        self.copy.lock().unwrap().read(&self.remote(self.repo()), branch, path)
    }

    /// Pushes `files` to `branch`, and opens a pull request into `main` with the branch as its title.
    pub fn open(&self, branch: &str, files: Files) -> Pull<'_> {
        self.push(branch, files);
        self.open_branch(branch, branch)
    }

    /// For a branch that exists. A title that starts with `Draft:` makes a draft.
    pub fn open_branch(&self, branch: &str, title: &str) -> Pull<'_> {
        self.open_from(AUTHOR, self.repo().to_owned(), branch, title)
    }

    pub fn open_from_fork(&self, branch: &str, files: Files) -> Pull<'_> {
        let fork = self.host.fork();
        self.commit(&fork, branch, files, &[]);
        self.open_from(OUTSIDER, fork, branch, branch)
    }

    /// The latest of each name.
    pub fn statuses(&self, commit: &str) -> BTreeMap<String, Status> {
        self.host.statuses(commit)
    }

    /// As another service would.
    pub fn set_status(&self, commit: &str, name: &str, state: Check) {
        self.host.set_status(commit, name, state);
    }

    fn open_from(&self, user: &str, head_repo: String, branch: &str, title: &str) -> Pull<'_> {
        let number = self.host.open(user, &head_repo, branch, title);
        Pull { number, branch: branch.to_owned(), head_repo, forge: self }
    }

    fn commit(&self, repo: &str, branch: &str, files: Files, removed: &[&str]) -> String {
        let (copy, remote) = (self.copy.lock().unwrap(), self.remote(repo));
        let start = if copy.tip(&remote, branch).is_some() { branch } else { "main" };
        copy.push(&remote, start, branch, files, removed)
    }

    fn remote(&self, repo: &str) -> String {
        let user = if repo.starts_with(OUTSIDER) { OUTSIDER } else { AUTHOR };
        format!("http://{user}:{}@{}/{repo}.git", self.host.password(user), self.front.host())
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        let complaints = self.take_complaints().join("\n");
        if std::thread::panicking() {
            eprintln!("{complaints}");
        } else {
            assert!(complaints.is_empty(), "{:?} was misused:\n{complaints}", self.kind);
        }
    }
}

pub struct Pull<'a> {
    pub number: u64,
    pub branch: String,
    head_repo: String,
    forge: &'a Forge,
}

impl Pull<'_> {
    /// Gives the commit, once the forge shows it as the head.
    pub fn push(&self, files: Files) -> String {
        let commit = self.forge.commit(&self.head_repo, &self.branch, files, &[]);
        eventually("the pull request's new head", || (self.head() == commit).then_some(()));
        commit
    }

    /// Gives its ID.
    pub fn comment(&self, user: &str, body: &str) -> u64 {
        self.forge.host.comment(self.number, user, body)
    }

    pub fn edit_comment(&self, id: u64, body: &str) {
        self.act(Act::EditComment(id, body));
    }

    pub fn delete_comment(&self, id: u64) {
        self.act(Act::DeleteComment(id));
    }

    /// The current head.
    pub fn approve(&self, user: &str) {
        self.act(Act::Approve(user));
    }

    pub fn request_changes(&self, user: &str) {
        self.act(Act::RequestChanges(user));
    }

    pub fn retarget(&self, base: &str) {
        self.act(Act::Retarget(base));
    }

    /// It is a draft while its title starts with `Draft:`.
    pub fn retitle(&self, title: &str) {
        self.act(Act::Retitle(title));
    }

    /// Only on the fakes.
    pub fn set_labels(&self, labels: &[&str]) {
        self.act(Act::Label(labels));
    }

    /// Only on GitLab. The head gets a new pipeline, whose one job `tests` has passed.
    pub fn run_pipeline(&self) {
        self.act(Act::RunPipeline);
    }

    pub fn close(&self) {
        self.act(Act::Close);
    }

    pub fn reopen(&self) {
        self.act(Act::Reopen);
    }

    /// By hand, keeping the branch.
    pub fn merge(&self) {
        self.merge_as(AUTHOR);
    }

    pub fn merge_as(&self, user: &str) {
        self.act(Act::Merge(user));
    }

    pub fn state(&self) -> PullState {
        self.forge.host.state(self.number).0
    }

    pub fn head(&self) -> String {
        self.forge.host.state(self.number).1
    }

    /// Oldest first.
    pub fn comments(&self) -> Vec<Comment> {
        self.forge.host.comments(self.number)
    }

    /// Those of the head.
    pub fn statuses(&self) -> BTreeMap<String, Status> {
        self.forge.statuses(&self.head())
    }

    fn act(&self, act: Act) {
        self.forge.host.act(self.number, act);
    }
}

fn eventually<T>(what: &str, mut get: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = get() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
