//! A resolved reference, and the block-level edge that it makes.

use purlin_syntax::Span;
use purlin_syntax::ast::{Expr, ExprKind};
use purlin_value::Value;

use super::{Layout, Need, NeedKind, NodeId};

/// The references of some expressions, in source order: those inside a key follow the one that it indexes.
#[derive(Default)]
pub(crate) struct References(Vec<Reference>);

impl References {
    pub(super) fn new(mut found: Vec<Reference>) -> Self {
        found.sort_by_key(|found| (found.span.file, found.span.start));
        found.dedup_by_key(|found| (found.span.file, found.span.start));
        Self(found)
    }

    pub(crate) fn list(&self) -> &[Reference] {
        &self.0
    }

    /// Finds the reference whose first name has this span.
    pub(crate) fn position(&self, span: Span) -> Option<usize> {
        self.0
            .binary_search_by_key(&(span.file, span.start), |found| {
                (found.span.file, found.span.start)
            })
            .ok()
    }
}

pub(crate) struct Reference {
    /// From the first name to the last step that names the subject.
    pub(crate) span: Span,
    pub(crate) subject: Subject,
    /// How many steps after the first name belong to the subject's name.
    pub(crate) steps: usize,
    /// It is in `depends_on`, so only its timing matters.
    pub(crate) depends_on: bool,
}

pub(crate) enum Subject {
    /// A variable or a local.
    Value(NodeId),
    /// `key` is the index that follows the name, if it can be worked out ahead of the expression.
    Resource {
        node: NodeId,
        key: Option<Expr>,
    },
    /// `output` is the one named after the call or after its key.
    Module {
        call: NodeId,
        key: Option<Expr>,
        output: Option<NodeId>,
    },
    /// A function that the provider offers only once it is configured.
    Provider(NodeId),
    CountIndex,
    EachKey,
    EachValue,
    SelfObject,
    Applying,
    Constant(Value),
}

impl Reference {
    /// The block-level edge that the reference makes.
    pub(super) fn need(&self) -> Option<Need> {
        let plain = if self.depends_on { NeedKind::DependsOn } else { NeedKind::Reference };
        let (node, kind) = match &self.subject {
            Subject::Value(node) => (*node, plain),
            Subject::Resource { node, key: Some(key) } if is_literal(key) => {
                (*node, NeedKind::LiteralKey)
            }
            Subject::Resource { node, .. } => (*node, plain),
            Subject::Module { call, key, output } => {
                let kind = if key.is_some() { NeedKind::Reference } else { plain };
                (sole_output(key, *output).unwrap_or(Layout::end_of_call(*call)), kind)
            }
            Subject::Provider(node) => (*node, NeedKind::Provider),
            _ => return None,
        };
        Some(Need { node, kind, span: self.span })
    }
}

/// As in OpenTofu, a computed key makes a reference depend on the whole module, not on one output.
pub(crate) fn sole_output(key: &Option<Expr>, output: Option<NodeId>) -> Option<NodeId> {
    output.filter(|_| key.as_ref().is_none_or(is_literal))
}

pub(crate) fn is_literal(key: &Expr) -> bool {
    matches!(key.kind, ExprKind::Number(_) | ExprKind::String(_))
}
