//! Type constraints, with the defaults of their optional attributes.

mod defaults;
mod parse;

use std::fmt::{self, Write};

use purlin_syntax::Diagnostics;
use purlin_syntax::ast::Expr;
use purlin_value::{Kind, PathError, Type, Value, convert};

use self::defaults::Defaults;
use crate::console::collection_keyword;

/// The `type` of a variable. It displays as source text.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeConstraint {
    pub ty: Type,
    defaults: Defaults,
}

impl TypeConstraint {
    /// Reads a type expression; in JSON, the attribute's `bare` reading. An invalid one gives `any`.
    pub fn parse(expr: &Expr, diagnostics: &mut Diagnostics) -> TypeConstraint {
        diagnostics.take(parse::outermost(expr)).unwrap_or_else(TypeConstraint::any)
    }

    pub fn any() -> TypeConstraint {
        Type::Dynamic.into()
    }

    /// Fills in defaults, and then converts.
    pub fn apply(&self, value: &Value) -> Result<Value, PathError> {
        convert(self.defaults.fill(&self.ty, value).as_ref().unwrap_or(value), &self.ty)
    }
}

impl From<Type> for TypeConstraint {
    fn from(ty: Type) -> TypeConstraint {
        TypeConstraint { ty, defaults: Defaults::default() }
    }
}

impl fmt::Display for TypeConstraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_type(&self.ty, &self.defaults, f)
    }
}

fn write_type(ty: &Type, defaults: &Defaults, f: &mut fmt::Formatter) -> fmt::Result {
    match ty {
        Type::Dynamic => f.write_str("any"),
        Type::Bool | Type::Number | Type::String => write!(f, "{ty}"),
        Type::List(element) | Type::Set(element) | Type::Map(element) => {
            write!(f, "{}(", collection_keyword(ty))?;
            write_type(element, defaults.child(0), f)?;
            f.write_char(')')
        }
        Type::Tuple(types) => write_list(("tuple([", "])"), types.len(), f, |at, f| {
            write_type(&types[at], defaults.child(at), f)
        }),
        Type::Object(object) => write_list(("object({", "})"), object.len(), f, |at, f| {
            let (open, close) = if object.is_optional(at) { ("optional(", ")") } else { ("", "") };
            write!(f, "{} = {open}", object.names()[at])?;
            write_type(&object.types()[at], defaults.child(at), f)?;
            if let Some(value) = &defaults.child(at).value {
                f.write_str(", ")?;
                write_constant(value, f)?;
            }
            f.write_str(close)
        }),
    }
}

fn write_constant(value: &Value, f: &mut fmt::Formatter) -> fmt::Result {
    match value.kind() {
        Kind::Null | Kind::Unknown => f.write_str("null"),
        Kind::Bool(truth) => write!(f, "{truth}"),
        Kind::Number(number) => write!(f, "{number}"),
        Kind::String(text) => write_string(text, f),
        Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
            write_list(("[", "]"), items.len(), f, |at, f| write_constant(&items[at], f))
        }
        Kind::Map(fields) | Kind::Object(fields) => {
            write_list(("{", "}"), fields.len(), f, |at, f| {
                write_string(&fields.keys()[at], f)?;
                f.write_str(" = ")?;
                write_constant(&fields.values()[at], f)
            })
        }
    }
}

fn write_string(text: &str, f: &mut fmt::Formatter) -> fmt::Result {
    f.write_char('"')?;
    for c in text.replace("${", "$${").replace("%{", "%%{").chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
            _ if c.is_control() => write!(f, "\\u{:04x}", c as u32)?,
            _ => f.write_char(c)?,
        }
    }
    f.write_char('"')
}

fn write_list(
    (open, close): (&str, &str),
    length: usize,
    f: &mut fmt::Formatter,
    item: impl Fn(usize, &mut fmt::Formatter) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for at in 0..length {
        f.write_str(if at == 0 { "" } else { ", " })?;
        item(at, f)?;
    }
    f.write_str(close)
}
