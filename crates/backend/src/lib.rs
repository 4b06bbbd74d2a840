//! Stores state and saved plans, and makes a run's progress durable.
//!
//! Invariant: whatever [`Session`] has acknowledged survives a crash at any point, and a state that
//! cannot be read is never overwritten.

mod backend;
mod cipher;
mod config;
mod custodian;
mod durable;
mod history;
mod journal;
mod local;
mod lock;
mod plan_file;
mod remote;
mod session;
mod settings;
mod state;
mod store;
mod stores;
mod surroundings;
mod wire;

pub use backend::{Backend, DEFAULT_WORKSPACE, check_workspace_name};
pub use cipher::{Cipher, Opened, Plain};
pub use config::{BackendConfig, StateId};
pub use custodian::Custodian;
pub use history::StoredHistory;
pub use journal::rewrite_journal;
pub use local::{LocalFiles, PathOverrides};
pub use lock::{LockInfo, LockRequest, OpenError};
pub use plan_file::{
    PREVIEW_SIGNATURE, decode_plan, encode_plan, is_plan_file, read_plan, write_plan,
};
pub use session::{Session, abandon_remote_states};
pub use state::{decode_state, encode_state, state_digest};
pub use store::{JOURNAL_DIR, Loaded, StateStore};
pub use surroundings::Surroundings;

use std::path::Path;

use purlin_syntax::Diagnostic;

/// The error for a failed `action`, such as "read the state", on a file.
fn io_error(action: &str, path: &Path, cause: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("Cannot {action}")).detail(format!("{}: {cause}.", path.display()))
}
