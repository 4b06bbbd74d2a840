//! Bounds on input. They bound the height of every tree, so code may walk one by recursion.

use crate::{Diagnostic, SourceFile, Span};

/// How deep blocks, brackets, conditionals, unary operators and templates may nest.
pub const MAX_NESTING: usize = 500;

/// How many binary operators may lie between the top of an expression and any one operand.
pub const MAX_OPERATOR_CHAIN: usize = 5_000;

/// The size of the largest source file.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

pub(crate) fn check_size(file: &SourceFile) -> Result<(), Diagnostic> {
    if file.text.len() <= MAX_SOURCE_BYTES {
        return Ok(());
    }
    Err(Diagnostic::error("File too large").detail(format!(
        "{} is larger than the limit of {} MiB for a source file.",
        file.name,
        MAX_SOURCE_BYTES >> 20
    )))
}

pub(crate) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::error("Nesting too deep")
        .at(span)
        .detail(format!("Blocks and expressions may nest at most {MAX_NESTING} levels deep."))
}

pub(crate) fn chain_too_long(span: Span) -> Diagnostic {
    Diagnostic::error("Expression too long")
        .at(span)
        .detail(format!("An expression may chain at most {MAX_OPERATOR_CHAIN} operators."))
        .hint("Put the operands in a list and use a function such as sum, alltrue or anytrue.")
}
