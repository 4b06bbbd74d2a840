//! Removes what has grown older than the operator allows. Every server does it, and rows decide who acts.

use std::time::Duration;

use jiff::Timestamp;

use crate::access::tokens;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::pulls;
use crate::store::artifacts::Artifact;
use crate::store::{deployments, logs};

const TOKENS_EVERY: Duration = Duration::from_secs(60);
const LOGS_EVERY: Duration = Duration::from_secs(3600);

/// `None` keeps them for good. No token is past its time once this returns.
pub(crate) async fn start(
    db: &Db,
    token_lifetime: Option<Duration>,
    keep_logs: Option<Duration>,
) -> Result<()> {
    if [token_lifetime, keep_logs].into_iter().flatten().any(|age| age.as_secs() == 0) {
        let rule =
            "-token-lifetime and -keep-logs must be 1s or more. Without them, there is no limit.";
        return Err(Error::Invalid(rule.into()));
    }
    if let Some(age) = token_lifetime {
        tokens::expire(db.clone(), ago(age)).await?;
        tokio::spawn(repeat(db.clone(), age, TOKENS_EVERY, tokens::expire));
    }
    if let Some(age) = keep_logs {
        tokio::spawn(repeat(db.clone(), age, LOGS_EVERY, prune_logs));
    }
    Ok(())
}

async fn repeat<F>(db: Db, age: Duration, every: Duration, remove: fn(Db, Timestamp) -> F)
where
    F: Future<Output = Result<()>>,
{
    loop {
        if let Err(cause) = remove(db.clone(), ago(age)).await {
            tracing::warn!(%cause, "old tokens or logs remain");
        }
        tokio::time::sleep(every.min(age)).await;
    }
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)
}

/// With their readable plans. When a run ended is sealed, so each that has a log is read.
async fn prune_logs(db: Db, ended_before: Timestamp) -> Result<()> {
    let mut last = String::new();
    loop {
        let ids = logs::prunable(&db, &last).await?;
        if ids.is_empty() {
            return Ok(());
        }
        for id in ids {
            let ended_at = match deployments::get(&db, &id).await {
                Err(Error::NotFound(_)) => pulls::job(&db, &id).await?.finished_at,
                found => found?.shown.finished_at,
            };
            if ended_at.is_some_and(|at| at < ended_before) {
                let mut tx = db.begin().await?;
                logs::prune(&mut tx, &id).await?;
                Artifact::View.remove(&mut tx, &id).await?;
                tx.commit().await?;
            }
            last = id;
        }
    }
}
