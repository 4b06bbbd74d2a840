//! What the engine asks of providers. Values cross this boundary without marks.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Path, Value, json};

use crate::{
    Attributes, Change, DeferralReason, FunctionSchema, Identity, InstanceAddr, ProviderAddr,
    ProviderConfigAddr, ProviderSchema, ResourceMode, Schema, State,
};

/// Finds the installed providers and starts them.
#[async_trait]
pub trait ProviderFactory: Send + Sync {
    async fn schema(&self, provider: &ProviderAddr)
    -> Result<Arc<dyn ProviderSchema>, Diagnostics>;

    /// Gives an unconfigured instance that the caller has to itself until it closes it.
    async fn start(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics>;

    /// What answers in place of a provider configuration, or does so for one of its users. It is
    /// neither configured nor closed. Tests give their mocks and overrides this way.
    fn stand_in(
        &self,
        _config: &ProviderConfigAddr,
        _user: Option<&InstanceAddr>,
    ) -> Option<Arc<dyn Provider>> {
        None
    }

    /// Tells what the next calls start from: the state, and for an apply the approved changes.
    fn announce(&self, _state: &State, _approved: Option<&[Change]>) {}
}

/// One running instance of a provider. Calls may overlap.
///
/// The defaults suit a provider that has no settings, and offers only managed resources whose
/// schemas have one version.
#[async_trait]
pub trait Provider: Send + Sync {
    /// With `Recall::Allowed`, a clean answer remembered for the same package and value will do.
    async fn validate_config(&self, _config: Value, _recall: Recall) -> Reply<()> {
        Reply::ok(())
    }

    /// Tells the provider, from `configure` on, that it may answer a call by deferring it.
    fn allow_deferral(&self) {}

    async fn configure(&self, _config: Value) -> Reply<()> {
        Reply::ok(())
    }

    async fn validate_resource(
        &self,
        mode: ResourceMode,
        ty: ResourceType<'_>,
        config: Value,
    ) -> Reply<()>;

    /// Attributes that the schema no longer has are dropped first when the versions are equal.
    async fn upgrade_state(
        &self,
        ty: ResourceType<'_>,
        _version: u64,
        stored: &Attributes,
    ) -> Reply<Value> {
        let decoded = match stored {
            Attributes::Json(text) => json::decode_lenient(text, ty.schema.block.ty()).ok(),
            Attributes::Flat(_) => None,
        };
        Reply::of(decoded.ok_or_else(|| {
            Diagnostic::error("Invalid object in state")
                .detail(format!("Its attributes are not those of a {}.", ty.name))
        }))
    }

    /// Brings a stored identity to the schema's version; `None` if the schema has no identity.
    async fn upgrade_identity(
        &self,
        _ty: ResourceType<'_>,
        _stored: &Identity,
    ) -> Reply<Option<Identity>> {
        Reply::ok(None)
    }

    async fn read(
        &self,
        ty: ResourceType<'_>,
        current: RemoteObject,
        meta: Option<Value>,
    ) -> Reply<RemoteObject>;

