//! What a fake forge holds, and what acts do to it, whichever API it speaks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::{APP_NAME, github, gitlab};
use crate::forge::{
    AUTHOR, BOT, Check, Courier, Kind, OUTSIDER, PullState, REVIEWER, Right, Setting, Status, clone,
};

/// The repository's first name, which its folder keeps.
pub(super) const REPO: &str = "acme/infra";
pub(super) const FORK: &str = "outsider/infra";
pub(super) const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub(super) fn token_of(user: &str) -> String {
    format!("the-token-of-{}", user.replace(['[', ']'], "-"))
}

pub(super) struct World {
    pub kind: Kind,
    pub url: String,
    /// The repository's present name.
    pub name: String,
    pub settings: Vec<Setting>,
    /// Holds the bare repositories.
    pub root: TempDir,
    pub rights: BTreeMap<String, Right>,
    pub teams: BTreeMap<String, Vec<String>>,
    pub required_approvals: usize,
    pub required_checks: Vec<String>,
    pub pulls: Vec<Request>,
    /// With their commits and names, oldest first.
    pub statuses: Vec<(String, String, Status)>,
    /// GitLab's pipelines that were run by hand: the commit, and how many statuses came before.
    reruns: Vec<(String, usize)>,
    pub complaints: Vec<String>,
    courier: Arc<Courier>,
    /// Tips, by repository and branch.
    branches: BTreeMap<(&'static str, String), String>,
    /// By base and head. `None` for a conflict.
    merged_trees: BTreeMap<(String, String), Option<String>>,
    limited_writes: Vec<Instant>,
    last_id: u64,
    clock: Timestamp,
}

pub(super) struct Request {
    pub number: u64,
    pub state: PullState,
    pub title: String,
    pub author: String,
    pub head_repo: &'static str,
    pub branch: String,
    pub base: String,
    /// Each head that it has had.
    pub versions: Vec<(String, Timestamp)>,
    pub labels: Vec<String>,
    pub merge_commit: Option<String>,
    pub merged_by: Option<String>,
    /// Both forges work out whether it can be merged only once they are asked.
    pub is_checked: bool,
    pub notes: Vec<Note>,
    pub reviews: Vec<Review>,
    pub updated_at: Timestamp,
}

#[derive(Clone)]
pub(super) struct Note {
    pub id: u64,
    pub author: String,
    pub body: String,
    pub is_system: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

pub(super) struct Review {
    pub id: u64,
    pub author: String,
    pub commit: String,
    pub approves: bool,
    pub is_dismissed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    NotOpen,
    Draft,
    PendingCheck,
    FailedCheck,
    Conflict,
    Unapproved,
}

/// What a webhook tells of. Actions have GitHub's names.
pub(super) enum Event<'a> {
    Push { branch: &'a str, after: &'a str },
    Pull(&'a Request, &'static str),
    Review(&'a Request),
    Pipeline(&'a Request),
    Comment(&'a Request, &'a Note, &'static str),
}

impl Request {
    pub(super) fn head(&self) -> &str {
        &self.versions.last().unwrap().0
    }

    pub(super) fn is_draft(&self) -> bool {
        self.title.starts_with("Draft:")
    }

    /// Those whose last word is an approval. A push withdraws none, as by default on GitHub.
    pub(super) fn approvers(&self) -> Vec<&str> {
        let mut last = BTreeMap::new();
        for review in &self.reviews {
            last.insert(&*review.author, review.approves && !review.is_dismissed);
        }
        last.into_iter().filter_map(|(author, approves)| approves.then_some(author)).collect()
    }
}

impl World {
    pub(super) fn new(kind: Kind, url: String, courier: Arc<Courier>) -> Self {
        let root = TempDir::new().unwrap();
        let init = ["init", "--bare", "--template=", "--initial-branch=main", "acme/infra.git"];
        clone::run(root.path(), &init).unwrap();
        let writers = [BOT, APP_NAME, AUTHOR, REVIEWER].map(|user| (user.to_owned(), Right::Write));
        Self {
            kind,
            url,
            name: REPO.into(),
            settings: Vec::new(),
            root,
            rights: writers.into_iter().chain([(OUTSIDER.into(), Right::Read)]).collect(),
            teams: BTreeMap::new(),
            required_approvals: 0,
            required_checks: Vec::new(),
            pulls: Vec::new(),
            statuses: Vec::new(),
            reruns: Vec::new(),
            complaints: Vec::new(),
            courier,
            branches: BTreeMap::new(),
            merged_trees: BTreeMap::new(),
            limited_writes: Vec::new(),
            last_id: 1000,
            clock: Timestamp::UNIX_EPOCH,
        }
    }

    pub(super) fn has(&self, setting: Setting) -> bool {
        self.settings.contains(&setting)
    }

    pub(super) fn user_of(&self, token: &str) -> Option<String> {
        self.rights.keys().find(|user| token_of(user) == token).cloned()
    }

    pub(super) fn right(&self, user: &str) -> Option<Right> {
        self.rights.get(user).copied()
    }

    pub(super) fn can_write(&self, user: &str) -> bool {
        self.right(user) >= Some(Right::Write)
    }

    pub(super) fn tip(&self, branch: &str) -> Option<&str> {
        self.branches.get(&(REPO, branch.to_owned())).map(String::as_str)
    }

    pub(super) fn has_commit(&self, commit: &str) -> bool {
        let mut heads = self.pulls.iter().flat_map(|pull| &pull.versions);
        heads.any(|(head, _)| head == commit) || self.git(REPO, &["cat-file", "-e", commit]).is_ok()
    }

    /// `None` unless `text` is a pull request's number.
    pub(super) fn number(&self, text: &str) -> Option<u64> {
        text.parse().ok().filter(|number| (1..=self.pulls.len() as u64).contains(number))
    }

    pub(super) fn pull(&self, number: u64) -> &Request {
        &self.pulls[number as usize - 1]
    }

    pub(super) fn pull_mut(&mut self, number: u64) -> &mut Request {
        &mut self.pulls[number as usize - 1]
    }

    pub(super) fn latest_statuses(&self, commit: &str) -> BTreeMap<String, Status> {
        let mut latest = BTreeMap::new();
        let current = &self.statuses[self.pipeline_start(commit, usize::MAX)..];
        for (_, name, status) in current.iter().filter(|(it, ..)| it == commit) {
            latest.insert(name.clone(), status.clone());
        }
        latest
    }

    /// Where among all statuses the commit's pipeline begins that was the latest at this place.
    pub(super) fn pipeline_start(&self, commit: &str, place: usize) -> usize {
        self.reruns.iter().rfind(|it| it.0 == commit && it.1 <= place).map_or(0, |it| it.1)
    }

    pub(super) fn run_pipeline(&mut self, number: u64) {
        assert_eq!(self.kind, Kind::GitLab, "only GitLab has pipelines");
        let head = self.pull(number).head().to_owned();
        self.reruns.push((head.clone(), self.statuses.len()));
        let passed =
            Status { state: Check::Success, description: String::new(), url: String::new() };
        self.statuses.push((head, "tests".into(), passed));
        self.announce(&Event::Pipeline(self.pull(number)));
    }

    pub(super) fn missing_approvals(&self, number: u64) -> usize {
        let pull = self.pull(number);
        let given = pull.approvers().into_iter().filter(|user| self.can_write(user)).count();
        if pull.base == "main" { self.required_approvals.saturating_sub(given) } else { 0 }
    }

    /// The first. GitLab's is the only one that it reports.
    pub(super) fn obstacle(&mut self, number: u64) -> Option<Obstacle> {
        let has_conflict = self.merged_tree(number).is_none();
        let pull = self.pull(number);
        let statuses = self.latest_statuses(pull.head());
        let state = |name: &String| statuses.get(name).map_or(Check::Pending, |it| it.state);
        let checks: Vec<_> = match self.kind {
            _ if pull.base != "main" || self.required_checks.is_empty() => Vec::new(),
            Kind::GitLab if !statuses.is_empty() => statuses.keys().map(state).collect(),
            _ => self.required_checks.iter().map(state).collect(),
        };
        let obstacles = [
            (pull.state != PullState::Open, Obstacle::NotOpen),
            (pull.is_draft(), Obstacle::Draft),
            (checks.contains(&Check::Pending), Obstacle::PendingCheck),
            (checks.contains(&Check::Failure), Obstacle::FailedCheck),
            (has_conflict, Obstacle::Conflict),
            (self.missing_approvals(number) > 0, Obstacle::Unapproved),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    pub(super) fn merged_tree(&mut self, number: u64) -> Option<String> {
        let pull = self.pull(number);
        let pair = (self.tip(&pull.base)?.to_owned(), pull.head().to_owned());
        if !self.merged_trees.contains_key(&pair) {
            let tree = self.git(REPO, &["merge-tree", "--write-tree", &pair.0, &pair.1]).ok();
            self.merged_trees.insert(pair.clone(), tree);
        }
        self.merged_trees[&pair].clone()
    }

    /// Counts a write, or gives the seconds until `limits`, each so many in so many seconds, allow it.
    pub(super) fn count_write(&mut self, limits: &[(usize, u64)]) -> Result<(), u64> {
        for &(most, seconds) in limits {
            let oldest = self.limited_writes.iter().rev().nth(most - 1);
            if let Some(left) =
                oldest.and_then(|it| Duration::from_secs(seconds).checked_sub(it.elapsed()))
            {
                return Err(left.as_secs() + 1);
            }
        }
        self.limited_writes.push(Instant::now());
        Ok(())
    }

    pub(super) fn fork(&mut self) {
        let (from, to) = (format!("{REPO}.git"), format!("{FORK}.git"));
        if !self.root.path().join(&to).exists() {
            clone::run(self.root.path(), &["clone", "--bare", &from, &to]).unwrap();
        }
    }

    pub(super) fn open(&mut self, user: &str, head_repo: &str, branch: &str, title: &str) -> u64 {
        let head_repo = if head_repo == FORK { FORK } else { REPO };
        let (number, now) = (self.pulls.len() as u64 + 1, self.now());
        self.pulls.push(Request {
            number,
            state: PullState::Open,
            title: title.into(),
            author: user.into(),
            head_repo,
            branch: branch.into(),
            base: "main".into(),
            versions: Vec::new(),
            labels: Vec::new(),
            merge_commit: None,
            merged_by: None,
            is_checked: false,
            notes: Vec::new(),
            reviews: Vec::new(),
            updated_at: now,
        });
        self.follow_branch(number, "opened");
        number
    }

    pub(super) fn change(
        &mut self,
        number: u64,
        action: &'static str,
        to: impl FnOnce(&mut Request),
    ) {
        let now = self.now();
        let pull = self.pull_mut(number);
        to(pull);
        (pull.updated_at, pull.is_checked) = (now, false);
        self.announce(&Event::Pull(self.pull(number), action));
    }

    pub(super) fn comment(&mut self, number: u64, user: &str, body: &str) -> Note {
        let note = self.add_note(number, user, body, false);
        self.announce(&Event::Comment(self.pull(number), &note, "created"));
        note
    }

    pub(super) fn edit_comment(&mut self, number: u64, id: u64, body: &str) -> Note {
        let now = self.now();
        let note = self.pull_mut(number).notes.iter_mut().find(|note| note.id == id).unwrap();
        // No test waits as long as a person takes to edit.
        note.updated_at = now.max(note.created_at + SignedDuration::from_secs(1));
        note.body = body.into();
        let note = note.clone();
        self.announce(&Event::Comment(self.pull(number), &note, "edited"));
        note
    }

    pub(super) fn review(&mut self, number: u64, user: &str, approves: bool) {
        assert_ne!(user, self.pull(number).author, "nobody reviews their own pull request");
        let record = if approves { "approved this merge request" } else { "requested changes" };
        let id = self.add_note(number, user, record, true).id;
        let pull = self.pull_mut(number);
        let (author, commit) = (user.to_owned(), pull.head().to_owned());
        pull.reviews.push(Review { id, author, commit, approves, is_dismissed: false });
        self.announce(&Event::Review(self.pull(number)));
    }

    /// Gives the new commit.
    pub(super) fn merge(&mut self, number: u64, user: &str, squash: bool) -> String {
        let tree = self.merged_tree(number).unwrap();
        let pull = self.pull(number);
        let mut arguments = vec!["commit-tree", &tree, "-m", &pull.title];
        arguments.extend(["-p", self.tip(&pull.base).unwrap()]);
        if !squash {
            arguments.extend(["-p", pull.head()]);
        }
        let commit = self.git(REPO, &arguments).unwrap();
        self.git(REPO, &["update-ref", &format!("refs/heads/{}", pull.base), &commit]).unwrap();
        self.change(number, "closed", |pull| {
            (pull.state, pull.merge_commit) = (PullState::Merged, Some(commit.clone()));
            pull.merged_by = Some(user.into());
        });
        self.notice_pushes();
        commit
    }

    pub(super) fn delete_branch(&mut self, branch: &str) {
        self.git(REPO, &["update-ref", "-d", &format!("refs/heads/{branch}")]).unwrap();
        self.notice_pushes();
    }

    /// Brings the record of branches and heads up to date with git, with a webhook for each change.
    pub(super) fn notice_pushes(&mut self) {
        let before = std::mem::take(&mut self.branches);
        for repo in [REPO, FORK] {
            if !self.root.path().join(format!("{repo}.git")).exists() {
                continue;
            }
            let format = "--format=%(objectname) %(refname:lstrip=2)";
            let listed = self.git(repo, &["for-each-ref", format, "refs/heads"]).unwrap();
            for (commit, branch) in listed.lines().filter_map(|line| line.split_once(' ')) {
                self.branches.insert((repo, branch.to_owned()), commit.to_owned());
            }
        }
        for number in 1..=self.pulls.len() as u64 {
            self.follow_branch(number, "synchronize");
        }
        let gone = before.keys().filter(|key| !self.branches.contains_key(key));
        let moved = self.branches.iter().filter(|(key, tip)| before.get(key) != Some(tip));
        let changes = gone.map(|key| (key, NO_COMMIT)).chain(moved.map(|(key, tip)| (key, &**tip)));
        for ((_, branch), after) in changes.filter(|((repo, _), _)| *repo == REPO) {
            self.announce(&Event::Push { branch, after });
        }
    }

    fn follow_branch(&mut self, number: u64, action: &'static str) {
        let pull = self.pull(number);
        let Some(tip) = self.branches.get(&(pull.head_repo, pull.branch.clone())).cloned() else {
            return;
        };
        if pull.state != PullState::Open || pull.versions.last().is_some_and(|it| it.0 == tip) {
            return;
        }
        let folder = if self.kind == Kind::GitHub { "pull" } else { "merge-requests" };
        let name = format!("refs/{folder}/{number}/head");
        if pull.head_repo == FORK {
            let branch = format!("refs/heads/{}", pull.branch);
            self.git(REPO, &["fetch", &format!("../../{FORK}.git"), &branch]).unwrap();
        }
        self.git(REPO, &["update-ref", &name, &tip]).unwrap();
        let now = self.now();
        self.change(number, action, |pull| pull.versions.push((tip, now)));
    }

    fn add_note(&mut self, number: u64, user: &str, body: &str, is_system: bool) -> Note {
        self.last_id += 1;
        let (id, now, kind) = (self.last_id, self.now(), self.kind);
        let (author, body) = (user.to_owned(), body.to_owned());
        let note = Note { id, author, body, is_system, created_at: now, updated_at: now };
        let pull = self.pull_mut(number);
        pull.notes.push(note.clone());
        if kind == Kind::GitHub || now.duration_since(pull.updated_at).as_mins() >= 1 {
            pull.updated_at = now;
        }
        note
    }

    /// In whole milliseconds, and never the same twice.
    fn now(&mut self) -> Timestamp {
        let now = Timestamp::now().as_millisecond().max(self.clock.as_millisecond() + 1);
        self.clock = Timestamp::from_millisecond(now).unwrap();
        self.clock
    }

    fn announce(&self, event: &Event) {
        let id = format!("{:032x}", rand::random::<u128>());
        self.courier.post(match self.kind {
            Kind::GitHub => github::webhook(self, event, id),
            _ => gitlab::webhook(self, event, id),
        });
    }

    fn git(&self, repo: &str, arguments: &[&str]) -> Result<String, String> {
        let printed = clone::run(&self.root.path().join(format!("{repo}.git")), arguments)?;
        Ok(printed.trim().to_owned())
    }
}
