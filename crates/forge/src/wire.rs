//! The documents that GitHub and Gitea, which copies its API, have in common.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::endpoint::clone_url;
use crate::{Approval, Comment, OpenPull, Pull, PullId, PullState, Status, StatusState};

#[derive(Deserialize)]
pub(crate) struct Id {
    pub id: u64,
}

#[derive(Deserialize)]
pub(crate) struct User {
    pub login: String,
}

/// A deleted account is null.
fn login(user: Option<User>) -> String {
    user.map_or_else(|| "ghost".into(), |user| user.login)
}

#[derive(Deserialize)]
pub(crate) struct Permission {
    permission: String,
}

impl Permission {
    /// GitHub reports its finer roles as one of these too.
    pub(crate) fn can_write(self) -> bool {
        matches!(&*self.permission, "write" | "admin" | "owner")
    }
}

#[derive(Deserialize)]
pub(crate) struct Repository {
    id: Option<u64>,
    pub full_name: String,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    number: u64,
    state: String,
    #[serde(default)]
    pub draft: bool,
    #[serde(default)]
    merged: bool,
    /// Null while GitHub works it out.
    pub mergeable: Option<bool>,
    /// GitHub's.
    pub mergeable_state: Option<String>,
    /// Gitea's.
    pub merge_base: Option<String>,
    merge_commit_sha: Option<String>,
    merged_by: Option<User>,
    title: String,
    user: Option<User>,
    labels: Option<Vec<Label>>,
    html_url: String,
    updated_at: Timestamp,
    base: Side,
    pub head: Side,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
pub(crate) struct Side {
    #[serde(rename = "ref")]
    branch: String,
    label: Option<String>,
    pub sha: String,
    repo: Option<Repository>,
}

impl PullRequest {
    pub(crate) fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub(crate) fn into_pull(self, id: &PullId, site: &url::Url) -> Pull {
        let Self { base, head, .. } = self;
        let head_ref = format!("refs/pull/{}/head", id.number);
        // Gitea's AGit flow, which any reader can use, has no branch.
        let is_agit = head.label.as_deref() == Some("");
        let repo_id = base.repo.as_ref().and_then(|it| it.id);
        let [base_repo, head_repo] = [base.repo, head.repo].map(|it| it.map(|it| it.full_name));
        let repo = base_repo.clone().unwrap_or_else(|| id.repo.clone());
        Pull {
            clone_url: clone_url(site, &repo),
            id: PullId { repo, number: id.number },
            repo_id,
            state: match &*self.state {
                _ if self.merged => PullState::Merged,
                "open" => PullState::Open,
                _ => PullState::Closed,
            },
            is_draft: self.draft,
            title: self.title,
            author: login(self.user),
            labels: self.labels.into_iter().flatten().map(|label| label.name).collect(),
            url: self.html_url,
            base_branch: base.branch,
            // Once the branch is gone, Gitea keeps its name only in the label.
            head_branch: head.label.filter(|_| head.branch == head_ref).unwrap_or(head.branch),
            head_commit: head.sha,
            head_ref,
            is_fork: is_agit || head_repo.is_none() || head_repo != base_repo,
            head_repo,
            // Until then it is GitHub's trial merge.
            merge_commit: self.merge_commit_sha.filter(|_| self.merged),
            merged_by: self.merged_by.map(|user| user.login),
        }
    }
}

impl From<PullRequest> for OpenPull {
    fn from(PullRequest { number, head, base, updated_at, .. }: PullRequest) -> Self {
        Self { number, head_commit: head.sha, base_branch: base.branch, updated_at }
    }
}

#[derive(Deserialize)]
pub(crate) struct IssueComment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl From<IssueComment> for Comment {
    fn from(IssueComment { id, user, body, created_at, updated_at }: IssueComment) -> Self {
        let (author, body) = (login(user), body.unwrap_or_default());
        Self { id, author, body, created_at, is_edited: is_edited(created_at, updated_at) }
    }
}

/// The two times of a new comment can differ by a moment.
pub(crate) fn is_edited(created_at: Timestamp, updated_at: Timestamp) -> bool {
    updated_at.duration_since(created_at) >= SignedDuration::from_secs(1)
}

#[derive(Deserialize)]
pub(crate) struct Review {
    pub id: u64,
    user: Option<User>,
    state: String,
    commit_id: Option<String>,
    /// Gitea's. On GitHub it is a state.
    #[serde(default)]
    dismissed: bool,
    /// Whether Gitea's branch protection counts it.
    #[serde(default)]
    pub official: bool,
    /// Gitea's: the changes have since become others.
    #[serde(default)]
    pub stale: bool,
}

impl Review {
    pub(crate) fn is_approval(&self) -> bool {
        self.is("APPROVED")
    }

