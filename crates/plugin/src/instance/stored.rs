//! Builds the requests that hand a provider an object as it was stored, under an older schema or another type.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use purlin_model::{Attributes, Identity, MoveRequest, ResourceType};
use purlin_syntax::Diagnostic;
use purlin_value::Type;
use serde_json::value::{RawValue, to_raw_value};

use crate::proto::{self, RawState, UpgradeRequest};

pub(super) fn upgrade(
    ty: ResourceType<'_>,
    version: u64,
    stored: &Attributes,
) -> Result<UpgradeRequest, Diagnostic> {
    refuse_newer("object", ty.name, version, ty.schema.version)?;
    // Providers remove attributes without raising the version, and then fail on state that has them.
    let pruned = match stored {
        Attributes::Json(json) if version == ty.schema.version => prune(json, ty.schema.block.ty()),
        _ => None,
    };
    let stored = pruned.map_or_else(|| raw_state(stored), |json| raw_json(json.get()));
    Ok(UpgradeRequest { type_name: ty.name.into(), version: version as i64, stored: Some(stored) })
}

pub(super) fn upgrade_identity(
    type_name: &str,
    current: u64,
    stored: &Identity,
) -> Result<UpgradeRequest, Diagnostic> {
    refuse_newer("identity", type_name, stored.schema_version, current)?;
    let version = stored.schema_version as i64;
    Ok(UpgradeRequest {
        type_name: type_name.into(),
        version,
        stored: Some(raw_json(&stored.json)),
    })
}

pub(super) fn move_to(type_name: &str, source: MoveRequest<'_>) -> proto::MoveRequest {
    proto::MoveRequest {
        source_provider: source.provider.to_string(),
        source_type_name: source.type_name.into(),
        source_version: source.schema_version as i64,
        source_state: Some(raw_state(source.attributes)),
        type_name: type_name.into(),
        source_private: source.private.clone(),
        source_identity: source.identity.map(|identity| raw_json(&identity.json)),
        source_identity_version: source
            .identity
            .map_or(0, |identity| identity.schema_version as i64),
    }
}

fn refuse_newer(what: &str, type_name: &str, stored: u64, current: u64) -> Result<(), Diagnostic> {
    if stored <= current {
        return Ok(());
    }
    Err(Diagnostic::error("The state was written by a newer provider")
        .detail(format!("This {type_name} {what} has schema version {stored}; the provider knows up to {current}."))
        .hint("Upgrade the provider."))
}

fn raw_state(stored: &Attributes) -> RawState {
    match stored {
        Attributes::Json(json) => raw_json(json),
        Attributes::Flat(flatmap) => {
            RawState { json: Bytes::new(), flatmap: BTreeMap::clone(flatmap) }
        }
    }
}

fn raw_json(json: &str) -> RawState {
    RawState { json: Bytes::copy_from_slice(json.as_bytes()), flatmap: BTreeMap::new() }
}

/// The JSON without the attributes that `ty` lacks, or `None` if it has none or is for the provider to reject.
///
/// What is kept stays as text, so that no number is rounded.
fn prune(json: &str, ty: &Type) -> Option<Box<RawValue>> {
    let mut changed = false;
    match ty {
        Type::List(element) | Type::Set(element) if holds_objects(element) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            let items: Vec<_> =
                items.into_iter().map(|item| prune_child(item, element, &mut changed)).collect();
            changed.then(|| to_raw_value(&items).ok())?
        }
        Type::Object(_) | Type::Map(_) if holds_objects(ty) => {
            let entries: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
            let mut kept = BTreeMap::new();
            for (name, value) in entries {
                match ty.element().or_else(|| ty.as_object()?.get(&name)) {
                    Some(ty) => drop(kept.insert(name, prune_child(value, ty, &mut changed))),
                    None => changed = true,
                }
            }
            changed.then(|| to_raw_value(&kept).ok())?
        }
        _ => None,
    }
}

fn prune_child<'a>(json: &'a RawValue, ty: &Type, changed: &mut bool) -> Cow<'a, RawValue> {
    let pruned = if json.get().starts_with(['{', '[']) { prune(json.get(), ty) } else { None };
    *changed |= pruned.is_some();
    pruned.map_or(Cow::Borrowed(json), Cow::Owned)
}

fn holds_objects(ty: &Type) -> bool {
    ty.as_object().is_some() || ty.element().is_some_and(holds_objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removed_attributes_are_dropped_at_any_depth() {
        let item = Type::object([("n", Type::Number)]);
        let ty = Type::object([
            ("any", Type::Dynamic),
            ("list", Type::list(item.clone())),
            ("map", Type::map(item)),
        ]);
        for (json, expected) in [
            (r#"{"any": {"x": 1}, "list": null, "map": {"k": {"n": 1}}}"#, None),
            ("{", None),
            (r#"{"gone": 1, "list": []}"#, Some(r#"{"list":[]}"#)),
            (
                r#"{"list": [{"n": 1.00000000000000000001, "gone": 1}]}"#,
                Some(r#"{"list":[{"n":1.00000000000000000001}]}"#),
            ),
            (r#"{"map": {"k": {"gone": 1}, "l": null}}"#, Some(r#"{"map":{"k":{},"l":null}}"#)),
        ] {
            assert_eq!(prune(json, &ty).as_deref().map(RawValue::get), expected, "{json}");
        }
    }
}
