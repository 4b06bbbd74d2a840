//! The provider `terraform.io/builtin/terraform`, which runs inside Purlin.

mod data;
mod functions;
mod remote_state;
mod schema;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use purlin_model::{
    Applied, ApplyRequest, Attributes, FunctionError, FunctionSchema, MoveRequest, PlanRequest,
    Planned, Problem, Provider, RemoteObject, RemoteStates, Reply, ResourceMode, ResourceType,
};
use purlin_syntax::Diagnostic;
use purlin_value::{Path, Value};

pub use schema::builtin_schema;

/// Offers `terraform_data`, `terraform_remote_state` and three functions. It needs no configuring.
pub fn builtin_provider(remote: Arc<dyn RemoteStates>) -> Arc<dyn Provider> {
    Arc::new(Builtin { remote })
}

/// It has one resource type of each mode that it supports, so the calls need not look at names.
struct Builtin {
    remote: Arc<dyn RemoteStates>,
}

#[async_trait]
impl Provider for Builtin {
    async fn validate_resource(
        &self,
        mode: ResourceMode,
        _: ResourceType<'_>,
        config: Value,
    ) -> Reply<()> {
        let problems = match mode {
            ResourceMode::Managed => data::validate(&config),
            ResourceMode::Data => remote_state::validate(&*self.remote, &config),
            ResourceMode::Ephemeral => Vec::new(),
        };
        Reply::new(Some(()), problems)
    }

    async fn upgrade_state(
        &self,
        _: ResourceType<'_>,
        _: u64,
        stored: &Attributes,
    ) -> Reply<Value> {
        Reply::of(data::decode(stored))
    }

    async fn read(
        &self,
        _: ResourceType<'_>,
        current: RemoteObject,
        _: Option<Value>,
    ) -> Reply<RemoteObject> {
        Reply::ok(RemoteObject::plain(current.value))
    }

    async fn plan(&self, _: ResourceType<'_>, request: PlanRequest) -> Reply<Planned> {
        let (planned, requires_replace) = data::plan(&request.prior.value, request.proposed);
        Reply::ok(Planned { object: RemoteObject::plain(planned), requires_replace, legacy: false })
    }

    async fn apply(&self, _: ResourceType<'_>, request: ApplyRequest) -> Reply<Applied> {
        Reply::ok(Applied {
            object: RemoteObject::plain(data::apply(request.planned.value)),
            legacy: false,
        })
    }

    async fn import(&self, ty: ResourceType<'_>, id: &str) -> Reply<Vec<(String, RemoteObject)>> {
        Reply::ok(vec![(ty.name.to_owned(), RemoteObject::plain(data::import(id)))])
    }

    async fn move_state(
        &self,
        _: ResourceType<'_>,
        request: MoveRequest<'_>,
    ) -> Reply<RemoteObject> {
        match data::move_from(request.type_name, request.attributes) {
            Ok(value) => Reply::ok(RemoteObject {
                private: request.private.clone(),
                ..RemoteObject::plain(value)
            }),
            Err(error) => Reply::failed(error),
        }
    }

    async fn read_data(
        &self,
        _: ResourceType<'_>,
        config: Value,
        meta: Option<Value>,
    ) -> Reply<Value> {
        let reader = meta.as_ref().and_then(Value::as_str).unwrap_or_default();
        remote_state::read(&*self.remote, &config, reader).await
    }

    async fn function(&self, name: &str) -> Reply<Option<Arc<FunctionSchema>>> {
        Reply::ok(functions::schema(name))
    }

    async fn call_function(
        &self,
        name: &str,
        _: &FunctionSchema,
        args: Vec<Value>,
    ) -> Result<Value, FunctionError> {
        functions::call(name, &args)
    }
}

fn about_argument(name: &str, diagnostic: Diagnostic) -> Problem {
    Problem { diagnostic, path: Some(Path::new().attr(name)) }
}
