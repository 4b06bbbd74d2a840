//! Reads what else a pull request's statuses depend on. It follows a look, so that no plan waits for it.

use std::time::Duration;

use purlin_forge::{self as forge, Pull, Status};

use super::held::Held;
use super::store::pulls;
use super::store::records::{Clearance, Record};
use super::{Hub, gates, report, rounds, statuses};
use crate::error::Result;

/// Gives the time after which to try again, if it must.
pub(super) async fn survey(hub: &Hub, id: &str) -> Result<Option<Duration>> {
    let record = pulls::get(&hub.db, id).await?;
    let is_needed = record.is_open() && (wants_statuses(&record) || hub.settings.apply_after_merge);
    let Some(pull) = record.pull.as_ref().filter(|_| is_needed) else { return Ok(None) };
    // A stranger's fork must not take the statuses from a commit that it copies.
    if rounds::unfit(hub, &record, pull)?.is_some() {
        return Ok(None);
    }
    let api = &*hub.forge(record.forge)?.api;
    let read = tokio::try_join!(shown(api, &record, pull), clearance(hub, api, pull));
    let (shown, clearance) = match read {
        Ok(read) => read,
        Err(cause) => {
            tracing::warn!(pull = %record.key, %cause, "a pull request's checks cannot be read");
            return hub.wait_after(record.forge, &cause, hub.failures.add(id)).await;
        }
    };
    let mut held = Held::take(hub, id).await?;
    if held.it.round.number != record.round.number {
        return Ok(Some(Duration::ZERO));
    }
    if !record.posted.is_recalled {
        for status in shown.into_iter().filter(|it| statuses::is_own(hub, &it.name)) {
            held.it.posted.statuses.entry(status.name.clone()).or_insert(status);
        }
    } else if record.minds_its_pipeline() {
        report::repeat_lost(&mut held, &record.posted, &shown);
    }
    gates::add_fixed_requirements(&mut held)?;
    (held.it.posted.is_recalled, held.it.clearance) = (true, clearance);
    held.commit().await.map(|()| None)
}

/// A commit keeps its statuses when it comes back as the head, or is another pull request's too. A
/// pipeline that starts later has none.
fn wants_statuses(record: &Record) -> bool {
    !record.posted.is_recalled || record.minds_its_pipeline()
}

async fn shown(api: &dyn forge::Forge, record: &Record, pull: &Pull) -> forge::Result<Vec<Status>> {
    match wants_statuses(record) {
        true => api.statuses(&pull.id, &pull.head_commit).await,
        false => Ok(Vec::new()),
    }
}

async fn clearance(hub: &Hub, api: &dyn forge::Forge, pull: &Pull) -> forge::Result<Clearance> {
    if !hub.settings.apply_after_merge {
        return Ok(Clearance::default());
    }
    let (reviews, base_tip) = tokio::join!(
        gates::reviews(api, &pull.id),
        api.branch_tip(&pull.id.repo, &pull.base_branch)
    );
    Ok(Clearance { reviews: gates::lasting(reviews)?.unwrap_or_default(), base_tip: base_tip? })
}
