//! Shows plans, progress and diagnostics to people and to programs.
//!
//! Invariant: text for people never holds a sensitive value.
