//! Repairs the nested blocks of objects from providers built on the old SDK.

use purlin_model::{Block, NestedBlock, Nesting};
use purlin_value::Value;

use super::parts::{Role, build, map_objects, no_blocks};

/// Makes null lists and sets of blocks empty, and unknown ones a single block of unknowns.
pub(crate) fn normalize_legacy(block: &Block, value: &Value) -> Value {
    if value.is_null() {
        return Value::null(block.ty().clone()).with_marks(value.marks());
    }
    if value.is_known() && block.blocks().is_empty() {
        return value.clone();
    }
    let normal = build(block, |member| match member.role {
        // The old SDK has neither maps of blocks nor dynamic types.
        Role::Block(nested)
            if nested.nesting != Nesting::Map && !nested.block.ty().has_dynamic() =>
        {
            normalize_blocks(nested, &member.of(value))
        }
        _ => member.of(value).into_owned(),
    });
    normal.with_marks(value.marks())
}

fn normalize_blocks(nested: &NestedBlock, value: &Value) -> Value {
    let normal = if !value.is_known() {
        placeholder(nested)
    } else if value.is_null() {
        no_blocks(nested)
    } else {
        map_objects(nested, value, |object| normalize_legacy(&nested.block, object))
    };
    normal.with_marks(value.marks())
}

fn placeholder(nested: &NestedBlock) -> Value {
    let object = build(&nested.block, |member| match member.role {
        Role::Attribute(attribute) => Value::unknown(attribute.ty.clone()),
        Role::Block(inner) => placeholder(inner),
    });
    match nested.nesting {
        Nesting::Single | Nesting::Group => object,
        Nesting::List => Value::list(object.ty().clone(), [object]),
        Nesting::Set => Value::set(object.ty().clone(), [object]),
        Nesting::Map => no_blocks(nested),
    }
}
