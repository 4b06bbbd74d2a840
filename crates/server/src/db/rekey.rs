//! Seals everything anew, under another key.

use super::{Tx, Vault, sql};
use crate::error::Result;

/// Statements for a table with a sealed `data`. They find a row by where it is stored.
struct Statements {
    list: &'static str,
    read: &'static str,
    write: &'static str,
}

/// For SQLite, and for PostgreSQL. Each table comes with the label that its values are sealed under.
macro_rules! sealed {
    ($($table:literal: $label:literal,)*) => {
        [$([
            sealed!($table, $label, "rowid", "INTEGER"),
            sealed!($table, $label, "ctid", "TID"),
        ]),*]
    };
    ($table:literal, $label:literal, $place:literal, $type:literal) => {
        Statements {
            list: concat!("SELECT CAST(", $place, " AS TEXT) FROM ", $table),
            read: concat!(
                "SELECT ", $label, ", data FROM ", $table,
                " WHERE ", $place, " = CAST($1 AS ", $type, ")"
            ),
            write: concat!(
                "UPDATE ", $table, " SET data = $2 WHERE ", $place, " = CAST($1 AS ", $type, ")"
            ),
        }
    };
}

const SEALED: &[[Statements; 2]] = &sealed! {
    "environments": "'environment ' || id",
    "deployments": "'deployment ' || id",
    "artifacts": "name || ' of ' || deployment_id",
    "logs": "'log of ' || deployment_id",
    "states": "'state ' || state_id",
    "journals": "'journal of ' || state_id",
    "notifications": "CAST('notification' AS TEXT)",
    "pulls": "'pull request ' || id",
    "pull_jobs": "'job ' || id",
    "state_locks": "'lock ' || id",
    "outbox": "'write for ' || pull_id",
};

/// From `old` to the transaction's key. One value at a time, since each can be large.
pub(super) async fn reseal(tx: &mut Tx, old: &Vault) -> Result<u64> {
    let mut count = 0;
    for table in SEALED {
        let Statements { list, read, write } = table[usize::from(tx.is_postgres())];
        for place in sql(list).all(&mut *tx).await? {
            let place: String = place.get(0)?;
            let Some(row) = sql(read).bind(&place).one(&mut *tx).await? else { continue };
            let label: String = row.get(0)?;
            let data = tx.vault.seal(&label, &old.open(&label, row.get(1)?)?);
            count += sql(write).bind(place).bind(data).run(&mut *tx).await?;
        }
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
    use super::SEALED;
    use crate::db::schema::MIGRATIONS;

    #[test]
    fn every_sealed_table_is_listed() {
        let tables = MIGRATIONS.iter().flat_map(|script| script.split("CREATE TABLE ").skip(1));
        let sealed = tables.filter(|table| table.contains(" BLOB"));
        let listed = SEALED.iter().map(|[it, _]| it.list.rsplit(' ').next());
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(sealed.map(|it| it.split(' ').next())));
    }
}
