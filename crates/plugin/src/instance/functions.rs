//! Finds and calls the functions that a provider offers.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use purlin_model::{FunctionError, FunctionSchema, Reply};
use purlin_syntax::Diagnostic;
use purlin_value::Value;
use tokio::sync::Mutex;

use super::codec;
use super::exchange::Exchange;
use crate::connection::Connection;
use crate::grpc::CallError;
use crate::proto::{CallRequest, CallResponse, ListResponse, Rpc};
use crate::schema::decode_function;

/// The functions that an instance lists when asked, which can depend on its configuration.
#[derive(Default)]
pub(super) struct LateFunctions(Mutex<Option<BTreeMap<String, Bytes>>>);

impl LateFunctions {
    pub(super) async fn find(
        &self,
        connection: &Connection,
        name: &str,
    ) -> Reply<Option<Arc<FunctionSchema>>> {
        let call = async |exchange: &mut Exchange<'_>| {
            let mut listed = self.0.lock().await;
            if listed.is_none() {
                let response = match connection.try_call(Rpc::GetFunctions, &()).await {
                    Ok(response) => response,
                    Err(CallError::Unimplemented) => ListResponse::default(),
                    Err(error) => {
                        return Err(connection.explain(Rpc::GetFunctions, error).await.into());
                    }
                };
                exchange.check(response.diagnostics)?;
                *listed = Some(
                    response.entries.into_iter().map(|entry| (entry.name, entry.encoded)).collect(),
                );
            }
            let found = listed
                .as_ref()
                .and_then(|listed| listed.get(name))
                .cloned()
                .map(decode_function)
                .transpose();
            Ok(found
                .map_err(|reason| exchange.invalid(format!("a malformed {name:?}: {reason}")))?
                .map(Arc::new))
        };
        Exchange::new(connection, Rpc::GetFunctions).run(call).await
    }

    pub(super) async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

pub(super) async fn call(
    connection: &Connection,
    name: &str,
    schema: &FunctionSchema,
    args: &[Value],
) -> Result<Value, FunctionError> {
    let mut request = CallRequest { name: name.into(), arguments: Vec::new() };
    for (position, value) in args.iter().enumerate() {
        let refuse = |message: String| FunctionError { message, argument: Some(position) };
        let param = schema.params.get(position).or(schema.variadic.as_ref());
        let param = param.ok_or_else(|| refuse("too many arguments".into()))?;
        if value.is_null() && !param.allow_null {
            return Err(refuse("the argument must not be null".into()));
        }
        if !value.is_wholly_known() && !param.allow_unknown {
            return Ok(Value::unknown(schema.returns.clone()));
        }
        request
            .arguments
            .push(codec::encode(value, &param.ty).map_err(|error| refuse(error.detail.clone()))?);
    }
    let response: CallResponse =
        connection.call(Rpc::CallFunction, &request).await.map_err(failure)?;
    if let Some(error) = response.error {
        let argument = error.argument.and_then(|position| usize::try_from(position).ok());
        return Err(FunctionError {
            message: error.text,
            argument: argument.filter(|&position| position < args.len()),
        });
    }
    codec::decode(response.result, &schema.returns).map_err(|error| {
        failure(
            connection
                .invalid_answer(format!("The result does not fit the function's type: {error}.")),
        )
    })
}

fn failure(diagnostic: Diagnostic) -> FunctionError {
    FunctionError {
        message: format!("{}. {}", diagnostic.summary, diagnostic.detail),
        argument: None,
    }
}