    pub(crate) fn is(&self, state: &str) -> bool {
        self.state == state && !self.dismissed
    }

    /// The approvals that are their authors' last verdicts. `reviews` come oldest first.
    pub(crate) fn standing(reviews: Vec<Self>) -> impl Iterator<Item = Self> {
        const VERDICTS: [&str; 4] =
            ["APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED"];
        let mut last = BTreeMap::new();
        for review in reviews.into_iter().filter(|review| VERDICTS.contains(&&*review.state)) {
            if let Some(user) = &review.user {
                last.insert(user.login.clone(), review);
            }
        }
        last.into_values().filter(Self::is_approval)
    }
}

impl From<Review> for Approval {
    fn from(review: Review) -> Self {
        Self { author: login(review.user), commit: review.commit_id.filter(|it| !it.is_empty()) }
    }
}

/// A commit's status, as all three forges have it, or one of GitHub's check runs.
#[derive(Deserialize)]
pub(crate) struct Outcome {
    id: u64,
    #[serde(alias = "context")]
    name: String,
    /// A check run has none until it ends.
    #[serde(alias = "conclusion")]
    state: Option<String>,
    status: Option<String>,
    description: Option<String>,
    target_url: Option<String>,
    /// GitLab's.
    #[serde(default)]
    pub allow_failure: bool,
    /// GitLab's, but for older versions.
    pub pipeline_id: Option<u64>,
    pub created_at: Option<Timestamp>,
}

impl Outcome {
    /// The last of each name.
    pub(crate) fn latest(mut all: Vec<Self>) -> impl Iterator<Item = Self> {
        all.sort_by_key(|it| it.id);
        let mut last = BTreeMap::new();
        last.extend(all.into_iter().map(|it| (it.name.clone(), it)));
        last.into_values()
    }
}

impl From<Outcome> for Status {
    fn from(Outcome { name, state, status, description, target_url, .. }: Outcome) -> Self {
        let state = match &*state.or(status).unwrap_or_default() {
            "success" | "neutral" | "skipped" => StatusState::Success,
            "failure" | "failed" | "error" | "warning" | "canceled" | "cancelled" | "timed_out" => {
                StatusState::Failure
            }
            _ => StatusState::Pending,
        };
        let url = target_url.filter(|url| !url.is_empty());
        Self { name, state, description: description.unwrap_or_default(), url }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_that_is_no_branch_counts_as_a_fork() {
        let pull = |label: &str| {
            let repo = serde_json::json!({"id": 7, "full_name": "acme/infra"});
            let side = serde_json::json!({"ref": "main", "label": label, "sha": "0", "repo": repo});
            let request = serde_json::json!({
                "number": 1, "state": "open", "title": "", "html_url": "",
                "updated_at": "2027-01-01T00:00:00Z", "base": side, "head": side,
            });
            let id = PullId { repo: "acme/infra".into(), number: 1 };
            let request: PullRequest = serde_json::from_value(request).unwrap();
            request.into_pull(&id, &"https://forge.example".parse().unwrap())
        };
        assert!(pull("").is_fork);
        assert_eq!((pull("topic").is_fork, pull("topic").repo_id), (false, Some(7)));
    }
}
