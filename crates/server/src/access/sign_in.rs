//! The ways in which a browser gets a session.

use axum::http::HeaderMap;
use serde::Deserialize;

use super::cookie::SetCookie;
use super::{Caller, Oidc, secret, sessions, tokens};
use crate::App;
use crate::error::{Error, Result};
use crate::store::audit;

pub(crate) const FORM: &str = "/sign-in";
pub(crate) const OIDC: &str = "/sign-in/oidc";
pub(crate) const CALLBACK: &str = "/sign-in/oidc/callback";
/// It has to fit in a cookie.
const LONGEST_DESTINATION: usize = 1000;

/// The page to show after signing in. It is always on this server.
#[derive(Deserialize)]
#[serde(from = "String")]
pub(crate) struct Destination(String);

/// The query with which the provider sends a browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reply {
    state: String,
    code: Option<String>,
    error: String,
    error_description: Option<String>,
}

/// `None` if there is no such token.
pub(crate) async fn by_token(app: &App, token: &str) -> Result<Option<SetCookie>> {
    let Some(who) = tokens::holder(&app.db, token).await? else {
        // Not audited: anyone could fill the database so.
        tracing::warn!("a sign-in with an unknown token was refused");
        return Ok(None);
    };
    sessions::begin(app, &who, &secret::hash(token), "token").await.map(Some)
}

/// `None` unless they are `-web-username` and `-web-password`.
pub(crate) async fn by_password(
    app: &App,
    user: &str,
    password: &str,
) -> Result<Option<SetCookie>> {
    let passwords = &app.access.passwords;
    let found = passwords.by_login(user, password).zip(passwords.fingerprint(&app.db.vault));
    let Some((who, basis)) = found else {
        tracing::warn!("a sign-in with a wrong name or password was refused");
        return Ok(None);
    };
    sessions::begin(app, &who, &basis, "password").await.map(Some)
}

/// With the provider's page to send the browser to.
pub(crate) async fn begin_oidc(app: &App, next: &Destination) -> Result<(SetCookie, String)> {
    let seed = secret::random();
    let page = oidc(app)?.begin(&seed).await.map_err(|cause| {
        // Whoever asks has not signed in, and is told nothing of the server's network.
        tracing::error!(cause, "the OpenID provider cannot be used");
        Error::Internal("The provider cannot be used now. The server's log says why.".into())
    })?;
    Ok((app.access.attempt.set(&format!("{seed}.{}", hex::encode(&next.0))), page.into()))
}

pub(crate) async fn finish_oidc(
    app: &App,
    headers: &HeaderMap,
    reply: Reply,
) -> Result<([SetCookie; 2], Destination)> {
    let oidc = oidc(app)?;
    let attempt = app.access.attempt.read(headers).and_then(|it| it.split_once('.'));
    let Some((seed, next)) = attempt.filter(|(seed, _)| Oidc::is_reply(seed, &reply.state)) else {
        let stale = "This sign-in has expired, or began in another browser.";
        return Err(Error::Forbidden(stale.into()));
    };
    let Some(code) = reply.code else {
        let reason = reply.error_description.unwrap_or(reply.error);
        return Err(Error::Forbidden(format!("The provider refused: {reason}")));
    };
    let identity = oidc.finish(seed, code).await.map_err(|cause| {
        tracing::warn!(cause, "an OIDC sign-in was refused");
        Error::Forbidden(
            "The provider's answer was not accepted. The server's log says why.".into(),
        )
    })?;
    let name = identity.name;
    let Some(role) = identity.role else {
        let mut tx = app.db.begin().await?;
        audit::record(&mut tx, &name, "session.refuse", &name, "no -oidc-role matches").await?;
        tx.commit().await?;
        return Err(Error::Forbidden(format!("{name} has no role on this server.")));
    };
    let session = sessions::begin(app, &Caller { name, role }, &oidc.fingerprint(), "OIDC").await?;
    let next = hex::decode(next).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    Ok(([session, app.access.attempt.clear()], next.unwrap_or_default().into()))
}

fn oidc(app: &App) -> Result<&Oidc> {
    let none = || Error::NotFound("This server has no OpenID provider.".into());
    app.access.oidc.as_ref().ok_or_else(none)
}

impl Destination {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The address of a step of signing in that ends here.
    pub(crate) fn through(&self, step: &str) -> String {
        let next: String = url::form_urlencoded::byte_serialize(self.0.as_bytes()).collect();
        if self.0 == "/" { step.to_owned() } else { format!("{step}?next={next}") }
    }
}

impl From<String> for Destination {
    fn from(path: String) -> Self {
        // Browsers take a backslash for a slash and drop tabs, so either could begin a host.
        let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let is_local = path.starts_with('/') && !path.starts_with("//");
        if is_plain && is_local && path.len() <= LONGEST_DESTINATION {
            Self(path)
        } else {
            Self::default()
        }
    }
}

impl Default for Destination {
    fn default() -> Self {
        Self("/".into())
    }
}
