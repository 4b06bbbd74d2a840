//! Speaks to GitHub, GitLab, Gitea and Forgejo about pull requests, and reads their webhooks.
//!
//! Invariant: knows nothing of plans, never repeats a write, and sends a token only to its forge.

mod endpoint;
mod error;
mod gitea;
mod github;
mod gitlab;
mod pull;
mod rules;
mod settings;
pub mod webhook;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;

pub use crate::error::{Error, Result};
pub use crate::pull::{
    Approval, Comment, MergeMethod, Mergeable, OpenPull, Pull, PullId, PullState, Status,
    StatusState,
};
pub use crate::settings::{GitCredentials, GitHubLogin, Kind, Limits, Settings};

/// Checks the settings, and sends nothing.
pub fn connect(settings: Settings, client: purlin_net::Client) -> Result<Arc<dyn Forge>> {
    Ok(match settings {
        Settings::GitHub { hostname, login, bypass_apply } => {
            Arc::new(github::GitHub::new(client, &hostname, login, bypass_apply)?)
        }
        Settings::GitLab { hostname, token } => {
            Arc::new(gitlab::GitLab::new(client, &hostname, token)?)
        }
        Settings::Gitea { base_url, token, page_size } => {
            Arc::new(gitea::Gitea::new(client, &base_url, token, page_size)?)
        }
    })
}

/// One forge, as its bot sees it. A `repo` is a path such as `acme/infra`, and lists are whole.
#[async_trait]
pub trait Forge: Send + Sync {
    fn kind(&self) -> Kind;

    /// What comes before a repository's path in its ID: `github.com`. It has no port.
    fn host(&self) -> &str;

    fn limits(&self) -> Limits {
        self.kind().limits()
    }

    /// The author of the bot's comments. An App's name ends in `[bot]`.
    async fn own_name(&self) -> Result<String>;

    /// Good for at least five minutes.
    async fn git_credentials(&self, repo: &str) -> Result<GitCredentials>;

    /// Its `id` has the repository's present name. Every call also works under a former one.
    async fn pull(&self, id: &PullId) -> Result<Pull>;

    async fn open_pulls(&self, repo: &str) -> Result<Vec<OpenPull>>;

    /// `None` if there is no such branch.
    async fn branch_tip(&self, repo: &str, branch: &str) -> Result<Option<String>>;

    /// Oldest first, without the forge's own notes.
    async fn comments(&self, id: &PullId) -> Result<Vec<Comment>>;

    /// Fails with [`Error::Lacks`] if the bot may not know.
    async fn can_write(&self, repo: &str, user: &str) -> Result<bool>;

    /// A team of the repository's owner, by name or slug; on GitLab a group, by its full path.
    async fn is_member(&self, repo: &str, team: &str, user: &str) -> Result<bool>;

    /// Those that were not withdrawn, dismissed or followed by a request for changes. The caller
    /// judges their commits and their authors' rights.
    async fn approvals(&self, id: &PullId) -> Result<Vec<Approval>>;

    /// Whether the branch's rules allow a merge, but for the status `apply_status` (such as
    /// `atlantis/apply`) and those of its projects. GitHub excuses them only with `bypass_apply`.
    async fn mergeable(&self, pull: &Pull, apply_status: &str) -> Result<Mergeable>;

    /// The latest of each name, whoever set it. On GitLab, only those in the request's pipeline.
    async fn statuses(&self, _id: &PullId, _commit: &str) -> Result<Vec<Status>> {
        Err(Error::Refused("this forge does not list statuses".into()))
    }

    /// Returns its ID. After a passing error the comment may exist.
    async fn create_comment(&self, id: &PullId, body: &str) -> Result<u64>;

    /// Fails with [`Error::NotFound`] if the comment was deleted.
    async fn edit_comment(&self, id: &PullId, comment: u64, body: &str) -> Result<()>;

    /// Safe to repeat. The description is cut to fit; the name must fit.
    async fn set_status(&self, id: &PullId, commit: &str, status: &Status) -> Result<()>;

    /// Safe to repeat. Fails with [`Error::HeadMoved`] unless the head is `commit`. Without a
    /// method it uses one that the repository allows.
    async fn merge(&self, id: &PullId, commit: &str, method: Option<MergeMethod>) -> Result<()>;

    /// Safe to repeat. Leaves a fork's branch alone, and one that has moved past the head.
    async fn delete_branch(&self, pull: &Pull) -> Result<()>;

    async fn dismiss_approvals(&self, id: &PullId, reason: &str) -> Result<()>;
}
