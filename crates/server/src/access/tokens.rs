//! Named tokens, of which only hashes are stored.

use jiff::Timestamp;
use purlin_api::{Page, Role, Secret, Token, TokenRequest};

use super::{Caller, secret};
use crate::db::{Db, Row, Tx, sql};
use crate::error::{Error, Result};
use crate::store::{self, audit};

/// The token that a server is given, or makes, when it starts.
const ADMIN: &str = "admin";
/// The actor of what a server does when it starts.
const SERVER: &str = "server";
/// Names that would pass for the server's own in the audit log.
const RESERVED: [&str; 5] = [ADMIN, SERVER, "push", "schedule", "ttl"];
const LONGEST_NAME: usize = 64;

pub(super) async fn holder(db: &Db, token: &str) -> Result<Option<Caller>> {
    let found = sql("SELECT name, role FROM tokens WHERE hash = $1").bind(secret::hash(token));
    found.one(db).await?.as_ref().map(Caller::from_row).transpose()
}

pub(crate) async fn list(db: &Db, after: &str, limit: u64) -> Result<Page<Token>> {
    let found =
        sql("SELECT name, role, created_at FROM tokens WHERE name > $1 ORDER BY name LIMIT $2");
    let rows = found.bind(after).bind(limit + 1).all(db).await?;
    let token = |row: &Row| {
        let Caller { name, role } = Caller::from_row(row)?;
        Ok(Token { name, role, created_at: row.time(2)?, token: None })
    };
    Ok(store::page(rows.iter().map(token).collect::<Result<_>>()?, limit, |it| it.name.clone()))
}

pub(crate) async fn create(db: &Db, by: &Caller, request: TokenRequest) -> Result<Token> {
    let TokenRequest { name, role } = request;
    by.needs(Role::Admin)?;
    check_name(&name)?;
    let (mut tx, token) = (db.begin().await?, generate());
    if !insert(&mut tx, &name, role, &token).await? {
        return Err(Error::Conflict(format!("There is already a token named {name:?}.")));
    }
    audit::record(&mut tx, &by.name, "token.create", &name, role.as_str()).await?;
    let created_at = tx.now;
    tx.commit().await?;
    Ok(Token { name, role, created_at, token: Some(token) })
}

pub(crate) async fn revoke(db: &Db, by: &Caller, name: &str) -> Result<()> {
    by.needs(Role::Admin)?;
    let mut tx = db.begin().await?;
    end_sessions(&mut tx, name).await?;
    if sql("DELETE FROM tokens WHERE name = $1").bind(name).run(&mut tx).await? == 0 {
        return Err(Error::NotFound(format!("There is no token named {name:?}.")));
    }
    audit::record(&mut tx, &by.name, "token.revoke", name, "").await?;
    tx.commit().await
}

/// Revokes the older ones, but for the server's own `admin`.
pub(crate) async fn expire(db: Db, made_before: Timestamp) -> Result<()> {
    let mut tx = db.begin().await?;
    let old = sql("DELETE FROM tokens WHERE created_at < $1 AND name <> $2 RETURNING name");
    for row in old.bind(made_before).bind(ADMIN).all(&mut tx).await? {
        let name: String = row.get(0)?;
        end_sessions(&mut tx, &name).await?;
        audit::record(&mut tx, SERVER, "token.expire", &name, "").await?;
    }
    tx.commit().await
}

/// Sees to it that a server that starts has an admin. Returns the token, if it had to make one.
pub(crate) async fn provide_admin(db: &Db, given: Option<&str>) -> Result<Option<Secret>> {
    match given.map(str::trim).filter(|it| !it.is_empty()) {
        Some(given) => set_admin(db, &Secret(given.to_owned())).await.map(|()| None),
        None => make_admin(db).await,
    }
}

/// Makes `given` the token named `admin`, in place of any other.
async fn set_admin(db: &Db, given: &Secret) -> Result<()> {
    if !given.0.bytes().all(|byte| byte.is_ascii_graphic()) {
        let rule = "PURLIN_ADMIN_TOKEN must be printable ASCII, without spaces.";
        return Err(Error::Invalid(rule.into()));
    }
    if given.0.len() < 16 {
        tracing::warn!("PURLIN_ADMIN_TOKEN is short enough to be guessed");
    }
    if let Some(Caller { name, .. }) = holder(db, &given.0).await? {
        let taken = || Error::Invalid(format!("PURLIN_ADMIN_TOKEN is the token named {name:?}."));
        return if name == ADMIN { Ok(()) } else { Err(taken()) };
    }
    let (mut tx, hash) = (db.begin().await?, secret::hash(&given.0));
    // Of several servers that start with one value, only the first changes a row.
    let replace =
        sql("UPDATE tokens SET hash = $2, created_at = $3 WHERE name = $1 AND hash <> $2");
    let replace = replace.bind(ADMIN).bind(hash).bind(tx.now);
    let action = if insert(&mut tx, ADMIN, Role::Admin, given).await? {
        "token.create"
    } else {
        end_sessions(&mut tx, ADMIN).await?;
        if replace.run(&mut tx).await? == 0 {
            return Ok(());
        }
        "token.replace"
    };
    audit::record(&mut tx, SERVER, action, ADMIN, "admin, from PURLIN_ADMIN_TOKEN").await?;
    tx.commit().await
}

/// Makes the token named `admin`, unless a token has that role. Of several servers that start at
/// once, only one gets it.
async fn make_admin(db: &Db) -> Result<Option<Secret>> {
    let (mut tx, token) = (db.begin().await?, generate());
    let any = sql("SELECT name FROM tokens WHERE role = $1 LIMIT 1").bind(Role::Admin.as_str());
    if any.one(&mut tx).await?.is_some() || !insert(&mut tx, ADMIN, Role::Admin, &token).await? {
        return Ok(None);
    }
    audit::record(&mut tx, SERVER, "token.create", ADMIN, Role::Admin.as_str()).await?;
    tx.commit().await?;
    Ok(Some(token))
}

/// The prefix lets scanners find one that has leaked.
fn generate() -> Secret {
    Secret(format!("purlin_{}", secret::random()))
}

/// False if it exists.
async fn insert(tx: &mut Tx, name: &str, role: Role, token: &Secret) -> Result<bool> {
    let add = sql("INSERT INTO tokens (name, hash, role, created_at) VALUES ($1, $2, $3, $4) \
                   ON CONFLICT DO NOTHING");
    let add = add.bind(name).bind(secret::hash(&token.0)).bind(role.as_str()).bind(tx.now);
    Ok(add.run(tx).await? == 1)
}

/// They need their token anyway. This keeps them from coming back with it.
async fn end_sessions(tx: &mut Tx, name: &str) -> Result<()> {
    sql("DELETE FROM sessions WHERE name = $1").bind(name).run(tx).await.map(drop)
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    let begins_well = name.starts_with(|letter: char| letter.is_ascii_alphanumeric());
    if !begins_well || name.len() > LONGEST_NAME || !name.chars().all(is_allowed) {
        return Err(Error::Invalid(format!(
            "A token's name is up to {LONGEST_NAME} letters, digits, dots, dashes and \
             underscores, and begins with a letter or digit."
        )));
    }
    if RESERVED.contains(&name) {
        return Err(Error::Invalid(format!("The name {name:?} is kept for the server's own use.")));
    }
    Ok(())
}
