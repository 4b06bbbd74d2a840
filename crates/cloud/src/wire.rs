//! What requests to all three clouds have in common.

use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use purlin_net::{Client, Method, Reply, Request, Retry, Url};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const LARGEST_ANSWER: u64 = 4 << 30;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One attempt. Any status but a success is an error.
pub(crate) async fn send(http: &Client, request: &Request) -> Result<Reply> {
    successful(exchange(http, request).await?)
}

/// One attempt. The status can be any.
pub(crate) async fn exchange(http: &Client, request: &Request) -> Result<Reply> {
    Ok(http.fetch(request, LARGEST_ANSWER, Retry::NEVER).await?)
}

pub(crate) fn successful(reply: Reply) -> Result<Reply> {
    if reply.status.is_success() { Ok(reply) } else { Err(Error::of_reply(&reply)) }
}

pub(crate) async fn retrying<T, F>(retry: Retry, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut backoff = retry.start();
    loop {
        match attempt().await {
            Err(error) if error.is_transient() && backoff.wait(None).await => {}
            result => return result,
        }
    }
}

/// `None` for an object that is not there. A missing bucket or container stays an error.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if error.status() == Some(404)
                && !matches!(error.code(), "NoSuchBucket" | "ContainerNotFound") =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Pairs as a query or a form. A space becomes `%20`, which every signature agrees on.
pub(crate) fn query(pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let pairs =
        pairs.iter().map(|(name, value)| [escape(name.as_ref()), escape(value.as_ref())].join("="));
    pairs.collect::<Vec<_>>().join("&")
}

pub(crate) fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    if !pairs.is_empty() {
        let before = url.query().map(|text| format!("{text}&")).unwrap_or_default();
        url.set_query(Some(&(before + &query(pairs))));
    }
    url
}

/// `path` is escaped already.
pub(crate) fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

pub(crate) fn form(url: Url, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Request {
    let request = Request::new(Method::POST, url).body(query(pairs));
    request.header("content-type", "application/x-www-form-urlencoded")
}

/// Without a scheme it is `https`. The error names `what`, since a URL can hold a secret.
pub(crate) fn parse_url(text: &str, what: &str) -> Result<Url> {
    let full = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let url = Url::parse(&full).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::new(format!("{what} is not a valid http or https URL")))
}

pub(crate) fn parse_time(text: &str) -> Option<SystemTime> {
    let seconds = text.parse::<jiff::Timestamp>().ok()?.as_second();
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().unwrap_or(0)))
}

// The parsers' own errors are left out, because they quote the text.

pub(crate) fn json<T: DeserializeOwned>(reply: &Reply) -> Result<T> {
    serde_json::from_slice(&reply.body).map_err(|_| unexpected(reply))
}

pub(crate) fn xml<T: DeserializeOwned>(reply: &Reply) -> Result<T> {
    quick_xml::de::from_reader(&*reply.body).map_err(|_| unexpected(reply))
}

pub(crate) fn unexpected(reply: &Reply) -> Error {
    Error::new(format!("{}, but not with what that service sends", reply.describe()))
}

/// Gathers a listing. `page` takes a marker, and gives names and the marker of the next page.
pub(crate) async fn all_pages<F>(page: impl Fn(String) -> F) -> Result<Vec<String>>
where
    F: Future<Output = Result<(Vec<String>, String)>>,
{
    let (mut names, mut marker) = (Vec::new(), String::new());
    loop {
        let (more, next) = page(marker.clone()).await?;
        names.extend(more);
        if next.is_empty() {
            return Ok(names);
        }
        if next == marker {
            return Err(Error::new("the store's listing repeats a page"));
        }
        marker = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_listing_that_does_not_advance_ends() {
        let error = all_pages(|_| async { Ok((vec![], "same".to_owned())) }).await.unwrap_err();
        assert_eq!(error.to_string(), "the store's listing repeats a page");
    }
}
