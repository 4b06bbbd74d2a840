//! GitLab's documents.

use jiff::Timestamp;
use serde::Deserialize;

use crate::wire::{Outcome, is_edited};
use crate::{Comment, OpenPull};

#[derive(Deserialize)]
pub(super) struct User {
    pub username: String,
}

#[derive(Deserialize)]
pub(super) struct MergeRequest {
    iid: u64,
    pub state: String,
    #[serde(default)]
    pub draft: bool,
    pub title: String,
    pub author: User,
    pub labels: Vec<String>,
    pub web_url: String,
    references: References,
    updated_at: Timestamp,
    pub target_branch: String,
    pub target_project_id: u64,
    pub source_branch: String,
    source_project_id: Option<u64>,
    /// Null until its first diff is made.
    pub sha: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub squash_commit_sha: Option<String>,
    /// Its author's choice.
    #[serde(default)]
    pub squash: bool,
    /// Until it is merged, whoever set it to merge by itself.
    pub merge_user: Option<User>,
    #[serde(default)]
    pub detailed_merge_status: String,
    #[serde(default)]
    pub has_conflicts: bool,
    pub blocking_discussions_resolved: Option<bool>,
    /// It stays an earlier commit's until the head has one.
    pub head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct References {
    /// `acme/infra!7`.
    full: String,
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    pub id: u64,
    pub project_id: u64,
    pub sha: String,
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub yaml_errors: Option<String>,
    created_at: Timestamp,
}

impl Pipeline {
    /// Where GitLab does not say, the job at least belongs to no earlier pipeline.
    pub(super) fn has(&self, job: &Outcome) -> bool {
        match job.pipeline_id {
            Some(id) => id == self.id,
            None => job.created_at.is_none_or(|at| at >= self.created_at),
        }
    }
}

impl MergeRequest {
    /// The target project's present path.
    pub(super) fn repo(&self) -> Option<&str> {
        Some(self.references.full.rsplit_once('!')?.0)
    }

    pub(super) fn is_fork(&self) -> bool {
        self.source_project_id != Some(self.target_project_id)
    }

    pub(super) fn fork(&self) -> Option<u64> {
        self.source_project_id.filter(|_| self.is_fork())
    }

    pub(super) fn is_being_checked(&self) -> bool {
        let passing = ["checking", "unchecked", "preparing", "approvals_syncing"];
        passing.contains(&&*self.detailed_merge_status)
    }

    pub(super) fn into_open(self) -> OpenPull {
        OpenPull {
            number: self.iid,
            head_commit: self.sha.unwrap_or_default(),
            base_branch: self.target_branch,
            updated_at: self.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Note {
    id: u64,
    pub author: User,
    pub body: String,
    /// GitLab's own record of an event.
    pub system: bool,
    pub created_at: Timestamp,
    updated_at: Timestamp,
}

impl From<Note> for Comment {
    fn from(Note { id, author, body, created_at, updated_at, .. }: Note) -> Self {
        let is_edited = is_edited(created_at, updated_at);
        Self { id, author: author.username, body, created_at, is_edited }
    }
}

#[derive(Deserialize)]
pub(super) struct Approvals {
    pub approved_by: Vec<Approver>,
    /// Absent from the free edition.
    pub approvals_left: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Approver {
    pub user: User,
    /// Absent from older versions.
    pub approved_at: Option<Timestamp>,
}

/// Each push makes one.
#[derive(Deserialize)]
pub(super) struct Version {
    pub head_commit_sha: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub access_level: u32,
    /// The account's.
    state: String,
    /// Only in the paid editions, where a member may await approval.
    membership_state: Option<String>,
}

impl Member {
    pub(super) fn is_active(&self) -> bool {
        self.state == "active" && self.membership_state.as_deref().is_none_or(|it| it == "active")
    }
}

#[derive(Deserialize)]
pub(super) struct Project {
    pub path_with_namespace: String,
}

#[derive(Deserialize)]
pub(super) struct Branch {
    pub commit: Commit,
}

#[derive(Deserialize)]
pub(super) struct Commit {
    pub id: String,
    pub parent_ids: Option<Vec<String>>,
}
