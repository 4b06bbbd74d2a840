//! The JSON in the rows of pull requests and their jobs.
//!
//! Invariant: a field that is added has a default, and none is renamed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use purlin_api::{self as api, Status};
use purlin_atlantis::{Command, MergeMethod, ProjectState, Requirement, Review, Verb};
use purlin_forge::{self as forge, Comment, Kind, Pull, PullId, PullState};
use purlin_runner::pull::{self, Commits, HookRun, StateKey, Work};
use serde::{Deserialize, Serialize};

use crate::pulls::ID_PREFIX;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Record {
    pub id: String,
    pub forge: Kind,
    pub key: PullId,
    /// As the forge last showed it.
    pub pull: Option<Pull>,
    /// When that reading began.
    pub read_at: Timestamp,
    /// It is merged, and is still to be applied.
    pub awaits_apply: bool,
    pub inbox: Inbox,
    pub round: Round,
    pub jobs: u64,
    /// The jobs whose trees are stored.
    pub trees: BTreeSet<String>,
    /// The projects that it has changed. Every later plan of everything takes them in.
    pub written: BTreeSet<String>,
    pub posted: Posted,
    /// The status of each environment of its own, by template.
    pub environments: BTreeMap<String, forge::Status>,
    #[serde(default)]
    pub clearance: Clearance,
    /// Its IDs from before its repository was renamed.
    #[serde(default)]
    pub former_ids: Vec<String>,
}

