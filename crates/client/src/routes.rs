//! The API's routes. Wherever an environment is named, its id does as well.
//!
//! The server takes a request that it has already carried out as done, but for those marked
//! `unrepeatable`.

use purlin_api::{
    Change, Deployment, DeploymentRequest, Environment, Kind, LockRequest, Outputs, Page, Policy,
    StateVersion, Token, TokenRequest,
};
use purlin_net::{Bytes, Method};
use serde::de::DeserializeOwned;

use crate::Client;
use crate::connection::Call;
use crate::error::Result;

const PAGE_SIZE: usize = 100;

impl Client {
    pub async fn environments(&self, archived: bool) -> Result<Vec<Environment>> {
        let call = || self.get(&["environments"]).query("archived", archived.then_some(true));
        gather(call, |_| false).await
    }

    pub async fn environment(&self, name: &str) -> Result<Environment> {
        self.get(&["environments", name]).answer().await
    }

    pub async fn create(&self, name: &str, change: Change) -> Result<Environment> {
        let change = Change { name: Some(name.to_owned()), request_id: request_id(), ..change };
        self.post(&["environments"]).json(&change).answer().await
    }

    pub async fn update(&self, name: &str, change: &Change) -> Result<Environment> {
        self.call(Method::PATCH, &["environments", name]).json(change).answer().await
    }

    pub async fn lock(&self, name: &str, reason: Option<String>) -> Result<Environment> {
        self.post(&["environments", name, "lock"]).json(&LockRequest { reason }).answer().await
    }

    pub async fn unlock(&self, name: &str) -> Result<Environment> {
        self.post(&["environments", name, "unlock"]).answer().await
    }

    pub async fn archive(&self, name: &str) -> Result<Environment> {
        self.post(&["environments", name, "archive"]).answer().await
    }

    /// With the values of sensitive ones.
    pub async fn outputs(&self, name: &str) -> Result<Outputs> {
        self.get(&["environments", name, "outputs"]).answer().await
    }

    /// Starts a deployment, or rejoins the same one if it is in flight.
    pub async fn start(&self, name: &str, kind: Kind) -> Result<Deployment> {
        let request = DeploymentRequest { kind, rejoin: true, request_id: request_id() };
        self.post(&["environments", name, "deployments"]).json(&request).answer().await
    }

    /// The latest `count`, newest first.
    pub async fn deployments(&self, name: &str, count: usize) -> Result<Vec<Deployment>> {
        let call = || self.get(&["environments", name, "deployments"]);
        let mut found = gather(call, |found| found.len() >= count).await?;
        found.truncate(count);
        Ok(found)
    }

    /// Those that are not over, in the order in which they run.
    pub async fn open_deployments(&self, name: &str) -> Result<Vec<Deployment>> {
        let call = || self.get(&["environments", name, "deployments"]);
        // They run in order, so none before one that has started is open.
        let is_enough = |found: &[Deployment]| found.iter().any(|it| it.started_at.is_some());
        let found = gather(call, is_enough).await?;
        Ok(found.into_iter().rev().filter(|it| it.status.is_open()).collect())
    }

    pub async fn deployment(&self, id: &str) -> Result<Deployment> {
        self.get(&["deployments", id]).answer().await
    }

    pub async fn approve(&self, id: &str) -> Result<Deployment> {
        self.post(&["deployments", id, "approve"]).answer().await
    }

    pub async fn cancel(&self, id: &str) -> Result<Deployment> {
        self.post(&["deployments", id, "cancel"]).answer().await
    }

    /// A cancel that does not wait for running operations.
    pub async fn kill(&self, id: &str) -> Result<Deployment> {
        self.post(&["deployments", id, "cancel"]).query("force", Some(true)).answer().await
    }

    pub async fn states(&self, name: &str) -> Result<Vec<StateVersion>> {
        gather(|| self.get(&["environments", name, "states"]), |_| false).await
    }

    /// Without a version, the latest.
    pub async fn pull_state(&self, name: &str, version: Option<u64>) -> Result<Bytes> {
        self.get(&["environments", name, "state"]).query("version", version).send().await
    }

    pub async fn push_state(&self, name: &str, state: Vec<u8>) -> Result<Environment> {
        let call = self.call(Method::PUT, &["environments", name, "state"]);
        call.body(state).unrepeatable().answer().await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        gather(|| self.get(&["tokens"]), |_| false).await
    }

    pub async fn create_token(&self, request: &TokenRequest) -> Result<Token> {
        self.post(&["tokens"]).json(request).unrepeatable().answer().await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        self.delete(&["tokens", name]).await
    }

    pub async fn policies(&self) -> Result<Vec<Policy>> {
        gather(|| self.get(&["policies"]), |_| false).await
    }

    pub async fn put_policy(&self, policy: &Policy) -> Result<()> {
        self.call(Method::PUT, &["policies", &policy.name]).json(policy).send().await.map(drop)
    }

    pub async fn remove_policy(&self, name: &str) -> Result<()> {
        self.delete(&["policies", name]).await
    }

    pub(crate) fn get(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, path)
    }

    fn post(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::POST, path)
    }

    async fn delete(&self, path: &[&str]) -> Result<()> {
        self.call(Method::DELETE, path).unrepeatable().send().await.map(drop)
    }
}

/// With it, the server knows a request that is sent again.
fn request_id() -> Option<String> {
    Some(uuid::Uuid::new_v4().to_string())
}

/// Reads a list's pages until there are no more, or until `is_enough`.
async fn gather<'a, T: DeserializeOwned>(
    call: impl Fn() -> Call<'a>,
    is_enough: impl Fn(&[T]) -> bool,
) -> Result<Vec<T>> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let page: Page<T> =
            call().query("limit", Some(PAGE_SIZE)).query("after", after).answer().await?;
        items.extend(page.items);
        after = page.next;
        if after.is_none() || is_enough(&items) {
            return Ok(items);
        }
    }
}
