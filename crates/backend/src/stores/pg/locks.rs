//! OpenTofu's advisory locks: one on a workspace's row ID, or for a workspace without a row the
//! table's creation lock, which keeps everyone out of every workspace.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::Session;
use super::table::Table;
use crate::LockInfo;
use crate::remote::{StoreError, StoreResult};

pub(super) const UNLOCK_LIMIT: Duration = Duration::from_secs(5);

/// Whoever takes any workspace's lock holds the creation lock for an instant.
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(40);

/// The error is the key that another holds.
type Taken<T> = Result<T, i64>;

impl Session {
    pub(super) async fn lock(&mut self, table: &Table, workspace: &str) -> StoreResult<Taken<()>> {
        if self.keys.contains_key(workspace) {
            return Ok(Ok(()));
        }
        // A server that ends idle sessions would end the lock during any long operation.
        let stay = "SELECT set_config(name, '0', false) FROM pg_settings \
                    WHERE name = 'idle_session_timeout' AND setting <> '0'";
        self.client.batch_execute(stay).await?;
        let mut taken = self.try_lock(table, workspace).await?;
        for _ in 1..TRIES {
            if taken.is_err() {
                tokio::time::sleep(PAUSE).await;
                taken = self.try_lock(table, workspace).await?;
            }
        }
        Ok(taken.map(|key| _ = self.keys.insert(workspace.to_owned(), key)))
    }

    pub(super) async fn unlock(&mut self, workspace: &str) -> StoreResult<()> {
        if let Some(key) = self.keys.remove(workspace) {
            self.call("pg_advisory_unlock", key).await?;
        }
        Ok(())
    }

    /// Trades the creation lock for the new row's, which lets others into their workspaces.
    pub(super) async fn narrow_lock(&mut self, workspace: &str, row: i64) -> StoreResult<()> {
        if self.keys.get(workspace).is_some_and(|key| *key != row)
            && self.call("pg_try_advisory_lock", row).await?
        {
            self.unlock(workspace).await?;
            self.keys.insert(workspace.to_owned(), row);
        }
        Ok(())
    }

    /// What the server knows of the session that holds a lock. Its process ID is the lock's.
    pub(super) async fn holder(&self, key: i64) -> StoreResult<Option<LockInfo>> {
        let query = "SELECT pid::text, concat_ws('@', usename, host(client_addr)), \
                     concat(backend_start), concat(application_name) \
                     FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) \
                     WHERE locktype = 'advisory' AND granted AND objsubid = 1 \
                     AND datname = current_database() AND (classid::bigint << 32 | objid::bigint) = $1 LIMIT 1";
        let Some(row) = self.client.query_typed_opt(query, &[(&key, Type::INT8)]).await? else {
            return Ok(None);
        };
        Ok(Some(LockInfo {
            id: row.try_get(0)?,
            who: row.try_get(1)?,
            created: row.try_get(2)?,
            info: row.try_get(3)?,
            ..LockInfo::default()
        }))
    }

    /// Ends the session that holds the workspace's lock, if that has this ID. With no holder there
    /// is nothing to do: a crashed run's lock has ended with its session.
    pub(super) async fn end_holder(
        &mut self,
        table: &Table,
        workspace: String,
        id: String,
    ) -> StoreResult<()> {
        let Err(key) = self.lock(table, &workspace).await? else {
            return self.unlock(&workspace).await;
        };
        match self.holder(key).await? {
            Some(holder) if holder.id == id => {
                self.client
                    .query_typed("SELECT pg_terminate_backend($1::int)", &[(&id, Type::TEXT)])
                    .await?;
                Ok(())
            }
            Some(holder) => {
                Err(StoreError::Conflict(format!("the lock has another ID, {}", holder.id)))
            }
            None => Ok(()),
        }
    }

    async fn try_lock(&self, table: &Table, workspace: &str) -> StoreResult<Taken<i64>> {
        let creation = table.creation_key();
        let row = table.row_id(&self.client, workspace).await?;
        let key = row.unwrap_or(creation);
        if !self.call("pg_try_advisory_lock", key).await? {
            return Ok(Err(key));
        }
        let is_clear = table.row_id(&self.client, workspace).await? == row
            && self.call("pg_try_advisory_xact_lock_shared", creation).await?;
        if !is_clear {
            self.call("pg_advisory_unlock", key).await?;
        }
        Ok(if is_clear { Ok(key) } else { Err(creation) })
    }

    async fn call(&self, function: &str, key: i64) -> StoreResult<bool> {
        let query = format!("SELECT {function}($1)");
        Ok(self.client.query_typed_one(&query, &[(&key, Type::INT8)]).await?.try_get(0)?)
    }
}
