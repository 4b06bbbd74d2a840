//! What holds for any input to each parser. `scripts/fuzz` searches for inputs that break it.
//!
//! Invariant: a check panics only at a fault, and touches nothing outside its process.

mod address;
mod comment;
mod evaluation;
mod hcl;
mod journal;
mod json;
mod msgpack;
mod plan;
#[path = "../../crates/syntax/tests/it/print.rs"]
mod print;
mod samples;
pub mod search;
mod state;
mod template;

/// One parser's check, and the inputs that a search starts from.
pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    samples: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, samples: $name::samples }),*]
    };
}

pub const TARGETS: &[Target] =
    targets![hcl, json, template, address, msgpack, state, journal, plan, comment];

impl Target {
    /// Samples from the project's fixtures and examples, and the inputs that once showed a fault.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let mut seeds = (self.samples)();
        seeds.extend(samples::files(&format!("fuzz/findings/{}", self.name), ""));
        seeds.sort();
        seeds.dedup();
        seeds
    }
}
