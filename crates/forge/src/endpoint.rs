//! Calls to a forge's REST API: addresses, pages, and what a refusal means.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use purlin_api::Secret;
use purlin_net::{Client, Method, Reply, Request, StatusCode, Url, redact};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::{Error, Result};

/// A page of GitLab's comments can be this large.
const ANSWER_LIMIT: u64 = 128 << 20;
const MOST_PAGES: u32 = 1000;
/// GitHub's advice when it names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A forge's web address, from a host name or a URL.
pub(crate) fn site(address: &str) -> Result<Url> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    };
    Url::parse(&format!("{scheme}{address}")).ok().filter(is_plain).ok_or_else(|| {
        let rule = "a forge's address is a host name, or an HTTP URL without a user or a query";
        Error::Refused(rule.into())
    })
}

pub(crate) fn clone_url(site: &Url, repo: &str) -> String {
    format!("{}/{repo}.git", site.as_str().trim_end_matches('/'))
}

/// An address in an API, with all that a call to it needs.
#[derive(Clone)]
pub(crate) struct Endpoint {
    client: Client,
    url: Url,
    token: Secret,
    headers: &'static [(&'static str, &'static str)],
    page_size: (&'static str, u32),
    /// What a 403 means.
    lack: Option<Error>,
    /// A name that would have led to another address.
    stray: Option<String>,
    /// The ETag of an answer that the caller has.
    known_tag: Option<String>,
    /// Set by a 401, for a token that can be replaced.
    is_revoked: Option<Arc<AtomicBool>>,
}

/// A list, with the ETag that stands for all of it.
#[derive(Clone)]
pub(crate) struct Tagged<T> {
    pub items: Vec<T>,
    pub tag: Option<String>,
}

impl Endpoint {
    pub(crate) fn new(client: Client, url: Url) -> Self {
        Self {
            client,
            url,
            token: Secret(String::new()),
            headers: &[],
            page_size: ("per_page", 100),
            lack: None,
            stray: None,
            known_tag: None,
            is_revoked: None,
        }
    }

    pub(crate) fn token(&self, token: Secret) -> Self {
        Self { token, ..self.clone() }
    }

    /// Has a 401 set `is_revoked`.
    pub(crate) fn replaceable(self, is_revoked: Arc<AtomicBool>) -> Self {
        Self { is_revoked: Some(is_revoked), ..self }
    }

    pub(crate) fn headers(self, headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { headers, ..self }
    }

    pub(crate) fn page_size(self, parameter: &'static str, size: u32) -> Self {
        Self { page_size: (parameter, size), ..self }
    }

    pub(crate) fn needs(self, right: &'static str, action: &'static str) -> Self {
        Self { lack: Some(Error::Lacks { right, action }), ..self }
    }

    /// Adds a segment for each part of `path`.
    pub(crate) fn at(&self, path: &str) -> Self {
        path.split('/').fold(self.clone(), Self::item)
    }

    /// Adds one segment, whatever `name` holds.
    pub(crate) fn item(mut self, name: impl Display) -> Self {
        let name = name.to_string();
        if matches!(&*name, "" | "." | "..") || name.contains(char::is_control) {
            self.stray = Some(name);
        } else if let Ok(mut segments) = self.url.path_segments_mut() {
            segments.pop_if_empty().push(&name);
        }
        self
    }

    pub(crate) fn query(mut self, name: &str, value: impl Display) -> Self {
        self.url.query_pairs_mut().append_pair(name, &value.to_string());
        self
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(&self.send(Method::GET, None).await?)
    }

    pub(crate) async fn find<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        found(self.get().await)
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.gather(|page: Vec<T>| page).await
    }

    /// `None` if the list still has the ETag `known_tag`.
    pub(crate) async fn list_if_changed<T: DeserializeOwned>(
        &self,
        known_tag: Option<String>,
    ) -> Result<Option<Tagged<T>>> {
        let first = Self { known_tag, ..self.clone() }.query(self.page_size.0, self.page_size.1);
        let reply = first.send(Method::GET, None).await?;
        if reply.status == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let items: Vec<T> = self.read(&reply)?;
        // A full page's tag says nothing of the next.
        let has_next = reply.header("link").and_then(next_query).is_some();
        Ok(Some(match items.len() < self.page_size.1 as usize && !has_next {
            true => Tagged { items, tag: reply.header("etag").map(str::to_owned) },
            false => Tagged { items: self.list().await?, tag: None },
        }))
    }

    /// Every page's items.
    pub(crate) async fn gather<P: DeserializeOwned, T>(
        &self,
        items_of: fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let first = self.clone().query(self.page_size.0, self.page_size.1);
        let (mut page, mut all) = (first.clone(), Vec::new());
        for number in 1..=MOST_PAGES {
            let reply = page.send(Method::GET, None).await?;
            let items = items_of(self.read(&reply)?);
            let is_empty = items.is_empty();
            all.extend(items);
            let total = reply.header("x-total-count").and_then(|it| it.parse::<usize>().ok());
            match reply.header("link").and_then(next_query) {
                // The link's host may be one that only the forge can reach, or another's.
                Some(query) => page.url.set_query(Some(query)),
                // Some of Gitea's lists have a count and no link.
                None if !is_empty && total.is_some_and(|total| all.len() < total) => {
                    page = first.clone().query("page", number + 1);
                }
                None => return Ok(all),
            }
        }
        Err(Error::Refused(format!("{} has more than {MOST_PAGES} pages", redact(&self.url))))
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, body: Json) -> Result<T> {
        self.read(&self.send(Method::POST, Some(body)).await?)
    }

