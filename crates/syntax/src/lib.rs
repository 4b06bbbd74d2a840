//! Turns HCL and its JSON form into trees with spans, and defines diagnostics.
//!
//! Invariant: never does I/O.

pub mod ast;
mod body;
mod diagnostic;
mod format;
mod json;
mod lexer;
mod limits;
mod parser;
mod shape;
mod source;

pub use body::{Attribute, Block, Body, Content};
pub use diagnostic::{Diagnostic, DiagnosticParts, Diagnostics, Severity, nearest_name};
pub use format::format;
pub use json::parse_json_file;
pub use lexer::is_identifier;
pub use limits::{MAX_NESTING, MAX_OPERATOR_CHAIN, MAX_SOURCE_BYTES};
pub use parser::{parse_expression, parse_file, parse_template};
pub use shape::{Member, Shape, StaticShape};
pub use source::{FileId, Position, SourceFile, Sources, Span};
