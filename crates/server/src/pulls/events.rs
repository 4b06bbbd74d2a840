//! Takes webhooks, which only tell that a pull request is worth a look.

use std::time::Duration;

use jiff::Timestamp;
use purlin_atlantis::Parsed;
use purlin_forge::webhook::Pipeline;
use purlin_forge::{Comment, Kind, PullId};

use super::held::Held;
use super::store::pulls;
use super::store::records::{Letter, Record};
use super::store::timers::Purpose;
use super::{Hub, poll};
use crate::App;
use crate::error::{Error, Result};

/// More wait for a listing of the comments, which has them all.
const MOST_LETTERS: usize = 100;
/// Forges give whole seconds, by clocks of their own.
pub(super) const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Stores a webhook. Gives the reason if it is ignored.
pub(crate) async fn receive(
    app: &App,
    forge: Kind,
    delivery: &str,
    key: &PullId,
    comment: Option<Comment>,
) -> Result<Option<String>> {
    if let Err(refusal) = admit(app, forge, &key.repo) {
        tracing::warn!(pull = %key, %refusal, "a webhook was ignored");
        return Ok(Some(refusal.to_string()));
    }
    if comment.as_ref().is_some_and(|it| !may_be_command(&app.pulls, &it.body)) {
        prompt(app, forge, &key.repo, &[]).await?;
        return Ok(Some("The comment is no command.".into()));
    }
    let mut held = Held::take_or_add(&app.pulls, forge, key).await?;
    if !pulls::note_delivery(&mut held.tx, forge, delivery).await? {
        return Ok(Some("It has been delivered before.".into()));
    }
    let inbox = &mut held.it.inbox;
    match comment {
        Some(_) if inbox.letters.len() >= MOST_LETTERS => inbox.wants_listing = true,
        Some(comment) => inbox.letters.push(Letter::new(comment, held.tx.now)),
        None => {}
    }
    held.set_timer(Purpose::Look).await?;
    poll::watch(&app.pulls, &mut held.tx, forge, &key.repo).await?;
    held.commit().await.map(|()| None)
}

/// Has the repository polled from now on, and those pull requests looked at that a move of this
/// branch keeps from being merged.
pub(crate) async fn note_push(
    app: &App,
    forge: Kind,
    urls: &[String],
    git_ref: &str,
) -> Result<()> {
    let urls = urls.iter().filter_map(|it| url::Url::parse(it).ok());
    let mut paths =
        urls.filter(|it| it.scheme().starts_with("http")).map(|it| it.path().to_owned());
    let Some(path) = paths.next() else { return Ok(()) };
    let repo = path.trim_matches('/').trim_end_matches(".git");
    if admit(app, forge, repo).is_err() {
        return Ok(());
    }
    let mut open = match app.pulls.settings.apply_after_merge {
        true => pulls::open_in(&app.db, forge, repo).await?,
        false => Vec::new(),
    };
    let branch = git_ref.strip_prefix("refs/heads/");
    open.retain(|it| it.minds_its_base() && it.pull.as_ref().map(|it| &*it.base_branch) == branch);
    prompt(app, forge, repo, &open).await
}

/// Has those pull requests looked at whose statuses this pipeline may lack. Gives the reason if it is
/// ignored.
pub(crate) async fn note_pipeline(
    app: &App,
    forge: Kind,
    Pipeline { repo, branch, .. }: &Pipeline,
) -> Result<Option<String>> {
    if let Err(refusal) = admit(app, forge, repo) {
        return Ok(Some(refusal.to_string()));
    }
    let mut open = pulls::open_in(&app.db, forge, repo).await?;
    open.retain(|it| {
        it.minds_its_pipeline() && it.pull.as_ref().is_some_and(|it| it.head_branch == *branch)
    });
    prompt(app, forge, repo, &open).await.map(|()| None)
}

/// Has the repository polled from now on, and these of its pull requests looked at.
async fn prompt(app: &App, forge: Kind, repo: &str, records: &[Record]) -> Result<()> {
    let mut tx = app.db.begin().await?;
    let now = tx.now;
    for record in records {
        Purpose::Look.set(&mut tx, &record.id, now).await?;
    }
    poll::watch(&app.pulls, &mut tx, forge, repo).await?;
    tx.commit().await
}

pub(super) fn admit(app: &App, forge: Kind, repo: &str) -> Result<()> {
    let url = format!("https://{}", app.pulls.forge(forge)?.repo_id(repo));
    crate::repository::check(&url)?;
    let unlisted = || Error::Forbidden("The server has no -repo-allowlist.".into());
    app.allowlist.as_ref().ok_or_else(unlisted)?.check(&url)
}

/// Without asking the forge for the bot's name: whoever is mentioned first may be the bot.
fn may_be_command(hub: &Hub, body: &str) -> bool {
    let first = body.split_whitespace().next().unwrap_or_default();
    let bot = first.trim_matches('`').strip_prefix('@').unwrap_or_default();
    !matches!(hub.settings.commands.parse(body, bot), Parsed::Ignored)
}

impl Letter {
    pub(super) fn new(comment: Comment, now: Timestamp) -> Self {
        let written = comment.created_at.checked_add(CLOCK_SLACK).unwrap_or(now);
        Self { comment, asked_at: written.min(now) }
    }
}
