//! Evaluates expressions and decodes blocks against schemas.
//!
//! Invariant: knows what a name means only by asking its scope.
