//! The engine on its own: the built-in provider, with state and journal in memory.

mod allocations;
mod graph;
mod scale;
mod support;
