//! The `http` backend: one state at a URL, and a lock at two more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use purlin_net::{
    Client, Identity, Method, Options, Reply, Request, Retry, StatusCode, Trust, Url, redact,
};
use purlin_syntax::Diagnostic;
use tokio::time::Instant;

use crate::remote::{Lock, Retries, Store, StoreError, StoreResult, StoreType, Stored, Write};
use crate::settings::{Setting, Settings, Shape, invalid};
use crate::{LockInfo, Surroundings};

pub(super) const TYPE: StoreType =
    StoreType { name: "http", settings: SETTINGS, has_workspaces: false, locate, open };

const SETTINGS: &[Setting] = &[
    Setting::text("address").required("The URL of the state.").env(&["TF_HTTP_ADDRESS"]),
    Setting::text("update_method").env(&["TF_HTTP_UPDATE_METHOD"]),
    Setting::text("lock_address").env(&["TF_HTTP_LOCK_ADDRESS"]),
    Setting::text("lock_method").env(&["TF_HTTP_LOCK_METHOD"]),
    Setting::text("unlock_address").env(&["TF_HTTP_UNLOCK_ADDRESS"]),
    Setting::text("unlock_method").env(&["TF_HTTP_UNLOCK_METHOD"]),
    Setting::text("username").env(&["TF_HTTP_USERNAME"]),
    Setting::text("password").env(&["TF_HTTP_PASSWORD"]),
    Setting::new("headers", Shape::TextMap),
    Setting::number("retry_max").env(&["TF_HTTP_RETRY_MAX"]),
    Setting::number("retry_wait_min").env(&["TF_HTTP_RETRY_WAIT_MIN"]),
    Setting::number("retry_wait_max").env(&["TF_HTTP_RETRY_WAIT_MAX"]),
    Setting::flag("skip_cert_verification"),
    Setting::text("client_ca_certificate_pem").env(&["TF_HTTP_CLIENT_CA_CERTIFICATE_PEM"]),
    Setting::text("client_certificate_pem").env(&["TF_HTTP_CLIENT_CERTIFICATE_PEM"]),
    Setting::text("client_private_key_pem").env(&["TF_HTTP_CLIENT_PRIVATE_KEY_PEM"]),
];

const SIZE_LIMIT: u64 = 2 << 30;
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(30);

struct HttpStore {
    client: Client,
    update: Endpoint,
    lock: Option<Endpoint>,
    unlock: Option<Endpoint>,
    headers: BTreeMap<String, String>,
    retries: Option<Retries>,
    /// What was sent to take the lock, which is sent again to end it.
    held: Mutex<Option<LockInfo>>,
    /// When the server last asked to hear from us again.
    not_before: Mutex<Option<Instant>>,
}

#[derive(Clone)]
struct Endpoint {
    method: Method,
    url: Url,
}

fn locate(settings: &Settings, _: &Surroundings, _: &str) -> Result<String, Diagnostic> {
    let url = update_endpoint(settings)?.url;
    // A query can choose the state, and can hold a secret.
    let digest = |query: &str| format!("#{}", &blake3::hash(query.as_bytes()).to_hex()[..8]);
    Ok(redact(&url) + &url.query().map(digest).unwrap_or_default())
}

fn open(settings: &Settings, around: &Surroundings) -> Result<Arc<dyn Store>, Diagnostic> {
    Ok(Arc::new(HttpStore {
        client: client(settings, around)?,
        update: update_endpoint(settings)?,
        lock: endpoint(settings, "lock_address", "lock_method", "LOCK")?,
        unlock: endpoint(settings, "unlock_address", "unlock_method", "UNLOCK")?,
        headers: headers(settings)?,
        retries: retries(settings)?,
        held: Mutex::default(),
        not_before: Mutex::default(),
    }))
}

fn update_endpoint(settings: &Settings) -> Result<Endpoint, Diagnostic> {
    endpoint(settings, "address", "update_method", "POST")?
        .ok_or_else(|| invalid("\"address\" is required."))
}

