//! What a worker gives to a pull request's run, and what it gets back.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use purlin_api::Secret;
use purlin_atlantis::{
    Command, HookTime, LockMode, Planning, ProjectSummary, PullFacts, RepoRules, Requirement,
};
use serde::{Deserialize, Serialize};

use crate::Refusal;

/// One command on one pull request.
pub struct Job {
    /// Letters, digits and dashes, and the same in every run of the pull request. It names the
    /// folder, and the holder of remote states' locks.
    pub pull_id: String,
    pub brief: Brief,
    pub tree: Tree,
}

/// All of a job that the confined process is told.
#[derive(Clone, Deserialize, Serialize)]
pub struct Brief {
    pub work: Work,
    /// As it was typed. For an autoplan, a bare `plan`.
    pub command: Command,
    pub facts: PullFacts,
    pub rules: RepoRules,
    pub planning: Planning,
    /// The projects that have a result for this head. Empty for a plan that starts afresh.
    pub earlier: Vec<Earlier>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub enum Work {
    /// Plans what has changed, as far as `autoplan` is enabled.
    Autoplan,
    /// The command's `plan`, `import`, `state rm` or `version`, in the projects that it names.
    Command,
    /// Plans these projects once more, since work remains in them.
    Replan(Vec<String>),
    /// Applies these projects' plans, which the stored tree holds.
    Apply(Vec<String>),
    /// After these projects' apply was cut off: frees their remote locks and replays their
    /// journals. It runs only `env` steps, and its outcome has no projects.
    Recover(Vec<String>),
}

/// A project that another run of the pull request has planned.
#[derive(Clone, Deserialize, Serialize)]
pub struct Earlier {
    pub name: String,
    pub dir: String,
    pub workspace: String,
    /// Those of the command that planned it, for when it is planned again along with another.
    pub extra_args: Vec<String>,
    /// It is neither applied nor without changes, so nothing that needs it is applied before it.
    pub is_pending: bool,
}

pub enum Tree {
    Git(Remote),
    /// [`Outcome::stored`] of an earlier run.
    Stored(Bytes),
}

/// Where a pull request's commits are. Only the checkout's process is told.
#[derive(Clone, Deserialize, Serialize)]
pub struct Remote {
    /// Of the base repository, without credentials.
    pub url: String,
    /// A user, and a password or token.
    pub login: Option<(String, Secret)>,
    /// Such as `refs/pull/1/head`.
    pub head_ref: String,
    pub head_commit: String,
    /// Its tip is asked of the remote.
    pub base_branch: String,
}

/// What opens a forge's repositories. Only the process that fetches modules is told.
pub struct ForgeLogin {
    /// What their URLs start with, such as `https://github.com`.
    pub site: String,
    pub user: String,
    pub password: Secret,
}

/// Like [`crate::Ledger`], for a run with many states.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Whole lines, with secrets masked. It does not wait.
    fn log(&self, text: &str);

    /// It does not wait.
    fn progress(&self, event: Progress);

    /// Fails unless the run is still this worker's.
    async fn confirm(&self) -> Result<(), Refusal>;

    /// Grants all or none, and denies a state that an environment owns. It comes once, before
    /// anything is planned or written, and again only if a custom step opens some other state.
    async fn claim(&self, claims: &[Claim]) -> Result<Grant, Refusal>;

    /// Comes before each fetch of modules, since a token may be short-lived.
    async fn login_for_modules(&self) -> Result<Option<ForgeLogin>, Refusal> {
        Ok(None)
    }

    /// The [`Project::status_id`] of each project that has a status on the head, from whatever run.
    async fn status_ids(&self) -> Result<Vec<String>, Refusal> {
        Ok(Vec::new())
    }

    /// A state that the server keeps for this repository. It need not have been claimed.
    async fn read_state(&self, state: &StateKey) -> Result<Option<Bytes>, Refusal>;

    /// This and the rest come only for a state that the run holds. A remote state is written here
    /// only if its backend refused an apply's result.
    async fn write_state(&self, state: &StateKey, bytes: Bytes) -> Result<(), Refusal>;

    /// By name, each with its parts joined. They outlast pull requests. A run can name any remote
    /// state, so it must get only those that its own repository's runs have written.
    async fn journals(&self, state: &StateKey) -> Result<BTreeMap<String, Bytes>, Refusal>;

