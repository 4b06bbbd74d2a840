//! Gitea and Forgejo.

use std::collections::BTreeMap;

use async_trait::async_trait;
use globset::Glob;
use purlin_api::Secret;
use purlin_net::{Client, Method, Url};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::endpoint::{Endpoint, found, site};
use crate::wire::{Id, IssueComment, Outcome, Permission, PullRequest, Review, User};
use crate::{
    Approval, Comment, Error, Forge, GitCredentials, Kind, MergeMethod, Mergeable, OpenPull, Pull,
    PullId, Result, Status, StatusState, rules,
};

const ADMINISTER: &str = "the Administrator right on the repository";
const WRITE: &str = "write access and the scope write:repository";

pub(crate) struct Gitea {
    site: Url,
    api: Endpoint,
    token: Secret,
    own_name: OnceCell<String>,
}

/// Unlike the list of protections, this is open to anyone who can read.
#[derive(Deserialize)]
struct Branch {
    commit: Commit,
    #[serde(default)]
    required_approvals: usize,
    #[serde(default)]
    enable_status_check: bool,
    /// Patterns.
    status_check_contexts: Option<Vec<String>>,
    /// Empty unless the bot is an administrator.
    #[serde(default)]
    effective_branch_protection_name: String,
}

/// The rules that a [`Branch`] does not show.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Protection {
    rule_name: String,
    block_on_rejected_reviews: bool,
    block_on_official_review_requests: bool,
    block_on_outdated_branch: bool,
    ignore_stale_approvals: bool,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

impl Gitea {
    pub(crate) fn new(
        client: Client,
        base_url: &str,
        token: Secret,
        page_size: u32,
    ) -> Result<Self> {
        let site = site(base_url)?;
        let api = Endpoint::new(client, site.clone()).at("api/v1").token(token.clone());
        let api = api.page_size("limit", page_size.max(1));
        Ok(Self { site, api, token, own_name: OnceCell::new() })
    }

    fn repo(&self, repo: &str) -> Endpoint {
        self.api.at("repos").at(repo)
    }

    fn pull_request(&self, id: &PullId) -> Endpoint {
        self.repo(&id.repo).at("pulls").item(id.number)
    }

    fn issues(&self, id: &PullId) -> Endpoint {
        self.repo(&id.repo).at("issues").needs("the scope write:issue", "comment")
    }

    async fn reviews(&self, id: &PullId) -> Result<Vec<Review>> {
        self.pull_request(id).at("reviews").list().await
    }

    async fn protection(&self, repo: &str, branch: &Branch) -> Result<Protection> {
        let name = &branch.effective_branch_protection_name;
        if name.is_empty() {
            return Ok(Protection::default());
        }
        let all: Vec<Protection> = self.repo(repo).at("branch_protections").get().await?;
        Ok(all.into_iter().find(|it| it.rule_name == *name).unwrap_or_default())
    }

    /// Why the reviews do not allow a merge.
    async fn unmet_review(
        &self,
        id: &PullId,
        approvals: usize,
        protection: &Protection,
    ) -> Result<Option<&'static str>> {
        let reviews = self.reviews(id).await?;
        let any = |state| reviews.iter().any(|it| it.official && it.is(state));
        if protection.block_on_rejected_reviews && any("REQUEST_CHANGES") {
            return Ok(Some(rules::REJECTED));
        } else if protection.block_on_official_review_requests && any("REQUEST_REVIEW") {
            return Ok(Some("a review that was asked for is missing"));
        }
        let counts = |it: &Review| it.official && !(it.stale && protection.ignore_stale_approvals);
        Ok((Review::standing(reviews).filter(counts).count() < approvals)
            .then_some(rules::UNAPPROVED))
    }

    /// The first required check that has not passed. Without patterns, all are required.
    async fn unmet_check(
        &self,
        pull: &Pull,
        patterns: Vec<String>,
        apply_status: &str,
    ) -> Result<Option<String>> {
        let mut passed = BTreeMap::from([(apply_status.to_owned(), true)]);
        for Status { name, state, .. } in self.statuses(&pull.id, &pull.head_commit).await? {
            let is_excused = rules::is_excused(&name, apply_status);
            passed.insert(name, is_excused || state == StatusState::Success);
        }
        let patterns = if patterns.is_empty() { vec!["*".to_owned()] } else { patterns };
        Ok(patterns.into_iter().find_map(|pattern| {
            let glob = Glob::new(&pattern).map(|glob| glob.compile_matcher());
            let fits =
                |name: &str| name == pattern || glob.as_ref().is_ok_and(|it| it.is_match(name));
            let matching: Vec<_> = passed.iter().filter(|(name, _)| fits(name)).collect();
            let is_missing = matching.is_empty() && !rules::is_excused(&pattern, apply_status);
            let failed = matching.iter().find(|(_, passed)| !**passed);
            failed.map(|(name, _)| (*name).clone()).or_else(|| is_missing.then(|| pattern.clone()))
        }))
    }
}

