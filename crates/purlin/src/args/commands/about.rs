//! The commands about Purlin itself. Doc comments here are the help text.

use clap::{Args, Subcommand, ValueEnum};

#[derive(Args)]
pub(crate) struct VersionArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[arg(long, hide = true)]
    pub version: bool,
}

#[derive(Subcommand)]
pub(crate) enum MetadataCommand {
    /// Print the signatures of the built-in functions
    Functions {
        /// Print JSON; required
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum CacheCommand {
    /// Show what the cache holds
    Show,
    /// Print the cache's folder
    Path,
    /// Delete everything in the cache
    Clear,
}

#[derive(ValueEnum, Clone, Copy)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}