    async fn append_journal(
        &self,
        state: &StateKey,
        name: &str,
        part: Bytes,
    ) -> Result<(), Refusal>;

    async fn remove_journal(&self, state: &StateKey, name: &str) -> Result<(), Refusal>;
}

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum StateKey {
    /// The server keeps it. This is where in the repository the local backend would, such as
    /// `network/terraform.tfstate`.
    Kept(String),
    /// As in [`crate::FoundState::remote`].
    Remote(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Claim {
    pub state: StateKey,
    pub project: String,
    pub dir: String,
    pub workspace: String,
    pub hold: Hold,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Hold {
    /// A plan without a lock. It writes nothing, and no other pull request is in its way.
    None,
    /// Until this run ends: a write where `repo_locks` is disabled.
    Run,
    /// Until the pull request is closed or unlocked.
    Pull,
}

pub enum Grant {
    Granted,
    /// With a sentence that names the holder.
    Busy(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Progress {
    /// Comes once, before the claim, with every project as `Running`.
    Selected(Vec<Project>),
    /// As it will be in the outcome.
    Ended(Box<Project>),
    /// As a hook starts, and as it ends.
    Hook(HookRun),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HookRun {
    pub time: HookTime,
    pub description: String,
    /// `None` while it runs.
    pub has_succeeded: Option<bool>,
    /// What it wrote to `OUTPUT_STATUS_FILE`.
    pub status: String,
}

/// All text in it is masked.
pub struct Outcome {
    pub end: End,
    /// If the tree came from git.
    pub commits: Option<Commits>,
    /// Those that were selected, each after those that it needs. Whatever the end, none is
    /// `Running`, except that all are `Waiting` if the run is [`End::Busy`].
    pub projects: Vec<Project>,
    /// The tree as planning left it, with the plans. It holds secrets.
    pub stored: Option<Bytes>,
    /// By project: what `show -json` gives, with sensitive values. It is for policies alone. A
    /// workflow that leaves no plan in `PLANFILE` has none.
    pub json: BTreeMap<String, Bytes>,
    pub automerge: bool,
    /// After a plan that a push or a comment asked for.
    pub reach: Option<Reach>,
    /// Warnings for the summary.
    pub notes: Vec<String>,
    /// Operations of this run, or of one that it recovered, that have no recorded result.
    pub in_doubt: Vec<String>,
}

/// How far a pull request's changes go, whatever a plan took in.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Reach {
    /// After a plan of named projects: all those that an autoplan would have taken.
    pub awaited: Option<Vec<String>>,
    /// The [`Project::status_id`] of each project that not even a bare `plan` would take, and those
    /// of [`Ledger::status_ids`] that no comment could plan any more.
    pub unaffected: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum End {
    /// Each project has its own result, which may be a failure.
    Done,
    /// The claim was not granted, and nothing was run.
    Busy(String),
    /// The whole command, for this reason: a conflict, say, or a mistake in `atlantis.yaml`.
    Failed(String),
    /// By [`crate::Stop`].
    Stopped,
    TimedOut,
    /// The runner failed, or the child died. An apply that ends so needs [`Work::Recover`].
    Broken(String),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Commits {
    pub head: String,
    /// The base branch's tip, as it was fetched.
    pub base: String,
    /// The tree lacks something of that tip, which it never does under the `merge` strategy.
    pub has_diverged: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Project {
    /// Its name and result, without a link. A successful `import` or `state rm` is `Discarded`,
    /// since earlier plans are stale then, and `version` is `NoChanges`.
    pub summary: ProjectSummary,
    pub status_id: String,
    pub dir: String,
    pub workspace: String,
    pub state: StateKey,
    /// Projects of several runs are applied in the order of this.
    pub order: usize,
    pub needs: Vec<String>,
    /// For [`Earlier::extra_args`].
    pub extra_args: Vec<String>,
    /// Its folder is deleted, and this is the plan of its destroy. Only `apply -p` applies it.
    pub is_deleted: bool,
    pub apply_requirements: Vec<Requirement>,
    pub locks: LockMode,
    pub delete_source_branch_on_merge: bool,
}
