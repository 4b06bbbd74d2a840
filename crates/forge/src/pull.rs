//! Pull requests, in the terms that all forges share.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct PullId {
    /// `acme/infra`. GitLab's can have more parts.
    pub repo: String,
    pub number: u64,
}

impl fmt::Display for PullId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Pull {
    pub id: PullId,
    /// Of the base repository. It outlasts a change of name or owner.
    pub repo_id: Option<u64>,
    pub state: PullState,
    pub is_draft: bool,
    pub title: String,
    pub author: String,
    pub labels: Vec<String>,
    /// Its page.
    pub url: String,
    /// Of the base repository, over HTTP, on the forge's configured address.
    pub clone_url: String,
    /// Its tip is for git to tell: what the forges report lags behind.
    pub base_branch: String,
    pub head_branch: String,
    pub head_commit: String,
    /// Where the base repository keeps the head, a fork's too: `refs/pull/1/head`. Just after a
    /// push it can lag behind `head_commit`.
    pub head_ref: String,
    /// `None` for a fork that is gone, or hidden from the bot.
    pub head_repo: Option<String>,
    pub is_fork: bool,
    /// What the base branch became, once merged.
    pub merge_commit: Option<String>,
    #[serde(default)]
    pub merged_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

/// Enough to tell whether a pull request is worth reading again.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenPull {
    pub number: u64,
    pub head_commit: String,
    pub base_branch: String,
    /// A comment moves it too, but it may count only whole seconds, and on GitLab whole minutes.
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Comment {
    /// A later comment has a greater one.
    pub id: u64,
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
    /// Then the words may not be its author's.
    pub is_edited: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub author: String,
    /// `None` if the forge cannot tell.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mergeable {
    Yes,
    /// Why, as a clause: `it has conflicts`.
    No(String),
    /// The forge is still working it out.
    Unknown,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Status {
    pub name: String,
    pub state: StatusState,
    pub description: String,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    Merge,
    Rebase,
    Squash,
}