#[async_trait]
impl Forge for Gitea {
    fn kind(&self) -> Kind {
        Kind::Gitea
    }

    fn host(&self) -> &str {
        self.site.host_str().unwrap_or_default()
    }

    async fn own_name(&self) -> Result<String> {
        let user = self.api.at("user").needs("the scope read:user", "know its own name");
        let ask = || async { user.get::<User>().await.map(|user| user.login) };
        self.own_name.get_or_try_init(ask).await.cloned()
    }

    async fn git_credentials(&self, _repo: &str) -> Result<GitCredentials> {
        // The token alone says who it is.
        Ok(GitCredentials { user: "oauth2".into(), password: self.token.clone() })
    }

    async fn pull(&self, id: &PullId) -> Result<Pull> {
        Ok(self.pull_request(id).get::<PullRequest>().await?.into_pull(id, &self.site))
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<OpenPull>> {
        let open = self.repo(repo).at("pulls").query("state", "open");
        // One that it fails to describe is null.
        let open: Vec<Option<PullRequest>> = open.list().await?;
        Ok(open.into_iter().flatten().map(Into::into).collect())
    }

    async fn branch_tip(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        let branch = self.repo(repo).at("branches").at(branch);
        Ok(branch.find::<Branch>().await?.map(|branch| branch.commit.id))
    }

    async fn comments(&self, id: &PullId) -> Result<Vec<Comment>> {
        let comments = self.issues(id).item(id.number).at("comments");
        Ok(comments.list::<IssueComment>().await?.into_iter().map(Into::into).collect())
    }

    async fn can_write(&self, repo: &str, user: &str) -> Result<bool> {
        let permission = self.repo(repo).at("collaborators").item(user).at("permission");
        let permission = permission.needs(ADMINISTER, "see who can write");
        Ok(permission.find().await?.is_some_and(Permission::can_write))
    }

    async fn is_member(&self, repo: &str, team: &str, user: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Team {
            id: u64,
            name: String,
        }
        let right = "the scope read:organization and a place in the team";
        let api = self.api.clone().needs(right, "see who else is");
        let teams = api.at("orgs").item(repo.split('/').next().unwrap_or_default()).at("teams");
        let teams = found(teams.list::<Team>().await)?.unwrap_or_default();
        let Some(Team { id, .. }) = teams.into_iter().find(|it| it.name.eq_ignore_ascii_case(team))
        else {
            return Ok(false);
        };
        Ok(api.at("teams").item(id).at("members").item(user).find::<User>().await?.is_some())
    }

    async fn approvals(&self, id: &PullId) -> Result<Vec<Approval>> {
        Ok(Review::standing(self.reviews(id).await?).map(Into::into).collect())
    }

    /// Gitea's own answer ignores the branch's protection.
    async fn mergeable(&self, pull: &Pull, apply_status: &str) -> Result<Mergeable> {
        let now: PullRequest = self.pull_request(&pull.id).get().await?;
        if now.head.sha != pull.head_commit {
            return Err(Error::HeadMoved);
        } else if now.draft {
            return rules::blocked(rules::DRAFT);
        } else if now.mergeable != Some(true) {
            return rules::blocked("it has conflicts, or Gitea is still looking for them");
        }
        let base = self.repo(&pull.id.repo).at("branches").at(&pull.base_branch);
        let base: Branch = base.get().await?;
        let protection = self.protection(&pull.id.repo, &base).await?;
        if let Some(why) = self.unmet_review(&pull.id, base.required_approvals, &protection).await?
        {
            return rules::blocked(why);
        } else if protection.block_on_outdated_branch && now.merge_base != Some(base.commit.id) {
            return rules::blocked(rules::BEHIND);
        }
        if base.enable_status_check {
            let patterns = base.status_check_contexts.unwrap_or_default();
            if let Some(name) = self.unmet_check(pull, patterns, apply_status).await? {
                return rules::blocked_by_check(&name);
            }
        }
        Ok(Mergeable::Yes)
    }

    async fn statuses(&self, id: &PullId, commit: &str) -> Result<Vec<Status>> {
        // Its default order is by the second, in which pages can overlap.
        let history = self.repo(&id.repo).at("statuses").item(commit).query("sort", "highestindex");
        Ok(Outcome::latest(history.list().await?).map(Into::into).collect())
    }

    async fn create_comment(&self, id: &PullId, body: &str) -> Result<u64> {
        let comments = self.issues(id).item(id.number).at("comments");
        Ok(comments.post::<Id>(json!({"body": body})).await?.id)
    }

    async fn edit_comment(&self, id: &PullId, comment: u64, body: &str) -> Result<()> {
        let comment = self.issues(id).at("comments").item(comment);
        comment.write(Method::PATCH, Some(json!({"body": body}))).await
    }

    async fn set_status(&self, id: &PullId, commit: &str, status: &Status) -> Result<()> {
        let body = json!({
            "state": status.state,
            "context": status.name,
            "description": rules::description(status, 255),
            "target_url": status.url.as_deref().unwrap_or_default(),
        });
        let statuses = self.repo(&id.repo).at("statuses").item(commit);
        statuses.needs(WRITE, "set a status").write(Method::POST, Some(body)).await
    }

    async fn merge(&self, id: &PullId, commit: &str, method: Option<MergeMethod>) -> Result<()> {
        #[derive(Deserialize)]
        struct Preference {
            default_merge_style: String,
        }
        let style = match method {
            Some(method) => json!(method),
            None => json!(self.repo(&id.repo).get::<Preference>().await?.default_merge_style),
        };
        let merge = self.pull_request(id).at("merge").needs(WRITE, "merge");
        let body = json!({"Do": style, "head_commit_id": commit});
        let reply = merge.send(Method::POST, Some(body)).await?;
        let Err(mut refusal) = merge.check(&reply) else { return Ok(()) };
        // It is looking for conflicts, or another merge got there first.
        let message = merge.message(&reply);
        if ["try again later", "out of date"].iter().any(|sign| message.contains(sign)) {
            refusal = rules::passing(refusal);
        }
        rules::after_refused_merge(self, id, commit, refusal).await
    }

    async fn delete_branch(&self, pull: &Pull) -> Result<()> {
        if !rules::is_branch_spent(self, pull).await? {
            return Ok(());
        }
        let branch = self.repo(&pull.id.repo).at("branches").at(&pull.head_branch);
        found(branch.write(Method::DELETE, None).await).map(drop)
    }

    async fn dismiss_approvals(&self, id: &PullId, reason: &str) -> Result<()> {
        for review in self.reviews(id).await?.into_iter().filter(Review::is_approval) {
            let dismissals = self.pull_request(id).at("reviews").item(review.id).at("dismissals");
            let dismissals = dismissals.needs(ADMINISTER, "discard approvals");
            dismissals.write(Method::POST, Some(json!({"message": reason}))).await?;
        }
        Ok(())
    }
}
