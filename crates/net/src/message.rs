//! Requests and their answers.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HeaderName, HeaderValue,
    RETRY_AFTER, TRANSFER_ENCODING,
};
use http::{HeaderMap, Method, StatusCode};
use url::Url;

use crate::error::is_abrupt_end;
use crate::{Error, ErrorKind, redact};

/// A request that can be sent any number of times. A user and password in its URL are sent as
/// basic authentication.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A header that could not be set, which sending reports.
    pub(crate) invalid_header: Option<String>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Bytes::new(), invalid_header: None }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.with_header(name.as_ref(), value.as_ref(), false)
    }

    /// A header that does not follow a redirect to another server.
    pub fn secret_header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.with_header(name.as_ref(), value.as_ref(), true)
    }

    pub fn bearer(self, token: &str) -> Self {
        self.secret_header(AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Lets the server answer in gzip, which [`crate::Client::fetch`] then unpacks.
    pub fn accepting_gzip(self) -> Self {
        self.header(ACCEPT_ENCODING, "gzip")
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    fn with_header(mut self, name: &str, value: &str, secret: bool) -> Self {
        match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(secret);
                self.headers.insert(name, value);
            }
            _ => self.invalid_header = Some(name.to_owned()),
        }
        self
    }
}

impl TryFrom<http::Request<Bytes>> for Request {
    type Error = Error;

    fn try_from(request: http::Request<Bytes>) -> Result<Self, Error> {
        let (parts, body) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string())
            .map_err(|error| Error::invalid(format!("invalid URL: {error}")))?;
        Ok(Self { headers: parts.headers, body, ..Self::new(parts.method, url) })
    }
}

/// An answer whose body is still arriving.
pub struct Response {
    pub(crate) inner: reqwest::Response,
    pub(crate) url: Url,
    pub(crate) stall_timeout: Duration,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// Where the answer came from, after redirects.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn content_length(&self) -> Option<u64> {
        self.inner.content_length()
    }

    /// The next part of the body. A body that ends before its stated length is an error.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        match tokio::time::timeout(self.stall_timeout, self.inner.chunk()).await {
            Ok(Err(error)) if self.ends_with_connection() && is_abrupt_end(&error) => Ok(None),
            Ok(chunk) => chunk.map_err(|error| Error::transport(&self.url, error)),
            Err(_) => Err(silence(&self.url, self.stall_timeout)),
        }
    }

    /// Servers that mark a body's end only by closing the connection seldom close TLS first.
    fn ends_with_connection(&self) -> bool {
        let is_framed = [CONTENT_LENGTH, TRANSFER_ENCODING]
            .iter()
            .any(|name| self.headers().contains_key(name));
        self.inner.version() <= http::Version::HTTP_11 && !is_framed
    }

    /// Reads the whole body, of at most `limit` bytes.
    pub async fn read(mut self, limit: u64) -> Result<Reply, Error> {
        if self.content_length().is_some_and(|length| length > limit) {
            return Err(too_large(&self.url, limit));
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if (body.len() + chunk.len()) as u64 > limit {
                return Err(too_large(&self.url, limit));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(self.inner.headers_mut());
        Ok(Reply { status: self.status(), url: self.url, headers, body: body.into() })
    }
}

fn too_large(url: &Url, limit: u64) -> Error {
    let problem = format_args!("the answer is larger than the limit of {limit} bytes");
    Error::at(url, ErrorKind::TooLarge, problem)
}

pub(crate) fn silence(url: &Url, waited: Duration) -> Error {
    Error::at(
        url,
        ErrorKind::Interrupted,
        format_args!("timed out: the server sent nothing for {waited:.0?}"),
    )
}

/// A complete answer, of any status.
#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    /// Where the answer came from, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        self.headers.get(name.as_ref())?.to_str().ok()
    }

    /// Undoes the compression that `request` allowed. Without that, it is part of a stored object.
    pub(crate) fn unpacked(self, request: &Request, limit: u64) -> Result<Self, Error> {
        let is_gzip =
            self.header(CONTENT_ENCODING).is_some_and(|it| it.eq_ignore_ascii_case("gzip"));
        if !is_gzip || self.body.is_empty() || !request.headers.contains_key(ACCEPT_ENCODING) {
            return Ok(self);
        }
        let mut body = Vec::new();
        let read =
            MultiGzDecoder::new(&*self.body).take(limit.saturating_add(1)).read_to_end(&mut body);
        match read {
            Ok(size) if size as u64 > limit => Err(too_large(&self.url, limit)),
            Ok(_) => Ok(Self { body: body.into(), ..self }),
            Err(_) => {
                Err(Error::at(&self.url, ErrorKind::Interrupted, "the answer is not valid gzip"))
            }
        }
    }

    /// Whether the status says that the same request might succeed later.
    pub fn is_transient(&self) -> bool {
        let server_fault =
            self.status.is_server_error() && self.status != StatusCode::NOT_IMPLEMENTED;
        server_fault
            || matches!(self.status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER)?.trim();
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            u64::try_from(then.as_second() - jiff::Timestamp::now().as_second())
                .ok()
                .map(Duration::from_secs)
        })
    }

    /// The place and the status, for a message: `https://example.com/a answered 404 Not Found`.
    pub fn describe(&self) -> String {
        format!("{} answered {}", redact(&self.url), self.status)
    }
}

impl From<Reply> for http::Response<Bytes> {
    fn from(reply: Reply) -> Self {
        let mut response = Self::new(reply.body);
        *response.status_mut() = reply.status;
        *response.headers_mut() = reply.headers;
        response
    }
}
