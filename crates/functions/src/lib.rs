//! The built-in functions, declared by parameter tables.
//!
//! Invariant: reaches files, the clock and randomness only through [`Host`], and no error shows
//! anything of a sensitive or ephemeral argument.

mod base64;
mod builtins;
mod call;
mod charset;
mod context;
mod csv;
mod error;
mod float;
mod function;
mod glob;
mod gzip;
mod host;
mod ip;
mod limits;
mod path;
mod printf;
mod private_key;
mod regex;
mod search;
mod signature;
mod system;
mod time;
mod unicode;
mod yaml;

pub use crate::context::{Context, NoContext};
pub use crate::error::CallError;
pub use crate::function::{Function, all, lookup};
pub use crate::host::{FileKind, Host, NoHost};
pub use crate::signature::{Param, Prepared, Signature};
pub use crate::system::SystemHost;
