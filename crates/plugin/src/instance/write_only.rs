//! Keeps write-only arguments out of plans and state, even when a provider returns them.

use std::collections::BTreeSet;

use purlin_model::{Block, NestedBlock, Nesting};
use purlin_value::{Str, Value};

/// The object with its write-only attributes null, and the names of those that were not.
pub(super) fn erase(block: &Block, object: Value) -> (Value, BTreeSet<Str>) {
    let mut leaked = BTreeSet::new();
    (erase_in_object(block, object, &mut leaked), leaked)
}

fn erase_in_object(block: &Block, object: Value, leaked: &mut BTreeSet<Str>) -> Value {
    let Some(fields) = object.fields().filter(|_| block.has_write_only()) else { return object };
    let erase_field = |(name, value): (&Str, &Value)| {
        let attribute = block.attributes().get(name);
        if let Some(attribute) =
            attribute.filter(|attribute| attribute.write_only && !value.is_null())
        {
            leaked.insert(name.clone());
            return Value::null(attribute.ty.clone());
        }
        match attribute
            .map_or_else(|| block.blocks().get(name), |attribute| attribute.nested.as_ref())
        {
            Some(nested) if nested.block.has_write_only() => erase_in_nested(nested, value, leaked),
            _ => value.clone(),
        }
    };
    object.with_children(fields.iter().map(erase_field).collect())
}

fn erase_in_nested(nested: &NestedBlock, value: &Value, leaked: &mut BTreeSet<Str>) -> Value {
    let mut erase = |object: &Value| erase_in_object(&nested.block, object.clone(), leaked);
    match nested.nesting {
        Nesting::Single | Nesting::Group => erase(value),
        _ if value.children().is_empty() => value.clone(),
        _ => value.with_children(value.children().iter().map(erase).collect()),
    }
}
