//! Pull requests: their events, jobs and locks, and what is written to their forges.
//!
//! The way from a webhook to a merge:
//!
//! 1. `events` stores the webhook, or `poll` finds that one was lost.
//! 2. `look` reads the pull request afresh. `rounds` queues the plan of a new head, and `commands`
//!    the jobs that comments ask for, if `rights` lets them.
//! 3. A worker takes a job up (`runs`), past the `gates`, and runs its `order`, which asks for `locks`.
//! 4. `results` records how it ended.
//! 5. `report` derives the comment and the statuses, and `send` writes them and makes the merge.
//!
//! Each step is one transaction that holds the pull request (`held`).
//!
//! Invariants: only the first of a pull request's open jobs runs; an apply is of plans that were
//! there when it was asked for, and is never repeated; no transaction waits for a forge.

mod clock;
mod commands;
mod environments;
mod events;
mod forges;
mod gates;
mod held;
mod line;
mod locks;
mod look;
mod order;
mod poll;
mod renames;
mod report;
mod results;
mod retries;
mod rights;
mod rounds;
mod runs;
mod send;
mod statuses;
mod store;
mod survey;
mod views;

use std::time::Duration;

use purlin_atlantis::Settings;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::clock::start;
pub(crate) use self::events::{note_pipeline, note_push, receive};
use self::forges::Connection;
pub(crate) use self::locks::{claim_states, find_lock, release, set_apply_lock};
pub(crate) use self::results::{Ending, finish, note_progress};
pub(crate) use self::runs::{Claim, claim, prepare};
pub(crate) use self::store::locks::{apply_lock, list as list_locks};
pub(crate) use self::views::{job, jobs, kept_state, list, log, running_jobs, show};
use crate::db::Db;
use crate::error::Result;

/// What tells a pull request's ID from an environment's, in the queue and among leases.
const ID_PREFIX: &str = "pull-";
/// How soon a process finds the work that another has left in the database.
const TICK: Duration = Duration::from_millis(250);
const SHORTEST_CLAIM: Duration = Duration::from_secs(15);

/// What a server or a worker needs for pull requests.
pub(crate) struct Hub {
    pub db: Db,
    /// The process has been told to end.
    pub closing: CancellationToken,
    settings: Settings,
    forges: Vec<Connection>,
    failures: retries::Failures,
    /// The pull requests whose last combined status was given up.
    refused_statuses: retries::Failures,
    /// How long others leave a timer or a write to the server that has taken it up.
    claim: Duration,
    /// Spares this process's loops the wait for their next tick.
    news: watch::Sender<()>,
}

impl Hub {
    pub(crate) fn new(
        db: Db,
        options: &crate::NodeOptions,
        closing: CancellationToken,
    ) -> Result<Self> {
        let settings = options.atlantis.clone();
        settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let net = purlin_net::Options::from_env(|name| options.env.get(name));
        let forges = forges::connect(&settings, &purlin_net::Client::new(net))?;
        let claim = options.lease.max(SHORTEST_CLAIM);
        let ((failures, refused_statuses), news) = (Default::default(), watch::Sender::new(()));
        Ok(Self { db, closing, settings, forges, failures, refused_statuses, claim, news })
    }

    pub(crate) fn has_forge(&self) -> bool {
        !self.forges.is_empty()
    }

    /// Calls `step` for ever. Whenever that finds nothing to do, it waits for news or a tick.
    async fn repeat<F: Future<Output = Result<bool>>>(&self, step: impl Fn() -> F) {
        let mut news = self.news.subscribe();
        loop {
            match step().await {
                Ok(true) => continue,
                // The other clock reports an outage.
                Ok(false) | Err(crate::error::Error::Unavailable(_)) => {}
                Err(cause) => tracing::error!(%cause, "pull requests are behind"),
            }
            let _ = tokio::time::timeout(TICK, news.changed()).await;
        }
    }
}

pub(crate) fn is_id(id: &str) -> bool {
    id.starts_with(ID_PREFIX)
}
