//! How the lab plans, completes and stores an object, whatever its schema.

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{Type, Value, json};
use serde_json::Value as Json;

use crate::wire::text;

/// The plan for a proposed object: defaults filled in, and what only an apply can tell unknown.
pub(crate) fn plan(block: &Block, prior: &Value, proposed: &Value) -> Value {
    let planned = rewrite(block, proposed, &|name, attribute, value| match name {
        _ if attribute.write_only => Value::null(attribute.ty.clone()),
        _ if !attribute.computed || !value.is_null() => value.clone(),
        "size" => Value::int(1),
        _ => Value::unknown(attribute.ty.clone()).not_null(),
    });
    if planned == *prior {
        return planned;
    }
    with(&planned, "revision", |_| Value::unknown(Type::Number))
}

/// A planned object with its unknowns settled.
pub(crate) fn complete(block: &Block, prior: &Value, planned: &Value, id: &str) -> Value {
    let revision = prior.get("revision").and_then(Value::as_i64).unwrap_or(0) + 1;
    rewrite(block, planned, &|name, _, value| match name {
        _ if value.is_known() => value.clone(),
        "id" => id.into(),
        "revision" => revision.into(),
        _ => format!("{name}-of-{id}").into(),
    })
}

/// The content of an object's file, which has its `password` as a remote system would.
pub(crate) fn to_file(block: &Block, object: &Value, config: &Value) -> String {
    let password = text(config, "password");
    let object = with(object, "password", |none| match password {
        "" => none.clone(),
        _ => password.into(),
    });
    json::encode(&object.unknown_as_null(), block.ty()).expect("the object fits its schema")
}

/// Reads a file that another type, or a test, may have written.
pub(crate) fn from_file(block: &Block, mut stored: Json) -> Value {
    let fields = stored.as_object_mut().expect("an object's file holds an object");
    fields.retain(|name, _| block.ty().as_object().is_some_and(|ty| ty.get(name).is_some()));
    fields.remove("password");
    json::decode(&stored.to_string(), block.ty()).expect("an object's file fits its schema")
}

/// The object with one attribute changed, if it has that attribute.
pub(crate) fn with(object: &Value, name: &str, change: impl Fn(&Value) -> Value) -> Value {
    map_fields(object, |key, value| if key == name { change(value) } else { value.clone() })
}

type Rewrite<'a> = &'a dyn Fn(&str, &Attribute, &Value) -> Value;

/// Changes each plain attribute, at any depth.
fn rewrite(block: &Block, object: &Value, change: Rewrite<'_>) -> Value {
    map_fields(object, |name, value| match block.attributes().get(name) {
        Some(Attribute { nested: Some(nested), .. }) => rewrite_nested(nested, value, change),
        Some(attribute) => change(name, attribute, value),
        None => rewrite_nested(&block.blocks()[name], value, change),
    })
}

fn rewrite_nested(nested: &NestedBlock, value: &Value, change: Rewrite<'_>) -> Value {
    let member = |object| rewrite(&nested.block, object, change);
    match nested.nesting {
        Nesting::Single | Nesting::Group => member(value),
        _ if value.children().is_empty() => value.clone(),
        _ => value.with_children(value.children().iter().map(member).collect()),
    }
}

fn map_fields(object: &Value, change: impl Fn(&str, &Value) -> Value) -> Value {
    let Some(fields) = object.fields() else { return object.clone() };
    Value::object(fields.iter().map(|(name, value)| (name.clone(), change(name, value))))
}
