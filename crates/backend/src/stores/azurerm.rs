//! The `azurerm` backend: a blob for each workspace, locked by a lease on it.
//!
//! The lease's ID is the lock's, and the blob's metadata says who holds it. Azure never tells a
//! lease's ID, so one without that label gets a made-up ID, by which `force-unlock` breaks it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use purlin_cloud::azure::Container;
use purlin_net::{Method, Reply, Request};
use purlin_syntax::Diagnostic;

use super::cloud::{
    self, conflicting, decode_lock, encode_lock, held_by, lock_vanished, not_unlocked, overtaken,
    unusable,
};
use crate::remote::{
    Lock, Replaces, Shelf, Store, StoreError, StoreResult, StoreType, Stored, Write,
};
use crate::settings::{Setting, Settings, invalid};
use crate::{DEFAULT_WORKSPACE, LockInfo, Surroundings};

pub(super) const TYPE: StoreType = StoreType {
    name: "azurerm",
    settings: DECLARED,
    has_workspaces: true,
    locate: |settings, _, workspace| {
        let [account, container, key] = ["storage_account_name", "container_name", "key"]
            .map(|name| settings.text(name).unwrap_or_default());
        Ok(format!("azurerm://{account}/{container}/{}", blob_name(key, workspace)))
    },
    open,
};

const DECLARED: &[Setting] = &[
    Setting::text("storage_account_name").required("The name of the storage account."),
    Setting::text("container_name").required("The name of the container."),
    Setting::text("key").required("The name of the state's blob in the container."),
    Setting::text("environment").env(&["ARM_ENVIRONMENT"]),
    Setting::text("metadata_host").env(&["ARM_METADATA_HOST"]),
    Setting::text("endpoint").deprecated("metadata_host"),
    Setting::flag("snapshot").env(&["ARM_SNAPSHOT"]),
    Setting::number("timeout_seconds").env(&["ARM_TIMEOUT_SECONDS"]),
    Setting::text("access_key").env(&["ARM_ACCESS_KEY"]),
    Setting::text("sas_token").env(&["ARM_SAS_TOKEN"]),
    Setting::flag("use_azuread_auth").env(&["ARM_USE_AZUREAD"]),
    Setting::text("resource_group_name"),
    Setting::text("subscription_id").env(&["ARM_SUBSCRIPTION_ID"]),
    Setting::text("tenant_id").env(&["ARM_TENANT_ID"]),
    Setting::text("client_id").env(&["ARM_CLIENT_ID"]),
    Setting::text("client_id_file_path").env(&["ARM_CLIENT_ID_FILE_PATH"]),
    Setting::text("client_certificate").env(&["ARM_CLIENT_CERTIFICATE"]),
    Setting::text("client_certificate_path").env(&["ARM_CLIENT_CERTIFICATE_PATH"]),
    Setting::text("client_certificate_password").env(&["ARM_CLIENT_CERTIFICATE_PASSWORD"]),
    Setting::text("client_secret").env(&["ARM_CLIENT_SECRET"]),
    Setting::text("client_secret_file_path").env(&["ARM_CLIENT_SECRET_FILE_PATH"]),
    Setting::flag("use_oidc").env(&["ARM_USE_OIDC"]),
    Setting::text("oidc_token").env(&["ARM_OIDC_TOKEN"]),
    Setting::text("oidc_token_file_path").env(&["ARM_OIDC_TOKEN_FILE_PATH"]),
    Setting::text("oidc_request_url")
        .env(&["ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL"]),
    Setting::text("oidc_request_token")
        .env(&["ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"]),
    Setting::flag("use_msi").env(&["ARM_USE_MSI"]),
    Setting::text("msi_endpoint").env(&["ARM_MSI_ENDPOINT"]).deprecated("MSI_ENDPOINT"),
    Setting::flag("use_aks_workload_identity").env(&["ARM_USE_AKS_WORKLOAD_IDENTITY"]),
    Setting::flag("use_cli").env(&["ARM_USE_CLI"]),
];

const WORKSPACE_MARK: &str = "env:";
const LOCK_METADATA: &str = "x-ms-meta-terraformlockid";
const LEASE: &str = "x-ms-lease-id";
const UNLABELLED: &str = "unlabelled-";
const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
/// An apply writes about once a second, and snapshots stay until someone deletes them.
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(20);

