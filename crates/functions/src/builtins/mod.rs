//! The functions, by subject. Each file starts with a table of signatures.
//!
//! Which parameters allow nulls, unknowns and marks follows OpenTofu even where it looks
//! inconsistent: it decides what a plan shows as unknown or sensitive.

mod conversion;
mod string;

use purlin_value::Type;

use crate::{Function, Param};

pub(crate) fn all() -> impl Iterator<Item = Function> {
    [conversion::functions, string::functions].into_iter().flat_map(|functions| functions())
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
