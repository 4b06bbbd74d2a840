//! What servers do for pull requests between webhooks. All of them do it, and rows decide who acts.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::store::timers::{self, Purpose, Timer};
use super::store::{jobs, outbox, pace};
use super::{Hub, environments, locks, look, poll, results, send};
use crate::App;
use crate::db::Engine;
use crate::error::Result;
use crate::store::leases;

const TIMERS_AT_ONCE: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// `allowlist` is as the operator wrote it. The repositories that it names in full are polled even
/// before a webhook comes.
pub(crate) async fn start(app: &App, allowlist: &[String]) -> Result<()> {
    let hub = &app.pulls;
    if !hub.has_forge() {
        return Ok(());
    }
    let mut tx = hub.db.begin().await?;
    if let Engine::Sqlite { .. } = hub.db.engine {
        timers::free_all(&mut tx).await?;
        outbox::free_all(&mut tx).await?;
        jobs::busy_pulls(&mut tx).await?.iter().for_each(|id| tx.wake(id));
    }
    let names: Vec<_> = allowlist.iter().flat_map(|it| it.split(',')).map(str::trim).collect();
    for forge in &hub.forges {
        let (kind, prefix) = (forge.api.kind(), forge.repo_id(""));
        pace::register(&mut tx, kind).await?;
        for name in &names {
            if let Some(repo) = name.strip_prefix(&prefix).filter(|it| !it.contains('*')) {
                poll::watch(hub, &mut tx, kind, repo).await?;
            }
        }
    }
    tx.commit().await?;
    send::start(app);
    let app = app.clone();
    tokio::spawn(async move {
        let (hub, free) = (&*app.pulls, Arc::new(Semaphore::new(TIMERS_AT_ONCE)));
        let rivals = locks::Rivals::default();
        tokio::join!(hub.repeat(|| tick(hub, &rivals)), hub.repeat(|| start_timer(&app, &free)));
    });
    Ok(())
}

async fn tick(hub: &Hub, rivals: &locks::Rivals) -> Result<bool> {
    let mut tx = hub.db.begin().await?;
    let mut lost = leases::expired(&mut tx).await?;
    tx.commit().await?;
    lost.retain(|id| super::is_id(id));
    for id in lost {
        if let Err(cause) = results::reap(hub, &id).await {
            tracing::warn!(pull = id, %cause, "a lost worker's job is not yet dealt with");
        }
    }
    locks::call_next(hub, rivals).await.map(|()| false)
}

/// Returns whether one was due.
async fn start_timer(app: &App, free: &Arc<Semaphore>) -> Result<bool> {
    let Ok(slot) = free.clone().acquire_owned().await else { return Ok(false) };
    let Some(timer) = timers::claim(&app.db, app.pulls.claim).await? else { return Ok(false) };
    let app = app.clone();
    tokio::spawn(async move {
        let (purpose, subject) = (timer.purpose.name(), &timer.subject);
        let again = act(&app, &timer).await.unwrap_or_else(|cause| {
            tracing::warn!(purpose, subject, %cause, "work on a pull request was put off");
            Some(RETRY_AFTER)
        });
        // If this fails, the claim runs out.
        let _ = timer.end(&app.db, again).await;
        app.pulls.news.send_replace(());
        drop(slot);
    });
    Ok(true)
}

async fn act(app: &App, Timer { purpose, subject, .. }: &Timer) -> Result<Option<Duration>> {
    match purpose {
        Purpose::Look => look::look(app, subject).await,
        Purpose::Poll => poll::poll(app, subject).await,
        Purpose::Environments => environments::reconcile(app, subject).await,
        Purpose::Wake => {
            let mut tx = app.db.begin().await?;
            tx.wake(subject);
            tx.commit().await.map(|()| None)
        }
    }
}
