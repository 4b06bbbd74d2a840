//! The tables of states' locks, of the line for them, and of the lock on all applies.

use purlin_api::{Lock, StateLock};
use purlin_runner::pull::{Claim, StateKey};

use super::records::Record;
use crate::db::{Db, On, Row, Tx, sql};
use crate::error::Result;
use crate::pulls::line::{Line, Place};

/// How long a lock lasts.
#[derive(Clone, Copy)]
pub(crate) enum Strength {
    /// Until nothing of its pull request runs.
    Run = 0,
    /// While there is a plan for the state.
    Plan = 1,
    /// Until the pull request is closed or unlocked, since the base branch lacks what it did.
    Written = 2,
}

/// Keeps every other transaction from taking a lock until `tx` ends.
pub(crate) async fn take_turn(tx: &mut Tx) -> Result<()> {
    sql("UPDATE apply_lock SET at = at").run(tx).await.map(drop)
}

pub(crate) async fn line(tx: &mut Tx) -> Result<Line> {
    let places = |rows: Vec<Row>| -> Result<Vec<Place>> { rows.iter().map(place).collect() };
    let held = sql("SELECT id, pull_id, pull FROM state_locks").all(&mut *tx).await?;
    Ok(Line { held: places(held)?, waiting: waiting(tx).await? })
}

/// First to last.
pub(crate) async fn waiting<'a>(on: impl Into<On<'a>>) -> Result<Vec<Place>> {
    let found = sql("SELECT lock_id, pull_id, pull FROM state_waits ORDER BY since, pull_id");
    found.all(on).await?.iter().map(place).collect()
}

fn place(row: &Row) -> Result<Place> {
    Ok(Place { lock: row.get(0)?, pull_id: row.get(1)?, pull: row.get(2)? })
}

/// Nobody else may hold it. One that is held already never gets weaker by this.
pub(crate) async fn take(
    tx: &mut Tx,
    pull: &Record,
    claim: &Claim,
    strength: Strength,
) -> Result<()> {
    let id = pull.state_id(&claim.state);
    let take = sql("INSERT INTO state_locks (id, pull_id, pull, strength, since, data) \
                    VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) \
                    DO UPDATE SET strength = $4 WHERE state_locks.strength < $4");
    let take = take.bind(&id).bind(&pull.id).bind(pull.key.to_string()).bind(strength as i64);
    take.bind(tx.now).bind(tx.vault.seal_json(&label(&id), claim)?).run(&mut *tx).await?;
    let served = sql("DELETE FROM state_waits WHERE pull_id = $1 AND lock_id = $2");
    served.bind(&pull.id).bind(id).run(tx).await.map(drop)
}

/// The IDs of a pull request's locks of this strength.
pub(crate) async fn of(tx: &mut Tx, pull_id: &str, strength: Strength) -> Result<Vec<String>> {
    let found = sql("SELECT id FROM state_locks WHERE pull_id = $1 AND strength = $2");
    found.bind(pull_id).bind(strength as i64).all(tx).await?.iter().map(|it| it.get(0)).collect()
}

/// Returns whether the pull request held it.
pub(crate) async fn remove(tx: &mut Tx, pull_id: &str, id: &str) -> Result<bool> {
    let remove = sql("DELETE FROM state_locks WHERE pull_id = $1 AND id = $2");
    Ok(remove.bind(pull_id).bind(id).run(tx).await? == 1)
}

/// Has all of a pull request's locks end as soon as nothing of it runs.
pub(crate) async fn let_go(tx: &mut Tx, pull_id: &str) -> Result<()> {
    let weaken = sql("UPDATE state_locks SET strength = $2 WHERE pull_id = $1");
    weaken.bind(pull_id).bind(Strength::Run as i64).run(tx).await.map(drop)
}

