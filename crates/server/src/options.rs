//! What the operator sets.

use std::path::PathBuf;
use std::time::Duration;

use purlin_workdir::Environment;

use crate::OidcOptions;

/// For a server and for a worker. Paths are absolute.
pub struct NodeOptions {
    pub env: Environment,
    pub data_dir: PathBuf,
    /// A PostgreSQL URL. Without one, SQLite in the data folder.
    pub database: Option<String>,
    pub secret_key_file: Option<PathBuf>,
    /// How many runs at once.
    pub workers: usize,
    pub lease: Duration,
    pub run_env: Vec<String>,
    pub run_paths: Vec<String>,
    pub run_timeout: Duration,
    pub run_unconfined: bool,
    pub atlantis: purlin_atlantis::Settings,
}

impl NodeOptions {
    pub(crate) fn log_level(&self) -> Option<&str> {
        self.atlantis.process.log_level.or(self.env.get("PURLIN_LOG"))
    }
}

pub struct ServerOptions {
    pub node: NodeOptions,
    pub bind: String,
    pub port: u16,
    pub url: Option<String>,
    pub repo_allowlist: Vec<String>,
    pub policies: Vec<PathBuf>,
    pub session_length: Duration,
    pub oidc: Option<OidcOptions>,
}

/// How long things last. By default it is for ever.
#[derive(Default)]
#[non_exhaustive]
pub struct Lifetimes {
    pub tokens: Option<Duration>,
    pub logs: Option<Duration>,
}
