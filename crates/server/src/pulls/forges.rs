//! The forges that the operator has set up.

use std::sync::Arc;

use purlin_api::Secret;
use purlin_atlantis::{GitHubAuth, RepoRules, Settings, TeamAllowlist};
use purlin_forge::{self as forge, Forge, GitHubLogin, Kind};

use super::Hub;
use crate::error::{Error, Result};

pub(super) struct Connection {
    pub api: Arc<dyn Forge>,
    pub teams: TeamAllowlist,
    webhook_secret: Option<Secret>,
}

pub(super) fn connect(settings: &Settings, client: &purlin_net::Client) -> Result<Vec<Connection>> {
    let github = settings.github.clone().map(|it| {
        let login = match it.auth {
            GitHubAuth::Token { user, token } => GitHubLogin::Token { user: Some(user), token },
            GitHubAuth::TokenFile { user, path } => {
                GitHubLogin::TokenFile { user: Some(user), path }
            }
            GitHubAuth::App { id, key, installation } => {
                GitHubLogin::App { id: id.to_string(), key, installation }
            }
        };
        let (hostname, bypass_apply) = (it.hostname, it.allow_mergeable_bypass_apply);
        (forge::Settings::GitHub { hostname, login, bypass_apply }, it.teams, it.webhook_secret)
    });
    let gitlab = settings.gitlab.clone().map(|it| {
        let (hostname, token) = (it.hostname, it.token);
        (forge::Settings::GitLab { hostname, token }, it.groups, it.webhook_secret)
    });
    let gitea = settings.gitea.clone().map(|it| {
        let (base_url, token, page_size) = (it.base_url, it.token, it.page_size);
        let settings = forge::Settings::Gitea { base_url, token, page_size };
        (settings, TeamAllowlist::default(), it.webhook_secret)
    });
    let connect = |(settings, teams, webhook_secret)| {
        let api = forge::connect(settings, client.clone())
            .map_err(|cause| Error::Invalid(format!("The forge cannot be used: {cause}.")))?;
        Ok(Connection { api, teams, webhook_secret })
    };
    [github, gitlab, gitea].into_iter().flatten().map(connect).collect()
}

impl Connection {
    /// As allowlists and `repos.yaml` name it: `github.com/acme/infra`.
    pub(super) fn repo_id(&self, repo: &str) -> String {
        format!("{}/{repo}", self.api.host())
    }
}

impl Hub {
    pub(crate) fn webhook_secret(&self, kind: Kind) -> Option<&Secret> {
        self.forge(kind).ok()?.webhook_secret.as_ref()
    }

    pub(super) fn forge(&self, kind: Kind) -> Result<&Connection> {
        let found = self.forges.iter().find(|it| it.api.kind() == kind);
        found.ok_or_else(|| Error::Conflict(format!("This process has no settings for {kind}.")))
    }

    pub(super) fn rules(&self, forge: &Connection, repo: &str) -> RepoRules {
        self.settings.repos.rules(&forge.repo_id(repo))
    }
}
