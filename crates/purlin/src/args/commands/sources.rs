//! The commands that write configuration files. Doc comments here are the help text.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct FmtArgs {
    /// Change nothing, and exit with 3 if a file needs formatting
    #[arg(long)]
    pub check: bool,
    /// Show the changes
    #[arg(long)]
    pub diff: bool,
    /// Do not name the files that need formatting
    #[arg(long, default_value_t = true)]
    pub list: bool,
    /// Do not rewrite files
    #[arg(long, default_value_t = true)]
    pub write: bool,
    /// Enter subfolders too
    #[arg(long)]
    pub recursive: bool,
    /// Files or folders, or "-" for standard input; by default the current folder
    #[arg(value_name = "TARGET")]
    pub targets: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ConvertArgs {
    /// Write into this folder instead of the current one
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    /// The configuration, such as forjar.yaml
    pub file: PathBuf,
}
