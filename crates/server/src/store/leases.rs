//! A worker's right to run an environment's first open deployment, and to write for it. A pull
//! request's jobs are leased in the same way, with its ID for the environment's.

use std::time::Duration;

use crate::db::{Tx, sql};
use crate::error::Result;

/// So many `stops` ask for the run to be killed. Fewer only interrupt it.
pub(crate) const KILL: u64 = 1 << 32;

#[derive(Clone)]
pub(crate) struct Lease {
    pub environment_id: String,
    /// Made by the worker, which can so tell its own claim after a commit that gave no answer.
    pub token: String,
    pub length: Duration,
}

/// The token of the lease on this environment, even if its time is up.
pub(crate) async fn holder(tx: &mut Tx, environment_id: &str) -> Result<Option<String>> {
    let found = sql("SELECT token FROM leases WHERE environment_id = $1").bind(environment_id);
    found.one(tx).await?.map(|row| row.get(0)).transpose()
}

impl Lease {
    pub(crate) async fn take(&self, tx: &mut Tx) -> Result<()> {
        let take = sql("INSERT INTO leases (environment_id, token, ends_at, writes, stops) \
                        VALUES ($1, $2, $3, 0, 0)");
        let take = take.bind(&self.environment_id).bind(&self.token).bind(self.end(tx));
        take.run(tx).await.map(drop)
    }

    /// Gives how often the run has been told to stop, or `None` if the lease is lost.
    pub(crate) async fn renew(&self, tx: &mut Tx) -> Result<Option<u64>> {
        let renew = sql("UPDATE leases SET ends_at = $3 WHERE environment_id = $1 AND token = $2 \
                         RETURNING stops");
        let renew = renew.bind(&self.environment_id).bind(&self.token).bind(self.end(tx));
        renew.one(tx).await?.map(|row| row.count(0)).transpose()
    }

    /// Keeps the lease from being ended until `tx` is. Gives the number of the run's last write, or
    /// `None` if the lease is lost.
    pub(crate) async fn fence(&self, tx: &mut Tx) -> Result<Option<u64>> {
        let found = sql(match tx.is_postgres() {
            true => "SELECT writes FROM leases WHERE environment_id = $1 AND token = $2 FOR UPDATE",
            false => "SELECT writes FROM leases WHERE environment_id = $1 AND token = $2",
        });
        let row = found.bind(&self.environment_id).bind(&self.token).one(tx).await?;
        row.map(|row| row.count(0)).transpose()
    }

    pub(crate) async fn note_write(&self, tx: &mut Tx, number: u64) -> Result<()> {
        let note = sql("UPDATE leases SET writes = $2 WHERE environment_id = $1");
        note.bind(&self.environment_id).bind(number).run(tx).await.map(drop)
    }

    /// Returns whether it was still held.
    pub(crate) async fn release(&self, tx: &mut Tx) -> Result<bool> {
        let release = sql("DELETE FROM leases WHERE environment_id = $1 AND token = $2");
        Ok(release.bind(&self.environment_id).bind(&self.token).run(tx).await? == 1)
    }

    fn end(&self, tx: &Tx) -> i64 {
        tx.now.as_millisecond().saturating_add_unsigned(self.length.as_millis() as u64)
    }
}

pub(crate) async fn ask_to_stop(tx: &mut Tx, environment_id: &str) -> Result<()> {
    let ask = sql("UPDATE leases SET stops = stops + 1 WHERE environment_id = $1");
    ask.bind(environment_id).run(tx).await.map(drop)
}

pub(crate) async fn ask_to_kill(tx: &mut Tx, environment_id: &str) -> Result<()> {
    let ask = sql("UPDATE leases SET stops = $2 WHERE environment_id = $1");
    ask.bind(environment_id).bind(KILL).run(tx).await.map(drop)
}

/// The environments whose leases have run out.
pub(crate) async fn expired(tx: &mut Tx) -> Result<Vec<String>> {
    let found = sql("SELECT environment_id FROM leases WHERE ends_at < $1").bind(tx.now);
    found.all(tx).await?.iter().map(|row| row.get(0)).collect()
}

/// Returns whether there was one that had run out.
pub(crate) async fn revoke(tx: &mut Tx, environment_id: &str) -> Result<bool> {
    let revoke = sql("DELETE FROM leases WHERE environment_id = $1 AND ends_at < $2");
    Ok(revoke.bind(environment_id).bind(tx.now).run(tx).await? == 1)
}

/// For the only process of a database, when it starts.
pub(crate) async fn expire_all(tx: &mut Tx) -> Result<()> {
    sql("UPDATE leases SET ends_at = 0").run(tx).await.map(drop)
}
