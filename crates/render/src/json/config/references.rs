//! The addresses that an expression mentions, as text.

use std::fmt::Write;
use std::ops::RangeInclusive;

use purlin_lang::{Use, evaluate_constant, uses};
use purlin_model::InstanceKey;
use purlin_syntax::Diagnostics;
use purlin_syntax::ast::{Expr, ExprKind, Step, StepKind};
use purlin_value::{Kind, Value, go_quote};

/// Each reference followed by its shorter forms: `a.b[0].id`, `a.b[0]`, `a.b`. Provider functions come last.
pub(super) fn references(expr: &Expr) -> Vec<String> {
    let (mut found, mut functions) = (Vec::new(), Vec::new());
    uses(expr, &mut |used| match used {
        Use::Variable { root, steps, .. } => {
            if let Some(reference) = Reference::read(root, steps) {
                found.extend(reference.lengths().rev().map(|length| reference.text(length)));
            }
        }
        Use::ProviderFunction(name) => functions.push(name.name.to_string()),
    });
    found.append(&mut functions);
    found
}

/// The object that an entry of `depends_on` names.
pub(super) fn dependency(expr: &Expr) -> String {
    let mut first = None;
    uses(expr, &mut |used| {
        if let (None, Use::Variable { root, steps, .. }) = (&first, used) {
            first = Reference::read(root, steps).map(|reference| reference.text(reference.subject));
        }
    });
    first.unwrap_or_default()
}

/// A name and the steps after it, as far as they are written out literally.
struct Reference<'a> {
    parts: Vec<Part<'a>>,
    /// How many parts its shortest listed form has.
    shortest: usize,
    /// How many parts name the object; the rest lead into its value.
    subject: usize,
}

enum Part<'a> {
    Name(&'a str),
    Key(Value),
}

impl<'a> Reference<'a> {
    fn read(root: &'a str, steps: &'a [Step]) -> Option<Self> {
        let first = (root != "resource").then_some(Part::Name(root));
        let parts: Vec<_> = first.into_iter().chain(steps.iter().map_while(literal_part)).collect();
        let is_name = |at| matches!(parts.get(at), Some(Part::Name(_)));
        let key_at = |at| usize::from(matches!(parts.get(at), Some(Part::Key(_))));
        let (names, shortest, subject) = match root {
            "self" => (1, 1, 1),
            "var" | "local" | "count" | "each" | "path" | "terraform" | "tofu" => (2, 2, 2),
            "data" | "ephemeral" => (3, 3, 3 + key_at(3)),
            // The list for an output stops at its module's instance.
            "module" if is_name(2 + key_at(2)) => (2, 2 + key_at(2), 3 + key_at(2)),
            _ => (2, 2, 2 + key_at(2)),
        };
        (0..names).all(is_name).then_some(Self { parts, shortest, subject })
    }

    fn lengths(&self) -> RangeInclusive<usize> {
        self.shortest..=self.parts.len()
    }

    fn text(&self, length: usize) -> String {
        let mut text = String::new();
        for (at, part) in self.parts[..length].iter().enumerate() {
            match part {
                Part::Name(name) => text.extend([if at == 0 { "" } else { "." }, name]),
                Part::Key(key) => {
                    match InstanceKey::from_value(key).filter(|_| at < self.subject) {
                        Some(key) => _ = write!(text, "{key}"),
                        None => write_index(key, &mut text),
                    }
                }
            }
        }
        text
    }
}

fn literal_part(step: &Step) -> Option<Part<'_>> {
    match &step.kind {
        StepKind::Attr(name) => Some(Part::Name(name)),
        StepKind::Index(key) => matches!(
            key.kind,
            ExprKind::String(_) | ExprKind::Number(_) | ExprKind::Bool(_) | ExprKind::Null
        )
        .then(|| Part::Key(evaluate_constant(key, &mut Diagnostics::new()))),
        StepKind::Splat(_) => None,
    }
}

fn write_index(key: &Value, text: &mut String) {
    text.push('[');
    match key.kind() {
        Kind::String(key) => go_quote(key, text),
        Kind::Number(number) => _ = write!(text, "{number}"),
        _ => text.push_str("..."),
    }
    text.push(']');
}
