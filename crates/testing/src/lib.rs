//! Runs test files: their run blocks, assertions, mocks and cleanup.
//!
//! Invariant: whatever a run created is destroyed or else reported, however the run ends. The
//! state of the module under test is never read or written.

mod cleanup;
mod expected;
mod journal;
mod mock;
mod report;
mod run;
mod suite;
mod variables;
pub mod view;

pub use report::*;
pub use suite::Suite;
