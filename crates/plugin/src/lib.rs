//! Runs provider plugins and speaks their protocol.
//!
//! Invariant: no provider process outlives Purlin.
