//! `purlin server` and `purlin worker`, as real processes on a real database.

mod access;
mod as_code;
mod cli;
mod edges;
mod faults;
mod harness;
mod hooks;
mod oidc;
mod operations;
mod pages;
mod policies;
mod pulls;
mod runs;
mod saved_files;
mod secrets;
mod suite;
mod upgrades;

pub(crate) use harness::*;
