//! Turns configuration into desired resource instances and the edges between them.
//!
//! Invariant: never reads state or starts a provider.
