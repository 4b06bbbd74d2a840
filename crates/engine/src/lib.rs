//! Plans changes, and builds and runs the execution graph.
//!
//! Invariant: never parses HCL, prints or speaks a protocol.

mod builtin;
pub mod generate;
pub mod moves;
pub mod object;

pub use builtin::{builtin_provider, builtin_schema};
