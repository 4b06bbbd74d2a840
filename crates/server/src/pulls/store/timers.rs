//! What some server is to do at some time. One server at a time has a timer.

use std::time::Duration;

use jiff::Timestamp;

use crate::db::{Db, Tx, sql};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Read a pull request afresh, and answer its comments.
    Look,
    /// Prompt a worker for a job that was put off.
    Wake,
    /// Bring a pull request's own environments in line with it.
    Environments,
    /// List a repository's open pull requests.
    Poll,
}

pub(crate) struct Timer {
    pub purpose: Purpose,
    pub subject: String,
    version: u64,
    claimed_until: Timestamp,
}

impl Purpose {
    const ALL: [Self; 4] = [Self::Look, Self::Wake, Self::Environments, Self::Poll];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Look => "look",
            Self::Wake => "wake",
            Self::Environments => "environments",
            Self::Poll => "poll",
        }
    }

    /// If a server has it now, it is due again afterwards.
    pub(crate) async fn set(self, tx: &mut Tx, subject: &str, at: Timestamp) -> Result<()> {
        let set = sql("INSERT INTO timers (purpose, subject, due_at, claimed_until, version) \
                       VALUES ($1, $2, $3, 0, 0) ON CONFLICT (purpose, subject) \
                       DO UPDATE SET due_at = $3, version = timers.version + 1");
        set.bind(self.name()).bind(subject).bind(at).run(tx).await.map(drop)
    }

    pub(crate) async fn remove(self, tx: &mut Tx, subject: &str) -> Result<()> {
        let remove = sql("DELETE FROM timers WHERE purpose = $1 AND subject = $2");
        remove.bind(self.name()).bind(subject).run(tx).await.map(drop)
    }

    /// Leaves one that is set as it is.
    pub(crate) async fn ensure(self, tx: &mut Tx, subject: &str, at: Timestamp) -> Result<()> {
        let add = sql("INSERT INTO timers (purpose, subject, due_at, claimed_until, version) \
                       VALUES ($1, $2, $3, 0, 0) ON CONFLICT (purpose, subject) DO NOTHING");
        add.bind(self.name()).bind(subject).bind(at).run(tx).await.map(drop)
    }
}

/// Takes up the one that has been due for longest.
pub(crate) async fn claim(db: &Db, length: Duration) -> Result<Option<Timer>> {
    let mut tx = db.begin().await?;
    // PostgreSQL tests the outer condition again after waiting for another server's claim.
    let claim = sql("UPDATE timers SET claimed_until = $2 \
         WHERE claimed_until <= $1 AND (purpose, subject) IN (SELECT purpose, subject FROM timers \
             WHERE due_at <= $1 AND claimed_until <= $1 ORDER BY due_at LIMIT 1) \
         RETURNING purpose, subject, version");
    let claimed_until = tx.now + length;
    let row = claim.bind(tx.now).bind(claimed_until).one(&mut tx).await?;
    tx.commit().await?;
    let Some(row) = row else { return Ok(None) };
    let (name, subject, version) = (row.get::<String>(0)?, row.get(1)?, row.count(2)?);
    let purpose = Purpose::ALL.into_iter().find(|it| it.name() == name);
    Ok(purpose.map(|purpose| Timer { purpose, subject, version, claimed_until }))
}

impl Timer {
    /// Removes it, or has it come again. One that was set meanwhile keeps that time.
    pub(crate) async fn end(&self, db: &Db, again: Option<Duration>) -> Result<()> {
        let mut tx = db.begin().await?;
        let this =
            |text| sql(text).bind(self.purpose.name()).bind(&self.subject).bind(self.claimed_until);
        let change = match again {
            Some(wait) => this(
                "UPDATE timers SET due_at = $5 \
                 WHERE purpose = $1 AND subject = $2 AND claimed_until = $3 AND version = $4",
            )
            .bind(self.version)
            .bind(tx.now.checked_add(wait).unwrap_or(Timestamp::MAX)),
            None => this(
                "DELETE FROM timers \
                 WHERE purpose = $1 AND subject = $2 AND claimed_until = $3 AND version = $4",
            )
            .bind(self.version),
        };
        change.run(&mut tx).await?;
        let free = "UPDATE timers SET claimed_until = 0 \
                    WHERE purpose = $1 AND subject = $2 AND claimed_until = $3";
        this(free).run(&mut tx).await?;
        tx.commit().await
    }
}

/// For the only process of a database, when it starts.
pub(crate) async fn free_all(tx: &mut Tx) -> Result<()> {
    sql("UPDATE timers SET claimed_until = 0").run(tx).await.map(drop)
}
