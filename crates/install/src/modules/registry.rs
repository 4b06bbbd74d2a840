//! The module registry protocol: a module's versions, and where each one's package is.

use purlin_model::{Constraints, Version};
use purlin_net::{Reply, StatusCode, Url};
use serde::Deserialize;

use super::downloads::Release;
use super::source::{Kind, Source};
use crate::Remote;
use crate::remote::{json, or_empty, refusal, resolve};

#[derive(Deserialize)]
struct Listing {
    #[serde(default, deserialize_with = "or_empty")]
    modules: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default, deserialize_with = "or_empty")]
    versions: Vec<ListedVersion>,
}

#[derive(Deserialize)]
struct ListedVersion {
    version: String,
}

#[derive(Default, Deserialize)]
struct Located {
    #[serde(default, deserialize_with = "or_empty")]
    location: String,
    /// With either value, the location is an archive's plain URL, and not a source address.
    use_registry_credentials: Option<bool>,
}

/// The newest version of `host/namespace/name/system` that the constraints allow.
pub(super) fn find_release(
    remote: &Remote,
    package: &str,
    constraints: &Constraints,
) -> Result<Release, String> {
    let (host, name) = package.split_once('/').expect("a registry's package starts with a host");
    let mut base = remote.service(host, "modules.v1").map_err(unanswered)?;
    base.set_path(&format!("{}/{name}/", base.path().trim_end_matches('/')));
    let module = Module { remote, host, base };
    let version = module.choose(constraints)?;
    Ok(Release { location: module.locate(&version)?, version: Some(version) })
}

struct Module<'a> {
    remote: &'a Remote,
    host: &'a str,
    base: Url,
}

impl Module<'_> {
    fn choose(&self, constraints: &Constraints) -> Result<Version, String> {
        let (_, reply) = self.get("versions", "The module is not found in the registry.")?;
        let listing: Listing = json(&reply).map_err(unanswered)?;
        // Later entries are other modules that this one calls.
        let listed = listing.modules.iter().take(1).flat_map(|module| &module.versions);
        let versions: Vec<Version> = listed.filter_map(|it| it.version.parse().ok()).collect();
        if let Some(version) = versions.iter().filter(|it| constraints.allows_module(it)).max() {
            return Ok(version.clone());
        }
        let newest = versions.iter().max_by_key(|version| (!version.is_prerelease(), *version));
        Err(match newest.ok_or("The registry lists no version of it.")? {
            newest if newest.is_prerelease() => {
                format!("It has only prereleases, such as {newest}, which must be named exactly.")
            }
            newest => format!(
                "No version matches the constraint \"{}\". The newest is {newest}.",
                constraints.as_written()
            ),
        })
    }

    fn locate(&self, version: &Version) -> Result<Source, String> {
        let missing = format!("Version {version} is listed, but not found in the registry.");
        let (url, reply) = self.get(&format!("{version}/download"), &missing)?;
        let Located { location, use_registry_credentials } = json(&reply).unwrap_or_default();
        if let Some(needs_token) = use_registry_credentials {
            return Ok(Source {
                kind: Kind::Served(needs_token.then(|| self.host.to_owned())),
                package: resolve(&url, &location).map_err(unanswered)?.into(),
                subdir: String::new(),
            });
        }
        let in_body = Some(&*location).filter(|it| !it.is_empty());
        let location = in_body.or_else(|| reply.header("x-terraform-get"));
        let location = location.filter(|it| !it.is_empty());
        let location =
            location.ok_or_else(|| format!("The registry gives no location for {version}."))?;
        Source::parse_location(location, &url)
    }

    fn get(&self, path: &str, if_missing: &str) -> Result<(Url, Reply), String> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        let reply = self.remote.get(url.clone(), Some(self.host)).map_err(unanswered)?;
        match reply.status {
            StatusCode::OK | StatusCode::NO_CONTENT => Ok((url, reply)),
            StatusCode::NOT_FOUND => Err(if_missing.to_owned()),
            _ => Err(unanswered(refusal(&reply, self.host))),
        }
    }
}

fn unanswered(clause: String) -> String {
    format!("Asking the registry failed: {clause}.")
}