    /// For a call whose answer says nothing but that it worked.
    pub(crate) async fn write(&self, method: Method, body: Option<Json>) -> Result<()> {
        self.check(&self.send(method, body).await?)
    }

    /// The answer, of any status.
    pub(crate) async fn send(&self, method: Method, body: Option<Json>) -> Result<Reply> {
        if let Some(name) = &self.stray {
            return Err(Error::Refused(format!("{name:?} is not a name that a forge allows")));
        }
        let request = Request::new(method, self.url.clone()).bearer(&self.token.0);
        let mut request = self.headers.iter().fold(request, |it, (name, to)| it.header(name, to));
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        if let Some(tag) = &self.known_tag {
            request = request.header("if-none-match", tag);
        }
        let reply = self.client.send(&request).await?.read(ANSWER_LIMIT).await?;
        // Gitea answers so to a write under a repository's old name. The client follows only reads.
        let moved = reply.header("location").and_then(|to| self.url.join(to).ok());
        match moved.filter(|to| to.origin() == self.url.origin()) {
            Some(to) if reply.status == StatusCode::MOVED_PERMANENTLY => {
                request.url = to;
                Ok(self.client.send(&request).await?.read(ANSWER_LIMIT).await?)
            }
            _ => Ok(reply),
        }
    }

    pub(crate) fn check(&self, reply: &Reply) -> Result<()> {
        if reply.status.is_success() {
            return Ok(());
        }
        let message = self.message(reply);
        if is_rate_limit(reply, &message) {
            return Err(rate_limit(reply));
        }
        let colon = if message.is_empty() { "" } else { ": " };
        let text = format!("{}{colon}{message}", reply.describe());
        if reply.status == StatusCode::UNAUTHORIZED {
            // It passes once the token is replaced, by an App or by the operator.
            self.is_revoked.iter().for_each(|it| it.store(true, Relaxed));
            return Err(Error::Unavailable(text));
        }
        Err(match reply.status {
            _ if reply.is_transient() => Error::Unavailable(text),
            // No permission helps a token that single sign-on has not authorized.
            StatusCode::FORBIDDEN if reply.header("x-github-sso").is_some() => Error::Refused(text),
            StatusCode::FORBIDDEN => self.lack.clone().unwrap_or(Error::Refused(text)),
            StatusCode::NOT_FOUND => Error::NotFound(text),
            _ => Error::Refused(text),
        })
    }

    /// The forge's reason for a refusal, on one short line.
    pub(crate) fn message(&self, reply: &Reply) -> String {
        let document: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
        let text = |value: &Json| match value {
            Json::Null => None,
            Json::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        // GitHub's are texts, or objects that may have only a field and a code.
        let first = &document["errors"][0];
        let detail = first.get("message").unwrap_or(first);
        let parts = [&document["message"], &document["error"], detail];
        let mut message = parts.into_iter().filter_map(text).collect::<Vec<_>>().join(": ");
        if !self.token.0.is_empty() {
            // Gitea quotes a token that it does not know.
            message = message.replace(&self.token.0, "(token)");
        }
        message.chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        self.check(reply)?;
        serde_json::from_slice(&reply.body).map_err(|cause| {
            Error::Refused(format!("{}, but not as its API does: {cause}", reply.describe()))
        })
    }
}

pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn next_query(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, parameters)| parameters.contains(r#"rel="next""#))?;
    Some(url.split_once('?')?.1)
}

/// GitHub can also report one as 403 or 422. After several calls with a wrong token, it refuses
/// even the right one for a while.
fn is_rate_limit(reply: &Reply, message: &str) -> bool {
    let says_so = ["rate limit", "login attempts exceeded"].iter().any(|it| message.contains(it));
    match reply.status.as_u16() {
        429 => true,
        403 => is_spent(reply) || reply.retry_after().is_some() || says_so,
        422 => message.contains("submitted too quickly"),
        503 => reply.retry_after().is_some(),
        _ => false,
    }
}

/// With the wait that `reply` asks for.
pub(crate) fn rate_limit(reply: &Reply) -> Error {
    let reset = reply.header("x-ratelimit-reset").filter(|_| is_spent(reply));
    let until_reset = reset.and_then(|it| it.parse::<i64>().ok()).map(|reset| {
        let seconds = reset.saturating_sub(jiff::Timestamp::now().as_second());
        Duration::from_secs(seconds.max(1).unsigned_abs())
    });
    let wait = reply.retry_after().max(until_reset).unwrap_or(DEFAULT_WAIT);
    Error::RateLimited { retry_after: wait.min(LONGEST_WAIT) }
}

fn is_spent(reply: &Reply) -> bool {
    reply.header("x-ratelimit-remaining") == Some("0")
}
