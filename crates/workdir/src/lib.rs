//! Wires the other crates into the commands of one root module.
//!
//! Invariant: never prints, and never reads the process's folder or environment.
