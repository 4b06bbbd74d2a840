//! What is yet to be written to forges. A pull request's writes are sent one at a time.

use std::time::Duration;

use jiff::Timestamp;
use purlin_atlantis::Summary;
use purlin_forge::{Kind, Limits, Status, StatusState};
use serde::{Deserialize, Serialize};

use super::pace;
use super::records::{Merge, Record};
use crate::db::{Db, Tx, sql};
use crate::error::Result;

/// It waits for all of the pull request's other writes, since statuses can be required.
const LAST_TURN: u64 = 9;

/// Links in it are paths on this server, since a worker does not know the server's URL.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Write {
    Summary(Box<Summary>),
    Reply {
        id: String,
        markdown: String,
        /// Of the job whose log has what did not fit.
        #[serde(default)]
        url: Option<String>,
    },
    Status {
        commit: String,
        status: Status,
        is_combined: bool,
    },
    DismissApprovals,
    Merge {
        round: u64,
        merge: Merge,
        deletes_branch: bool,
    },
}

/// A write that this server has taken up.
pub(crate) struct Parcel {
    pub pull_id: String,
    pub write: Write,
    /// From 1. After the first, the write may have been made already.
    pub attempt: u64,
    id: u64,
    version: u64,
    claimed_until: Timestamp,
}

impl Write {
    fn name(&self) -> String {
        match self {
            Self::Summary(_) => "summary".into(),
            Self::Reply { id, .. } => format!("reply {id}"),
            Self::Status { commit, status, .. } => format!("status {commit} {}", status.name),
            Self::DismissApprovals => "dismissal".into(),
            Self::Merge { .. } => "merge".into(),
        }
    }

    /// What blocks a merge goes first, and a verdict goes after what explains it.
    fn turn(&self) -> u64 {
        match self {
            Self::DismissApprovals => 0,
            Self::Status { status, is_combined: true, .. } => match status.state {
                StatusState::Pending => 0,
                StatusState::Success | StatusState::Failure => 4,
            },
            Self::Summary(_) => 1,
            Self::Reply { .. } => 2,
            Self::Status { .. } => 3,
            Self::Merge { .. } => LAST_TURN,
        }
    }
}

pub(crate) async fn put(tx: &mut Tx, pull: &Record, write: &Write) -> Result<()> {
    let put = sql("INSERT INTO outbox \
             (forge, pull_id, name, version, turn, attempts, due_at, claimed_until, data) \
         VALUES ($1, $2, $3, 0, $4, 0, 0, 0, $5) ON CONFLICT (pull_id, name) \
         DO UPDATE SET version = outbox.version + 1, turn = $4, data = $5");
    let put = put.bind(pull.forge.as_str()).bind(&pull.id).bind(write.name()).bind(write.turn());
    put.bind(tx.vault.seal_json(&label(&pull.id), write)?).run(tx).await.map(drop)
}

/// Drops the unsent statuses of a commit that is no longer the head.
pub(crate) async fn forget_statuses(tx: &mut Tx, pull_id: &str) -> Result<()> {
    let forget = sql("DELETE FROM outbox WHERE pull_id = $1 AND name LIKE 'status %'");
    forget.bind(pull_id).run(tx).await.map(drop)
}

pub(crate) async fn forget_all(tx: &mut Tx, pull_id: &str) -> Result<()> {
    sql("DELETE FROM outbox WHERE pull_id = $1").bind(pull_id).run(tx).await.map(drop)
}

/// Takes up the next write, if the forge's limits allow one now.
pub(crate) async fn claim(
    db: &Db,
    forge: Kind,
    limits: Limits,
    length: Duration,
) -> Result<Option<Parcel>> {
    let any = sql("SELECT id FROM outbox WHERE forge = $1 LIMIT 1").bind(forge.as_str());
    if any.one(db).await?.is_none() {
        return Ok(None);
    }
    let mut tx = db.begin().await?;
    if !pace::admit(&mut tx, forge, limits).await? {
        return Ok(None);
    }
    let claim = sql("UPDATE outbox SET claimed_until = $3, attempts = attempts + 1 WHERE id = ( \
             SELECT id FROM outbox o WHERE forge = $1 AND due_at <= $2 AND NOT EXISTS ( \
                 SELECT 1 FROM outbox p WHERE p.pull_id = o.pull_id \
                 AND (p.claimed_until > $2 OR (o.turn = $4 AND p.turn < $4))) \
             ORDER BY turn, id LIMIT 1) \
         RETURNING id, pull_id, version, attempts, data");
    let claimed_until = tx.now + length;
    let claim = claim.bind(forge.as_str()).bind(tx.now).bind(claimed_until).bind(LAST_TURN);
    let Some(row) = claim.one(&mut tx).await? else { return Ok(None) };
    tx.commit().await?;
    let (id, version, attempt) = (row.count(0)?, row.count(2)?, row.count(3)?);
    let pull_id: String = row.get(1)?;
    let write = db.vault.open_json(&label(&pull_id), row.get(4)?)?;
    Ok(Some(Parcel { pull_id, write, attempt, id, version, claimed_until }))
}

impl Parcel {
    /// Removes it, unless a newer write has taken its place.
    pub(crate) async fn end(&self, tx: &mut Tx) -> Result<()> {
        let remove = sql("DELETE FROM outbox WHERE id = $1 AND version = $2");
        remove.bind(self.id).bind(self.version).run(&mut *tx).await?;
        let free = sql("UPDATE outbox SET claimed_until = 0, attempts = 0 \
                        WHERE id = $1 AND claimed_until = $2");
        free.bind(self.id).bind(self.claimed_until).run(tx).await.map(drop)
    }

    pub(crate) async fn put_off(&self, db: &Db, wait: Duration) -> Result<()> {
        let mut tx = db.begin().await?;
        let later = sql("UPDATE outbox SET claimed_until = 0, due_at = $3 \
                         WHERE id = $1 AND claimed_until = $2");
        later.bind(self.id).bind(self.claimed_until).bind(tx.now + wait).run(&mut tx).await?;
        tx.commit().await
    }
}

/// For the only process of a database, when it starts.
pub(crate) async fn free_all(tx: &mut Tx) -> Result<()> {
    sql("UPDATE outbox SET claimed_until = 0").run(tx).await.map(drop)
}

fn label(pull_id: &str) -> String {
    format!("write for {pull_id}")
}
