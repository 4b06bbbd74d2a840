//! Finds the changes whose webhooks were lost.
//!
//! A wildcard in the allowlist only permits, and the bot may reach many repositories that nobody
//! meant it to run. So one is polled once it has sent a webhook, or if it is named in full.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use purlin_forge::{Forge, Kind, OpenPull, PullId};

use super::Hub;
use super::events::{CLOCK_SLACK, admit};
use super::held::Held;
use super::store::records::Record;
use super::store::timers::Purpose;
use super::store::{pace, pulls};
use crate::App;
use crate::db::Tx;
use crate::error::Result;

/// GitLab moves a merge request's time at most once a minute.
const GITLAB_TIME_GRAIN: Duration = Duration::from_secs(65);

pub(super) async fn watch(hub: &Hub, tx: &mut Tx, forge: Kind, repo: &str) -> Result<()> {
    let first = tx.now.checked_add(hub.settings.pull_poll).unwrap_or(tx.now);
    Purpose::Poll.ensure(tx, &subject(forge, repo), first).await
}

pub(super) async fn unwatch(tx: &mut Tx, forge: Kind, repo: &str) -> Result<()> {
    Purpose::Poll.remove(tx, &subject(forge, repo)).await
}

fn subject(forge: Kind, repo: &str) -> String {
    format!("{} {}", forge.as_str(), repo.to_lowercase())
}

/// Compares the open pull requests of a repository that is watched with what is stored. Gives the
/// time until its next poll.
pub(super) async fn poll(app: &App, subject: &str) -> Result<Option<Duration>> {
    let (hub, (name, repo)) = (&*app.pulls, subject.split_once(' ').unwrap_or_default());
    let every = hub.settings.pull_poll;
    let forge = hub.forges.iter().map(|it| &it.api).find(|it| it.kind().as_str() == name);
    let is_wanted = |kind| !every.is_zero() && admit(app, kind, repo).is_ok();
    let Some(forge) = forge.filter(|it| is_wanted(it.kind())) else { return Ok(None) };
    let (kind, mut tx) = (forge.kind(), hub.db.begin().await?);
    let (pause, since) = (pace::paused(&mut tx, kind).await?, pace::since(&mut tx, kind).await?);
    tx.commit().await?;
    if pause.is_some() {
        return Ok(pause);
    }
    let open = match forge.open_pulls(repo).await {
        Ok(open) => open,
        Err(cause) => {
            tracing::warn!(repo, %cause, "a poll failed");
            hub.wait_after(kind, &cause, 1).await?;
            let is_gone = matches!(cause, purlin_forge::Error::NotFound(_));
            return Ok((!is_gone).then_some(every));
        }
    };
    let known = pulls::open_in(&hub.db, kind, repo).await?;
    let tips = base_tips(hub, &**forge, &known).await;
    let moved = open.iter().filter(|it| match known.iter().find(|k| k.key.number == it.number) {
        Some(record) => has_moved(record, it) || is_behind(record, tips.get(&it.base_branch)),
        // One that nobody has touched since this server took over is left alone.
        None => is_before(since, it.updated_at, CLOCK_SLACK),
    });
    let mut moved: Vec<_> = moved.map(|it| (it.number, Some(it.updated_at))).collect();
    // The list lacks those that have been closed.
    let unlisted = known.iter().filter(|it| open.iter().all(|open| open.number != it.key.number));
    moved.extend(unlisted.map(|it| (it.key.number, None)));
    for (number, updated_at) in moved {
        let key = PullId { repo: repo.to_owned(), number };
        let mut held = Held::take_or_add(hub, kind, &key).await?;
        (held.it.inbox.wants_listing, held.it.inbox.updated_at) = (true, updated_at);
        held.set_timer(Purpose::Look).await?;
        held.commit().await?;
    }
    check_pipelines(hub, &known).await.map(|()| Some(every))
}

/// A new pipeline does not show in the list. The looks are spread over the time until the next
/// poll, so that those for webhooks need not wait behind them.
async fn check_pipelines(hub: &Hub, known: &[Record]) -> Result<()> {
    let minding = Vec::from_iter(known.iter().filter(|it| it.minds_its_pipeline()));
    let Some(gap) = hub.settings.pull_poll.checked_div(minding.len() as u32) else { return Ok(()) };
    let mut tx = hub.db.begin().await?;
    let mut at = tx.now;
    for record in minding {
        Purpose::Look.ensure(&mut tx, &record.id, at).await?;
        at = at.checked_add(gap).unwrap_or(at);
    }
    tx.commit().await
}

/// Of the branches on which statuses depend. One that cannot be read waits for the next poll.
async fn base_tips(hub: &Hub, api: &dyn Forge, known: &[Record]) -> BTreeMap<String, String> {
    let mut tips = BTreeMap::new();
    for record in known.iter().filter(|it| hub.settings.apply_after_merge && it.minds_its_base()) {
        if let Some(pull) = record.pull.as_ref().filter(|it| !tips.contains_key(&it.base_branch))
            && let Ok(Some(tip)) = api.branch_tip(&record.key.repo, &pull.base_branch).await
        {
            tips.insert(pull.base_branch.clone(), tip);
        }
    }
    tips
}

fn is_behind(record: &Record, tip: Option<&String>) -> bool {
    record.minds_its_base() && tip.is_some() && tip != record.clearance.base_tip.as_ref()
}

fn has_moved(record: &Record, now: &OpenPull) -> bool {
    let is_same = record
        .pull
        .as_ref()
        .is_some_and(|it| it.head_commit == now.head_commit && it.base_branch == now.base_branch);
    // A comment that follows a change closely may not move the time again.
    let grain = if record.forge == Kind::GitLab { GITLAB_TIME_GRAIN } else { CLOCK_SLACK };
    !is_same
        || record.inbox.updated_at != Some(now.updated_at)
        || record.inbox.listed_at.is_none_or(|at| is_before(at, now.updated_at, grain))
}

/// Whether `ours` may be before a time that a forge has given.
fn is_before(ours: Timestamp, theirs: Timestamp, slack: Duration) -> bool {
    theirs.checked_add(slack).is_ok_and(|theirs| ours < theirs)
}
