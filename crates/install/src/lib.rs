//! Installs providers and modules, and keeps the dependency lock file.
//!
//! Invariant: never starts a provider.
