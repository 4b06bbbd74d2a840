//! Turns HCL and its JSON form into trees with spans, and defines diagnostics.
//!
//! Invariant: never does I/O.

pub mod ast;
mod diagnostic;
mod source;

pub use diagnostic::{Diagnostic, DiagnosticParts, Diagnostics, Severity, nearest_name};
pub use source::{FileId, Position, SourceFile, Sources, Span};
