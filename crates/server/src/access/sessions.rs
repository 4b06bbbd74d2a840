//! Signed-in browsers. Sessions are in the database, so every server knows them.

use jiff::Timestamp;

use super::cookie::SetCookie;
use super::{Caller, Oidc, secret};
use crate::App;
use crate::db::sql;
use crate::error::Result;
use crate::store::audit;

#[derive(Clone)]
pub(crate) struct Session {
    hash: String,
    /// What its forms must send as `csrf`. Another site can neither read it nor work it out.
    pub csrf: String,
}

/// It lasts only while `basis` is the hash of a token, or the fingerprint of the settings of
/// OIDC or of the password.
pub(super) async fn begin(app: &App, who: &Caller, basis: &str, how: &str) -> Result<SetCookie> {
    let (cookie, mut tx) = (secret::random(), app.db.begin().await?);
    sql("DELETE FROM sessions WHERE expires_at <= $1").bind(tx.now).run(&mut tx).await?;
    sql("INSERT INTO sessions (hash, name, role, basis, expires_at) VALUES ($1, $2, $3, $4, $5)")
        .bind(secret::hash(&cookie))
        .bind(&who.name)
        .bind(who.role.as_str())
        .bind(basis)
        .bind(tx.now.checked_add(app.access.session.lifetime).unwrap_or(tx.now))
        .run(&mut tx)
        .await?;
    let detail = format!("{}, by {how}", who.role);
    audit::record(&mut tx, &who.name, "session.begin", &who.name, &detail).await?;
    tx.commit().await?;
    Ok(app.access.session.set(&cookie))
}

pub(super) async fn find(app: &App, cookie: &str) -> Result<Option<(Caller, Session)>> {
    let session =
        Session { hash: secret::hash(cookie), csrf: secret::derive("purlin csrf", cookie) };
    let row = sql("SELECT name, role FROM sessions s WHERE hash = $1 AND expires_at > $2 \
                   AND (basis IN ($3, $4) OR EXISTS (SELECT 1 FROM tokens t WHERE t.hash = s.basis))")
    .bind(&session.hash)
    .bind(Timestamp::now())
    .bind(app.access.oidc.as_ref().map(Oidc::fingerprint))
    .bind(app.access.passwords.fingerprint(&app.db.vault))
    .one(&app.db)
    .await?;
    row.map(|row| Ok((Caller::from_row(&row)?, session))).transpose()
}

impl Session {
    pub(crate) async fn end(&self, app: &App, who: &Caller) -> Result<SetCookie> {
        let mut tx = app.db.begin().await?;
        sql("DELETE FROM sessions WHERE hash = $1").bind(&self.hash).run(&mut tx).await?;
        audit::record(&mut tx, &who.name, "session.end", &who.name, "").await?;
        tx.commit().await?;
        Ok(app.access.session.clear())
    }
}
