//! The evaluator and the built-in functions, tested through source text.

mod blocks;
mod constraints;
mod limits;
mod marks;
mod messages;
mod recorded;
mod references;
mod sharing;
mod world;
