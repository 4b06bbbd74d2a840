//! One-line text for tests and logs, close to the language's own syntax. Marked values are hidden.

use std::fmt::{Debug, Formatter, Result};

use crate::{Fields, Kind, ObjectType, Refinement, Type, Value};

impl Debug for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Type::Dynamic => f.write_str("any"),
            Type::Bool | Type::Number | Type::String => write!(f, "{self}"),
            Type::List(element) => write!(f, "list({element:?})"),
            Type::Set(element) => write!(f, "set({element:?})"),
            Type::Map(element) => write!(f, "map({element:?})"),
            Type::Tuple(elements) => write!(f, "tuple({elements:?})"),
            Type::Object(object) => write!(f, "object({object:?})"),
        }
    }
}

impl Debug for ObjectType {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("{")?;
        for (index, (name, ty)) in self.iter().enumerate() {
            write!(f, "{}{name} = ", separator(index))?;
            if self.is_optional(index) {
                write!(f, "optional({ty:?})")?;
            } else {
                write!(f, "{ty:?}")?;
            }
        }
        f.write_str("}")
    }
}

impl Debug for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.kind() {
            _ if self.is_marked() => self.marks().fmt(f),
            Kind::Null if self.ty().is_dynamic() => f.write_str("null"),
            Kind::Null => write!(f, "null({:?})", self.ty()),
            Kind::Unknown => {
                write!(f, "unknown({:?}", self.ty())?;
                write_limits(self.refinement(), f)?;
                f.write_str(")")
            }
            Kind::Bool(value) => write!(f, "{value}"),
            Kind::Number(number) => write!(f, "{number}"),
            Kind::String(text) => write!(f, "{text:?}"),
            Kind::List(items) => write!(f, "list{items:?}"),
            Kind::Set(items) => write!(f, "set{items:?}"),
            Kind::Tuple(items) => write!(f, "{items:?}"),
            Kind::Map(fields) => write!(f, "map{}", Entries(fields)),
            Kind::Object(fields) => write!(f, "{}", Entries(fields)),
        }
    }
}

/// Not `Debug` for `Fields` itself, which cannot tell whether they belong to a marked value.
struct Entries<'a>(Fields<'a>);

impl std::fmt::Display for Entries<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("{")?;
        for (index, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{key} = {value:?}", separator(index))?;
        }
        f.write_str("}")
    }
}

fn write_limits(limits: &Refinement, f: &mut Formatter<'_>) -> Result {
    if limits.not_null {
        f.write_str(", not null")?;
    }
    if let Some(prefix) = &limits.prefix {
        write!(f, ", starts {prefix:?}")?;
    }
    for (sign, bound) in [('>', &limits.min), ('<', &limits.max)] {
        if let Some(bound) = bound {
            write!(f, ", {sign}{} {}", if bound.inclusive { "=" } else { "" }, bound.value)?;
        }
    }
    if limits.min_length > 0 {
        write!(f, ", length >= {}", limits.min_length)?;
    }
    limits.max_length.map_or(Ok(()), |max| write!(f, ", length <= {max}"))
}

fn separator(index: usize) -> &'static str {
    if index == 0 { "" } else { ", " }
}
