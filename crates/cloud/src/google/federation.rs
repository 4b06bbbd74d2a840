//! Workload identity federation, which `reqsign` does with this crate's files, commands and HTTP.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use purlin_net::{Bytes, Client, Request, Retry};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend, ProvideCredential,
};
use reqsign_google::StaticCredentialProvider;
use ring::{digest, hmac};
use serde_json::Value as Json;

use super::credentials::PLATFORM_SCOPE;
use crate::error::quote;
use crate::oauth::Token;
use crate::{Error, Host, Result};

const LARGEST_ANSWER: u64 = 1 << 20;

pub(super) async fn token(host: &Host, http: &Client, file: &Json) -> Result<Token> {
    let bridge = Bridge { host: host.clone(), http: http.clone() };
    let context = Context::new()
        .with_env(bridge.clone())
        .with_file_read(bridge.clone())
        .with_http_send(bridge.clone())
        .with_command_execute(bridge.clone())
        .with_crypto(bridge);
    let provider = StaticCredentialProvider::new(file.to_string()).with_scope(PLATFORM_SCOPE);
    let credential = provider.provide_credential(&context).await.map_err(|error| {
        let failure = Error::new(quote(&error.to_string()));
        if error.is_retryable() { failure.transient() } else { failure }
    })?;
    let token = credential.and_then(|credential| credential.token);
    let token = token.ok_or_else(|| Error::new("the external account gave no token"))?;
    Ok(Token {
        secret: token.access_token,
        expiry: token.expires_at.map(|end| end.as_system_time()),
    })
}

#[derive(Clone)]
struct Bridge {
    host: Host,
    http: Client,
}

fn foreign(error: impl Into<Error>) -> reqsign_core::Error {
    let error = error.into();
    reqsign_core::Error::unexpected(error.to_string()).set_retryable(error.is_transient())
}

impl Env for Bridge {
    fn var(&self, name: &str) -> Option<String> {
        self.host.var(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.host.vars().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.host.var("HOME").map(PathBuf::from)
    }
}

impl FileRead for Bridge {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        self.host.read_text(path).map(String::into_bytes).map_err(foreign)
    }
}

impl HttpSend for Bridge {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let request = Request::try_from(request).map_err(foreign)?;
        Ok(self.http.fetch(&request, LARGEST_ANSWER, Retry::NEVER).await.map_err(foreign)?.into())
    }
}

impl CommandExecute for Bridge {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let stdout = self.host.run(program, arguments).await.map_err(foreign)?;
        Ok(CommandOutput { status: 0, stdout, stderr: Vec::new() })
    }
}

/// An AWS identity proves itself to Google with a signed request.
impl CryptoProvider for Bridge {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Ok(sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input)))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(sized(digest::digest(&digest::SHA256, input)))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Ok(sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input)))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input)))
    }
}

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> [u8; N] {
    hash.as_ref().try_into().expect("each algorithm has one length")
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bridge")
    }
}
