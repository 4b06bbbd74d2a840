//! Finds credentials for AWS, Google Cloud and Azure, and signs requests with them.
//!
//! Invariant: folder and environment come from a [`Host`], nothing is read or asked before the first
//! request, and no error holds a secret.

pub mod aws;
pub mod azure;
mod cached;
mod clock;
mod error;
pub mod google;
mod host;
mod jwt;
mod oauth;
mod wire;

pub use error::{Error, Result};
pub use host::Host;
