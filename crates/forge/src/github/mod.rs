//! GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server.

mod app;
mod protection;

use std::collections::HashMap;
use std::path::PathBuf;

use async_trait::async_trait;
use purlin_api::Secret;
use purlin_net::{Client, Method, Url};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};

use self::app::App;
use crate::endpoint::{Endpoint, Tagged, found, site};
use crate::wire::{Id, IssueComment, Permission, PullRequest, Review, User};
use crate::{
    Approval, Comment, Error, Forge, GitCredentials, GitHubLogin, Kind, MergeMethod, Mergeable,
    OpenPull, Pull, PullId, Result, Status, rules,
};

const HEADERS: &[(&str, &str)] =
    &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];
const WRITE_CONTENTS: &str = "write access and the permission Contents: write";
const WRITE_PULLS: &str = "the permission Pull requests: write";

pub(crate) struct GitHub {
    site: Url,
    rest: Endpoint,
    graphql: Endpoint,
    tokens: Tokens,
    configured_name: Option<String>,
    own_name: OnceCell<String>,
    bypass_apply: bool,
    /// By repository. An answer that nothing has changed is not counted against the hourly limit,
    /// which 84 repositories would otherwise use up at a poll a minute.
    open_pulls: Mutex<HashMap<String, Tagged<OpenPull>>>,
}

enum Tokens {
    Fixed(Secret),
    File(PathBuf),
    App(Box<App>),
}

impl GitHub {
    pub(crate) fn new(
        client: Client,
        hostname: &str,
        login: GitHubLogin,
        bypass_apply: bool,
    ) -> Result<Self> {
        let web = site(hostname)?;
        let root = |url| Endpoint::new(client.clone(), url).headers(HEADERS);
        let (rest, graphql) = match web.host_str().unwrap_or_default() {
            host if host == "github.com" || host.ends_with(".ghe.com") => {
                let api = root(site(&format!("api.{host}"))?);
                (api.clone(), api.at("graphql"))
            }
            _ => (root(web.clone()).at("api/v3"), root(web.clone()).at("api/graphql")),
        };
        let (tokens, configured_name) = match login {
            GitHubLogin::Token { user, token } => (Tokens::Fixed(token), user),
            GitHubLogin::TokenFile { user, path } => (Tokens::File(path), user),
            GitHubLogin::App { id, key, installation } => {
                (Tokens::App(Box::new(App::new(rest.clone(), id, &key, installation)?)), None)
            }
        };
        let (own_name, open_pulls) = Default::default();
        Ok(Self {
            site: web,
            rest,
            graphql,
            tokens,
            configured_name,
            own_name,
            bypass_apply,
            open_pulls,
        })
    }

    async fn token(&self, repo: &str) -> Result<Secret> {
        match &self.tokens {
            Tokens::Fixed(token) => Ok(token.clone()),
            Tokens::App(app) => Ok(app.token(repo).await?.token),
            // Whatever rotates it may be half way through.
            Tokens::File(path) => match tokio::fs::read(path).await {
                Ok(bytes) => match encoding_rs::UTF_8.decode(&bytes).0.trim() {
                    "" => Err(Error::Unavailable(format!("{} is empty", path.display()))),
                    token => Ok(Secret(token.into())),
                },
                Err(cause) => Err(Error::Unavailable(format!("{}: {cause}", path.display()))),
            },
        }
    }

    /// `root`, as the bot of `repo`.
    async fn signed_in(&self, root: &Endpoint, repo: &str) -> Result<Endpoint> {
        let Tokens::App(app) = &self.tokens else { return Ok(root.token(self.token(repo).await?)) };
        let minted = app.token(repo).await?;
        Ok(root.token(minted.token).replaceable(minted.is_revoked))
    }

    async fn api(&self, repo: &str) -> Result<Endpoint> {
        self.signed_in(&self.rest, repo).await
    }

    async fn repo(&self, repo: &str) -> Result<Endpoint> {
        Ok(self.api(repo).await?.at("repos").at(repo))
    }

    async fn pull_request(&self, id: &PullId) -> Result<Endpoint> {
        let pull = self.repo(&id.repo).await?.at("pulls").item(id.number);
        Ok(pull.needs(WRITE_PULLS, "work on a pull request"))
    }

