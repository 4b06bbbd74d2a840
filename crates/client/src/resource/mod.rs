//! The built-in `purlin` provider, whose one resource type is `purlin_environment`.

mod lifecycle;
mod object;
mod plan;
mod schema;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use purlin_model::{
    Applied, ApplyRequest, Change, MoveRequest, PlanRequest, Planned, Provider, ProviderAddr,
    ProviderFactory, ProviderSchema, RemoteObject, Reply, ResourceMode, ResourceType, State,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Value;
use tokio_util::sync::CancellationToken;

use crate::{Client, Listener, Variables};
use lifecycle::Job;
use object::Object;
use schema::TYPE_NAME;

/// A factory of the `purlin` provider, which leaves all others to `others`. The listener hears each
/// change of status of the deployments that an apply waits for.
pub fn provider_beside(
    others: Arc<dyn ProviderFactory>,
    variables: Variables,
    listener: Listener,
) -> Arc<dyn ProviderFactory> {
    Arc::new(Factory { others, variables, listener })
}

struct Factory {
    others: Arc<dyn ProviderFactory>,
    variables: Variables,
    listener: Listener,
}

#[async_trait]
impl ProviderFactory for Factory {
    async fn schema(&self, addr: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        if addr.is_purlin() {
            Ok(Arc::new(schema::Catalog))
        } else {
            self.others.schema(addr).await
        }
    }

    async fn start(&self, addr: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        if !addr.is_purlin() {
            return self.others.start(addr).await;
        }
        Ok(Arc::new(Purlin {
            variables: self.variables.clone(),
            listener: self.listener.clone(),
            client: OnceLock::new(),
            interrupt: CancellationToken::new(),
        }))
    }

    fn announce(&self, state: &State, approved: Option<&[Change]>) {
        self.others.announce(state, approved);
    }
}

struct Purlin {
    variables: Variables,
    listener: Listener,
    /// Empty while the provider's settings are unknown.
    client: OnceLock<Client>,
    interrupt: CancellationToken,
}

impl Purlin {
    fn job(&self) -> Result<Job<'_>, Diagnostic> {
        let client = self.client.get().ok_or_else(|| {
            Diagnostic::error("The server is not known yet")
                .detail("The purlin provider's settings depend on something that is to be applied.")
                .hint("Apply that first, with -target.")
        })?;
        Ok(Job::new(client, &self.listener, &self.interrupt))
    }
}

#[async_trait]
impl Provider for Purlin {
    async fn configure(&self, config: Value) -> Reply<()> {
        if !config.is_wholly_known() {
            return Reply::ok(());
        }
        let [server, token] = ["server", "token"].map(|it| config.get(it).and_then(Value::as_str));
        let client = Client::new(server, token, &self.variables, self.listener.clone());
        Reply::of(client.map(|client| drop(self.client.set(client))).map_err(Diagnostic::from))
    }

    async fn validate_resource(
        &self,
        _: ResourceMode,
        _: ResourceType<'_>,
        config: Value,
    ) -> Reply<()> {
        let config = Object::of(&config, &[]).ok().flatten();
        Reply::new(Some(()), config.iter().flat_map(plan::check).collect())
    }

    async fn read(
        &self,
        _: ResourceType<'_>,
        current: RemoteObject,
        _: Option<Value>,
    ) -> Reply<RemoteObject> {
        let read = async {
            let Some(stored) = Object::of(&current.value, &current.private)? else {
                return Ok(Reply::ok(current));
            };
            let mut job = self.job()?;
            let found = Object::remote(job.read(stored).await?);
            Ok(Reply::new(Some(found), job.warnings.into_iter().map(Into::into).collect()))
        };
        read.await.unwrap_or_else(|error: Diagnostic| Reply::failed(error))
    }

    async fn plan(&self, _: ResourceType<'_>, request: PlanRequest) -> Reply<Planned> {
        let PlanRequest { prior: RemoteObject { value, private, .. }, proposed, config, .. } =
            request;
        let plan = || -> Result<_, Diagnostic> {
            let (prior, mut planned) =
                (Object::of(&value, &private)?, Object::of(&proposed, &private)?);
            let requires_replace = match (&mut planned, Object::of(&config, &[])?) {
                (Some(planned), Some(config)) => plan::plan(prior.as_ref(), &config, planned),
                _ => Vec::new(),
            };
            if planned.is_none() || !requires_replace.is_empty() {
                prior.iter().try_for_each(plan::plan_removal)?;
            }
            let object = RemoteObject { private: private.clone(), ..Object::remote(planned) };
            Ok(Planned { object, requires_replace, legacy: false })
        };
        Reply::of(plan())
    }

    async fn apply(&self, _: ResourceType<'_>, request: ApplyRequest) -> Reply<Applied> {
        let ApplyRequest { prior, planned: RemoteObject { value, private, .. }, .. } = request;
        let apply = async {
            // No object and an error leaves state as it was.
            let (mut job, mut made) = (self.job()?, None);
            let result = match (Object::of(&prior, &private)?, Object::of(&value, &private)?) {
                (None, Some(planned)) => job.create(&planned, &mut made).await,
                (Some(prior), Some(planned)) => job.update(&prior, &planned, &mut made).await,
                (Some(prior), None) => job.remove(&prior).await,
                (None, None) => Ok(()),
            };
            let applied = Applied { object: Object::remote(made), legacy: false };
            let problems = job.warnings.into_iter().chain(result.err()).map(Into::into);
            // No answer has the engine warn of the doubt.
            Ok(Reply::new((!job.is_in_doubt).then_some(applied), problems.collect()))
        };
        apply.await.unwrap_or_else(|error: Diagnostic| Reply::failed(error))
    }

    async fn import(&self, _: ResourceType<'_>, name: &str) -> Reply<Vec<(String, RemoteObject)>> {
        let found = async { self.job()?.import(name).await }.await;
        Reply::of(found.map(|found| vec![(TYPE_NAME.to_owned(), Object::remote(Some(found)))]))
    }

    async fn move_state(&self, _: ResourceType<'_>, from: MoveRequest<'_>) -> Reply<RemoteObject> {
        let detail = format!("A {} cannot become a {TYPE_NAME}.", from.type_name);
        let problem = Diagnostic::error("Unsupported move").detail(detail);
        Reply::failed(problem.hint("Import the environment instead."))
    }

    async fn interrupt(&self) {
        self.interrupt.cancel();
    }
}
