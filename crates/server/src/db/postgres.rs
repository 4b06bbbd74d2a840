//! Connections to PostgreSQL, and what each must promise whatever the database's defaults are.

use std::io;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, PgPool};

use super::statement::in_time;
use crate::error::{Error, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);

const SETTINGS: &str = "\
    -- A process that freezes must not keep an environment's row.
    SET idle_in_transaction_session_timeout = '10s';
    -- After waiting for a row, a transaction must see what its holder did.
    SET default_transaction_isolation = 'read committed';
    -- An operation begins on the strength of its journal entry.
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";

pub(super) async fn connect(url: &str) -> Result<PgPool> {
    let invalid = || Error::Invalid("The database must be a postgres:// URL.".into());
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(invalid());
    }
    let options: PgConnectOptions = url.parse().map_err(|_| invalid())?;
    let options = options.disable_statement_logging();
    // A pool hides why it cannot connect.
    in_time(async {
        let mut first = options.connect().await?;
        set_up(&mut first).await?;
        first.close().await
    })
    .await?;
    let pool = PgPoolOptions::new().max_connections(12).acquire_timeout(CONNECT_LIMIT);
    let pool = pool.after_connect(|connection, _| Box::pin(set_up(connection)));
    let pool = pool.after_release(|connection, _| Box::pin(answers(connection)));
    Ok(pool.connect_lazy_with(options))
}

async fn set_up(connection: &mut PgConnection) -> sqlx::Result<()> {
    (&mut *connection).execute(sqlx::raw_sql(SETTINGS)).await?;
    // Just after a failover, the name can lead to a standby, which the pool would keep.
    let read_only = sqlx::query_scalar("SELECT current_setting('transaction_read_only') = 'on'");
    match read_only.fetch_one(connection).await? {
        true => Err(io::Error::other("it is read-only, as a standby is").into()),
        false => Ok(()),
    }
}

/// The pool's own test has no time limit, so a silent connection would keep its place there.
async fn answers(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let answer = tokio::time::timeout(CONNECT_LIMIT, connection.ping()).await;
    answer.map_err(io::Error::from)?.map(|()| true)
}
