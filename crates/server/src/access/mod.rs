//! Who is calling, and what they may do.
//!
//! Invariant: the database holds no token and no cookie, only their hashes.

mod cookie;
mod grant;
mod guard;
mod oidc;
mod passwords;
mod secret;
mod sessions;
pub(crate) mod sign_in;
pub(crate) mod tokens;

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use purlin_api::Role;

use self::cookie::Cookie;
pub use self::grant::Grant;
pub(crate) use self::guard::{LARGEST_FORM, guard, wants_page};
use self::oidc::Oidc;
pub use self::oidc::OidcOptions;
pub(crate) use self::passwords::Passwords;
pub(crate) use self::sessions::Session;
use crate::db::Row;
use crate::error::{Error, Result};

const LONGEST_SESSION: Duration = Duration::from_secs(30 * 86_400);
/// How long someone may take at the provider's pages.
const ATTEMPT_LENGTH: Duration = Duration::from_secs(15 * 60);

/// How browsers sign in to this server.
pub(crate) struct Access {
    session: Cookie,
    /// Holds an OIDC sign-in that has begun.
    attempt: Cookie,
    oidc: Option<Oidc>,
    pub passwords: Passwords,
}

impl Access {
    /// `url` is where an OpenID provider sends users back to the server.
    pub(crate) fn new(
        url: &str,
        session_length: Duration,
        oidc: Option<OidcOptions>,
        passwords: Passwords,
        net: purlin_net::Options,
    ) -> Result<Self> {
        if !(Duration::from_secs(1)..=LONGEST_SESSION).contains(&session_length) {
            return Err(Error::Invalid("-session-length must be from 1s to 720h.".into()));
        }
        let oidc = oidc.map(|options| Oidc::new(options, url, net)).transpose();
        let is_secure = url.starts_with("https:");
        Ok(Self {
            session: Cookie { name: "purlin_session", lifetime: session_length, is_secure },
            attempt: Cookie { name: "purlin_sign_in", lifetime: ATTEMPT_LENGTH, is_secure },
            oidc: oidc.map_err(Error::Invalid)?,
            passwords,
        })
    }

    /// The host of the OpenID provider, if there is one.
    pub(crate) fn provider(&self) -> Option<&str> {
        self.oidc.as_ref().map(Oidc::host)
    }
}

/// Whom [`guard`] has let in.
#[derive(Clone)]
pub(crate) struct Caller {
    pub name: String,
    pub role: Role,
}

impl Caller {
    pub(crate) fn needs(&self, role: Role) -> Result<()> {
        match self.role >= role {
            true => Ok(()),
            false => Err(Error::Forbidden(format!("This needs the role {role}."))),
        }
    }

    /// For releasing a pull request's lock, and for the lock on all applies.
    pub(crate) fn needs_lock_rights(&self) -> Result<()> {
        if self.name.starts_with(passwords::PREFIX) { Ok(()) } else { self.needs(Role::Deployer) }
    }

    /// From a row that begins with a name and a role.
    fn from_row(row: &Row) -> Result<Self> {
        let unknown = |_| Error::Internal("A stored role is unknown.".into());
        Ok(Self { name: row.get(0)?, role: row.get::<String>(1)?.parse().map_err(unknown)? })
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().ok_or(Error::Unauthenticated)
    }
}
