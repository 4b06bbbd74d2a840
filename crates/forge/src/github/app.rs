//! Signs in as a GitHub App.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use purlin_api::Secret;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::endpoint::Endpoint;
use crate::wire::Id;
use crate::{Error, Result};

/// A token lasts an hour, and is replaced with this much left.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct App {
    api: Endpoint,
    id: String,
    key: RsaKeyPair,
    installation: Option<u64>,
    /// By account, each of which has one installation.
    tokens: Mutex<HashMap<String, Token>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Token {
    pub token: Secret,
    expires_at: Timestamp,
    /// As when the App is installed anew.
    #[serde(skip)]
    pub is_revoked: Arc<AtomicBool>,
}

impl App {
    pub(super) fn new(
        api: Endpoint,
        id: String,
        pem: &Secret,
        installation: Option<u64>,
    ) -> Result<Self> {
        // Between the fences. A variable may have lost the line breaks.
        let body: String =
            pem.0.split("-----").nth(2).unwrap_or_default().split_whitespace().collect();
        let der = BASE64_STANDARD.decode(body).map_err(|_| unusable())?;
        let key = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der));
        Ok(Self {
            api,
            id,
            key: key.map_err(|_| unusable())?,
            installation,
            tokens: Mutex::default(),
        })
    }

    pub(super) async fn name(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Registration {
            slug: String,
        }
        let Registration { slug } = self.signed()?.at("app").get().await?;
        Ok(format!("{slug}[bot]"))
    }

    pub(super) async fn token(&self, repo: &str) -> Result<Token> {
        let account = repo.split('/').next().unwrap_or_default().to_lowercase();
        // Held throughout, so that calls made together share one new token.
        let mut tokens = self.tokens.lock().await;
        let is_fresh = |it: &&Token| {
            Timestamp::now().duration_until(it.expires_at) > MARGIN && !it.is_revoked.load(Relaxed)
        };
        if let Some(known) = tokens.get(&account).filter(is_fresh) {
            return Ok(known.clone());
        }
        let api = self.signed()?;
        let installation = match self.installation {
            Some(id) => id,
            None => {
                let found = api.at("repos").at(repo).at("installation").find::<Id>().await?;
                let (right, action) = ("to be installed on the repository", "work there");
                found.ok_or(Error::Lacks { right, action })?.id
            }
        };
        let mint = api.at("app/installations").item(installation).at("access_tokens");
        let new: Token = mint.post(json!({})).await?;
        tokens.insert(account, new.clone());
        Ok(new)
    }

    /// The API, as the App itself.
    fn signed(&self) -> Result<Endpoint> {
        // GitHub allows ten minutes, by a clock that may differ from ours.
        let now = Timestamp::now().as_second();
        let claims = json!({"iss": self.id, "iat": now - 60, "exp": now + 480});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let text = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature)
            .map_err(|_| unusable())?;
        Ok(self.api.token(Secret(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))))
    }
}

fn unusable() -> Error {
    Error::Refused("the GitHub App's key is not an RSA private key in PEM".into())
}
