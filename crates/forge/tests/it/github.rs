//! GitHub's ways to sign in, and its own limits.

use std::fs;

use purlin_api::Secret;
use purlin_forge::{Error, GitHubLogin, MergeMethod, Mergeable, Settings};
use purlin_net::{Client, Options};
use purlin_testkit::forge::{self as kit, APP_ID, APP_NAME, BOT, Kind, Setting};

use crate::{connect, id};

fn host() -> kit::Forge {
    kit::Forge::start(Kind::GitHub, &[("a", "1")]).unwrap()
}

fn with(host: &kit::Forge, login: GitHubLogin) -> Settings {
    Settings::GitHub { hostname: host.url(), login, bypass_apply: false }
}

#[tokio::test]
async fn an_app_finds_its_installation_and_keeps_the_token() {
    let host = host();
    let Some(key) = host.app_key() else { return };
    let app = |id: &str, key: &str| {
        with(&host, GitHubLogin::App { id: id.into(), key: Secret(key.into()), installation: None })
    };
    let (forge, pull) = (connect(app(APP_ID, key)), host.open("topic", &[("a", "2")]));
    assert_eq!(forge.own_name().await.unwrap(), APP_NAME);
    forge.create_comment(&id(&host, &pull), "Hello").await.unwrap();
    forge.merge(&id(&host, &pull), &pull.head(), Some(MergeMethod::Squash)).await.unwrap();
    assert_eq!(pull.comments()[0].author, APP_NAME);
    assert_eq!(host.requests().iter().filter(|it| it.path.ends_with("/access_tokens")).count(), 1);

    host.turn_on(Setting::RevokedAppTokens);
    assert!(forge.open_pulls(host.repo()).await.unwrap_err().is_passing());
    assert_eq!(forge.open_pulls(host.repo()).await, Ok(Vec::new()));

    let elsewhere = forge.open_pulls("other/infra").await.unwrap_err().to_string();
    assert_eq!(elsewhere, "the bot needs to be installed on the repository to work there");
    assert!(connect(app(APP_ID, &key.replace('\n', " "))).own_name().await.is_ok());
    assert!(connect(app("1", key)).own_name().await.is_err());
    assert!(purlin_forge::connect(app(APP_ID, "no key"), Client::new(Options::default())).is_err());
}

#[tokio::test]
async fn a_token_file_is_read_for_each_call() {
    let (host, file) = (host(), tempfile::NamedTempFile::new().unwrap());
    let forge =
        connect(with(&host, GitHubLogin::TokenFile { user: None, path: file.path().into() }));
    assert!(forge.own_name().await.unwrap_err().is_passing());
    fs::write(&file, format!("{}\n", host.token())).unwrap();
    assert_eq!(forge.own_name().await.unwrap(), BOT);
    fs::write(&file, "revoked").unwrap();
    assert!(
        matches!(forge.open_pulls(host.repo()).await, Err(Error::Unavailable(why)) if why.contains("401"))
    );
}

#[tokio::test]
async fn the_apply_status_blocks_unless_bypassed_and_writes_are_limited() {
    let host = host();
    host.protect(0, &["atlantis/apply"]);
    let login = GitHubLogin::Token { user: None, token: Secret(host.token()) };
    let (forge, id) = (connect(with(&host, login)), id(&host, &host.open("topic", &[("a", "2")])));
    let pull = forge.pull(&id).await.unwrap();
    assert!(matches!(forge.mergeable(&pull, "atlantis/apply").await, Ok(Mergeable::No(_))));

    let limits = forge.limits();
    let refusal = forge.create_comment(&id, &"x".repeat(limits.comment_bytes + 1)).await;
    assert!(matches!(refusal, Err(Error::Refused(why)) if why.contains("too long")));
    assert_eq!(host.take_complaints().len(), 1);
    for _ in 1..limits.writes_per_minute.unwrap() {
        forge.create_comment(&id, "Hello").await.unwrap();
    }
    assert!(matches!(forge.create_comment(&id, "Hello").await, Err(Error::RateLimited { .. })));
}

#[tokio::test]
async fn a_poll_asks_only_whether_anything_has_changed() {
    let host = host();
    let forge =
        connect(with(&host, GitHubLogin::Token { user: None, token: Secret(host.token()) }));
    let pull = host.open("topic", &[("a", "2")]);
    let first = forge.open_pulls(host.repo()).await.unwrap();
    assert_eq!(forge.open_pulls(host.repo()).await.unwrap(), first);
    assert_ne!(host.requests().last().unwrap().header("if-none-match"), "");
    let head = pull.push(&[("a", "3")]);
    assert_eq!(forge.open_pulls(host.repo()).await.unwrap()[0].head_commit, head);
}
