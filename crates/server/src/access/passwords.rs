//! Atlantis's `-web-password` and `-api-secret`. They are shared among many, so they open no more
//! than Atlantis's pages do: what a viewer sees, and the locks of pull requests.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_api::{Role, Secret};

use super::{Caller, secret};
use crate::db::Vault;

/// What their callers' names start with. No token's name has a colon.
pub(super) const PREFIX: &str = "atlantis:";

pub(crate) struct Passwords {
    web_login: Option<(String, Secret)>,
    api_secret: Option<Secret>,
}

impl Passwords {
    pub(crate) fn new(settings: &purlin_atlantis::Process) -> Self {
        Self { web_login: settings.web_login.clone(), api_secret: settings.api_secret.clone() }
    }

    pub(crate) fn has_user(&self) -> bool {
        self.web_login.is_some()
    }

    pub(super) fn by_login(&self, user: &str, password: &str) -> Option<Caller> {
        let (own_user, own_password) = self.web_login.as_ref()?;
        (secret::same(user, own_user) & secret::same(password, &own_password.0))
            .then(|| caller(user))
    }

    pub(super) fn by_headers(&self, headers: &HeaderMap) -> Option<Caller> {
        if let Some(given) = headers.get("x-atlantis-token") {
            let is_right = secret::same(given.to_str().ok()?, &self.api_secret.as_ref()?.0);
            return is_right.then(|| caller("api-secret"));
        }
        let (scheme, pair) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()?;
        let (user, password) =
            pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        self.by_login(user, password)
    }

    /// What a session lasts with. It is keyed, since a person's password could be guessed from a hash.
    pub(super) fn fingerprint(&self, vault: &Vault) -> Option<String> {
        let (user, password) = self.web_login.as_ref()?;
        Some(vault.fingerprint(&format!("{user}:{}", password.0)))
    }
}

fn caller(name: &str) -> Caller {
    Caller { name: format!("{PREFIX}{name}"), role: Role::Viewer }
}
