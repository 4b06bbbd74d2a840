//! Converts values, identities, paths and diagnostics to and from their wire forms.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use purlin_model::{Identity, IdentitySchema, Lease, Problem, ResourceType};
use purlin_syntax::{Diagnostic, Severity};
use purlin_value::{Path, PathError, PathStep, Type, Value, json, msgpack};

use crate::proto::{self, DynamicValue, IdentityData};

pub(super) fn encode(value: &Value, ty: &Type) -> Result<DynamicValue, Diagnostic> {
    let msgpack = msgpack::encode(value, ty).map_err(|error| {
        Diagnostic::error("Cannot send a value to the provider")
            .detail(format!("It does not fit the schema: {error}."))
    })?;
    Ok(DynamicValue { msgpack: msgpack.into(), json: Bytes::new() })
}

pub(super) fn encode_object(
    ty: ResourceType<'_>,
    value: &Value,
) -> Result<Option<DynamicValue>, Diagnostic> {
    encode(value, ty.schema.block.ty()).map(Some)
}

/// An absent or empty value is null.
pub(super) fn decode(sent: Option<DynamicValue>, ty: &Type) -> Result<Value, PathError> {
    match sent {
        Some(sent) if !sent.msgpack.is_empty() => msgpack::decode(&sent.msgpack, ty),
        Some(sent) if !sent.json.is_empty() => json::decode(
            str::from_utf8(&sent.json).map_err(|_| PathError::new("the JSON is not UTF-8"))?,
            ty,
        ),
        _ => Ok(Value::null(ty.clone())),
    }
}

/// An identity that no longer fits is left out. Providers cope with none, and report the current one.
pub(super) fn encode_identity(
    ty: ResourceType<'_>,
    identity: Option<&Identity>,
) -> Option<IdentityData> {
    let (identity, schema) = identity.zip(ty.schema.identity.as_ref())?;
    if identity.schema_version != schema.version {
        return None;
    }
    let value = json::decode(&identity.json, schema.block.ty()).ok()?;
    Some(IdentityData { value: Some(encode(&value, schema.block.ty()).ok()?) })
}

/// An identity that is not wholly known yet is as good as none.
pub(super) fn decode_identity(
    schema: &IdentitySchema,
    sent: IdentityData,
) -> Result<Option<Identity>, PathError> {
    let value = decode(sent.value, schema.block.ty())?;
    if value.is_null() || !value.is_wholly_known() {
        return Ok(None);
    }
    Ok(Some(Identity {
        schema_version: schema.version,
        json: json::encode(&value, schema.block.ty())?.into(),
    }))
}

pub(crate) fn problem(sent: proto::Diagnostic) -> Problem {
    let severity = if sent.severity == proto::Diagnostic::WARNING {
        Severity::Warning
    } else {
        Severity::Error
    };
    let path = sent.attribute.map(path).filter(|path| !path.is_empty());
    Problem { diagnostic: Diagnostic::new(severity, sent.summary).detail(sent.detail), path }
}

pub(super) fn path(sent: proto::AttributePath) -> Path {
    let step = |proto::Step { attribute, key, index }| {
        let element = key.map(Value::from).or(index.map(Value::from)).map(PathStep::Index);
        attribute.map(|name| PathStep::Attr(name.into())).or(element)
    };
    sent.steps.into_iter().map_while(step).collect()
}

pub(super) fn lease(private: Bytes, renew_at: Option<proto::Timestamp>) -> Lease {
    let time = |proto::Timestamp { seconds, nanos }| {
        UNIX_EPOCH.checked_add(Duration::new(seconds.try_into().ok()?, nanos.try_into().ok()?))
    };
    Lease { private, renew_at: renew_at.and_then(time) }
}