    async fn plan(&self, ty: ResourceType<'_>, request: PlanRequest) -> Reply<Planned>;

    /// The reply can hold both errors and an object.
    async fn apply(&self, ty: ResourceType<'_>, request: ApplyRequest) -> Reply<Applied>;

    /// Each object comes with the name of its resource type.
    async fn import(&self, ty: ResourceType<'_>, id: &str) -> Reply<Vec<(String, RemoteObject)>>;

    async fn move_state(
        &self,
        ty: ResourceType<'_>,
        request: MoveRequest<'_>,
    ) -> Reply<RemoteObject> {
        let detail = format!("A {} cannot become a {}.", request.type_name, ty.name);
        let problem = Diagnostic::error("Unsupported move").detail(detail);
        Reply::failed(problem.hint("Import the object instead."))
    }

    async fn read_data(
        &self,
        ty: ResourceType<'_>,
        _config: Value,
        _meta: Option<Value>,
    ) -> Reply<Value> {
        lacks("data source", ty)
    }

    async fn open_ephemeral(&self, ty: ResourceType<'_>, _config: Value) -> Reply<(Value, Lease)> {
        lacks("ephemeral resource type", ty)
    }

    async fn renew_ephemeral(&self, ty: ResourceType<'_>, _private: Bytes) -> Reply<Lease> {
        lacks("ephemeral resource type", ty)
    }

    async fn close_ephemeral(&self, ty: ResourceType<'_>, _private: Bytes) -> Reply<()> {
        lacks("ephemeral resource type", ty)
    }

    /// A function that the instance offers, which after `configure` can be one that the schema lacks.
    async fn function(&self, _name: &str) -> Reply<Option<Arc<FunctionSchema>>> {
        Reply::ok(None)
    }

    async fn call_function(
        &self,
        name: &str,
        _schema: &FunctionSchema,
        _args: Vec<Value>,
    ) -> Result<Value, FunctionError> {
        Err(FunctionError {
            message: format!("The provider has no function {name}."),
            argument: None,
        })
    }

    /// Asks the calls in flight to end early.
    async fn interrupt(&self) {}

    /// Ends the instance, and returns once it is gone.
    async fn close(&self) {}
}

fn lacks<T>(kind: &str, ty: ResourceType<'_>) -> Reply<T> {
    let detail = format!("The provider has no {kind} {:?}.", ty.name);
    Reply::failed(Diagnostic::error("Unsupported resource type").detail(detail))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recall {
    Allowed,
    Never,
}

#[derive(Clone, Copy)]
pub struct ResourceType<'a> {
    pub name: &'a str,
    pub schema: &'a Schema,
}

/// A call's result. Without a value there is a deferral, or at least one error.
#[derive(Debug)]
pub struct Reply<T> {
    pub value: Option<T>,
    pub problems: Vec<Problem>,
    /// Only from a provider that was allowed to defer.
    pub deferral: Option<DeferralReason>,
}

impl<T> Reply<T> {
    pub fn new(value: Option<T>, problems: Vec<Problem>) -> Self {
        Self { value, problems, deferral: None }
    }

    pub fn ok(value: T) -> Self {
        Self::new(Some(value), Vec::new())
    }

    pub fn failed(problem: impl Into<Problem>) -> Self {
        Self::new(None, vec![problem.into()])
    }

    pub fn of(result: Result<T, impl Into<Problem>>) -> Self {
        result.map_or_else(Self::failed, Self::ok)
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(|problem| problem.diagnostic.is_error())
    }
}

/// A diagnostic that points at an attribute; the caller finds its place in the source.
#[derive(Clone, Debug)]
pub struct Problem {
    pub diagnostic: Diagnostic,
    pub path: Option<Path>,
}

impl From<Diagnostic> for Problem {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, path: None }
    }
}

/// An object as a provider sees it. A null value means that it does not exist.
#[derive(Clone, Debug)]
pub struct RemoteObject {
    pub value: Value,
    pub private: Bytes,
    pub identity: Option<Identity>,
}

impl RemoteObject {
    /// An object with neither private data nor an identity.
    pub fn plain(value: Value) -> Self {
        Self { value, private: Bytes::new(), identity: None }
    }
}

#[derive(Clone, Debug)]
pub struct PlanRequest {
    pub prior: RemoteObject,
    pub proposed: Value,
    pub config: Value,
    pub meta: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub object: RemoteObject,
    pub requires_replace: Vec<Path>,
    /// The provider uses the old SDK, whose plans cannot be held to the consistency rules.
    pub legacy: bool,
}

#[derive(Clone, Debug)]
pub struct ApplyRequest {
    pub prior: Value,
    pub planned: RemoteObject,
    pub config: Value,
    pub meta: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Applied {
    pub object: RemoteObject,
    pub legacy: bool,
}

#[derive(Clone, Copy)]
pub struct MoveRequest<'a> {
    pub provider: &'a ProviderAddr,
    pub type_name: &'a str,
    pub schema_version: u64,
    pub attributes: &'a Attributes,
    pub private: &'a Bytes,
    pub identity: Option<&'a Identity>,
}

/// What keeps an ephemeral resource open.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    pub private: Bytes,
    pub renew_at: Option<SystemTime>,
}

#[derive(Clone, Debug)]
pub struct FunctionError {
    pub message: String,
    pub argument: Option<usize>,
}
