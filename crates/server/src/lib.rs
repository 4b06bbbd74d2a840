//! `purlin server` and `purlin worker`: environments, pull requests, the API and the pages.
//!
//! Invariant: no user's code runs in this process, and what was answered with success is stored.

mod access;
mod clock;
mod connections;
mod db;
mod error;
mod http;
mod lifecycle;
mod logging;
mod loss;
mod metrics;
mod notify;
mod options;
mod pages;
mod policy;
mod process;
mod pulls;
mod queue;
mod repository;
mod retention;
mod storage;
mod store;
mod tls;
mod worker;

pub use access::{Grant, OidcOptions};
pub use options::{Lifetimes, NodeOptions, ServerOptions};
pub use process::{serve, serve_with, work};

/// What every request works with. Clones share everything.
#[derive(Clone)]
pub(crate) struct App {
    pub db: db::Db,
    /// Where users reach it, without a final slash.
    pub url: std::sync::Arc<str>,
    pub access: std::sync::Arc<access::Access>,
    pub allowlist: Option<repository::Allowlist>,
    pub push_secret: Option<purlin_api::Secret>,
    pub pulls: std::sync::Arc<pulls::Hub>,
    pub metrics: metrics::Metrics,
    /// Ends requests that wait.
    pub closing: tokio_util::sync::CancellationToken,
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("every supported system has a source of randomness");
    bytes
}
