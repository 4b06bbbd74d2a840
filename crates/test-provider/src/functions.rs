//! The lab's functions.

use purlin_plugin::proto::{
    CallRequest, CallResponse, Function, FunctionError, Named, Parameter, Return,
};
use purlin_value::{Type, Value};
use serde_json::json;

use crate::provider::Lab;
use crate::schema::encoded;
use crate::wire::{decode, encode};

pub(crate) fn list(configured: bool) -> Vec<Named> {
    let parameter = |name: &str, ty: Type| Parameter {
        name: name.into(),
        allow_null: ty.is_dynamic(),
        type_json: ty.to_json().into(),
        ..Parameter::default()
    };
    let function = |name: &str, parameters, variadic, returns: Type| {
        let returns = Some(Return { type_json: returns.to_json().into() });
        let function = Function { parameters, variadic, returns, ..Function::default() };
        Named { name: name.into(), encoded: encoded(function) }
    };
    let (separator, parts) =
        (parameter("separator", Type::String), parameter("parts", Type::String));
    let mut functions = vec![
        function("echo", vec![parameter("value", Type::Dynamic)], None, Type::Dynamic),
        function("join", vec![separator], Some(parts), Type::String),
    ];
    functions.extend(configured.then(|| function("label", Vec::new(), None, Type::String)));
    functions
}

impl Lab {
    pub(crate) async fn call_function(&self, request: CallRequest) -> CallResponse {
        let failure = |text: &str, argument| CallResponse {
            result: None,
            error: Some(FunctionError { text: text.into(), argument }),
        };
        let call = self.call("call", &request.name, json!({})).await;
        if call.failed() {
            return failure("injected error", None);
        }
        let ty = if request.name == "echo" { Type::Dynamic } else { Type::String };
        let arguments: Vec<_> =
            request.arguments.into_iter().map(|sent| decode(Some(sent), &ty)).collect();
        let words: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
        let result = match request.name.as_str() {
            "echo" => arguments[0].clone(),
            "label" => self.label().expect("label() is offered only once configured").into(),
            _ => match words[1..].iter().position(|part| part.is_empty()) {
                Some(part) => return failure("a part must not be empty", Some(part as i64 + 1)),
                None => words[1..].join(words[0]).into(),
            },
        };
        CallResponse { result: encode(&result, &ty), error: None }
    }
}