/// What requirements went by at the last look, on a server that applies after the merge.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Clearance {
    pub reviews: Vec<Review>,
    pub base_tip: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Inbox {
    /// From webhooks, and not yet answered.
    pub letters: Vec<Letter>,
    /// The IDs of the comments that have had their effect.
    pub answered: BTreeSet<u64>,
    /// How often someone without the right to command has been told so.
    pub refusals: u32,
    /// The next look is to ask for all comments, in case a webhook was lost.
    pub wants_listing: bool,
    pub listed_at: Option<Timestamp>,
    /// When the pull request had last changed, by the forge, at the poll that asked for that.
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Letter {
    pub comment: Comment,
    /// It was written no later than this.
    pub asked_at: Timestamp,
}

/// What has come of one head on one base branch. A push, a retarget or a reopening begins another.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Round {
    pub number: u64,
    pub is_autoplanned: bool,
    /// In the order in which they are applied.
    pub projects: Vec<Project>,
    /// The pull request may affect more projects than these.
    pub is_partial: bool,
    /// Those that it is known to.
    #[serde(default)]
    pub unplanned: Vec<String>,
    /// Those that it is known not to, as statuses name them.
    #[serde(default)]
    pub unaffected: Vec<String>,
    /// The last plan or apply that began.
    pub last: Option<Last>,
    /// Why that failed as a whole.
    pub problem: Option<String>,
    pub notes: Vec<String>,
    pub hooks: Vec<HookRun>,
    /// The end of its log, if it had `--verbose`.
    #[serde(default)]
    pub log: Option<String>,
    /// There were policies when it was planned.
    pub is_judged: bool,
    /// Approvals are to be discarded, and the forge has not yet done so.
    pub owes_dismissal: bool,
    pub automerge: bool,
    /// An apply asked for this, which happens if its work ends with everything applied.
    pub merge: Option<Merge>,
    /// What met a lock, and is run again when its turn comes.
    pub waiting: Vec<Request>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Last {
    pub job: String,
    pub verb: Verb,
    pub is_autoplan: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Merge {
    pub method: Option<MergeMethod>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Project {
    pub ran: pull::Project,
    /// The job that gave it its state.
    pub job: String,
    /// The verb of that job.
    pub verb: Verb,
    /// One that can still be applied.
    pub plan: Option<Plan>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Plan {
    /// Whose tree holds it.
    pub job: String,
    pub at: Timestamp,
    pub commits: Commits,
}

/// What the outbox has been given, so that only changes are written.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Posted {
    /// Those of the head, by name.
    pub statuses: BTreeMap<String, forge::Status>,
    /// They include those that the forge had already, from whatever pull request.
    #[serde(default)]
    pub is_recalled: bool,
    pub summary_hash: Option<String>,
    pub summary_comment: Option<u64>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Request {
    /// An apply's is `Work::Command`, since its projects are chosen when it begins.
    pub work: Work,
    pub command: Command,
    pub by: String,
    /// No comment asked for it, so nobody's teams have been checked.
    #[serde(default)]
    pub is_by_merge: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Job {
    pub shown: api::Job,
    pub request: Request,
    pub round: u64,
    pub asked_at: Timestamp,
    pub phase: Phase,
    /// What remains of an apply, once it has chosen its projects. The first is the one that runs.
    pub batches: VecDeque<Batch>,
    /// How many workers have been lost in this phase.
    pub losses: u32,
    /// How often it has waited for the forge to tell whether it would merge.
    pub waits: u32,
    pub not_before: Option<Timestamp>,
}

/// Projects that one run applies, since one job planned them.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Batch {
    pub tree: String,
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// What runs, if anything, can be run again.
    Reading,
    Writing,
    /// The apply was cut off, and its journals are to be put in their states.
    Recovering,
}

impl Record {
    pub(crate) fn new(forge: Kind, key: &PullId) -> Self {
        Self {
            id: Self::id_of(forge, key),
            forge,
            key: key.clone(),
            pull: None,
            read_at: Timestamp::UNIX_EPOCH,
            awaits_apply: false,
            inbox: Inbox::default(),
            round: Round::default(),
            jobs: 0,
            trees: BTreeSet::new(),
            written: BTreeSet::new(),
            posted: Posted::default(),
            environments: BTreeMap::new(),
            clearance: Clearance::default(),
            former_ids: Vec::new(),
        }
    }

    pub(crate) fn id_of(forge: Kind, key: &PullId) -> String {
        let name = format!("{} {key}", forge.as_str()).to_lowercase();
        format!("{ID_PREFIX}{}", digest(&name))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.pull.as_ref().is_some_and(|it| it.state == PullState::Open)
    }

    /// Whether it takes commands, and keeps its locks.
    pub(crate) fn is_live(&self) -> bool {
        self.is_open() || self.awaits_apply
    }

    /// Whether the forge now has it in a repository of another name.
    pub(crate) fn is_renamed(&self, pull: &Pull) -> bool {
        Self::id_of(self.forge, &pull.id) != self.id
    }

    pub(crate) fn head(&self) -> &str {
        self.pull.as_ref().map_or("", |it| &it.head_commit)
    }

    /// Names a state's lock, its journals and, if the server keeps it, its versions.
    pub(crate) fn state_id(&self, state: &StateKey) -> String {
        digest(&match state {
            StateKey::Kept(path) => format!("{}\0{path}", self.repository()),
            StateKey::Remote(location) => format!("\0{location}"),
        })
    }

    /// The same for all pull requests of a repository, whatever it is renamed to.
    pub(crate) fn repository_id(&self) -> String {
        digest(&self.repository())
    }

    fn repository(&self) -> String {
        let id = self.pull.as_ref().and_then(|it| it.repo_id);
        let repo = id.map_or_else(|| self.key.repo.to_lowercase(), |id| id.to_string());
        format!("{}\0{repo}", self.forge.as_str())
    }

    /// Whether a move of its base branch could change its statuses.
    pub(crate) fn minds_its_base(&self) -> bool {
        let minds = |it: &Project| it.ran.apply_requirements.contains(&Requirement::Undiverged);
        self.is_open() && self.round.projects.iter().any(|it| !it.is_done() && minds(it))
    }

    /// Whether a new pipeline, which on GitLab begins without statuses, could let it pass wrongly.
    pub(crate) fn minds_its_pipeline(&self) -> bool {
        let blocks = |it: &forge::Status| it.state != forge::StatusState::Success;
        self.forge == Kind::GitLab && self.is_open() && self.posted.statuses.values().any(blocks)
    }
}

fn digest(text: &str) -> String {
    hex::encode(&blake3::hash(text.as_bytes()).as_bytes()[..16])
}

impl Round {
    /// Whether all that the pull request touches is applied, or needs no apply.
    pub(crate) fn is_done(&self) -> bool {
        self.last.is_some()
            && !self.is_partial
            && self.problem.is_none()
            && self.projects.iter().all(Project::is_done)
    }

    /// Takes the projects that the pull request affects, and marks those that have no result.
    pub(crate) fn expect(&mut self, affected: impl IntoIterator<Item = String>) {
        let mut all = BTreeSet::from_iter(affected.into_iter().chain(self.unplanned.drain(..)));
        all.retain(|name| self.projects.iter().all(|it| it.name() != name));
        (self.is_partial, self.unplanned) = (!all.is_empty(), all.into_iter().collect());
    }

    pub(crate) fn has(&self, state: ProjectState) -> bool {
        self.projects.iter().any(|it| it.state() == state)
    }

    pub(crate) fn names(&self, pick: impl Fn(&Project) -> bool) -> Vec<String> {
        self.projects.iter().filter(|it| pick(it)).map(|it| it.name().to_owned()).collect()
    }
}

impl Project {
    pub(crate) fn name(&self) -> &str {
        &self.ran.summary.name
    }

    pub(crate) fn state(&self) -> ProjectState {
        self.ran.summary.state
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state(), ProjectState::Applied | ProjectState::NoChanges)
    }

    /// Takes away its plan.
    pub(crate) fn end(&mut self, state: ProjectState, reason: &str) {
        (self.ran.summary.state, self.ran.summary.reason) = (state, reason.to_owned());
        self.plan = None;
    }
}

impl Request {
    pub(crate) fn plan(work: Work, by: &str) -> Self {
        Self { work, ..Self::typed(Command::new(Verb::Plan), by) }
    }

    pub(crate) fn typed(command: Command, by: &str) -> Self {
        Self { work: Work::Command, command, by: by.to_owned(), is_by_merge: false }
    }

    /// Whether it plans all that has changed, in place of every earlier plan.
    pub(crate) fn starts_afresh(&self) -> bool {
        self.command.verb == Verb::Plan
            && self.command.target.is_all()
            && !matches!(self.work, Work::Replan(_))
    }
}

impl Job {
    pub(crate) fn id(&self) -> &str {
        &self.shown.id
    }

    pub(crate) fn verb(&self) -> Verb {
        self.request.command.verb
    }

    pub(crate) fn status(&self) -> Status {
        self.shown.status
    }

    pub(crate) fn writes(&self) -> bool {
        matches!(self.verb(), Verb::Apply | Verb::Import | Verb::StateRm)
    }

    /// The projects of the batch that runs.
    pub(crate) fn applying(&self) -> &[String] {
        let batch = self.batches.front().filter(|_| self.phase != Phase::Reading);
        batch.map_or(&[], |it| &it.names)
    }
}
