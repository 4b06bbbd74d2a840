//! Reads JSON values as expressions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Escapes, Property, Value, ValueKind};
use crate::ast::{Expr, ExprKind, UnaryOp};
use crate::parser::{self, Origin};
use crate::{Diagnostic, Span};

/// What the strings in a value stand for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Template,
    Literal,
    Bare,
}

impl Value {
    /// A part that does not suit the reading becomes [`ExprKind::Malformed`].
    pub(crate) fn read(&self, reading: Reading) -> Expr {
        let kind = match &self.kind {
            ValueKind::Null => ExprKind::Null,
            ValueKind::Bool(value) => ExprKind::Bool(*value),
            ValueKind::Number(text) => number(text, self.span),
            ValueKind::String(text, escapes) => string(text, escapes, self.span, reading),
            ValueKind::Array(elements) => {
                ExprKind::Tuple(elements.iter().map(|element| element.read(reading)).collect())
            }
            ValueKind::Object(properties) => object(properties, reading),
        };
        Expr { kind, span: self.span }
    }
}

fn number(text: &Arc<str>, span: Span) -> ExprKind {
    let Some(digits) = text.strip_prefix('-') else { return ExprKind::Number(text.clone()) };
    let span = Span { start: span.start + 1, ..span };
    let operand = Box::new(Expr { kind: ExprKind::Number(digits.into()), span });
    ExprKind::Unary { op: UnaryOp::Negate, operand }
}

fn string(text: &Arc<str>, escapes: &Escapes, span: Span, reading: Reading) -> ExprKind {
    let escapes = escapes.as_deref().unwrap_or_default();
    let origin = Origin { file: span.file, start: span.start + 1, escapes };
    let parsed = match reading {
        Reading::Bare => parser::expression(text, origin),
        Reading::Template if text.contains(['{', '\u{feff}']) => parser::template(text, origin),
        Reading::Template | Reading::Literal => return ExprKind::String(text.clone()),
    };
    parsed.map_or_else(ExprKind::Malformed, |expr| expr.kind)
}

fn object(properties: &[Property], reading: Reading) -> ExprKind {
    let mut seen = FxHashMap::default();
    let entries = properties.iter().map(|Property { name, name_escapes, value }| {
        let span = name.span;
        let kind = match seen.insert(&name.name, span) {
            Some(first) => ExprKind::Malformed(duplicate_key(span, first)),
            None => string(&name.name, name_escapes, span, reading),
        };
        (Expr { kind, span }.into_key(), value.read(reading))
    });
    ExprKind::Object(entries.collect())
}

fn duplicate_key(span: Span, first: Span) -> Diagnostic {
    Diagnostic::error("Duplicate object key")
        .at(span)
        .detail("In JSON, an object value can have each key only once.")
        .related(first, "first used here")
}
