//! The parts of webhooks' bodies that matter.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Event, Pipeline, Push, Refusal};
use crate::wire::{IssueComment, Repository};
use crate::{Comment, PullId};

#[derive(Deserialize)]
pub(super) struct PushEvent {
    #[serde(rename = "ref")]
    git_ref: String,
    /// All zeros if the ref is gone.
    after: String,
    /// GitLab's, whose `repository` lacks the default branch.
    project: Option<Addresses>,
    repository: Option<Addresses>,
}

#[derive(Default, Deserialize)]
struct Addresses {
    #[serde(alias = "git_http_url")]
    clone_url: Option<String>,
    ssh_url: Option<String>,
    git_ssh_url: Option<String>,
    default_branch: Option<String>,
}

impl PushEvent {
    pub(super) fn into_event(self) -> Result<Event, Refusal> {
        let Addresses { clone_url, ssh_url, git_ssh_url, default_branch } =
            self.project.or(self.repository).unwrap_or_default();
        let urls = [clone_url, git_ssh_url.or(ssh_url)].into_iter().flatten();
        let urls: Vec<_> = urls.filter(|url| !url.is_empty()).collect();
        if urls.is_empty() {
            return Err(Refusal::Unreadable("it names no repository".into()));
        }
        let branch = self.git_ref.strip_prefix("refs/heads/");
        Ok(Event::Push(Push {
            urls,
            is_default_branch: branch.is_some() && branch == default_branch.as_deref(),
            is_deletion: self.after.bytes().all(|digit| digit == b'0'),
            git_ref: self.git_ref,
        }))
    }
}

#[derive(Deserialize)]
pub(super) struct PullEvent {
    repository: Repository,
    pull_request: Issue,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    pull_request: Option<IgnoredAny>,
}

impl From<PullEvent> for Event {
    fn from(PullEvent { repository, pull_request }: PullEvent) -> Self {
        Self::Pull(PullId { repo: repository.full_name, number: pull_request.number })
    }
}

#[derive(Deserialize)]
pub(super) struct CommentEvent {
    action: String,
    repository: Repository,
    issue: Issue,
    comment: IssueComment,
}

impl CommentEvent {
    pub(super) fn into_event(self) -> Option<Event> {
        let id = PullId { repo: self.repository.full_name, number: self.issue.number };
        let comment = Comment { is_edited: false, ..self.comment.into() };
        (self.action == "created" && self.issue.pull_request.is_some())
            .then_some(Event::Comment(id, comment))
    }
}

#[derive(Deserialize)]
pub(super) struct RequestEvent {
    project: Project,
    object_attributes: MergeRequest,
}

#[derive(Deserialize)]
struct Project {
    path_with_namespace: String,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
}

impl From<RequestEvent> for Event {
    fn from(RequestEvent { project, object_attributes }: RequestEvent) -> Self {
        Self::Pull(PullId { repo: project.path_with_namespace, number: object_attributes.iid })
    }
}

#[derive(Deserialize)]
pub(super) struct PipelineEvent {
    project: Project,
    object_attributes: PipelineSource,
}

#[derive(Deserialize)]
struct PipelineSource {
    /// For a merge request's pipeline, the source branch.
    #[serde(rename = "ref")]
    branch: String,
}

impl From<PipelineEvent> for Pipeline {
    fn from(PipelineEvent { project, object_attributes }: PipelineEvent) -> Self {
        Self { repo: project.path_with_namespace, branch: object_attributes.branch }
    }
}

#[derive(Deserialize)]
pub(super) struct NoteEvent {
    user: Author,
    project: Project,
    merge_request: Option<MergeRequest>,
    object_attributes: Note,
}

#[derive(Deserialize)]
struct Author {
    username: String,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    note: String,
    /// Absent from versions that report no edits.
    action: Option<String>,
    #[serde(default)]
    system: bool,
    /// Its form differs between versions.
    created_at: String,
}

impl NoteEvent {
    pub(super) fn into_event(self) -> Option<Event> {
        let Note { id, note: body, action, system, created_at } = self.object_attributes;
        let created_at =
            created_at.replace(" UTC", "Z").parse().unwrap_or_else(|_| Timestamp::now());
        let comment =
            Comment { id, author: self.user.username, body, created_at, is_edited: false };
        let id = PullId { repo: self.project.path_with_namespace, number: self.merge_request?.iid };
        (!system && action.is_none_or(|it| it == "create")).then_some(Event::Comment(id, comment))
    }
}
