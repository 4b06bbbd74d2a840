//! Talks to registries and file servers. Calls block, and an error is a clause without secrets.

mod discovery;
mod download;
mod helper;
mod host;
mod login;
mod token_store;
mod tokens;

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::Hash;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use purlin_model::OPENTOFU_VERSION;
use purlin_net::{Client, Options, Reply, Request, Retry, StatusCode, Url, redact};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use tokio_util::sync::CancellationToken;

pub(crate) use self::download::{Download, Transfer};
pub(crate) use self::helper::run_helper;
pub(crate) use self::host::Host;
pub use self::login::Login;
pub use self::token_store::TokenStore;
use crate::cli_config::Access;
use crate::{CliConfig, Env, variable};

const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// Connections and credentials, with the answers received so far. It costs nothing until it is used.
#[derive(Clone)]
pub struct Remote(Arc<Shared>);

struct Shared {
    access: Access,
    env: Vec<(OsString, OsString)>,
    client: Client,
    cancel: CancellationToken,
    replies: Memo<(Url, Option<Host>), Result<Reply, String>>,
    tokens: Memo<Host, Result<Option<String>, String>>,
}

impl Remote {
    /// While one with the same settings is in use, that one is returned. So root modules that are
    /// initialised side by side ask each question, and run each credentials helper, once.
    ///
    /// Once `cancel` fires, requests and downloads fail at once, also those that are under way.
    pub fn new(config: &CliConfig, env: &Env, cancel: &CancellationToken) -> Self {
        static IN_USE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());
        let mut in_use = IN_USE.lock();
        in_use.retain(|it| it.strong_count() > 0);
        let is_same =
            |it: &Arc<Shared>| it.access == config.access && it.env == env && it.cancel == *cancel;
        if let Some(shared) = in_use.iter().filter_map(Weak::upgrade).find(is_same) {
            return Self(shared);
        }
        let timeout = config.access.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let options = Options::from_env(|name| variable(env, name)?.to_str());
        let shared = Arc::new(Shared {
            access: config.access.clone(),
            env: env.to_vec(),
            client: Client::new(Options {
                connect_timeout: timeout,
                stall_timeout: timeout,
                ..options
            }),
            cancel: cancel.clone(),
            replies: Memo(Mutex::default()),
            tokens: Memo(Mutex::default()),
        });
        in_use.push(Arc::downgrade(&shared));
        Self(shared)
    }

    /// Gets a document once, with the token of `host` if one is named. The status can be any.
    pub(crate) fn get(&self, url: Url, host: Option<&str>) -> Result<Reply, String> {
        self.fetch_once(Request::get(url), host)
    }

    fn fetch_once(&self, request: Request, host: Option<&str>) -> Result<Reply, String> {
        let key = (request.url.clone(), host.map(Host::parse).transpose()?);
        self.0.replies.get(key, || self.fetch(&self.for_registry(request, host)?))
    }

    /// Adds what registries expect, with the token of `host` if one is named.
    pub(crate) fn for_registry(
        &self,
        request: Request,
        host: Option<&str>,
    ) -> Result<Request, String> {
        let request = request.header("X-Terraform-Version", OPENTOFU_VERSION);
        let token = host.map(|host| self.token(&Host::parse(host)?)).transpose()?.flatten();
        Ok(token.iter().fold(request, |request, token| request.bearer(token)))
    }

    /// Sends a request that is safe to repeat. The status can be any.
    pub(crate) fn fetch(&self, request: &Request) -> Result<Reply, String> {
        self.fetch_with(
            &request.clone().accepting_gzip(),
            Retry::times(self.0.access.query_retries.unwrap_or(DEFAULT_RETRIES)),
        )
    }

    fn fetch_with(&self, request: &Request, retry: Retry) -> Result<Reply, String> {
        self.wait_for(self.0.client.fetch(request, MAX_DOCUMENT_BYTES, retry))?
            .map_err(|error| error.to_string())
    }

    /// Waits on a runtime of this crate's own, so that callers need none. Not for asynchronous code.
    pub(crate) fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(2).thread_name("download").enable_all();
            builder.build().expect("the process can open an event queue")
        });
        RUNTIME.block_on(self.0.cancel.run_until_cancelled(work)).ok_or("the run was interrupted")
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.access
    }

    /// Where temporary files go.
    pub(crate) fn scratch_folder(&self) -> &Path {
        Path::new(variable(self.env(), "TMPDIR").unwrap_or("/tmp".as_ref()))
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.env
    }
}

/// Why an answer from one of `host`'s services is of no use.
pub(crate) fn refusal(reply: &Reply, host: &str) -> String {
    match reply.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => format!(
            "{}; the credentials for {host} are missing or were not accepted (run \"purlin login {host}\", or set {})",
            reply.describe(),
            tokens::variable_for(host)
        ),
        _ => reply.describe(),
    }
}

pub(crate) fn json<T: DeserializeOwned>(reply: &Reply) -> Result<T, String> {
    // The error's own text can quote the document, which may hold a token or a signed URL.
    serde_json::from_slice(&reply.body).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        format!(
            "{} answered with something other than the expected JSON ({place})",
            redact(&reply.url)
        )
    })
}

/// Reads `null` as empty, since that is how servers written in Go say it.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    source: D,
) -> Result<T, D::Error> {
    Option::deserialize(source).map(Option::unwrap_or_default)
}

/// Resolves a URL that a document at `base` gives.
pub(crate) fn resolve(base: &Url, reference: &str) -> Result<Url, String> {
    let url = base
        .join(reference)
        .ok()
        .filter(|url| !reference.is_empty() && matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        format!("{} lacks a URL, or gives one that is not http or https", redact(base))
    })
}

/// Computes each key's value once, while other threads that want it wait.
struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(self.0.lock().entry(key).or_default());
        cell.get_or_init(compute).clone()
    }
}
