//! The blobs of a container.

use purlin_net::{Client, Method, Reply, Request, Url};
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::OnceCell;

use super::Settings;
use super::environment::Environment;
use super::identity::Identity;
use super::shared_key::SharedKey;
use crate::cached::Cached;
use crate::oauth::Token;
use crate::{Error, Host, Result, wire};

/// Old enough for sovereign clouds and emulators, and new enough for tokens and large uploads.
const API_VERSION: &str = "2020-10-02";
const STORAGE_RESOURCE: &str = "https://storage.azure.com";

/// Each call is one attempt.
pub struct Container {
    settings: Settings,
    host: Host,
    http: Client,
    environment: OnceCell<Environment>,
    key: OnceCell<SharedKey>,
    token: Cached<Token>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    blobs: Blobs,
    next_marker: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Blobs {
    blob: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    name: String,
}

impl Container {
    /// Checks the settings, and reads nothing.
    pub fn new(settings: Settings, host: &Host) -> Result<Self> {
        let is_plain = |text: &str| {
            !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };
        let (account, container) = (&settings.storage_account_name, &settings.container_name);
        if !(3..=24).contains(&account.len()) || !is_plain(account) {
            return Err(Error::new(
                r#""storage_account_name" must be 3 to 24 lower-case letters and digits"#,
            ));
        }
        if !(3..=63).contains(&container.len()) || !container.split('-').all(is_plain) {
            return Err(Error::new(
                r#""container_name" must be 3 to 63 lower-case letters and digits, with single hyphens between them"#,
            ));
        }
        let environment = match settings.metadata_host {
            Some(_) => None,
            None => Some(Environment::named(settings.environment.as_deref())?),
        };
        Ok(Self {
            environment: OnceCell::new_with(environment),
            key: OnceCell::new_with(
                settings.access_key.as_deref().map(SharedKey::new).transpose()?,
            ),
            token: Cached::default(),
            http: Client::new(host.http_options()),
            host: host.clone(),
            settings,
        })
    }

    /// A request for one blob, to add to and then [`Self::send`].
    pub async fn request(
        &self,
        method: Method,
        blob: &str,
        query: &[(&str, &str)],
    ) -> Result<Request> {
        Ok(Request::new(
            method,
            wire::with_query(wire::below(&self.url().await?, &wire::escape(blob)), query),
        ))
    }

    /// `None` if there is no such blob.
    pub async fn send(&self, request: Request) -> Result<Option<Reply>> {
        wire::found(wire::send(&self.http, &self.authorize(request).await?).await)
    }

    /// Every name that starts with `prefix`.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        wire::all_pages(|marker| async move {
            let mut query = vec![("restype", "container"), ("comp", "list"), ("prefix", prefix)];
            query.extend((!marker.is_empty()).then_some(("marker", &*marker)));
            let request =
                self.authorize(Request::get(wire::with_query(self.url().await?, &query))).await?;
            let page: Page = wire::xml(&wire::send(&self.http, &request).await?)?;
            Ok((page.blobs.blob.into_iter().map(|entry| entry.name).collect(), page.next_marker))
        })
        .await
    }

    async fn authorize(&self, request: Request) -> Result<Request> {
        let settings = &self.settings;
        let now = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
        let mut request = request.header("x-ms-version", API_VERSION).header("x-ms-date", now);
        match (&settings.access_key, &settings.sas_token) {
            (None, Some(token)) => {
                let parts: Vec<_> = request
                    .url
                    .query()
                    .into_iter()
                    .chain([token.trim().trim_start_matches('?')])
                    .collect();
                request.url.set_query(Some(&parts.join("&")));
                Ok(request)
            }
            (None, None) if settings.use_azuread_auth => {
                let identity = self.identity().await?;
                Ok(request.bearer(
                    &self.token.get(Box::pin(identity.token(STORAGE_RESOURCE))).await?.secret,
                ))
            }
            _ => {
                let key = self.key.get_or_try_init(|| Box::pin(self.look_up_key())).await;
                let key = key.map_err(|error| error.during("look up the storage account's key"))?;
                Ok(key.sign(&settings.storage_account_name, request))
            }
        }
    }

    async fn look_up_key(&self) -> Result<SharedKey> {
        let (identity, environment) = (self.identity().await?, self.environment().await?);
        let token = identity.token(&environment.audience).await?;
        let group = self.settings.resource_group_name.as_ref();
        let group = group.ok_or_else(|| {
            Error::new(r#"set "resource_group_name", or "use_azuread_auth" to do without a key"#)
        })?;
        let path = format!(
            "subscriptions/{}/resourceGroups/{}/providers/Microsoft.Storage/storageAccounts/{}/listKeys",
            wire::escape(&identity.subscription().await?),
            wire::escape(group),
            self.settings.storage_account_name,
        );
        let url = wire::with_query(
            wire::below(&environment.resource_manager, &path),
            &[("api-version", "2023-01-01")],
        );
        let reply =
            wire::send(&self.http, &Request::new(Method::POST, url).bearer(&token.secret)).await?;
        SharedKey::new(
            wire::json::<Json>(&reply)?["keys"][0]["value"]
                .as_str()
                .ok_or_else(|| wire::unexpected(&reply))?,
        )
    }

    async fn identity(&self) -> Result<Identity<'_>> {
        Ok(Identity {
            settings: &self.settings,
            host: &self.host,
            http: &self.http,
            login: &self.environment().await?.login,
        })
    }

    async fn environment(&self) -> Result<&Environment> {
        let server = self.settings.metadata_host.as_deref().unwrap_or_default();
        let described = self
            .environment
            .get_or_try_init(|| Environment::described_by(server, &self.http))
            .await;
        described
            .map_err(|error| error.during(r#"learn the cloud's addresses from "metadata_host""#))
    }

    async fn url(&self) -> Result<Url> {
        let Settings { storage_account_name: account, container_name: container, .. } =
            &self.settings;
        let suffix = &self.environment().await?.storage_suffix;
        wire::parse_url(
            &format!("https://{account}.blob.{suffix}/{container}"),
            "the container's address",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The service, unlike its emulator, begins with a byte order mark.
    #[test]
    fn listings_are_read_as_the_service_writes_them() {
        let read = |content: &str| {
            let text = format!(
                "\u{feff}<?xml version=\"1.0\"?><EnumerationResults>{content}</EnumerationResults>"
            );
            let page: Page = quick_xml::de::from_reader(text.as_bytes()).unwrap();
            (
                Vec::from_iter(page.blobs.blob.into_iter().map(|it| it.name)).join(" "),
                page.next_marker,
            )
        };
        assert_eq!(read("<Blobs /><NextMarker>m</NextMarker>"), (String::new(), "m".into()));
        let blob = "<Blob><Name>a&amp;b</Name><Properties><Etag>1</Etag></Properties></Blob>";
        assert_eq!(
            read(&format!("<Blobs>{blob}{blob}</Blobs><NextMarker />")),
            ("a&b a&b".into(), String::new())
        );
    }
}
