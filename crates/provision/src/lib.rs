//! The built-in provisioners.
//!
//! Invariant: knows nothing of state or plans.