fn endpoint(
    settings: &Settings,
    address: &str,
    method: &str,
    usual: &str,
) -> Result<Option<Endpoint>, Diagnostic> {
    let Some(text) = settings.text(address) else { return Ok(None) };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid(format!("\"{address}\" must be an HTTP or HTTPS URL.")))?;
    let name = settings.text(method).unwrap_or(usual);
    let method =
        name.parse().map_err(|_| invalid(format!("\"{method}\" is not an HTTP method.")))?;
    Ok(Some(Endpoint { method, url }))
}

fn client(settings: &Settings, around: &Surroundings) -> Result<Client, Diagnostic> {
    let mut options = Options::from_env(|name| around.var(name));
    if settings.flag("skip_cert_verification") == Some(true) {
        options.trust = Trust::Anyone;
    } else if let Some(authority) = settings.text("client_ca_certificate_pem") {
        options.trust = Trust::Only(authority.into());
    }
    options.identity = match ["client_certificate_pem", "client_private_key_pem"]
        .map(|name| settings.text(name))
    {
        [Some(certificate), Some(key)] => {
            Some(Identity { certificate: certificate.into(), key: key.into() })
        }
        [None, None] => None,
        _ => {
            return Err(invalid(
                "\"client_certificate_pem\" and \"client_private_key_pem\" must be set together.",
            ));
        }
    };
    Ok(Client::new(options))
}

fn headers(settings: &Settings) -> Result<BTreeMap<String, String>, Diagnostic> {
    let (mut headers, user) = (settings.map("headers"), settings.text("username"));
    for (name, value) in &headers {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let problem = match &*name.to_ascii_lowercase() {
            "content-type" | "content-md5" => "is reserved",
            "authorization" if user.is_some() => "cannot be set together with \"username\"",
            _ if name.is_empty() || !name.bytes().all(is_plain) => {
                "must have a name of letters, digits, dashes and underscores"
            }
            _ if value.trim().is_empty() || !value.is_ascii() => {
                "must have a value, of ASCII characters"
            }
            _ => continue,
        };
        return Err(invalid(format!("The header {name:?} {problem}.")));
    }
    if let Some(user) = user {
        let pair = format!("{user}:{}", settings.text("password").unwrap_or_default());
        headers
            .insert("Authorization".to_owned(), format!("Basic {}", BASE64_STANDARD.encode(pair)));
    }
    Ok(headers)
}

/// Any one of the three settings brings in OpenTofu's defaults for the others.
fn retries(settings: &Settings) -> Result<Option<Retries>, Diagnostic> {
    let count = settings.count("retry_max")?;
    let (first, longest) = (settings.count("retry_wait_min")?, settings.count("retry_wait_max")?);
    Ok(count.or(first).or(longest).map(|_| Retries {
        count: count.unwrap_or(2),
        first_wait: Duration::from_secs(first.unwrap_or(1).into()),
        longest_wait: Duration::from_secs(longest.unwrap_or(30).into()),
    }))
}

impl HttpStore {
    async fn send(&self, Endpoint { method, url }: Endpoint, body: Bytes) -> StoreResult<Reply> {
        let mut request = Request::new(method, url).accepting_gzip();
        for (name, value) in &self.headers {
            request = request.secret_header(name, value);
        }
        if !body.is_empty() {
            let digest = BASE64_STANDARD.encode(Md5::digest(&body));
            request = request
                .header("Content-Type", "application/json")
                .header("Content-MD5", digest)
                .body(body);
        }
        let not_before = *self.not_before.lock();
        if let Some(time) = not_before {
            tokio::time::sleep_until(time).await;
        }
        let reply = self.client.fetch(&request, SIZE_LIMIT, Retry::NEVER).await;
        let reply = reply.map_err(purlin_cloud::Error::from)?;
        let wait = reply.retry_after().filter(|_| reply.is_transient());
        *self.not_before.lock() =
            wait.map(|wait| Instant::now() + wait.min(LONGEST_REQUESTED_WAIT));
        Ok(reply)
    }

