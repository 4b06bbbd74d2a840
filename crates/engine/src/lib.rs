//! Plans changes, and builds and runs the execution graph.
//!
//! Invariant: never parses HCL, prints or speaks a protocol.

pub mod object;
