//! Finds the services that a host offers.

use purlin_net::{Request, StatusCode, Url};
use serde_json::{Map, Value};

use super::{Host, Remote, json, refusal, resolve};

/// A host's discovery document.
pub(super) struct Services {
    /// What relative URLs start from.
    pub base: Url,
    pub by_id: Map<String, Value>,
}

impl Remote {
    /// The base URL, ending in a slash, of a service such as `providers.v1`.
    pub(crate) fn service(&self, host: &str, id: &str) -> Result<Url, String> {
        let services = self.discover(host)?;
        services.url(id)?.ok_or_else(|| {
            let name = id.split('.').next();
            let other = services.by_id.keys().find(|other| other.split('.').next() == name);
            let only = other.map(|other| format!(", but has {other:?}")).unwrap_or_default();
            format!("{host} does not offer the service {id}{only}")
        })
    }

    pub(super) fn discover(&self, host: &str) -> Result<Services, String> {
        let name = Host::parse(host)?;
        let base = name.url("/.well-known/terraform.json");
        if let Some(by_id) = self.access().services.get(&name) {
            return Ok(Services { base, by_id: by_id.clone() });
        }
        let request = Request::get(base).header("Accept", "application/json");
        let reply = self.fetch_once(request, Some(host))?;
        match reply.status {
            StatusCode::OK => Ok(Services { by_id: json(&reply)?, base: reply.url }),
            StatusCode::NOT_FOUND => Ok(Services { by_id: Map::new(), base: reply.url }),
            _ => Err(refusal(&reply, host)),
        }
    }
}

impl Services {
    pub(super) fn url(&self, id: &str) -> Result<Option<Url>, String> {
        let Some(reference) = self.by_id.get(id) else { return Ok(None) };
        let mut url = resolve(&self.base, reference.as_str().unwrap_or_default())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(format!(
                "the URL of the service {id} must not hold a user name or password"
            ));
        }
        if !url.path().ends_with('/') {
            url.set_path(&format!("{}/", url.path()));
        }
        Ok(Some(url))
    }
}
