//! Types and values: unknowns, marks, conversion, JSON and msgpack.
//!
//! Invariant: knows nothing of resources.
