//! Tests against provider processes: the lab provider for protocol 6, and real ones for protocol 5.

mod caches;
mod calls;
mod processes;
mod real;
mod support;