    async fn issues(&self, id: &PullId) -> Result<Endpoint> {
        Ok(self.repo(&id.repo).await?.at("issues").needs(WRITE_PULLS, "comment"))
    }

    async fn allowed_method(&self, repo: &str) -> Result<MergeMethod> {
        #[derive(Deserialize)]
        struct Allowed {
            allow_merge_commit: Option<bool>,
            allow_rebase_merge: Option<bool>,
        }
        let allowed: Allowed = self.repo(repo).await?.get().await?;
        Ok(match (allowed.allow_merge_commit, allowed.allow_rebase_merge) {
            (Some(false), Some(true)) => MergeMethod::Rebase,
            (Some(false), _) => MergeMethod::Squash,
            _ => MergeMethod::Merge,
        })
    }
}

#[async_trait]
impl Forge for GitHub {
    fn kind(&self) -> Kind {
        Kind::GitHub
    }

    fn host(&self) -> &str {
        self.site.host_str().unwrap_or_default()
    }

    async fn own_name(&self) -> Result<String> {
        let ask = || async {
            if let Tokens::App(app) = &self.tokens {
                return app.name().await;
            }
            // Only an App's tokens differ between repositories.
            let user = self.api("").await?.at("user").needs("a configured name", "know itself");
            match (user.get::<User>().await, &self.configured_name) {
                (Err(Error::Lacks { .. }), Some(name)) => Ok(name.clone()),
                (user, _) => Ok(user?.login),
            }
        };
        self.own_name.get_or_try_init(ask).await.cloned()
    }

    async fn git_credentials(&self, repo: &str) -> Result<GitCredentials> {
        Ok(GitCredentials { user: "x-access-token".into(), password: self.token(repo).await? })
    }

    async fn pull(&self, id: &PullId) -> Result<Pull> {
        let pull: PullRequest = self.pull_request(id).await?.get().await?;
        Ok(pull.into_pull(id, &self.site))
    }

    async fn open_pulls(&self, repo: &str) -> Result<Vec<OpenPull>> {
        let open = self.repo(repo).await?.at("pulls").query("state", "open");
        let known = self.open_pulls.lock().await.get(repo).cloned();
        let (known, tag) = known.map(|it| (it.items, it.tag)).unwrap_or_default();
        let Some(Tagged { items, tag }) = open.list_if_changed::<PullRequest>(tag).await? else {
            return Ok(known);
        };
        let items: Vec<_> = items.into_iter().map(OpenPull::from).collect();
        self.open_pulls.lock().await.insert(repo.to_owned(), Tagged { items: items.clone(), tag });
        Ok(items)
    }

    async fn branch_tip(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Reference {
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: String,
        }
        let reference = self.repo(repo).await?.at("git/ref/heads").at(branch);
        let reference = reference.needs("the permission Contents: read", "read a branch");
        Ok(reference.find::<Reference>().await?.map(|it| it.object.sha))
    }

    async fn comments(&self, id: &PullId) -> Result<Vec<Comment>> {
        let comments = self.issues(id).await?.item(id.number).at("comments");
        Ok(comments.list::<IssueComment>().await?.into_iter().map(Into::into).collect())
    }

    async fn can_write(&self, repo: &str, user: &str) -> Result<bool> {
        let permission = self.repo(repo).await?.at("collaborators").item(user).at("permission");
        let permission = permission.needs("write access to the repository", "see who can write");
        Ok(permission.find().await?.is_some_and(Permission::can_write))
    }

    async fn is_member(&self, repo: &str, team: &str, user: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Team {
            name: String,
            slug: String,
        }
        #[derive(Deserialize)]
        struct Membership {
            state: String,
        }
        let owner = repo.split('/').next().unwrap_or_default();
        let teams = self.api(repo).await?.at("orgs").item(owner).at("teams");
        let teams = teams
            .needs("the permission Members: read or the scope read:org", "see who is in a team");
        let is_named =
            |it: &Team| [&it.name, &it.slug].iter().any(|it| it.eq_ignore_ascii_case(team));
        let all = found(teams.list::<Team>().await)?.unwrap_or_default();
        let Some(Team { slug, .. }) = all.into_iter().find(is_named) else { return Ok(false) };
        let membership = teams.item(slug).at("memberships").item(user);
        Ok(membership.find::<Membership>().await?.is_some_and(|it| it.state == "active"))
    }

