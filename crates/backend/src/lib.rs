//! Stores state and saved plans, and makes a run's progress durable.
//!
//! Invariant: whatever [`Session`] has acknowledged survives a crash at any point, and a state that
//! cannot be read is never overwritten.

mod journal;
mod local;
mod plan_file;
mod state;
mod wire;

pub use local::{
    DEFAULT_WORKSPACE, Loaded, LocalBackend, LocalConfig, LocalStates, LockInfo, LockRequest,
    OpenError, PathOverrides, Session, StateStore, is_workspace_name,
};
pub use plan_file::{decode_plan, encode_plan, is_plan_file, read_plan, write_plan};
pub use state::{decode_state, encode_state, state_digest};

use std::path::Path;

use purlin_syntax::Diagnostic;

/// The error for a failed `action`, such as "read the state", on a file.
fn io_error(action: &str, path: &Path, cause: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("Cannot {action}")).detail(format!("{}: {cause}.", path.display()))
}
