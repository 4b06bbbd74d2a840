//! Modules' source addresses, and the full form in which OpenTofu records them.

use std::fmt::{self, Display};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use purlin_model::ProviderAddr;
use purlin_net::{Url, redact};

/// A source that is not a local path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Source {
    pub kind: Kind,
    /// What is fetched, with any `git::` prefix and query.
    pub package: String,
    /// The module's folder inside the package, or nothing.
    pub subdir: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Registry,
    /// Named by the prefix or else the scheme: `git`, `file`, `https`, `s3`...
    Remote(String),
    /// An archive that a registry serves itself, perhaps only with the token of this host.
    Served(Option<String>),
}

/// A module's source in the full form that OpenTofu records; an invalid one stays as it is.
pub fn normalize_source(text: &str) -> String {
    if is_local(text) {
        let path = clean(&text.replace('\\', "/"));
        return if path.starts_with("../") { path } else { format!("./{path}") };
    }
    Source::parse(text).map_or_else(|_| text.to_owned(), |source| source.to_string())
}

pub(super) fn is_local(text: &str) -> bool {
    ["./", "../", ".\\", "..\\"].iter().any(|prefix| text.starts_with(prefix))
}

impl Source {
    /// An error is a sentence that does not quote the text, which may hold a password.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let (address, subdir) = split_subdir(text);
        let (kind, package, outer) = match registry_package(&address) {
            Some(package) => (Kind::Registry, package, String::new()),
            None => {
                let (prefix, address) = split_prefix(&address);
                let expanded = expand_shorthand(address)?;
                let (implied, url) = split_prefix(&expanded);
                let (url, outer) = split_subdir(url);
                let (name, package) = match prefix.or(implied) {
                    Some(prefix) => (prefix.to_owned(), format!("{prefix}::{url}")),
                    None => (scheme(&url).unwrap_or_default().to_lowercase(), url),
                };
                (Kind::Remote(name), package, outer)
            }
        };
        let written = if outer.is_empty() { subdir } else { format!("{outer}/{subdir}") };
        let path = clean(&written);
        if path.split('/').next() == Some("..") {
            return Err("The folder after \"//\" leads out of the package.");
        }
        // OpenTofu takes a module for changed unless its record keeps a lone dot or a leading slash.
        let subdir = match (written.chars().next(), &*path) {
            (None, _) => written,
            (Some('/'), ".") => "/".to_owned(),
            (Some('/'), _) => format!("/{path}"),
            _ => path,
        };
        Ok(Self { kind, package, subdir })
    }

    /// Whether a record in the manifest, perhaps made by Terraform, is of this source.
    pub(super) fn is_recorded_as(&self, recorded: &str) -> bool {
        let is_same = |text: &str| Self::parse(text).is_ok_and(|other| other == *self);
        is_same(recorded)
            || (recorded.strip_prefix(ProviderAddr::TERRAFORM_HOST))
                .is_some_and(|rest| is_same(&format!("{}{rest}", ProviderAddr::DEFAULT_HOST)))
    }

    /// The package's URL without its prefix and query, and the query's decoded pairs.
    pub(super) fn url(&self) -> (&str, Vec<(String, String)>) {
        let (url, query) = split_query(split_prefix(&self.package).1);
        (url, query_pairs(query))
    }

    /// The package's URL as written, without its prefix and the named parameters. The rest of the
    /// query stays as it is, since it may be signed.
    pub(super) fn url_without(&self, names: &[&str]) -> String {
        let (url, query) = split_query(split_prefix(&self.package).1);
        let is_kept = |pair: &&str| !names.contains(&pair.split('=').next().unwrap_or(pair));
        let pairs = query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty());
        let query = pairs.filter(is_kept).collect::<Vec<_>>().join("&");
        if query.is_empty() { url.to_owned() } else { format!("{url}?{query}") }
    }

    /// Reads what a server says that a package's real source is. `base` is the URL that was asked.
    pub(super) fn parse_location(text: &str, base: &Url) -> Result<Self, String> {
        let is_relative = ["/", "./", "../"].iter().any(|start| text.starts_with(start));
        let absolute = is_relative.then(|| base.join(text).ok()).flatten();
        let place = redact(base);
        match Self::parse(absolute.as_ref().map_or(text, Url::as_str)) {
            Ok(source) if source.kind != Kind::Registry => Ok(source),
            Ok(_) => Err(format!("{place} gives a registry address, where a package's is needed.")),
            Err(reason) => Err(format!("{place} gives an invalid location. {reason}")),
        }
    }

    /// The package without what could be a credential.
    pub(super) fn redacted(&self) -> String {
        let (address, query) = split_query(&self.package);
        let mut text = match split_user(address) {
            Some((before, user, after)) if user != "git" => format!("{before}{after}"),
            _ => address.to_owned(),
        };
        let pairs = query.split(['?', '&']).filter(|pair| {
            ["ref=", "depth=", "tag=", "digest="].iter().any(|name| pair.starts_with(name))
        });
        for (index, pair) in pairs.enumerate() {
            text.extend([if index == 0 { "?" } else { "&" }, pair]);
        }
        text
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (address, query) = split_query(&self.package);
        let separator = if self.subdir.is_empty() { "" } else { "//" };
        write!(f, "{address}{separator}{}{query}", self.subdir)
    }
}

