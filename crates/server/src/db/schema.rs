//! Brings a database to this release's version, and to the operator's key.

use sqlx::{AssertSqlSafe, Executor};

use super::{Connection, Db, Row, Tx, Vault, rekey, sql};
use crate::error::{Error, Result};

/// One for each version. One that has been released is never edited.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
];

const KEY_CHECK: &str = "key check";

pub(super) async fn prepare(db: Db, old: Option<Vault>) -> Result<Db> {
    let mut tx = db.begin_unchecked().await?;
    if tx.is_postgres() {
        // Processes that start together take turns. The number spells "purlin".
        sql("SELECT pg_advisory_xact_lock(123649033922926)").run(&mut tx).await?;
    }
    let versions = "CREATE TABLE IF NOT EXISTS purlin_schema \
                    (version BIGINT NOT NULL, key_check BLOB NOT NULL)";
    script(&mut tx, versions).await?;
    let (version, old) =
        match sql("SELECT version, key_check FROM purlin_schema").one(&mut tx).await? {
            Some(row) if opens(&db.vault, &row)? => (row.count(0)? as usize, None),
            Some(row) => match old {
                Some(old) if opens(&old, &row)? => (row.count(0)? as usize, Some(old)),
                _ => return Err(wrong_key()),
            },
            None => {
                let first = sql("INSERT INTO purlin_schema VALUES (0, $1)");
                first.bind(db.vault.seal(KEY_CHECK, b"")).run(&mut tx).await?;
                (0, None)
            }
        };
    let known = MIGRATIONS.len();
    let missing = MIGRATIONS.get(version..).ok_or_else(|| {
        Error::Invalid(format!(
            "The database has version {version}, and this Purlin knows up to {known}. Upgrade it."
        ))
    })?;
    if tx.is_postgres() && (!missing.is_empty() || old.is_some()) {
        // Waits for other processes' transactions. Their next ones fail the check below.
        script(&mut tx, "LOCK TABLE purlin_schema").await?;
    }
    for migration in missing {
        script(&mut tx, migration).await?;
    }
    if let Some(old) = old {
        tracing::info!("sealing the database with the new key");
        let values = rekey::reseal(&mut tx, &old).await?;
        let note = sql("UPDATE purlin_schema SET key_check = $1");
        note.bind(db.vault.seal(KEY_CHECK, b"")).run(&mut tx).await?;
        tracing::info!(values, "sealed anew");
    }
    sql("UPDATE purlin_schema SET version = $1").bind(known as u64).run(&mut tx).await?;
    tx.commit().await.map(|()| db)
}

/// Of a row that begins with the version and the key check.
pub(super) fn check(vault: &Vault, row: Option<Row>) -> Result<Row> {
    match row {
        Some(row) if row.count(0)? == MIGRATIONS.len() as u64 && opens(vault, &row)? => Ok(row),
        _ => Err(Error::Unavailable(
            "it has got another version or key since this process started".into(),
        )),
    }
}

fn opens(vault: &Vault, row: &Row) -> Result<bool> {
    Ok(vault.open(KEY_CHECK, row.get(1)?).is_ok())
}

/// Scripts are written for SQLite.
async fn script(tx: &mut Tx, text: &'static str) -> Result<()> {
    match &mut tx.connection {
        Connection::Sqlite(tx, _) => _ = (&mut **tx).execute(sqlx::raw_sql(text)).await?,
        Connection::Postgres(tx) => {
            let text = text
                .replace(" BLOB", " BYTEA")
                .replace(" TEXT", " TEXT COLLATE \"C\"")
                .replace(" INTEGER PRIMARY KEY AUTOINCREMENT", " BIGSERIAL PRIMARY KEY");
            (&mut **tx).execute(sqlx::raw_sql(AssertSqlSafe(text))).await?;
        }
    }
    Ok(())
}

fn wrong_key() -> Error {
    Error::Invalid(
        "The secret key is not the one that this database is sealed with. Nothing was changed."
            .into(),
    )
}
