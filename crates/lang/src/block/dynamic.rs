//! The syntax of a `dynamic` block.

use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Attribute, Block, Body, Diagnostic, Diagnostics, Span, StaticShape};
use purlin_value::Str;

pub(super) struct Parts {
    pub(super) for_each: Expr,
    pub(super) iterator: Str,
    pub(super) label: Option<Expr>,
    pub(super) content: Body,
}

/// Reads a block that generates blocks with that many labels, which is none or one.
pub(super) fn read(block: &Block, labels: usize) -> Result<Parts, Diagnostics> {
    let arguments = &["for_each", "iterator", "labels"][..2 + labels];
    let (content, problems) = block.body.content(&StaticShape::new(arguments, &[("content", 0)]));
    if problems.has_errors() {
        return Err(problems);
    }
    let required = |name| {
        let missing = || invalid(block.header, format!("This block must set \"{name}\"."));
        content.get(name).map(|argument| &argument.expr).ok_or_else(missing)
    };
    Ok(Parts {
        for_each: required("for_each")?.clone(),
        iterator: content.get("iterator").map_or(Ok(block.labels[0].name.clone()), iterator)?,
        label: (labels > 0).then(|| label(required("labels")?)).transpose()?,
        content: match &content.blocks[..] {
            [only] => only.body.clone(),
            blocks => {
                let span = blocks.get(1).unwrap_or(block).header;
                return Err(invalid(span, "It takes exactly one \"content\" block.").into());
            }
        },
    })
}

fn iterator(argument: &Attribute) -> Result<Str, Diagnostic> {
    match argument.bare().kind {
        ExprKind::Variable(name) => Ok(name),
        _ => Err(invalid(argument.expr.span, "The iterator must be one name, without quotes.")),
    }
}

fn label(labels: &Expr) -> Result<Expr, Diagnostic> {
    match &labels.kind {
        ExprKind::Tuple(items) if items.len() == 1 => Ok(items[0].clone()),
        _ => Err(invalid(labels.span, "The labels must be written as a list of one element.")),
    }
}

fn invalid(span: Span, detail: impl Into<String>) -> Diagnostic {
    Diagnostic::error("Invalid dynamic block").at(span).detail(detail)
}