/// Reads `[host/]namespace/name/system`.
fn registry_package(address: &str) -> Option<String> {
    let (host, namespace, name, system) = match address.split('/').collect::<Vec<_>>()[..] {
        [namespace, name, system] => (ProviderAddr::DEFAULT_HOST, namespace, name, system),
        [host, namespace, name, system] => (host, namespace, name, system),
        _ => return None,
    };
    let host = host.strip_suffix(":443").unwrap_or(host).to_lowercase();
    let made_of = |text: &str, signs: &str| {
        text.starts_with(char::is_alphanumeric)
            && text.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
    };
    let (host_name, port) = host.split_once(':').unwrap_or((&host, "443"));
    let is_host =
        made_of(host_name, "-.") && host_name.contains('.') && port.parse::<u16>().is_ok();
    (is_host
        && !["github.com", "bitbucket.org"].contains(&host.as_str())
        && made_of(namespace, "-_")
        && made_of(name, "-_")
        && made_of(system, ""))
    .then(|| format!("{host}/{namespace}/{name}/{system}"))
}

/// Turns each short form into a URL.
fn expand_shorthand(address: &str) -> Result<String, &'static str> {
    let (path, query) = split_query(address);
    let parts: Vec<&str> = path.split('/').collect();
    let git = |repository: &str| {
        format!("git::https://{}.git", repository.strip_suffix(".git").unwrap_or(repository))
    };
    if scheme(address).is_some() {
        Ok(address.to_owned())
    } else if parts[0] == "github.com" {
        let (repository, inner) = parts
            .split_at_checked(3)
            .ok_or("A GitHub source has the form github.com/owner/repository.")?;
        let separator = if inner.is_empty() { "" } else { "//" };
        Ok(format!("{}{separator}{}{query}", git(&repository.join("/")), inner.join("/")))
    } else if let Some((host, path)) = path.strip_prefix("git@").and_then(|it| it.split_once(':')) {
        Ok(format!("git::ssh://git@{host}/{}{}", path.trim_start_matches('/'), sorted_query(query)))
    } else if parts[0] == "bitbucket.org" {
        Ok(git(path) + query)
    } else if parts[0].ends_with(".googleapis.com") {
        Ok(format!("gcs::https://{address}"))
    } else if let Some((labels, key)) = address.split_once(".amazonaws.com/") {
        Ok(match labels.split_once('.').filter(|(first, _)| *first != "s3") {
            Some((bucket, region)) => format!("s3::https://{region}.amazonaws.com/{bucket}/{key}"),
            None => format!("s3::https://{address}"),
        })
    } else if address.starts_with('/') {
        Ok(format!("file://{address}"))
    } else {
        Err(
            "It is not a local path, a registry address or a URL. A local path starts with \"./\" or \"../\".",
        )
    }
}

fn scheme(url: &str) -> Option<&str> {
    let (scheme, _) = url.split_once("://")?;
    (scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)))
    .then_some(scheme)
}

fn split_prefix(address: &str) -> (Option<&str>, &str) {
    match address.split_once("::") {
        Some((prefix, rest))
            if !prefix.is_empty() && prefix.chars().all(|c| c.is_ascii_alphanumeric()) =>
        {
            (Some(prefix), rest)
        }
        _ => (None, address),
    }
}

/// The query keeps its `?`.
fn split_query(address: &str) -> (&str, &str) {
    address.split_at(address.find('?').unwrap_or(address.len()))
}

fn split_subdir(text: &str) -> (String, String) {
    let (address, query) = split_query(text);
    let start = address.find("://").map_or(0, |at| at + 3);
    match address[start..].split_once("//") {
        Some((path, subdir)) => (format!("{}{path}{query}", &address[..start]), subdir.to_owned()),
        None => (text.to_owned(), String::new()),
    }
}

/// Splits `https://user:password@host/path` into `https://`, `user:password` and `host/path`.
pub(super) fn split_user(url: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = url.split_at(url.find("://")? + 3);
    let at = rest.split('/').next()?.rfind('@')?;
    Some((before, &rest[..at], &rest[at + 1..]))
}

pub(super) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn query_pairs(query: &str) -> Vec<(String, String)> {
    let decode = |text: &str| decoded(&text.replace('+', " "));
    (query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()))
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| (decode(name), decode(value)))
        .collect()
}

fn sorted_query(query: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string().replace("%20", "+");
    let mut pairs = query_pairs(query);
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) }
}

/// Removes each `.` and `..` that the text of a relative path allows.
fn clean(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !["", "."].contains(name)) {
        match names.last() {
            Some(&last) if name == ".." && last != ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    if names.is_empty() { ".".to_owned() } else { names.join("/") }
}
