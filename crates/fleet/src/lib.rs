//! The built-in `machine` provider: files, packages, services and more on Linux hosts.
//!
//! Invariant: users' text reaches a host only as quoted words on a shell's standard input, and a
//! host that does not answer is never taken for one that lacks an object.

mod arguments;
mod data;
mod failure;
mod files;
mod fleet;
mod host;
mod object;
mod provider;
mod resources;
mod rivals;
mod roster;
mod schema;

pub use fleet::{Fleet, Settings};
pub use rivals::rivals;

/// 32 hexadecimal digits that nobody can guess.
fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
