//! GitLab, whose merge requests are the pull requests.

mod wire;

use async_trait::async_trait;
use purlin_api::Secret;
use purlin_net::{Client, Method, StatusCode, Url};
use serde_json::json;
use tokio::sync::OnceCell;

use self::wire::{
    Approvals, Approver, Branch, Commit, Member, MergeRequest, Note, Pipeline, Project, User,
    Version,
};
use crate::endpoint::{Endpoint, clone_url, found, site};
use crate::wire::{Id, Outcome};
use crate::{
    Approval, Comment, Error, Forge, GitCredentials, Kind, MergeMethod, Mergeable, OpenPull, Pull,
    PullId, PullState, Result, Status, StatusState, rules,
};

const DEVELOPER: u32 = 30;
const DEVELOP: &str = "the Developer role and the scope api";
/// Of a status's description and link.
const FIELD_LIMIT: usize = 255;

pub(crate) struct GitLab {
    site: Url,
    api: Endpoint,
    token: Secret,
    own_name: OnceCell<String>,
}

impl GitLab {
    pub(crate) fn new(client: Client, hostname: &str, token: Secret) -> Result<Self> {
        let site = site(hostname)?;
        let api = Endpoint::new(client, site.clone()).at("api/v4").token(token.clone());
        Ok(Self { site, api, token, own_name: OnceCell::new() })
    }

    fn project(&self, path_or_id: impl std::fmt::Display) -> Endpoint {
        self.api.at("projects").item(path_or_id)
    }

    fn request(&self, id: &PullId) -> Endpoint {
        self.project(&id.repo).at("merge_requests").item(id.number)
    }

    /// The same, by its project's ID: GitLab redirects only reads from a project's former path.
    fn by_id(&self, request: &MergeRequest, id: &PullId) -> Endpoint {
        self.project(request.target_project_id).at("merge_requests").item(id.number)
    }

    async fn request_to_change(&self, id: &PullId) -> Result<Endpoint> {
        Ok(self.by_id(&self.request(id).get().await?, id))
    }

    async fn notes_to_change(&self, id: &PullId) -> Result<Endpoint> {
        Ok(self.request_to_change(id).await?.at("notes").needs(DEVELOP, "comment"))
    }

    async fn all_notes(&self, id: &PullId) -> Result<Vec<Note>> {
        let notes = self.request(id).at("notes").needs(DEVELOP, "read comments");
        notes.query("order_by", "created_at").query("sort", "asc").list().await
    }

    /// The request's pipeline, if it tests `commit`: that itself, or the result of merging it.
    async fn pipeline<'a>(
        &self,
        request: &'a MergeRequest,
        commit: &str,
    ) -> Result<Option<&'a Pipeline>> {
        let Some(pipeline) = &request.head_pipeline else { return Ok(None) };
        if pipeline.sha == commit
            || !pipeline.git_ref.starts_with("refs/merge-requests/")
            || pipeline.git_ref.ends_with("/head")
        {
            return Ok(Some(pipeline).filter(|it| it.sha == commit));
        }
        let merged = self.commit(pipeline.project_id, &pipeline.sha).find::<Commit>().await?;
        let parents = merged.and_then(|it| it.parent_ids).unwrap_or_default();
        Ok(parents.last().is_some_and(|it| it == commit).then_some(pipeline))
    }

    /// The one of those that can take statuses, which a fork's own cannot.
    async fn own_pipeline<'a>(
        &self,
        request: &'a MergeRequest,
        commit: &str,
    ) -> Result<Option<&'a Pipeline>> {
        let pipeline = self.pipeline(request, commit).await?;
        Ok(pipeline.filter(|it| it.project_id == request.target_project_id))
    }

    /// With the statuses, which are jobs too.
    async fn jobs(&self, pipeline: &Pipeline) -> Result<Vec<Outcome>> {
        let jobs = self.commit(pipeline.project_id, &pipeline.sha).at("statuses");
        let mut jobs = jobs.query("pipeline_id", pipeline.id).list().await?;
        // Before version 17.8 the query has no effect.
        jobs.retain(|job| pipeline.has(job));
        Ok(jobs)
    }

    fn commit(&self, project: u64, sha: &str) -> Endpoint {
        self.project(project).at("repository/commits").item(sha)
    }

    /// The access level of `user` in a project or a group, however it was granted.
    async fn access(&self, place: Endpoint, user: &str) -> Result<Option<u32>> {
        let users: Vec<Id> = self.api.at("users").query("username", user).get().await?;
        let [Id { id }] = users[..] else { return Ok(None) };
        let member = place.at("members/all").item(id).find::<Member>().await?;
        Ok(member.filter(Member::is_active).map(|it| it.access_level))
    }

    /// GitLab names only one obstacle, and promises no order. When that is the pipeline, which holds
    /// the apply status, others may stand behind it.
    async fn mergeable_but_for(
        &self,
        pull: &Pull,
        request: MergeRequest,
        apply_status: &str,
    ) -> Result<Mergeable> {
        if request.has_conflicts {
            return rules::blocked(rules::CONFLICTS);
        } else if request.blocking_discussions_resolved == Some(false) {
            return rules::blocked("it has an unresolved thread");
        }
        let approvals: Approvals = self.request(&pull.id).at("approvals").get().await?;
        if approvals.approvals_left > Some(0) {
            return rules::blocked(rules::UNAPPROVED);
        }
        let Some(pipeline) = self.pipeline(&request, &pull.head_commit).await? else {
            return rules::blocked("it has no pipeline, and one must succeed");
        };
        if pipeline.yaml_errors.is_some() {
            return rules::blocked("its pipeline's configuration is invalid");
        }
        let jobs = Outcome::latest(self.jobs(pipeline).await?);
        let mut required = jobs.filter(|job| !job.allow_failure).map(Status::from);
        let holds_up = |job: &Status| {
            job.state != StatusState::Success && !rules::is_excused(&job.name, apply_status)
        };
        required.find(holds_up).map_or(Ok(Mergeable::Yes), |job| rules::blocked_by_check(&job.name))
    }
}

