//! The `s3` backend: an object for each workspace, in S3 or a store that imitates it.

mod locks;
mod settings;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use purlin_cloud::aws::{Bucket, Client};
use purlin_syntax::Diagnostic;
use sha2::Sha256;

use self::table::Table;
use super::cloud::{self, overtaken, unusable};
use crate::remote::{
    Lock, Replaces, Retries, Shelf, Store, StoreError, StoreResult, StoreType, Stored, Write,
};
use crate::settings::Settings;
use crate::{DEFAULT_WORKSPACE, LockInfo, Surroundings};

pub(super) const TYPE: StoreType = StoreType {
    name: "s3",
    settings: settings::DECLARED,
    has_workspaces: true,
    locate: |settings, _, workspace| {
        let layout = Layout::of(settings);
        Ok(format!("s3://{}/{}", layout.bucket, layout.key(workspace)))
    },
    open,
};

const CHECKSUM: &str = "x-amz-checksum-sha256";

type Headers = Vec<(&'static str, String)>;

struct S3 {
    layout: Layout,
    bucket: Bucket,
    table: Option<Table>,
    use_lockfile: bool,
    use_checksums: bool,
    read_headers: Headers,
    write_headers: Headers,
    state_tags: BTreeMap<String, String>,
    lock_tags: BTreeMap<String, String>,
    max_retries: Option<u32>,
    /// The key and digest of a state that was sent, until the table has that digest.
    unrecorded: Mutex<Option<(String, String)>>,
}

struct Layout {
    bucket: String,
    key: String,
    prefix: String,
}

fn open(given: &Settings, around: &Surroundings) -> Result<Arc<dyn Store>, Diagnostic> {
    settings::check(given, around)?;
    let max_retries = given.count("max_retries")?;
    let (connection, path_style) = settings::connection(given)?;
    let client = Client::new(connection, &cloud::host(around)).map_err(unusable)?.without_retries();
    let (read_headers, mut write_headers) = settings::encryption(given, around)?;
    write_headers.push(("content-type", "application/json".to_owned()));
    write_headers.extend(given.text("acl").map(|acl| ("x-amz-acl", acl.to_owned())));
    let layout = Layout::of(given);
    Ok(Arc::new(S3 {
        bucket: Bucket::new(client.clone(), &layout.bucket, path_style),
        table: given.text("dynamodb_table").map(|name| Table { client, name: name.to_owned() }),
        use_lockfile: given.flag("use_lockfile") == Some(true),
        use_checksums: given.flag("skip_s3_checksum") != Some(true),
        state_tags: given.map("state_tags"),
        lock_tags: given.map("lock_tags"),
        unrecorded: Mutex::default(),
        layout,
        read_headers,
        write_headers,
        max_retries,
    }))
}

impl Layout {
    fn of(settings: &Settings) -> Self {
        let text = |name: &str| settings.text(name).unwrap_or_default().to_owned();
        // An empty prefix is a choice.
        let prefix = settings
            .value("workspace_key_prefix")
            .map_or("env:".to_owned(), |_| text("workspace_key_prefix"));
        Self { bucket: text("bucket"), key: text("key"), prefix }
    }

    fn history(&self, workspace: &str) -> String {
        cloud::history_folder(&format!("{}.", self.key), workspace)
    }

    fn key(&self, workspace: &str) -> String {
        match workspace {
            DEFAULT_WORKSPACE => self.key.clone(),
            _ => cloud::join(&[&self.prefix, workspace, &self.key]),
        }
    }
}

#[async_trait]
impl Store for S3 {
    async fn read(&self, workspace: &str) -> StoreResult<Option<Stored>> {
        let key = self.layout.key(workspace);
        // As in OpenTofu, one who cannot read the table may still read the state.
        let expected = async { self.table.as_ref()?.digest(&self.full_name(&key)).await.ok()? };
        let (stored, expected) = tokio::join!(self.get(&key), expected);
        let stored = stored?;
        if self.table.is_none() {
            return Ok(stored);
        }
        let actual = stored.as_ref().map(|stored| md5_of(&stored.bytes)).unwrap_or_default();
        let is_own = self.record_digest(&key, &actual).await;
        if !is_own && expected.is_some_and(|expected| !expected.eq_ignore_ascii_case(&actual)) {
            let remedy = if stored.is_some() {
                format!("set its Digest to {actual}")
            } else {
                "delete it".to_owned()
            };
            return Err(StoreError::Unavailable(format!(
                "the state does not have the digest that DynamoDB's row \"{}-md5\" holds. If this lasts \
                 and the state in S3 is the right one, {remedy}",
                self.full_name(&key)
            )));
        }
        Ok(stored)
    }

    async fn write(&self, workspace: &str, write: Write) -> StoreResult<()> {
        let key = self.layout.key(workspace);
        self.check_lock(&key, write.lock.as_deref()).await?;
        if self.table.is_none() {
            return self.replace(&key, write).await;
        }
        let digest = md5_of(&write.bytes);
        self.clear_digest(&key).await?;
        *self.unrecorded.lock() = Some((key.clone(), digest.clone()));
        self.replace(&key, write).await?;
        self.record_digest(&key, &digest).await;
        Ok(())
    }

    async fn delete(&self, workspace: &str) -> StoreResult<()> {
        let key = self.layout.key(workspace);
        self.clear_digest(&key).await?;
        Ok(self.bucket.delete(&key).await?)
    }

    async fn workspaces(&self) -> StoreResult<Vec<String>> {
        let prefix = if self.layout.prefix.is_empty() {
            String::new()
        } else {
            format!("{}/", self.layout.prefix)
        };
        let keys = match self.bucket.list(&prefix).await {
            // A policy that covers only the default workspace is common.
            Err(error) if error.code() == "AccessDenied" => Vec::new(),
            keys => keys?,
        };
        let workspace_of = |key: &String| {
            let (name, _) = key.strip_prefix(&prefix)?.split_once('/')?;
            (self.layout.key(name) == *key).then(|| name.to_owned())
        };
        Ok(keys.iter().filter_map(workspace_of).collect())
    }

    async fn lock(&self, workspace: &str, info: &LockInfo) -> StoreResult<Lock> {
        self.take_locks(&self.layout.key(workspace), info).await
    }

    async fn unlock(&self, workspace: &str, id: &str) -> StoreResult<()> {
        self.release_locks(&self.layout.key(workspace), id).await
    }

    fn retries(&self) -> Option<Retries> {
        let (first_wait, longest_wait) = (Duration::from_secs(1), Duration::from_secs(20));
        self.max_retries.map(|count| Retries { count, first_wait, longest_wait })
    }

    fn shelf(&self) -> Option<&dyn Shelf> {
        Some(self)
    }
}

#[async_trait]
impl Shelf for S3 {
    fn locate(&self, workspace: &str) -> String {
        format!("s3://{}", self.full_name(&self.layout.history(workspace)))
    }

    async fn get(&self, workspace: &str, name: &str) -> StoreResult<Option<Bytes>> {
        Ok(S3::get(self, &(self.layout.history(workspace) + name)).await?.map(|it| it.bytes))
    }

    async fn put(
        &self,
        workspace: &str,
        name: &str,
        bytes: Bytes,
        is_new: bool,
    ) -> StoreResult<()> {
        let replaces = if is_new { Replaces::Nothing } else { Replaces::Unversioned };
        let key = self.layout.history(workspace) + name;
        self.replace(&key, Write { bytes, lock: None, replaces }).await
    }
}

impl S3 {
    fn full_name(&self, key: &str) -> String {
        format!("{}/{key}", self.layout.bucket)
    }

    async fn get(&self, key: &str) -> StoreResult<Option<Stored>> {
        let mut headers = self.read_headers.clone();
        headers.extend(self.use_checksums.then(|| ("x-amz-checksum-mode", "ENABLED".to_owned())));
        let Some(reply) = self.bucket.get(key, &headers).await? else { return Ok(None) };
        // One with a hyphen is made from the parts of an upload.
        let claimed = reply.header(CHECKSUM).filter(|sum| self.use_checksums && !sum.contains('-'));
        if claimed.is_some_and(|sum| sum != sha256_of(&reply.body)) {
            return Err(StoreError::Unavailable(
                "the state arrived with the wrong checksum".to_owned(),
            ));
        }
        Ok(Some(Stored { version: reply.header("etag").map(str::to_owned), bytes: reply.body }))
    }

    async fn put(
        &self,
        key: &str,
        body: Bytes,
        tags: &BTreeMap<String, String>,
        condition: Option<(&'static str, String)>,
    ) -> purlin_cloud::Result<()> {
        let mut headers = self.write_headers.clone();
        headers.extend(condition);
        headers.extend((!tags.is_empty()).then(|| ("x-amz-tagging", Bucket::tagging(tags))));
        if self.use_checksums {
            headers.extend([
                ("x-amz-sdk-checksum-algorithm", "SHA256".to_owned()),
                (CHECKSUM, sha256_of(&body)),
            ]);
        }
        self.bucket.put(key, &headers, body).await
    }

    async fn replace(&self, key: &str, Write { bytes, replaces, .. }: Write) -> StoreResult<()> {
        let condition = cloud::condition(&replaces);
        let is_conditional = condition.is_some();
        match self.put(key, bytes.clone(), &self.state_tags, condition).await {
            // A timeout or throttling can be a 400 too, and says nothing of conditions.
            Err(error)
                if is_conditional
                    && !error.is_transient()
                    && matches!(error.status(), Some(400 | 404 | 412 | 501)) => {}
            result => return Ok(result?),
        }
        // Some of S3's imitators refuse every condition, even one that holds.
        let found = self
            .get(key)
            .await?
            .map(|stored| stored.version.map_or(Replaces::Unversioned, Replaces::Version));
        if found.unwrap_or(Replaces::Nothing) != replaces {
            return Err(overtaken());
        }
        Ok(self.put(key, bytes, &self.state_tags, None).await?)
    }

    /// Comes before any change to a state. Every tool refuses a state with the wrong digest, and
    /// accepts one with none, so a run that dies half way then blocks nobody.
    async fn clear_digest(&self, key: &str) -> StoreResult<()> {
        let Some(table) = &self.table else { return Ok(()) };
        match table.clear_digest(&self.full_name(key)).await {
            Err(error) if error.is_transient() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Returns whether this run sent the state and still owed its digest. After a failure it still does.
    async fn record_digest(&self, key: &str, digest: &str) -> bool {
        let is_owed =
            self.unrecorded.lock().as_ref().is_some_and(|owed| owed.0 == key && owed.1 == digest);
        if let Some(table) = self.table.as_ref().filter(|_| is_owed)
            && table.set_digest(&self.full_name(key), digest).await.is_ok()
        {
            self.unrecorded.lock().take();
        }
        is_owed
    }
}

fn md5_of(bytes: &[u8]) -> String {
    format!("{:x}", Md5::digest(bytes))
}

fn sha256_of(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Sha256::digest(bytes))
}
