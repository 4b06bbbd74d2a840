//! Stores state, its lock, the journal and saved plans.
//!
//! Invariant: never overwrites what it could not read.
