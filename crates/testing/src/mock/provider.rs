//! A provider that answers from the configuration, and changes nothing anywhere.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use purlin_config::{Mock, MockValues};
use purlin_engine::{empty_object, null_write_only};
use purlin_model::{
    Applied, ApplyRequest, Attributes, FunctionError, FunctionSchema, Identity, Lease, MoveRequest,
    PlanRequest, Planned, Provider, ProviderAddr, RemoteObject, Reply, ResourceMode, ResourceType,
};
use purlin_syntax::Diagnostic;
use purlin_value::Value;

use super::RealProviders;
use super::compose::compose;

pub(super) struct MockProvider {
    pub(super) provider: ProviderAddr,
    /// The real provider, never configured, validates, upgrades stored objects and calls functions.
    /// It is shared by all mocks, and outlives them.
    pub(super) real: Arc<RealProviders>,
    pub(super) given: Given,
}

#[derive(Clone)]
pub(super) enum Given {
    ByType(Arc<Mock>),
    Override(MockValues),
}

impl MockProvider {
    async fn ask<T, F: Future<Output = Reply<T>>>(
        &self,
        call: impl FnOnce(Arc<dyn Provider>) -> F,
    ) -> Reply<T> {
        match self.real.get(&self.provider).await {
            Ok(real) => call(real).await,
            Err(problems) => Reply::new(None, problems.into_iter().map(Into::into).collect()),
        }
    }

    fn answer<T>(
        &self,
        mode: ResourceMode,
        ty: ResourceType<'_>,
        config: &Value,
        wrap: impl FnOnce(Value) -> T,
    ) -> Reply<T> {
        let given = match &self.given {
            Given::ByType(mock) => mock.defaults.get(&(mode, ty.name.into())),
            Given::Override(values) => Some(values),
        };
        match compose(ty.name, &ty.schema.block, config, given.map(|given| &given.values)) {
            Ok(value) => Reply::ok(wrap(null_write_only(&ty.schema.block, &value))),
            Err(error) => {
                let mut problem =
                    Diagnostic::error("Invalid mock or override value").detail(format!(
                        "The value given for {}{} cannot be used: {}.",
                        ty.name, error.path, error.message
                    ));
                problem.related.extend(given.map(|given| (given.span, "given here".to_owned())));
                Reply::failed(problem)
            }
        }
    }
}

#[async_trait]
impl Provider for MockProvider {
    async fn validate_resource(
        &self,
        mode: ResourceMode,
        ty: ResourceType<'_>,
        config: Value,
    ) -> Reply<()> {
        self.ask(|real| async move { real.validate_resource(mode, ty, config).await }).await
    }

    async fn upgrade_state(
        &self,
        ty: ResourceType<'_>,
        version: u64,
        stored: &Attributes,
    ) -> Reply<Value> {
        self.ask(|real| async move { real.upgrade_state(ty, version, stored).await }).await
    }

    async fn upgrade_identity(
        &self,
        _: ResourceType<'_>,
        stored: &Identity,
    ) -> Reply<Option<Identity>> {
        Reply::ok(Some(stored.clone()))
    }

    async fn read(
        &self,
        _: ResourceType<'_>,
        current: RemoteObject,
        _: Option<Value>,
    ) -> Reply<RemoteObject> {
        Reply::ok(current)
    }

    async fn plan(&self, ty: ResourceType<'_>, request: PlanRequest) -> Reply<Planned> {
        let planned = |value| Planned {
            object: RemoteObject::plain(value),
            requires_replace: Vec::new(),
            legacy: false,
        };
        if request.config.is_null() {
            return Reply::ok(planned(request.config));
        }
        self.answer(ResourceMode::Managed, ty, &request.config, planned)
    }

    async fn apply(&self, _: ResourceType<'_>, request: ApplyRequest) -> Reply<Applied> {
        Reply::ok(Applied { object: request.planned, legacy: false })
    }

    async fn import(&self, ty: ResourceType<'_>, _: &str) -> Reply<Vec<(String, RemoteObject)>> {
        let imported = |value| vec![(ty.name.to_owned(), RemoteObject::plain(value))];
        self.answer(ResourceMode::Managed, ty, &empty_object(&ty.schema.block), imported)
    }

    async fn move_state(
        &self,
        ty: ResourceType<'_>,
        request: MoveRequest<'_>,
    ) -> Reply<RemoteObject> {
        self.ask(|real| async move { real.move_state(ty, request).await }).await
    }

    async fn read_data(
        &self,
        ty: ResourceType<'_>,
        config: Value,
        _: Option<Value>,
    ) -> Reply<Value> {
        self.answer(ResourceMode::Data, ty, &config, |value| value)
    }

    async fn open_ephemeral(&self, ty: ResourceType<'_>, config: Value) -> Reply<(Value, Lease)> {
        self.answer(ResourceMode::Ephemeral, ty, &config, |value| (value, Lease::default()))
    }

    async fn renew_ephemeral(&self, _: ResourceType<'_>, _: Bytes) -> Reply<Lease> {
        Reply::ok(Lease::default())
    }

    async fn close_ephemeral(&self, _: ResourceType<'_>, _: Bytes) -> Reply<()> {
        Reply::ok(())
    }

    async fn function(&self, name: &str) -> Reply<Option<Arc<FunctionSchema>>> {
        self.ask(|real| async move { real.function(name).await }).await
    }

    async fn call_function(
        &self,
        name: &str,
        schema: &FunctionSchema,
        args: Vec<Value>,
    ) -> Result<Value, FunctionError> {
        let real = self.real.get(&self.provider).await.map_err(|_| FunctionError {
            message: "the provider could not be started".into(),
            argument: None,
        })?;
        real.call_function(name, schema, args).await
    }
}
