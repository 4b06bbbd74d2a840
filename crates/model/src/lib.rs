//! Addresses, schemas, state, plans and events, and the traits that providers and backends implement.
//!
//! Invariant: never does I/O.
