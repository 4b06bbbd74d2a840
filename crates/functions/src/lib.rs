//! The built-in functions, declared by parameter tables.
//!
//! Invariant: reaches files, the clock and randomness only through [`Host`], and no error shows
//! anything of a sensitive or ephemeral argument.

mod builtins;
mod call;
mod context;
mod error;
mod function;
mod host;
mod limits;
mod signature;
mod system;
mod unicode;

pub use crate::context::{Context, NoContext};
pub use crate::error::CallError;
pub use crate::function::{Function, all, lookup};
pub use crate::host::{FileKind, Host, NoHost};
pub use crate::signature::{Param, Prepared, Signature};
pub use crate::system::SystemHost;
