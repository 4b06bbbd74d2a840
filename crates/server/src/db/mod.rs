//! One way to use SQLite and PostgreSQL. Statements are those that both take, with `$1`.

mod postgres;
mod rekey;
mod schema;
mod statement;
mod vault;

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, PgPool, Postgres, Sqlite, SqlitePool, Transaction};

use crate::error::{Error, Result};
use crate::queue::{self, LocalQueue};
pub(crate) use statement::{On, Row, sql};
pub(crate) use vault::Vault;

/// Clones share their connections.
#[derive(Clone)]
pub(crate) struct Db {
    pub engine: Engine,
    pub vault: Vault,
}

#[derive(Clone)]
pub(crate) enum Engine {
    /// Writers take turns at one connection, so none waits on SQLite's own lock.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
        queue: LocalQueue,
    },
    Postgres(PgPool),
}

/// A transaction. While it is open, its task must write through nothing else.
pub(crate) struct Tx {
    connection: Connection,
    pub vault: Vault,
    /// By the database's clock, which all machines share.
    pub now: Timestamp,
    woken: Vec<String>,
}

enum Connection {
    Sqlite(Transaction<'static, Sqlite>, LocalQueue),
    Postgres(Transaction<'static, Postgres>),
}

impl Db {
    /// A database that is sealed with `old` is sealed anew with `vault`.
    pub(crate) async fn sqlite(file: &Path, vault: Vault, old: Option<Vault>) -> Result<Self> {
        // SQLite gives its other files the mode of this one.
        let made = std::fs::File::options().create(true).append(true).mode(0o600).open(file);
        drop(made.map_err(|cause| Error::Internal(format!("{}: {cause}.", file.display())))?);
        let options = SqliteConnectOptions::new()
            .filename(file)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .disable_statement_logging();
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1).connect_with(options.clone()).await?;
        let readers = pool(4).connect_lazy_with(options.read_only(true));
        let engine = Engine::Sqlite { writer, readers, queue: LocalQueue::default() };
        schema::prepare(Self { engine, vault }, old).await
    }

    pub(crate) async fn postgres(url: &str, vault: Vault, old: Option<Vault>) -> Result<Self> {
        let pool = postgres::connect(url).await?;
        queue::prepare(&pool).await?;
        schema::prepare(Self { engine: Engine::Postgres(pool), vault }, old).await
    }

    /// Until it ends, no other process can upgrade the database or change its key.
    pub(crate) async fn begin(&self) -> Result<Tx> {
        let mut tx = self.begin_unchecked().await?;
        if tx.is_postgres() {
            let found = sql("SELECT version, key_check, \
                             CAST(extract(epoch FROM now()) * 1000 AS BIGINT) FROM purlin_schema");
            tx.now = schema::check(&self.vault, found.one(&mut tx).await?)?.time(2)?;
        }
        Ok(tx)
    }

    /// Whether it answers, and is still of this process's version and key.
    pub(crate) async fn check(&self) -> Result<()> {
        let found = sql("SELECT version, key_check FROM purlin_schema").one(self).await?;
        schema::check(&self.vault, found).map(drop)
    }

    async fn begin_unchecked(&self) -> Result<Tx> {
        let connection = match &self.engine {
            Engine::Sqlite { writer, queue, .. } => {
                Connection::Sqlite(writer.begin().await?, queue.clone())
            }
            Engine::Postgres(pool) => Connection::Postgres(statement::in_time(pool.begin()).await?),
        };
        Ok(Tx { connection, vault: self.vault.clone(), now: Timestamp::now(), woken: Vec::new() })
    }
}

impl Tx {
    pub(crate) fn is_postgres(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    /// Has a worker look at this environment or pull request, once the transaction commits.
    pub(crate) fn wake(&mut self, id: &str) {
        self.woken.push(id.to_owned());
    }

    pub(crate) async fn commit(self) -> Result<()> {
        match self.connection {
            Connection::Postgres(mut tx) => {
                queue::push(&mut tx, self.woken, self.now).await?;
                statement::in_time(tx.commit()).await
            }
            Connection::Sqlite(tx, queue) => {
                // A request is dropped when its client leaves, which must not part these two.
                let both = async move { tx.commit().await.map(|()| queue.push(self.woken)) };
                Ok(tokio::spawn(both)
                    .await
                    .map_err(|cause| Error::Internal(cause.to_string()))??)
            }
        }
    }
}