struct Azure {
    container: Container,
    key: String,
    takes_snapshots: bool,
    timeout: Duration,
    /// The blob and the lock of the latest snapshot, and its time.
    last_snapshot: Mutex<Option<(String, Option<String>, Instant)>>,
}

/// One blob, as the holder of a lease or as nobody in particular.
struct Blob<'a> {
    store: &'a Azure,
    name: String,
    lease: Option<&'a str>,
}

fn open(settings: &Settings, around: &Surroundings) -> Result<Arc<dyn Store>, Diagnostic> {
    let is_in_block = |name: &str, variable: &str| {
        settings.text(name).is_some_and(|text| around.var(variable) != Some(text))
    };
    if is_in_block("environment", "ARM_ENVIRONMENT")
        && is_in_block("metadata_host", "ARM_METADATA_HOST")
    {
        return Err(conflicting("environment", "metadata_host"));
    }
    let connection = serde_json::from_value(cloud::to_json(settings, DECLARED).into());
    let connection = connection.map_err(|_| invalid("A setting has the wrong type of value."))?;
    let seconds = settings.count("timeout_seconds")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Ok(Arc::new(Azure {
        container: Container::new(connection, &cloud::host(around)).map_err(unusable)?,
        key: settings.text("key").unwrap_or_default().to_owned(),
        takes_snapshots: settings.flag("snapshot") == Some(true),
        timeout: if seconds == 0 { Duration::MAX } else { Duration::from_secs(seconds.into()) },
        last_snapshot: Mutex::default(),
    }))
}

fn blob_name(key: &str, workspace: &str) -> String {
    if workspace == DEFAULT_WORKSPACE {
        key.to_owned()
    } else {
        format!("{key}{WORKSPACE_MARK}{workspace}")
    }
}

#[async_trait]
impl Store for Azure {
    async fn read(&self, workspace: &str) -> StoreResult<Option<Stored>> {
        let reply = self.timed(self.blob(workspace, None).plain(Method::GET)).await?;
        Ok(reply.map(|reply| Stored {
            version: reply.header("etag").map(str::to_owned),
            bytes: reply.body,
        }))
    }

    async fn write(&self, workspace: &str, write: Write) -> StoreResult<()> {
        self.timed(self.blob(workspace, write.lock.as_deref()).write(&write)).await
    }

    async fn delete(&self, workspace: &str) -> StoreResult<()> {
        self.timed(self.blob(workspace, None).plain(Method::DELETE)).await.map(drop)
    }

    async fn workspaces(&self) -> StoreResult<Vec<String>> {
        let prefix = format!("{}{WORKSPACE_MARK}", self.key);
        let names = self.timed(async { Ok(self.container.list(&prefix).await?) }).await?;
        let workspaces = names.iter().filter_map(|name| name.strip_prefix(&prefix));
        Ok(workspaces.filter(|name| !name.contains('/')).map(str::to_owned).collect())
    }

    fn needs_initial_state(&self) -> bool {
        true
    }

    fn shelf(&self) -> Option<&dyn Shelf> {
        Some(self)
    }

    async fn lock(&self, workspace: &str, info: &LockInfo) -> StoreResult<Lock> {
        self.timed(self.blob(workspace, None).lock(info)).await
    }

    async fn unlock(&self, workspace: &str, id: &str) -> StoreResult<()> {
        self.timed(self.blob(workspace, None).unlock(id)).await
    }
}

#[async_trait]
impl Shelf for Azure {
    fn locate(&self, workspace: &str) -> String {
        format!("{} in the state's container", self.history(workspace, "").name)
    }

    async fn get(&self, workspace: &str, name: &str) -> StoreResult<Option<Bytes>> {
        Ok(self.history(workspace, name).plain(Method::GET).await?.map(|reply| reply.body))
    }

    async fn put(
        &self,
        workspace: &str,
        name: &str,
        bytes: Bytes,
        is_new: bool,
    ) -> StoreResult<()> {
        let blob = self.history(workspace, name);
        let replaces = if is_new { Replaces::Nothing } else { Replaces::Unversioned };
        blob.replace(blob.upload().await?.body(bytes), &replaces).await
    }
}

