//! The logs of deployments and of pull requests' jobs, in numbered parts.

use purlin_api::Log;

use super::deployments;
use crate::db::{Db, Tx, sql};
use crate::error::Result;

const PARTS_AT_ONCE: u64 = 200;
const PRUNED: &str =
    "This log and its plan were older than the server's -keep-logs, and are gone.\n";

/// Only the holder of the lease appends.
pub(crate) async fn append(tx: &mut Tx, deployment_id: &str, text: &str) -> Result<()> {
    let append = sql("INSERT INTO logs (deployment_id, number, data) \
         SELECT $1, COALESCE(MAX(number), 0) + 1, $2 FROM logs WHERE deployment_id = $1");
    let data = tx.vault.seal(&label(deployment_id), text.as_bytes());
    append.bind(deployment_id).bind(data).run(tx).await.map(drop)
}

pub(crate) async fn read(db: &Db, deployment_id: &str, after: u64) -> Result<Log> {
    // Read first: a deployment that is over has its whole log stored.
    let deployment = deployments::get(db, deployment_id).await?.shown;
    let (text, next, is_all) = stretch(db, deployment_id, after).await?;
    Ok(Log { text, next, complete: is_all && !deployment.status.is_open(), deployment })
}

/// The text that follows a part, the number of its last part, and whether that is all so far.
pub(crate) async fn stretch(db: &Db, id: &str, after: u64) -> Result<(String, u64, bool)> {
    let found = sql("SELECT number, data FROM logs WHERE deployment_id = $1 AND number > $2 \
                     ORDER BY number LIMIT $3");
    let rows = found.bind(id).bind(after).bind(PARTS_AT_ONCE).all(db).await?;
    let (mut text, mut next) = (String::new(), after);
    for row in &rows {
        text += &String::from_utf8_lossy(&db.vault.open(&label(id), row.get(1)?)?);
        next = row.count(0)?;
    }
    Ok((text, next, (rows.len() as u64) < PARTS_AT_ONCE))
}

/// The next IDs of runs that have their logs, but for the jobs of open pull requests.
pub(crate) async fn prunable(db: &Db, after: &str) -> Result<Vec<String>> {
    let found = sql("SELECT deployment_id FROM logs WHERE number = 1 AND deployment_id > $1 \
         AND NOT EXISTS (SELECT 1 FROM pull_jobs j JOIN pulls p ON p.id = j.pull_id \
             WHERE j.id = deployment_id AND p.is_open = 1) \
         ORDER BY deployment_id LIMIT 500");
    found.bind(after).all(db).await?.iter().map(|row| row.get(0)).collect()
}

/// Leaves a note as part 2, so that a log without a part 1 is known to be pruned.
pub(crate) async fn prune(tx: &mut Tx, id: &str) -> Result<()> {
    sql("DELETE FROM logs WHERE deployment_id = $1").bind(id).run(&mut *tx).await?;
    let note = sql("INSERT INTO logs (deployment_id, number, data) VALUES ($1, 2, $2) \
                    ON CONFLICT DO NOTHING");
    note.bind(id).bind(tx.vault.seal(&label(id), PRUNED.as_bytes())).run(tx).await.map(drop)
}

fn label(deployment_id: &str) -> String {
    format!("log of {deployment_id}")
}
