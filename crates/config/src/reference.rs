//! What an expression refers to, for the checks that need no evaluation.

use purlin_lang::{Use, uses};
use purlin_model::{ResourceMode, ResourceName};
use purlin_syntax::Span;
use purlin_syntax::ast::{Expr, Step, StepKind};
use purlin_value::Str;

/// A name that an expression leaves to its scope, and the steps after it.
#[derive(Clone, Copy)]
pub(crate) struct Reference<'a> {
    pub(crate) root: &'a str,
    pub(crate) span: Span,
    pub(crate) steps: &'a [Step],
}

pub(crate) fn references(expr: &Expr) -> Vec<Reference<'_>> {
    let mut found = Vec::new();
    uses(expr, &mut |used| {
        if let Use::Variable { root, span, steps, .. } = used {
            found.push(Reference { root, span, steps });
        }
    });
    found
}

impl<'a> Reference<'a> {
    /// The attribute name at a step.
    pub(crate) fn name(&self, step: usize) -> Option<&'a Str> {
        match &self.steps.get(step)?.kind {
            StepKind::Attr(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it begins with `root.name`.
    pub(crate) fn is(&self, root: &str, name: &str) -> bool {
        self.root == root && self.name(0).is_some_and(|first| **first == *name)
    }

    pub(crate) fn is_instance_key(&self) -> bool {
        self.is("count", "index") || self.is("each", "key")
    }

    pub(crate) fn resource(&self) -> Option<ResourceName> {
        let mode = match self.root {
            "data" => ResourceMode::Data,
            "ephemeral" => ResourceMode::Ephemeral,
            "resource" => ResourceMode::Managed,
            "var" | "local" | "module" | "count" | "each" | "self" | "path" | "terraform"
            | "tofu" | "template" | "lazy" | "arg" => return None,
            type_name => {
                return Some(ResourceName {
                    mode: ResourceMode::Managed,
                    type_name: type_name.into(),
                    name: self.name(0)?.clone(),
                });
            }
        };
        Some(ResourceName { mode, type_name: self.name(0)?.clone(), name: self.name(1)?.clone() })
    }
}
