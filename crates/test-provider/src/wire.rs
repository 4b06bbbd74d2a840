//! Values and diagnostics in their wire forms.

use bytes::Bytes;
use purlin_plugin::proto::{AttributePath, Diagnostic, DynamicValue, Step};
use purlin_value::{Type, Value, json, msgpack};
use serde_json::Value as Json;

pub(crate) fn decode(sent: Option<DynamicValue>, ty: &Type) -> Value {
    match sent.filter(|sent| !sent.msgpack.is_empty()) {
        Some(sent) => {
            msgpack::decode(&sent.msgpack, ty).expect("the client's value fits the schema")
        }
        None => Value::null(ty.clone()),
    }
}

pub(crate) fn encode(value: &Value, ty: &Type) -> Option<DynamicValue> {
    let msgpack = msgpack::encode(value, ty).expect("the lab's value fits the schema").into();
    Some(DynamicValue { msgpack, json: Bytes::new() })
}

/// A value as the log shows it, with `"(unknown)"` for each unknown.
pub(crate) fn loggable(value: &Value) -> Json {
    if !value.is_known() {
        "(unknown)".into()
    } else if let Some(fields) = value.fields() {
        fields.iter().map(|(name, value)| (&**name, loggable(value))).collect()
    } else if let Some(elements) = value.elements() {
        elements.iter().map(loggable).collect()
    } else {
        let text = json::encode_plain(value).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_else(|_| "(infinite)".into())
    }
}

/// The text of an attribute; empty if it is null or unknown.
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object.get(name).and_then(Value::as_str).unwrap_or_default()
}

pub(crate) fn error(summary: impl Into<String>, detail: impl Into<String>) -> Diagnostic {
    let (summary, detail) = (summary.into(), detail.into());
    Diagnostic { severity: Diagnostic::ERROR, summary, detail, attribute: None }
}

pub(crate) fn path(attribute: &str) -> AttributePath {
    AttributePath { steps: vec![Step { attribute: Some(attribute.into()), ..Step::default() }] }
}