    async fn approvals(&self, id: &PullId) -> Result<Vec<Approval>> {
        let reviews = self.pull_request(id).await?.at("reviews").list().await?;
        Ok(Review::standing(reviews).map(Into::into).collect())
    }

    async fn mergeable(&self, pull: &Pull, apply_status: &str) -> Result<Mergeable> {
        let now: PullRequest = self.pull_request(&pull.id).await?.get().await?;
        match now.mergeable_state.as_deref().unwrap_or("unknown") {
            _ if now.head.sha != pull.head_commit => Err(Error::HeadMoved),
            _ if now.draft => rules::blocked(rules::DRAFT),
            "clean" | "unstable" | "has_hooks" => Ok(Mergeable::Yes),
            "unknown" => Ok(Mergeable::Unknown),
            "dirty" => rules::blocked(rules::CONFLICTS),
            "behind" => rules::blocked(rules::BEHIND),
            "blocked" if self.bypass_apply => self.mergeable_but_for(pull, apply_status).await,
            "blocked" => rules::blocked("it lacks a required approval or check"),
            other => rules::blocked(&format!("GitHub calls it {other}")),
        }
    }

    async fn statuses(&self, id: &PullId, commit: &str) -> Result<Vec<Status>> {
        protection::statuses(&self.repo(&id.repo).await?, commit).await
    }

    async fn create_comment(&self, id: &PullId, body: &str) -> Result<u64> {
        let comments = self.issues(id).await?.item(id.number).at("comments");
        Ok(comments.post::<Id>(json!({"body": body})).await?.id)
    }

    async fn edit_comment(&self, id: &PullId, comment: u64, body: &str) -> Result<()> {
        let comment = self.issues(id).await?.at("comments").item(comment);
        comment.write(Method::PATCH, Some(json!({"body": body}))).await
    }

    async fn set_status(&self, id: &PullId, commit: &str, status: &Status) -> Result<()> {
        let body = json!({
            "state": status.state,
            "context": status.name,
            "description": rules::description(status, 140),
            "target_url": status.url,
        });
        let statuses = self.repo(&id.repo).await?.at("statuses").item(commit);
        let statuses = statuses.needs("the permission Commit statuses: write", "set a status");
        statuses.write(Method::POST, Some(body)).await
    }

    async fn merge(&self, id: &PullId, commit: &str, method: Option<MergeMethod>) -> Result<()> {
        let method = match method {
            Some(method) => method,
            None => self.allowed_method(&id.repo).await?,
        };
        let merge = self.pull_request(id).await?.at("merge").needs(WRITE_CONTENTS, "merge");
        let body = json!({"sha": commit, "merge_method": method});
        let reply = merge.send(Method::PUT, Some(body)).await?;
        let Err(mut refusal) = merge.check(&reply) else { return Ok(()) };
        // Just after a push or another merge, which the pull request may not show yet.
        if merge.message(&reply).contains("branch was modified") {
            refusal = rules::passing(refusal);
        } else if matches!(refusal, Error::Refused(_)) {
            let now: PullRequest = self.pull_request(id).await?.get().await?;
            if now.mergeable.is_none() && now.is_open() {
                refusal = rules::passing(refusal);
            }
        }
        rules::after_refused_merge(self, id, commit, refusal).await
    }

    async fn delete_branch(&self, pull: &Pull) -> Result<()> {
        if !rules::is_branch_spent(self, pull).await? {
            return Ok(());
        }
        let branch = self.repo(&pull.id.repo).await?.at("git/refs/heads").at(&pull.head_branch);
        let branch = branch.needs(WRITE_CONTENTS, "delete a branch");
        let reply = branch.send(Method::DELETE, None).await?;
        // The repository may delete merged branches itself.
        if branch.message(&reply) == "Reference does not exist" {
            return Ok(());
        }
        found(branch.check(&reply)).map(drop)
    }

    async fn dismiss_approvals(&self, id: &PullId, reason: &str) -> Result<()> {
        let reviews = self.pull_request(id).await?.at("reviews");
        let all: Vec<Review> = reviews.list().await?;
        let reviews = reviews.needs("the right to dismiss reviews", "discard approvals");
        for review in all.into_iter().filter(Review::is_approval) {
            let dismissals = reviews.clone().item(review.id).at("dismissals");
            dismissals.write(Method::PUT, Some(json!({"message": reason}))).await?;
        }
        Ok(())
    }
}
