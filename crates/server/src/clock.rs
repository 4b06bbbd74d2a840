//! What happens because time passes. Every process does it, and rows decide who acts.

use std::time::Duration;

use crate::db::Db;
use crate::error::Result;
use crate::lifecycle::Keeper;
use crate::store::{deployments, environments, leases};
use crate::{lifecycle, pulls, queue};

const TICK: Duration = Duration::from_millis(500);
const TICKS_BETWEEN_OFFERS: u64 = 10;
const TICKS_BETWEEN_TIDYING: u64 = 120;

/// For SQLite's one process, when it starts: no run and no job has outlived the last one.
pub(crate) async fn resume(db: &Db) -> Result<()> {
    let mut tx = db.begin().await?;
    leases::expire_all(&mut tx).await?;
    deployments::busy_environments(&mut tx).await?.iter().for_each(|id| tx.wake(id));
    tx.commit().await
}

pub(crate) async fn run(db: Db, keeper: Keeper) {
    for count in 0_u64.. {
        report(tick(&db, &keeper).await);
        if count.is_multiple_of(TICKS_BETWEEN_OFFERS) {
            report(queue::offer_again(&db).await);
        }
        if count.is_multiple_of(TICKS_BETWEEN_TIDYING) {
            report(queue::tidy(&db).await);
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn tick(db: &Db, keeper: &Keeper) -> Result<()> {
    let mut tx = db.begin().await?;
    let (lost, due) = (leases::expired(&mut tx).await?, environments::due(&mut tx).await?);
    tx.commit().await?;
    for id in lost.into_iter().filter(|id| !pulls::is_id(id)) {
        report(lifecycle::reap(db, &id).await);
    }
    for id in due {
        report(lifecycle::fire(db, &id, keeper).await);
    }
    Ok(())
}

fn report(result: Result<()>) {
    if let Err(cause) = result {
        tracing::warn!(%cause, "schedules and leases are behind");
    }
}