#[async_trait]
impl Forge for GitLab {
    fn kind(&self) -> Kind {
        Kind::GitLab
    }

    fn host(&self) -> &str {
        self.site.host_str().unwrap_or_default()
    }

    async fn own_name(&self) -> Result<String> {
        let ask = || async { self.api.at("user").get::<User>().await.map(|user| user.username) };
        self.own_name.get_or_try_init(ask).await.cloned()
    }

    async fn git_credentials(&self, _repo: &str) -> Result<GitCredentials> {
        Ok(GitCredentials { user: "oauth2".into(), password: self.token.clone() })
    }

    async fn pull(&self, id: &PullId) -> Result<Pull> {
        let request: MergeRequest = self.request(id).get().await?;
        let id = &PullId { repo: request.repo().unwrap_or(&id.repo).to_owned(), number: id.number };
        let state = match &*request.state {
            "merged" => PullState::Merged,
            "closed" => PullState::Closed,
            // Or locked, while it is being merged.
            _ => PullState::Open,
        };
        let is_fork = request.is_fork();
        let head_repo = match request.fork() {
            Some(fork) => {
                self.project(fork).find().await?.map(|it: Project| it.path_with_namespace)
            }
            None => (!is_fork).then(|| id.repo.clone()),
        };
        let head_commit = match request.sha {
            None if state == PullState::Open => {
                return Err(Error::Unavailable(format!("GitLab has no commit for {id} yet")));
            }
            sha => sha.unwrap_or_default(),
        };
        // A fast-forward makes no commit.
        let merged = request.merge_commit_sha.or(request.squash_commit_sha);
        let merged = merged.unwrap_or_else(|| head_commit.clone());
        Ok(Pull {
            id: id.clone(),
            state,
            is_draft: request.draft,
            title: request.title,
            author: request.author.username,
            labels: request.labels,
            url: request.web_url,
            clone_url: clone_url(&self.site, &id.repo),
            base_branch: request.target_branch,
            head_branch: request.source_branch,
            head_commit,
            head_ref: head_ref(id),
            head_repo,
            is_fork,
            repo_id: Some(request.target_project_id),
            merge_commit: (state == PullState::Merged).then_some(merged),
            merged_by: request
                .merge_user
                .filter(|_| state == PullState::Merged)
                .map(|it| it.username),
        })
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<OpenPull>> {
        let open = self.project(repo).at("merge_requests").query("state", "opened");
        Ok(open.list().await?.into_iter().map(MergeRequest::into_open).collect())
    }

    async fn branch_tip(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        let branch = self.project(repo).at("repository/branches").item(branch);
        Ok(branch.find::<Branch>().await?.map(|branch| branch.commit.id))
    }

    async fn comments(&self, id: &PullId) -> Result<Vec<Comment>> {
        let notes = self.all_notes(id).await?;
        Ok(notes.into_iter().filter(|note| !note.system).map(Into::into).collect())
    }

    async fn can_write(&self, repo: &str, user: &str) -> Result<bool> {
        let project = self.project(repo).needs(DEVELOP, "see who can write");
        Ok(self.access(project, user).await? >= Some(DEVELOPER))
    }

    async fn is_member(&self, _repo: &str, team: &str, user: &str) -> Result<bool> {
        let group = self.api.at("groups").item(team).needs("to be in the group", "see who else is");
        Ok(self.access(group, user).await?.is_some())
    }

    /// GitLab keeps no commit with an approval, so it is the one that was shown at the time.
    async fn approvals(&self, id: &PullId) -> Result<Vec<Approval>> {
        let Approvals { approved_by, .. } = self.request(id).at("approvals").get().await?;
        if approved_by.is_empty() {
            return Ok(Vec::new());
        }
        let has_times = approved_by.iter().all(|approver| approver.approved_at.is_some());
        let notes = if has_times { Vec::new() } else { self.all_notes(id).await? };
        let noted_at = |author: &str| {
            let is_record = |it: &&Note| it.system && it.body == "approved this merge request";
            let mut records = notes.iter().filter(is_record);
            records.rfind(|it| it.author.username == author).map(|it| it.created_at)
        };
        let versions: Vec<Version> = self.request(id).at("versions").list().await?;
        let head_at = |time| {
            let earlier = versions.iter().filter(|it| it.created_at < time);
            earlier.max_by_key(|it| it.created_at)?.head_commit_sha.clone()
        };
        let approval = |Approver { user, approved_at }| Approval {
            commit: approved_at.or_else(|| noted_at(&user.username)).and_then(head_at),
            author: user.username,
        };
        Ok(approved_by.into_iter().map(approval).collect())
    }

    async fn mergeable(&self, pull: &Pull, apply_status: &str) -> Result<Mergeable> {
        let request: MergeRequest = self.request(&pull.id).get().await?;
        match &*request.detailed_merge_status.clone() {
            _ if request.sha.as_ref() != Some(&pull.head_commit) => Err(Error::HeadMoved),
            _ if request.draft => rules::blocked(rules::DRAFT),
            _ if request.is_being_checked() => Ok(Mergeable::Unknown),
            "mergeable" => Ok(Mergeable::Yes),
            "ci_must_pass" | "ci_still_running" => {
                self.mergeable_but_for(pull, request, apply_status).await
            }
            "conflict" => rules::blocked(rules::CONFLICTS),
            "not_approved" => rules::blocked(rules::UNAPPROVED),
            "" => rules::blocked("GitLab says so only from version 15.6"),
            other => rules::blocked(&format!("GitLab reports {}", other.replace('_', " "))),
        }
    }

    async fn statuses(&self, id: &PullId, commit: &str) -> Result<Vec<Status>> {
        let request: MergeRequest = self.request(id).get().await?;
        let jobs = match self.own_pipeline(&request, commit).await? {
            Some(pipeline) => self.jobs(pipeline).await?,
            None => self.commit(request.target_project_id, commit).at("statuses").list().await?,
        };
        Ok(Outcome::latest(jobs).map(Into::into).collect())
    }

    async fn create_comment(&self, id: &PullId, body: &str) -> Result<u64> {
        let body = json!({"body": without_quick_actions(body)});
        Ok(self.notes_to_change(id).await?.post::<Id>(body).await?.id)
    }

    async fn edit_comment(&self, id: &PullId, comment: u64, body: &str) -> Result<()> {
        let body = json!({"body": without_quick_actions(body)});
        self.notes_to_change(id).await?.item(comment).write(Method::PUT, Some(body)).await
    }

    async fn set_status(&self, id: &PullId, commit: &str, status: &Status) -> Result<()> {
        let state = match status.state {
            StatusState::Pending => "running",
            StatusState::Success => "success",
            StatusState::Failure => "failed",
        };
        let description = rules::description(status, FIELD_LIMIT);
        let mut body = json!({"state": state, "name": status.name, "description": description});
        if let Some(url) = status.url.as_ref().filter(|url| url.len() <= FIELD_LIMIT) {
            body["target_url"] = json!(url);
        }
        // A status is a job, and one in a new pipeline would hide the request's own pipeline.
        let request: MergeRequest = self.request(id).get().await?;
        let project = request.target_project_id;
        let pipeline = self.own_pipeline(&request, commit).await?;
        match pipeline {
            Some(it) => body["pipeline_id"] = json!(it.id),
            None if request.is_fork() => body["ref"] = json!(head_ref(id)),
            None => body["ref"] = json!(request.source_branch),
        }
        let statuses =
            self.project(project).at("statuses").item(pipeline.map_or(commit, |it| &it.sha));
        let statuses = statuses.needs(DEVELOP, "set a status");
        let reply = statuses.send(Method::POST, Some(body)).await?;
        let message = statuses.message(&reply);
        // Another status of the commit, or another job of the pipeline, is being written.
        if reply.status == StatusCode::CONFLICT || message.contains("Failed to obtain a lock") {
            return statuses.check(&reply).map_err(rules::passing);
        }
        // It keeps the description that it has.
        if message.contains("via :run from :running") { Ok(()) } else { statuses.check(&reply) }
    }

    async fn merge(&self, id: &PullId, commit: &str, method: Option<MergeMethod>) -> Result<()> {
        let mut body = json!({"sha": commit});
        match method {
            Some(MergeMethod::Rebase) => {
                let rule = "on GitLab, only a project's settings can choose to rebase";
                return Err(Error::Refused(rule.into()));
            }
            Some(method) => body["squash"] = json!(method == MergeMethod::Squash),
            None => {}
        }
        let request: MergeRequest = self.request(id).get().await?;
        let target = self.by_id(&request, id);
        // The merge itself can only turn squashing on.
        if request.squash && request.state == "opened" && method == Some(MergeMethod::Merge) {
            target.write(Method::PUT, Some(json!({"squash": false}))).await?;
        }
        let merge = target.at("merge");
        let reply = merge.send(Method::PUT, Some(body)).await?;
        let Err(mut refusal) = merge.check(&reply) else { return Ok(()) };
        if matches!(refusal, Error::Refused(_)) || reply.status == StatusCode::UNAUTHORIZED {
            // Its own message is only "Method Not Allowed".
            let now: MergeRequest = self.request(id).get().await?;
            let why = &now.detailed_merge_status;
            let text = format!("GitLab will not merge it, and reports {}", why.replace('_', " "));
            // The pipeline ends a moment after its last status.
            let may_pass =
                now.is_being_checked() || now.state == "locked" || why == "ci_still_running";
            refusal = match reply.status {
                StatusCode::UNAUTHORIZED => {
                    Error::Lacks { right: "a role that the base branch allows", action: "merge" }
                }
                _ if may_pass => Error::Unavailable(text),
                StatusCode::METHOD_NOT_ALLOWED if why == "mergeable" => rules::passing(refusal),
                StatusCode::METHOD_NOT_ALLOWED => Error::Refused(text),
                _ => refusal,
            };
        }
        rules::after_refused_merge(self, id, commit, refusal).await
    }

    async fn delete_branch(&self, pull: &Pull) -> Result<()> {
        if !rules::is_branch_spent(self, pull).await? {
            return Ok(());
        }
        let project = pull.repo_id.map_or_else(|| pull.id.repo.clone(), |id| id.to_string());
        let branch = self.project(project).at("repository/branches").item(&pull.head_branch);
        found(branch.write(Method::DELETE, None).await).map(drop)
    }

    async fn dismiss_approvals(&self, id: &PullId, _reason: &str) -> Result<()> {
        let reset = self.request_to_change(id).await?.at("reset_approvals");
        let reply = reset.send(Method::PUT, None).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            // An expired token gets the same answer, and fails this too.
            self.request(id).get::<MergeRequest>().await?;
            let right = "a project's or a group's access token";
            return Err(Error::Lacks { right, action: "discard approvals" });
        }
        reset.check(&reply)
    }
}

fn head_ref(id: &PullId) -> String {
    format!("refs/merge-requests/{}/head", id.number)
}

/// GitLab obeys a line such as `/merge` as its author's command. A space before it changes little else.
fn without_quick_actions(body: &str) -> String {
    let pad = |line: &str| if line.trim_start_matches('\r').starts_with('/') { " " } else { "" };
    body.split_inclusive('\n').flat_map(|line| [pad(line), line]).collect()
}
