//! Reads from registries that follow the OCI distribution specification.

mod authorize;
mod credentials;

use std::collections::HashSet;
use std::fmt::{self, Display};

use parking_lot::Mutex;
use purlin_net::{Reply, Request, StatusCode, Url};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::remote::{Download, Host, Remote, Transfer, json, or_empty, resolve};

pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ZIP: &str = "archive/zip";
const MAX_TAG_PAGES: usize = 1000;
/// Docker Hub goes by names at which its API is not.
const HUB: &str = "registry-1.docker.io";
const HUB_ALIASES: [&str; 2] = ["docker.io", "index.docker.io"];

pub(crate) struct Repository {
    remote: Remote,
    host: Host,
    name: String,
    /// The header that the registry last accepted.
    authorization: Mutex<Option<String>>,
}

/// An image manifest, which has layers, or an index, which has manifests.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifest {
    pub media_type: String,
    pub artifact_type: String,
    #[serde(deserialize_with = "or_empty")]
    pub manifests: Vec<Descriptor>,
    #[serde(deserialize_with = "or_empty")]
    pub layers: Vec<Descriptor>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub media_type: String,
    pub artifact_type: String,
    pub digest: String,
    pub size: u64,
    pub platform: Option<Platform>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    pub os: String,
    pub architecture: String,
    #[serde(rename = "os.version")]
    pub os_version: String,
}

impl Manifest {
    /// The one layer that holds a package.
    pub(crate) fn zip_layer(&self) -> Result<&Descriptor, String> {
        match self.layers.iter().filter(|layer| layer.media_type == ZIP).collect::<Vec<_>>()[..] {
            [layer] => Ok(layer),
            ref all => Err(format!(
                "its manifest has {} layers of type {ZIP}, where one is needed",
                all.len()
            )),
        }
    }
}

impl Repository {
    /// `address` is a registry's host, a slash and a name.
    pub(crate) fn new(remote: &Remote, address: &str) -> Result<Self, String> {
        match split_address(address)? {
            (_, "") => Err(format!("\"{address}\" lacks a repository's name after the host")),
            (host, name) => Ok(Self {
                remote: remote.clone(),
                host,
                name: name.to_owned(),
                authorization: Mutex::default(),
            }),
        }
    }

    /// A repository that does not exist has none.
    pub(crate) fn tags(&self) -> Result<Vec<String>, String> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default, deserialize_with = "or_empty")]
            tags: Vec<String>,
        }
        let (mut tags, mut seen, mut next) =
            (Vec::new(), HashSet::new(), Some(self.url("tags/list")));
        while let Some(url) = next.take() {
            if !seen.insert(url.clone()) || seen.len() > MAX_TAG_PAGES {
                return Err(format!("the list of tags in {self} does not end"));
            }
            let Some(reply) = self.get(Request::get(url))? else { break };
            tags.extend(json::<Page>(&reply)?.tags);
            let link =
                reply.header("link").and_then(|link| link.strip_prefix('<')?.split_once('>'));
            next = link.map(|(reference, _)| resolve(&reply.url, reference)).transpose()?;
        }
        Ok(tags)
    }

    /// `reference` is a tag, or a digest against which the manifest is checked.
    pub(crate) fn manifest(&self, reference: &str) -> Result<Option<Manifest>, String> {
        let wanted = reference.contains(':').then(|| sha256_in(reference)).transpose()?;
        let is_tag = !reference.starts_with(['.', '-'])
            && reference.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if wanted.is_none() && !(is_tag && (1..=128).contains(&reference.len())) {
            return Err(format!("\"{reference}\" is not a valid tag"));
        }
        let request = Request::get(self.url(&format!("manifests/{reference}")));
        let Some(reply) = self.get(request.header("Accept", format!("{INDEX}, {MANIFEST}")))?
        else {
            return Ok(None);
        };
        if wanted.is_some_and(|wanted| hex::encode(Sha256::digest(&reply.body)) != wanted) {
            return Err(format!("the manifest {reference} in {self} does not match its digest"));
        }
        let mut manifest: Manifest = json(&reply)?;
        if manifest.media_type.is_empty() {
            manifest.media_type = reply.header("content-type").unwrap_or_default().to_owned();
        }
        Ok(Some(manifest))
    }

    /// Downloads a layer of a manifest that was just read, and checks it against its digest.
    pub(crate) fn blob(&self, layer: &Descriptor, transfer: Transfer) -> Result<Download, String> {
        let wanted = sha256_in(&layer.digest)?;
        let request = Request::get(self.url(&format!("blobs/{}", layer.digest)));
        let attempt = || self.remote.try_download(&self.authorized(request.clone()), transfer);
        let download = match attempt()? {
            // A token may last only a minute, and the wait for another run's download longer.
            Err(reply) if self.logs_in_after(&reply)? => attempt()?,
            first => first,
        };
        let download = download.map_err(|reply| self.refusal(&reply))?;
        if download.sha256 != wanted || download.size != layer.size {
            return Err(format!(
                "the package in {self} does not match its checksum, the digest {}",
                layer.digest
            ));
        }
        Ok(download)
    }

    fn url(&self, path: &str) -> Url {
        self.host.url(&format!("/v2/{}/{path}", self.name))
    }

    /// `None` stands for "not found".
    fn get(&self, request: Request) -> Result<Option<Reply>, String> {
        let mut reply = self.remote.fetch(&self.authorized(request.clone()))?;
        if self.logs_in_after(&reply)? {
            reply = self.remote.fetch(&self.authorized(request))?;
        }
        match reply.status {
            StatusCode::OK => Ok(Some(reply)),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(self.refusal(&reply)),
        }
    }

    /// Whether the reply is a challenge, and there is now an answer to it.
    fn logs_in_after(&self, reply: &Reply) -> Result<bool, String> {
        let is_challenge = reply.status == StatusCode::UNAUTHORIZED && self.is_own(&reply.url);
        if is_challenge && let Some(header) = self.answer_challenge(reply)? {
            *self.authorization.lock() = Some(header);
            return Ok(true);
        }
        Ok(false)
    }

    fn authorized(&self, request: Request) -> Request {
        match &*self.authorization.lock() {
            Some(header) if self.is_own(&request.url) => {
                request.secret_header("Authorization", header)
            }
            _ => request,
        }
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.host.url("/").origin()
    }

    fn refusal(&self, reply: &Reply) -> String {
        match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => format!(
                "{}; the credentials for {self} are missing or were not accepted (give an oci_credentials block, \
                 or run \"docker login\")",
                reply.describe()
            ),
            _ => reply.describe(),
        }
    }
}

impl Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.name)
    }
}

/// Splits `host/name`, where the name may be absent.
pub(crate) fn split_address(address: &str) -> Result<(Host, &str), String> {
    let (host, name) = address.split_once('/').unwrap_or((address, ""));
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || "._-".contains(c))
    };
    let host = Host::parse(if HUB_ALIASES.contains(&host) { HUB } else { host })?;
    if !name.is_empty() && !name.split('/').all(is_valid) {
        return Err("a repository's name must be lower-case letters and digits, joined by \".\", \"_\", \"-\" or \"/\"".into());
    }
    Ok((host, name))
}

/// The hexadecimal part of a digest.
pub(crate) fn sha256_in(digest: &str) -> Result<&str, String> {
    let is_sum = |sum: &&str| {
        sum.len() == 64 && sum.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    digest
        .strip_prefix("sha256:")
        .filter(is_sum)
        .ok_or_else(|| format!("\"{digest}\" is not a SHA-256 digest"))
}
