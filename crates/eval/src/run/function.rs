//! Calls providers' functions.

use std::sync::Arc;

use purlin_functions::{CallError, Param, Prepared, Signature};
use purlin_model::{FunctionSchema, InstanceKey, ParamSchema, Provider, ProviderInstanceAddr};
use purlin_syntax::Diagnostic;
use purlin_syntax::ast::Ident;
use purlin_value::Value;

use super::{Evaluation, Failed, FunctionSource, Phase};
use crate::program::ModuleId;

impl Evaluation {
    /// Expressions evaluate synchronously, so this hands the thread's other tasks away and blocks.
    pub(super) fn call_provider(
        &self,
        module: ModuleId,
        name: &Ident,
        args: Vec<Value>,
    ) -> Result<Value, CallError> {
        let runtime = tokio::runtime::Handle::current();
        tokio::task::block_in_place(|| {
            let function = name.name.rsplit("::").next().unwrap_or_default();
            let Some((provider, schema)) = runtime.block_on(self.find_function(module, name))?
            else {
                return Ok(Value::dynamic());
            };
            signature(&schema).call(args, |args| match args {
                Prepared::Unknown(_) => Ok(Value::unknown(schema.returns.clone())),
                Prepared::Ready(args) if has_unwelcome_unknown(&schema, args) => {
                    Ok(Value::unknown(schema.returns.clone()))
                }
                Prepared::Ready(args) => runtime
                    .block_on(provider.call_function(function, &schema, args.to_vec()))
                    .map_err(|error| {
                        let refusal = "the provider reported an error";
                        error
                            .argument
                            .map_or_else(
                                || CallError::new(refusal),
                                |at| CallError::at(at, refusal),
                            )
                            .detail(error.message)
                    }),
            })
        })
    }

    /// `None` if only a configured provider could tell, and none is configured in this phase.
    async fn find_function(
        &self,
        module: ModuleId,
        name: &Ident,
    ) -> Result<Option<(Arc<dyn Provider>, Arc<FunctionSchema>)>, CallError> {
        let layout = &self.0.program.layout;
        let refused = |problem: Diagnostic| CallError::new(problem.detail.clone());
        let unavailable = |Failed| CallError::new("the provider is not available");
        let (chosen, function) = layout.function_provider(module, name).map_err(refused)?;
        let here = &layout.module(module).config;
        let addr = here.module.provider_for(&chosen.provider.name);
        if let Some(schema) =
            layout.schemas.0.get(&addr).and_then(|schema| schema.function(function))
        {
            let provider =
                self.0.host.function_provider(self, FunctionSource::Unconfigured(&addr)).await;
            return Ok(Some((provider.map_err(unavailable)?, schema)));
        }
        if self.phase() == Phase::Validate {
            return Ok(None);
        }
        let config = layout.config.resolve_provider(&here.path, &chosen).map_err(refused)?.config;
        let instance = ProviderInstanceAddr { config, key: InstanceKey::None };
        let provider = self
            .0
            .host
            .function_provider(self, FunctionSource::Configured(&instance))
            .await
            .map_err(unavailable)?;
        let schema = provider.function(function).await.value.flatten();
        let schema = schema.ok_or_else(|| {
            CallError::new(format!("{} has no function \"{function}\"", addr.short()))
        })?;
        Ok(Some((provider, schema)))
    }
}

fn signature(schema: &FunctionSchema) -> Signature {
    let param = |declared: &ParamSchema| Param {
        allow_null: declared.allow_null,
        allow_unknown: declared.allow_unknown,
        allow_dynamic: declared.allow_null,
        ..Param::new(declared.name.clone(), declared.ty.clone())
    };
    Signature {
        params: schema.params.iter().map(param).collect(),
        variadic: schema.variadic.as_ref().map(param),
    }
}

/// A provider that takes no unknowns takes none inside a collection either.
fn has_unwelcome_unknown(schema: &FunctionSchema, args: &[Value]) -> bool {
    let params = schema.params.iter().chain(schema.variadic.iter().cycle());
    args.iter().zip(params).any(|(arg, param)| !param.allow_unknown && !arg.is_wholly_known())
}
