//! Sending requests.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST, LOCATION};
use http::{Method, StatusCode};
use url::Url;

use crate::message::silence;
use crate::proxy::Proxies;
use crate::{Error, ErrorKind, Options, Reply, Request, Response, Retry};

const USER_AGENT: &str = concat!("Purlin/", env!("CARGO_PKG_VERSION"));
const MOST_REDIRECTS: usize = 10;
/// In bytes a second. An upload is given the time that it would take at this rate.
const SLOWEST_UPLOAD: u64 = 32 << 10;

/// A pool of connections, which clones share. Making one costs nothing until its first request.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    options: Options,
    proxies: Arc<Proxies>,
    pool: OnceLock<Result<reqwest::Client, Error>>,
}

impl Client {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared {
            proxies: Arc::new(Proxies::new(&options)),
            options,
            pool: OnceLock::new(),
        }))
    }

    /// Sends a request that is safe to repeat, and reads an answer of at most `limit` bytes.
    ///
    /// Transient failures and statuses are retried. The last answer is returned whatever its status.
    pub async fn fetch(&self, request: &Request, limit: u64, retry: Retry) -> Result<Reply, Error> {
        let mut backoff = retry.start();
        loop {
            let result =
                async { self.send(request).await?.read(limit).await?.unpacked(request, limit) }
                    .await;
            let again = match &result {
                Ok(reply) => reply.is_transient() && backoff.wait(reply.retry_after()).await,
                Err(error) => error.is_transient() && backoff.wait(None).await,
            };
            if !again {
                return result;
            }
        }
    }

    /// Sends a request once, and returns when the answer's headers have arrived.
    pub async fn send(&self, request: &Request) -> Result<Response, Error> {
        if let Some(name) = &request.invalid_header {
            let problem =
                format_args!("the header {name:?} holds characters that HTTP does not allow");
            return Err(Error::at(&request.url, ErrorKind::Invalid, problem));
        }
        let mut hop = request.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.exchange(&hop).await?;
            match redirect_target(&hop, &response).filter(|_| self.0.options.follow_redirects) {
                Some(target) => redirect(&mut hop, target),
                None => return Ok(response),
            }
        }
        Err(Error::at(
            &request.url,
            ErrorKind::TooLarge,
            format_args!("more than {MOST_REDIRECTS} redirects"),
        ))
    }

    async fn exchange(&self, request: &Request) -> Result<Response, Error> {
        let Request { method, url, headers, body, .. } = request;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::at(
                url,
                ErrorKind::Invalid,
                "only http and https URLs can be requested",
            ));
        }
        self.0.proxies.choose(url)?;
        let mut builder =
            self.pool()?.request(method.clone(), url.clone()).headers(headers.clone());
        if !body.is_empty() {
            builder = builder.body(body.clone());
        } else if matches!(*method, Method::POST | Method::PUT)
            && !headers.contains_key(CONTENT_LENGTH)
        {
            // Object stores answer 411 without it.
            builder = builder.header(CONTENT_LENGTH, 0);
        }
        let stall_timeout = self.0.options.stall_timeout;
        let patience =
            stall_timeout.saturating_add(Duration::from_secs(body.len() as u64 / SLOWEST_UPLOAD));
        let sent = tokio::time::timeout(patience, builder.send())
            .await
            .map_err(|_| silence(url, patience))?;
        Ok(Response {
            inner: sent.map_err(|error| Error::transport(url, error))?,
            url: url.clone(),
            stall_timeout,
        })
    }

    fn pool(&self) -> Result<&reqwest::Client, Error> {
        let build = || {
            let mut tls = self.0.options.tls_config()?;
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            let proxies = Arc::clone(&self.0.proxies);
            reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .user_agent(USER_AGENT)
                .proxy(reqwest::Proxy::custom(move |url| proxies.choose(url).ok().flatten()))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.0.options.connect_timeout)
                .http1_title_case_headers()
                .http2_adaptive_window(true)
                .build()
                .map_err(|error| Error::invalid(format!("cannot set up HTTP: {error}")))
        };
        self.0.pool.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

fn redirect_target(request: &Request, response: &Response) -> Option<Url> {
    let follows = match response.status() {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        // These would turn a write into a read, whose success would pass for the write's.
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
            matches!(request.method, Method::GET | Method::HEAD)
        }
        _ => false,
    };
    request.url.join(response.headers().get(LOCATION).filter(|_| follows)?.to_str().ok()?).ok()
}

fn redirect(request: &mut Request, target: Url) {
    let from = &request.url;
    let upgraded =
        target.scheme() == "https" && target.host() == from.host() && target.port() == from.port();
    if target.origin() != from.origin() && !upgraded {
        let secret = request.headers.iter().filter(|(_, value)| value.is_sensitive());
        let secret: Vec<_> = secret.map(|(name, _)| name.clone()).collect();
        for name in secret.into_iter().chain([AUTHORIZATION, COOKIE, HOST]) {
            request.headers.remove(name);
        }
    }
    request.url = target;
}
