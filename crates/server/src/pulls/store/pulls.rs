//! The tables of pull requests, and of the webhooks that were taken.

use std::time::Duration;

use purlin_api::Page;
use purlin_forge::{Kind, PullId};

use super::records::Record;
use crate::db::{Db, On, Row, Tx, Vault, sql};
use crate::error::{Error, Result};

/// GitHub offers to redeliver for three days.
const DELIVERIES_KEPT: Duration = Duration::from_secs(7 * 86_400);

pub(crate) async fn get<'a>(on: impl Into<On<'a>>, id: &str) -> Result<Record> {
    let on = on.into();
    let vault = on.vault();
    let row = sql("SELECT id, data FROM pulls WHERE id = $1").bind(id).one(on).await?;
    record(&vault, &row.ok_or_else(missing)?)
}

/// Keeps every other transaction from changing it, its jobs or its locks.
pub(crate) async fn hold(tx: &mut Tx, id: &str) -> Result<Record> {
    let found = sql(match tx.is_postgres() {
        true => "SELECT id, data FROM pulls WHERE id = $1 FOR UPDATE",
        false => "SELECT id, data FROM pulls WHERE id = $1",
    });
    let row = found.bind(id).one(&mut *tx).await?;
    record(&tx.vault, &row.ok_or_else(missing)?)
}

/// Does nothing if it is there.
pub(crate) async fn add(tx: &mut Tx, it: &Record) -> Result<()> {
    let add = sql("INSERT INTO pulls (id, forge, repo, created_at, data) \
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING");
    let add = add.bind(&it.id).bind(it.forge.as_str()).bind(it.key.repo.to_lowercase());
    add.bind(tx.now).bind(tx.vault.seal_json(&label(&it.id), it)?).run(tx).await.map(drop)
}

pub(crate) async fn save(tx: &mut Tx, it: &Record) -> Result<()> {
    let save = sql("UPDATE pulls SET is_open = CASE WHEN $2 = 1 THEN $3 END, data = $4 \
                    WHERE id = $1");
    let save = save.bind(&it.id).bind(it.pull.is_some()).bind(it.is_live());
    save.bind(tx.vault.seal_json(&label(&it.id), it)?).run(tx).await.map(drop)
}

pub(crate) async fn open_in(db: &Db, forge: Kind, repo: &str) -> Result<Vec<Record>> {
    let found = sql("SELECT id, data FROM pulls WHERE forge = $1 AND repo = $2 AND is_open = 1");
    let rows = found.bind(forge.as_str()).bind(repo.to_lowercase()).all(db).await?;
    rows.iter().map(|row| record(&db.vault, row)).collect()
}

/// The open ones with this number in the forge's other repositories.
pub(crate) async fn namesakes(db: &Db, forge: Kind, key: &PullId) -> Result<Vec<Record>> {
    let found = sql("SELECT id, repo FROM pulls WHERE forge = $1 AND repo <> $2 AND is_open = 1");
    let mut all = Vec::new();
    for row in found.bind(forge.as_str()).bind(key.repo.to_lowercase()).all(db).await? {
        let id = Record::id_of(forge, &PullId { repo: row.get(1)?, number: key.number });
        if id == row.get::<String>(0)? {
            all.push(get(db, &id).await?);
        }
    }
    Ok(all)
}

/// Newest first.
pub(crate) async fn list(db: &Db, is_open: bool, after: &str, limit: u64) -> Result<Page<Record>> {
    let (time, id) = after.split_once('~').unwrap_or_default();
    let found = sql("SELECT id, data, created_at FROM pulls \
                     WHERE is_open = $1 AND (created_at, id) < ($2, $3) \
                     ORDER BY created_at DESC, id DESC LIMIT $4");
    let found = found.bind(is_open).bind(time.parse().unwrap_or(i64::MAX)).bind(id);
    let rows = found.bind(limit + 1).all(db).await?;
    let item = |row: &Row| Ok((record(&db.vault, row)?, row.count(2)?));
    let items = rows.iter().map(item).collect::<Result<_>>()?;
    let page = crate::store::page(items, limit, |(it, time)| format!("{time}~{}", it.id));
    Ok(Page { items: page.items.into_iter().map(|it| it.0).collect(), next: page.next })
}

/// Returns whether it is new.
pub(crate) async fn note_delivery(tx: &mut Tx, forge: Kind, id: &str) -> Result<bool> {
    let old = sql("DELETE FROM deliveries WHERE at < $1").bind(tx.now - DELIVERIES_KEPT);
    old.run(&mut *tx).await?;
    let id = blake3::hash(format!("{} {id}", forge.as_str()).as_bytes()).to_string();
    let add = sql("INSERT INTO deliveries (id, at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING");
    Ok(add.bind(id).bind(tx.now).run(tx).await? == 1)
}

fn record(vault: &Vault, row: &Row) -> Result<Record> {
    vault.open_json(&label(&row.get::<String>(0)?), row.get(1)?)
}

fn label(id: &str) -> String {
    format!("pull request {id}")
}

pub(crate) fn missing() -> Error {
    Error::NotFound("There is no such pull request.".into())
}
