//! The flags of `history` and `drift`. Doc comments here are the help text.

use std::num::NonZeroUsize;

use clap::Args;

use super::flags::{
    InputFlag, LockFlags, ParallelismFlag, SensitiveFlag, StateFileFlag, VariableFlags,
};
use super::projects::AllFlags;

#[derive(Args)]
pub(crate) struct HistoryArgs {
    /// Check that no entry has been edited or removed, and exit with 1 if one has
    #[arg(long)]
    pub verify: bool,
    /// With -verify, also check that the history holds the entry with this hash
    #[arg(long, value_name = "HASH")]
    pub anchor: Option<String>,
    /// Show only this many of the latest entries
    #[arg(long, value_name = "N")]
    pub last: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub state: StateFileFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// Show only the changes to this instance, resource, module or output.NAME
    pub address: Option<String>,
}

#[derive(Args)]
pub(crate) struct DriftArgs {
    #[command(flatten)]
    pub projects: AllFlags,
    /// Check only this and what it depends on; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    pub target: Vec<String>,
    /// Leave out this and what depends on it; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    pub exclude: Vec<String>,
    #[command(flatten)]
    pub variables: VariableFlags,
    #[command(flatten)]
    pub input: InputFlag,
    #[command(flatten)]
    pub parallelism: ParallelismFlag,
    #[command(flatten)]
    pub lock: LockFlags,
    #[command(flatten)]
    pub state: StateFileFlag,
    /// Print one JSON document, and ask no questions
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub sensitive: SensitiveFlag,
    /// Drift always gives exit code 2
    #[arg(long, hide = true)]
    pub detailed_exitcode: bool,
}
