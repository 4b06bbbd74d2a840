//! The clients, against a real Gitea and the fakes of GitHub and GitLab.

mod contract;
mod gitea;
mod github;
mod gitlab;
mod refusals;

use std::sync::Arc;
use std::time::{Duration, Instant};

use purlin_api::Secret;
use purlin_forge::{Forge, GitHubLogin, PullId, Settings, Status, StatusState};
use purlin_net::{Client, Options};
use purlin_testkit::forge::{self as kit, Kind};

fn connect(settings: Settings) -> Arc<dyn Forge> {
    purlin_forge::connect(settings, Client::new(Options::default())).unwrap()
}

fn settings(kind: Kind, url: String, token: &str) -> Settings {
    let token = Secret(token.into());
    match kind {
        Kind::GitHub => {
            let login = GitHubLogin::Token { user: None, token };
            Settings::GitHub { hostname: url, login, bypass_apply: true }
        }
        Kind::GitLab => Settings::GitLab { hostname: url, token },
        Kind::Gitea => Settings::Gitea { base_url: url, token, page_size: 2 },
    }
}

fn id(host: &kit::Forge, pull: &kit::Pull) -> PullId {
    PullId { repo: host.repo().into(), number: pull.number }
}

fn status(name: &str, state: StatusState) -> Status {
    Status { name: name.into(), state, description: String::new(), url: None }
}

/// Forges work things out in the background.
async fn eventually<T: std::fmt::Debug>(get: impl AsyncFn() -> T, holds: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let value = get().await;
        if holds(&value) {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "it is still {value:?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
