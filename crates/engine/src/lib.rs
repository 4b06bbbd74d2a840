//! Plans changes, and builds and runs the execution graph.
//!
//! Invariant: never parses HCL, prints or speaks a protocol.
//!
//! Every operation needs a multi-threaded Tokio runtime.

mod apply;
mod assertions;
mod builtin;
mod context;
mod data;
mod diff;
mod ephemeral;
mod existing;
mod focus;
mod generate;
mod import;
mod inspect;
mod machines;
mod marks;
mod moves;
mod object;
mod plan;
mod postponed;
mod progress;
mod providers;
mod session;
mod site;
mod stored;
mod strays;
mod unconfigured;
mod validate;

pub use apply::{ApplyOutcome, apply};
pub use assertions::{apply_and_inspect, inspect_plan, inspect_state};
pub use builtin::{builtin_provider, builtin_schema};
pub use context::{Context, Inputs, schemas};
pub use import::import;
pub use inspect::{Inspector, dependency_graph, inspect};
pub use moves::removed_block;
pub use object::{empty_object, null_write_only};
pub use plan::{Ordering, PlanOptions, plan};
pub use purlin_eval::is_unmet_condition;
pub use stored::stored_value;
pub use validate::validate;