impl Azure {
    fn history(&self, workspace: &str, name: &str) -> Blob<'_> {
        let folder = cloud::history_folder(&format!("{}.", self.key), workspace);
        Blob { store: self, name: folder + name, lease: None }
    }

    fn blob<'a>(&'a self, workspace: &str, lease: Option<&'a str>) -> Blob<'a> {
        Blob { store: self, name: blob_name(&self.key, workspace), lease }
    }

    async fn timed<T>(&self, work: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let late = |_| {
            StoreError::Unavailable(format!(
                "no answer came within \"timeout_seconds\", {:?}",
                self.timeout
            ))
        };
        tokio::time::timeout(self.timeout, work).await.map_err(late)?
    }
}

impl<'a> Blob<'a> {
    async fn write(self, write: &Write) -> StoreResult<()> {
        let properties = self.properties().await?;
        if properties.is_some() && self.store.takes_snapshots {
            self.snapshot().await?;
        }
        // An upload replaces the metadata, and with it the word of who holds the lock.
        let request = with_metadata(self.upload().await?, properties.as_ref())
            .header("content-md5", BASE64_STANDARD.encode(Md5::digest(&write.bytes)))
            .body(write.bytes.clone());
        self.replace(request, &write.replaces).await
    }

    async fn replace(&self, upload: Request, replaces: &Replaces) -> StoreResult<()> {
        let condition = cloud::condition(replaces).into_iter();
        self.change(condition.fold(upload, |upload, (name, value)| upload.header(name, value)))
            .await
    }

    async fn snapshot(&self) -> StoreResult<()> {
        let last = self.store.last_snapshot.lock().clone();
        if !last.is_some_and(|(name, lease, time)| {
            name == self.name
                && lease.as_deref() == self.lease
                && time.elapsed() < SNAPSHOT_INTERVAL
        }) {
            self.change(self.request(Method::PUT, &[("comp", "snapshot")]).await?).await?;
            *self.store.last_snapshot.lock() =
                Some((self.name.clone(), self.lease.map(str::to_owned), Instant::now()));
        }
        Ok(())
    }

    async fn lock(self, info: &'a LockInfo) -> StoreResult<Lock> {
        let acquire = self.lease_action("acquire").await?;
        // To acquire a lease again under its own ID succeeds, which covers an answer that was lost.
        let acquire =
            acquire.header("x-ms-lease-duration", "-1").header("x-ms-proposed-lease-id", &info.id);
        let mut acquired = self.store.container.send(acquire.clone()).await;
        if matches!(acquired, Ok(None)) {
            // Only a blob that exists can be leased, and an empty one counts as no state.
            match self.replace(self.upload().await?, &Replaces::Nothing).await {
                Ok(()) | Err(StoreError::Conflict(_)) => {
                    acquired = self.store.container.send(acquire).await
                }
                Err(error) => return Err(error),
            }
        }
        match acquired {
            Err(error) if error.status() == Some(409) && error.code().starts_with("Lease") => {
                return Ok(held_by(Some(self.lessee().await?)));
            }
            acquired => acquired?.ok_or_else(overtaken)?,
        };
        let path = purlin_net::redact(&self.request(Method::GET, &[]).await?.url);
        let leased = Self { lease: Some(&info.id), ..self };
        let text = encode_lock(&LockInfo { path, ..info.clone() });
        let labelled =
            async { leased.label(leased.properties().await?.as_ref(), Some(&text)).await }.await;
        if labelled.is_err() {
            // OpenTofu cannot end a lease with no label.
            let _ = leased.release().await;
        }
        labelled.map(|()| Lock::Taken(info.id.clone()))
    }

    /// Who holds the lease that another has.
    async fn lessee(&self) -> StoreResult<LockInfo> {
        let properties = self.properties().await?.filter(is_leased).ok_or_else(lock_vanished)?;
        if let Some(holder) = holder(&properties) {
            // A label outlasts a lease that was broken by hand.
            let as_holder = self.request(Method::HEAD, &[]).await?.header(LEASE, &holder.id);
            match self.store.container.send(as_holder).await {
                Err(error) if matches!(error.status(), Some(400 | 412)) => {}
                _ => return Ok(holder),
            }
        }
        Ok(LockInfo {
            id: made_up_id(&properties),
            path: purlin_net::redact(&properties.url),
            info: "The blob has a lease that does not say who holds it.".to_owned(),
            ..LockInfo::default()
        })
    }