/// A pull request that is in line already keeps its place.
pub(crate) async fn wait_for(tx: &mut Tx, pull: &Record, ids: &[String]) -> Result<()> {
    let first = sql("SELECT since FROM state_waits WHERE pull_id = $1 LIMIT 1").bind(&pull.id);
    let since = first.one(&mut *tx).await?.map_or(Ok(tx.now), |row| row.time(0))?;
    leave_line(tx, &pull.id).await?;
    for id in ids {
        let add = sql("INSERT INTO state_waits (pull_id, lock_id, pull, since) \
                       VALUES ($1, $2, $3, $4) ON CONFLICT (pull_id, lock_id) DO NOTHING");
        add.bind(&pull.id).bind(id).bind(pull.key.to_string()).bind(since).run(&mut *tx).await?;
    }
    Ok(())
}

pub(crate) async fn leave_line(tx: &mut Tx, pull_id: &str) -> Result<()> {
    sql("DELETE FROM state_waits WHERE pull_id = $1").bind(pull_id).run(tx).await.map(drop)
}

/// Gives a pull request's locks, and its place in line, to its record under another name.
pub(crate) async fn hand_over(tx: &mut Tx, pull_id: &str, heir: &Record) -> Result<()> {
    for text in [
        "UPDATE state_locks SET pull_id = $2, pull = $3 WHERE pull_id = $1",
        "UPDATE state_waits SET pull_id = $2, pull = $3 WHERE pull_id = $1",
    ] {
        sql(text).bind(pull_id).bind(&heir.id).bind(heir.key.to_string()).run(&mut *tx).await?;
    }
    Ok(())
}

/// The ID of the one lock that Atlantis would call `REPO/DIR/WORKSPACE`, perhaps with `/NAME`.
pub(crate) async fn id_by_path(db: &Db, path: &str) -> Result<Option<String>> {
    let mut found = Vec::new();
    for row in sql("SELECT id, pull_id, pull, data FROM state_locks").all(db).await? {
        let Place { lock, pull, .. } = place(&row)?;
        let Claim { project, dir, workspace, .. } =
            db.vault.open_json(&label(&lock), row.get(3)?)?;
        let start = format!("{}/{dir}/{workspace}", pull.split('#').next().unwrap_or_default());
        if path.trim_end_matches('/') == start || path == format!("{start}/{project}") {
            found.push(lock);
        }
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// Oldest first.
pub(crate) async fn list(db: &Db) -> Result<Vec<StateLock>> {
    let found = sql("SELECT id, pull_id, pull, strength, since, data FROM state_locks \
                     ORDER BY since, id");
    let (rows, waiting) = (found.all(db).await?, waiting(db).await?);
    let lock = |row: &Row| {
        let Place { lock: id, pull_id, pull } = place(row)?;
        let claim: Claim = db.vault.open_json(&label(&id), row.get(5)?)?;
        let (StateKey::Kept(state) | StateKey::Remote(state)) = claim.state;
        let in_line = waiting.iter().filter(|it| it.lock == id && it.pull_id != pull_id);
        Ok(StateLock {
            waiting: in_line.map(|it| it.pull.clone()).collect(),
            is_written: row.get::<i64>(3)? == Strength::Written as i64,
            since: row.time(4)?,
            project: claim.project,
            id,
            state,
            pull,
            pull_id,
        })
    };
    rows.iter().map(lock).collect()
}

pub(crate) async fn apply_lock<'a>(on: impl Into<On<'a>>) -> Result<Option<Lock>> {
    let found = sql("SELECT actor, reason, at FROM apply_lock WHERE actor IS NOT NULL");
    let lock = |row: Row| Ok(Lock { by: row.get(0)?, reason: row.get(1)?, at: row.time(2)? });
    found.one(on).await?.map(lock).transpose()
}

pub(crate) async fn save_apply_lock(tx: &mut Tx, lock: Option<&Lock>) -> Result<()> {
    let save = sql("UPDATE apply_lock SET actor = $1, reason = $2, at = $3");
    let save = save.bind(lock.map(|it| it.by.as_str()));
    save.bind(lock.and_then(|it| it.reason.as_deref())).bind(tx.now).run(tx).await.map(drop)
}

fn label(id: &str) -> String {
    format!("lock {id}")
}