    async fn send_lock(&self, endpoint: &Endpoint, info: &LockInfo) -> StoreResult<Reply> {
        let body = serde_json::to_vec(info).expect("it holds only strings");
        self.send(endpoint.clone(), body.into()).await
    }

    fn state(&self, method: Method) -> Endpoint {
        Endpoint { method, url: self.update.url.clone() }
    }
}

#[async_trait]
impl Store for HttpStore {
    async fn read(&self, _: &str) -> StoreResult<Option<Stored>> {
        let reply = self.send(self.state(Method::GET), Bytes::new()).await?;
        match reply.status {
            StatusCode::OK => Ok(Some(Stored { bytes: reply.body, version: None })),
            StatusCode::NO_CONTENT | StatusCode::NOT_FOUND => Ok(None),
            _ => Err(failure(&reply)),
        }
    }

    async fn write(&self, _: &str, write: Write) -> StoreResult<()> {
        let mut endpoint = self.update.clone();
        if let Some(id) = &write.lock {
            endpoint.url.query_pairs_mut().append_pair("ID", id);
        }
        let reply = self.send(endpoint, write.bytes).await?;
        match reply.status {
            StatusCode::OK | StatusCode::CREATED | StatusCode::NO_CONTENT => Ok(()),
            _ => Err(failure(&reply)),
        }
    }

    async fn delete(&self, _: &str) -> StoreResult<()> {
        let reply = self.send(self.state(Method::DELETE), Bytes::new()).await?;
        let is_gone = reply.status.is_success() || reply.status == StatusCode::NOT_FOUND;
        if is_gone { Ok(()) } else { Err(failure(&reply)) }
    }

    async fn workspaces(&self) -> StoreResult<Vec<String>> {
        Ok(Vec::new())
    }

    async fn lock(&self, _: &str, info: &LockInfo) -> StoreResult<Lock> {
        let Some(endpoint) = &self.lock else { return Ok(Lock::NotConfigured) };
        *self.held.lock() = Some(info.clone());
        let reply = self.send_lock(endpoint, info).await?;
        match reply.status {
            StatusCode::OK => Ok(Lock::Taken(info.id.clone())),
            StatusCode::CONFLICT | StatusCode::LOCKED => {
                let holder = serde_json::from_slice::<Box<LockInfo>>(&reply.body).ok();
                Ok(Lock::Held(holder.filter(|holder| !holder.id.is_empty())))
            }
            _ => Err(failure(&reply)),
        }
    }

    async fn unlock(&self, _: &str, id: &str) -> StoreResult<()> {
        let own = self.held.lock().clone().filter(|info| info.id == id);
        let Some(endpoint) = &self.unlock else {
            let cause = "\"unlock_address\" is not set".to_owned();
            return if own.is_some() { Ok(()) } else { Err(StoreError::Refused(cause)) };
        };
        // Servers parse the time, so it cannot be empty.
        let bare = || LockInfo {
            id: id.to_owned(),
            created: "0001-01-01T00:00:00Z".to_owned(),
            ..LockInfo::default()
        };
        let reply = self.send_lock(endpoint, &own.unwrap_or_else(bare)).await?;
        if reply.status.is_success() { Ok(()) } else { Err(failure(&reply)) }
    }

    fn retries(&self) -> Option<Retries> {
        self.retries
    }
}

/// The body is left out: a server may echo the state or the credentials.
fn failure(reply: &Reply) -> StoreError {
    let cause = reply.describe();
    match reply.status {
        StatusCode::CONFLICT | StatusCode::LOCKED => {
            StoreError::Conflict(cause + ", so another may hold the lock")
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            StoreError::Refused(cause + "; check the credentials")
        }
        _ if reply.is_transient() => StoreError::Unavailable(cause),
        _ => StoreError::Refused(cause),
    }
}
