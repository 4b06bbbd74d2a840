//! The flags of `server` and `worker`. Doc comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use purlin_server::Grant;

use super::atlantis::AtlantisFlags;
use super::duration;

#[derive(Args)]
pub(crate) struct ServerArgs {
    /// The address to listen on: by default 127.0.0.1, or 0.0.0.0 if a forge is set
    #[arg(long, value_name = "ADDRESS")]
    pub bind: Option<String>,
    /// The port to listen on: by default 4141, and 0 takes a free one
    #[arg(long, value_name = "PORT")]
    pub port: Option<u16>,
    /// Where users reach the server, such as https://purlin.example
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    /// The repositories that may be deployed, such as 'forge.example/team/*', with commas between them
    #[arg(long, value_name = "PATTERNS")]
    pub repo_allowlist: Vec<String>,
    /// Store this Rego policy at start-up; can be repeated
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// How long a browser stays signed in
    #[arg(long, value_name = "DURATION", default_value = "12h", value_parser = duration::parse)]
    pub session_length: Duration,
    /// Revoke each token but admin this long after it was made, such as 2160h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub token_lifetime: Option<Duration>,
    /// Remove a run's log and readable plan this long after it ended, such as 2160h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub keep_logs: Option<Duration>,
    /// Let people sign in through this OpenID provider
    #[arg(long, value_name = "URL", requires_all = ["oidc_client_id", "oidc_role"])]
    pub oidc_issuer: Option<String>,
    /// The server's ID at the provider; its secret is PURLIN_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    pub oidc_client_id: Option<String>,
    /// Give a role, as ROLE=email:ADDRESS, ROLE=domain:DOMAIN or ROLE=group:NAME; can be repeated
    #[arg(long, value_name = "RULE", requires = "oidc_issuer")]
    pub oidc_role: Vec<Grant>,
    /// The claim that lists someone's groups
    #[arg(long, value_name = "NAME", default_value = "groups", requires = "oidc_issuer")]
    pub oidc_groups_claim: String,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Args)]
pub(crate) struct NodeArgs {
    /// The folder for checkouts and, without -database, the database and its key
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A postgres:// URL; give one with a password as PURLIN_DATABASE instead
    #[arg(long, value_name = "URL")]
    pub database: Option<String>,
    /// The file with the key that encrypts the database, in place of PURLIN_SECRET_KEY
    #[arg(long, value_name = "FILE")]
    pub secret_key_file: Option<PathBuf>,
    /// How many runs this process does at once
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub workers: u16,
    /// How long a worker may be silent before its runs are taken from it
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    pub lease: Duration,
    /// Give runs this variable, as NAME or NAME=VALUE; can be repeated
    #[arg(long, value_name = "NAME")]
    pub run_env: Vec<String>,
    /// Let runs use this file or folder, or with PATH:ro only read it; can be repeated
    #[arg(long, value_name = "PATH")]
    pub run_path: Vec<String>,
    /// The time limit of each plan and each apply
    #[arg(long, value_name = "DURATION", default_value = "2h", value_parser = duration::parse)]
    pub run_timeout: Duration,
    /// Run even on a system where runs cannot be kept from the server's files
    #[arg(long)]
    pub run_unconfined: bool,
    /// How often to look for pull requests' lost events; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    pub pull_poll: Duration,
    /// Apply a pull request when it is merged
    #[arg(long)]
    pub apply_after_merge: bool,
    /// Give each pull request a copy of this environment; can be repeated
    #[arg(long, value_name = "NAME")]
    pub pull_environment: Vec<String>,
    #[command(flatten)]
    pub atlantis: AtlantisFlags,
}
