//! The functions, by subject. Each file starts with a table of signatures.
//!
//! Which parameters allow nulls, unknowns and marks follows OpenTofu even where it looks
//! inconsistent: it decides what a plan shows as unknown or sensitive.

mod collection;
mod conversion;
mod crypto;
mod date;
mod encoding;
mod file;
mod format;
mod list;
mod map;
mod network;
mod numeric;
mod pattern;
mod set;
mod string;
mod template;

use purlin_value::{Type, Value, unify};

use crate::{CallError, Function, Param};

pub(crate) fn all() -> impl Iterator<Item = Function> {
    [
        collection::functions,
        conversion::functions,
        crypto::functions,
        date::functions,
        encoding::functions,
        file::functions,
        format::functions,
        list::functions,
        map::functions,
        network::functions,
        numeric::functions,
        pattern::functions,
        set::functions,
        string::functions,
        template::functions,
    ]
    .into_iter()
    .flat_map(|functions| functions())
}

fn any(name: &'static str) -> Param {
    Param::new(name, Type::Dynamic)
}

/// Takes any value at all: also a null or an unknown, typed or not.
fn anything(name: &'static str) -> Param {
    any(name).or_null().or_unknown().or_dynamic()
}

fn number(name: &'static str) -> Param {
    Param::new(name, Type::Number)
}

fn string(name: &'static str) -> Param {
    Param::new(name, Type::String)
}

fn strings(name: &'static str) -> Param {
    Param::new(name, Type::list(Type::String))
}

fn is_sequence(ty: &Type) -> bool {
    matches!(ty, Type::List(_) | Type::Set(_) | Type::Tuple(_))
}

/// The element type of a list, set or map, and `Dynamic` for anything else.
fn element_type(collection: &Value) -> Type {
    collection.ty().element().cloned().unwrap_or(Type::Dynamic)
}

/// The one type that all these values can convert to.
fn unified(values: &[Value]) -> Option<Type> {
    unify(&Vec::from_iter(values.iter().map(|value| value.ty().clone())))
}

fn decoded_text(bytes: Vec<u8>) -> Result<Value, CallError> {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| CallError::at(0, "decodes to bytes that are not UTF-8 text"))
}
