//! Evaluates expressions and decodes blocks against schemas.
//!
//! Invariant: knows what a name means only by asking its scope.

mod access;
mod block;
mod call;
mod conditional;
mod console;
mod constraint;
mod deferred;
mod env;
mod evaluator;
mod explain;
mod limits;
mod loops;
mod operators;
mod render;
mod scope;
mod sharing;
mod source;
mod splat;
mod template;
mod walk;

pub use access::{attribute, index};
pub use block::{BlockExpr, Written, WrittenBlock};
pub use console::console_text;
pub use constraint::TypeConstraint;
pub use evaluator::{evaluate, evaluate_constant};
pub use explain::explain;
pub use limits::check_storable;
pub use scope::{Functions, Scope};
pub use source::{SourceWriter, attributes_to_source, to_source};
pub use walk::{Use, calls, invariant_parts, uses};
