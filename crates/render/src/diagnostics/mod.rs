//! Errors and warnings, for people and for programs.

mod group;
mod json;
mod quote;
mod text;

use purlin_syntax::{Diagnostic, Severity, Sources, Span};

pub(crate) use group::in_order;
pub(crate) use json::JsonWriter;
pub use json::validation_json;

use crate::Style;

/// The source text that diagnostics may quote.
#[derive(Clone, Copy)]
pub struct Quotable<'a> {
    pub sources: &'a Sources,
    /// Where secrets are written. No line that touches one is quoted; `0..u32::MAX` covers a file.
    pub withheld: &'a [Span],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiagnosticOptions {
    /// If there are no errors, give only the headline and the place of each warning.
    pub compact_warnings: bool,
    /// Of the warnings with one headline, show one in full and give the others a line each.
    pub consolidate_warnings: bool,
    pub consolidate_errors: bool,
}

impl Default for DiagnosticOptions {
    fn default() -> Self {
        Self { compact_warnings: false, consolidate_warnings: true, consolidate_errors: false }
    }
}

/// Each diagnostic opens with an empty line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiagnosticText {
    /// For standard output, first.
    pub warnings: String,
    /// For standard error.
    pub errors: String,
}

/// Sorts the diagnostics by place, folds repeats together, and quotes the source of each.
pub fn diagnostics(
    diagnostics: &[Diagnostic],
    quotable: Quotable<'_>,
    options: DiagnosticOptions,
    style: Style,
) -> DiagnosticText {
    let ordered = in_order(diagnostics, quotable.sources);
    let (warnings, errors) =
        ordered.split_at(ordered.partition_point(|d| d.severity == Severity::Warning));
    let is_compact = options.compact_warnings && errors.is_empty() && !warnings.is_empty();
    let warnings = group::group(warnings, options.consolidate_warnings);
    let errors = group::group(errors, options.consolidate_errors);
    DiagnosticText {
        warnings: match is_compact {
            true => text::compact(&warnings, quotable.sources, style),
            false => text::full(&warnings, quotable, style),
        },
        errors: text::full(&errors, quotable, style),
    }
}