    async fn unlock(self, id: &'a str) -> StoreResult<()> {
        let properties = self.properties().await?.filter(is_leased);
        let properties = properties.ok_or_else(|| not_unlocked(None))?;
        if id == made_up_id(&properties) {
            let request = self.lease_action("break").await?.header("x-ms-lease-break-period", "0");
            let version = properties.header("etag").unwrap_or_default();
            return self.change(request.header("if-match", version)).await;
        }
        if id.starts_with(UNLABELLED) {
            return Err(not_unlocked(Some(&self.lessee().await?.id)));
        }
        // The label may be gone already, after an attempt that got no further.
        if let Some(holder) = holder(&properties).filter(|holder| holder.id != id) {
            return Err(not_unlocked(Some(&holder.id)));
        }
        let leased = Self { lease: Some(id), ..self };
        leased.label(Some(&properties), None).await?;
        leased.release().await
    }

    async fn label(&self, properties: Option<&Reply>, lock: Option<&str>) -> StoreResult<()> {
        let mut request =
            with_metadata(self.request(Method::PUT, &[("comp", "metadata")]).await?, properties);
        request.headers.remove(LOCK_METADATA);
        self.change(lock.into_iter().fold(request, |request, text| {
            request.header(LOCK_METADATA, BASE64_STANDARD.encode(text))
        }))
        .await
    }

    async fn release(&self) -> StoreResult<()> {
        self.change(self.lease_action("release").await?).await
    }

    async fn properties(&self) -> StoreResult<Option<Reply>> {
        Ok(self
            .store
            .container
            .send(self.store.container.request(Method::HEAD, &self.name, &[]).await?)
            .await?)
    }

    async fn plain(self, method: Method) -> StoreResult<Option<Reply>> {
        Ok(self.store.container.send(self.request(method, &[]).await?).await?)
    }

    async fn change(&self, request: Request) -> StoreResult<()> {
        match self.store.container.send(request).await {
            Err(error) if error.code().starts_with("Lease") => {
                Err(StoreError::Conflict(error.to_string()))
            }
            Err(error) if matches!(error.code(), "ConditionNotMet" | "BlobAlreadyExists") => {
                Err(overtaken())
            }
            reply => reply?.map(drop).ok_or_else(overtaken),
        }
    }

    async fn upload(&self) -> StoreResult<Request> {
        let request = self.request(Method::PUT, &[]).await?;
        Ok(request
            .header("x-ms-blob-type", "BlockBlob")
            .header("x-ms-blob-content-type", "application/json"))
    }

    async fn lease_action(&self, action: &str) -> StoreResult<Request> {
        Ok(self
            .request(Method::PUT, &[("comp", "lease")])
            .await?
            .header("x-ms-lease-action", action))
    }

    async fn request(&self, method: Method, query: &[(&str, &str)]) -> StoreResult<Request> {
        let request = self.store.container.request(method, &self.name, query).await?;
        Ok(self.lease.into_iter().fold(request, |request, id| request.header(LEASE, id)))
    }
}

fn with_metadata(mut request: Request, properties: Option<&Reply>) -> Request {
    let metadata = properties
        .iter()
        .flat_map(|reply| &reply.headers)
        .filter(|(name, _)| name.as_str().starts_with("x-ms-meta-"));
    request.headers.extend(metadata.map(|(name, value)| (name.clone(), value.clone())));
    request
}

fn is_leased(properties: &Reply) -> bool {
    properties.header("x-ms-lease-status") == Some("locked")
}

/// It holds the blob's version, so it no longer fits once a live run has labelled its lease.
fn made_up_id(properties: &Reply) -> String {
    let version = properties.header("etag").unwrap_or_default();
    UNLABELLED.chars().chain(version.chars().filter(char::is_ascii_alphanumeric)).collect()
}

fn holder(properties: &Reply) -> Option<LockInfo> {
    decode_lock(&BASE64_STANDARD.decode(properties.header(LOCK_METADATA)?).ok()?)
}
