//! The commands that check, plan and apply. Doc comments here are the help text.

use std::path::PathBuf;

use clap::Args;

use crate::args::{
    AllFlags, ParallelismFlag, PlanningFlags, PreviewFlags, TestFolderFlag, VariableFlags,
};

#[derive(Args)]
pub(crate) struct ValidateArgs {
    #[command(flatten)]
    pub projects: AllFlags,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Do not check test files
    #[arg(long)]
    pub no_tests: bool,
    #[command(flatten)]
    pub tests: TestFolderFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// The root module's folder
    pub dir: Option<String>,
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub preview: PreviewFlags,
    /// Save the plan, for "apply FILE"; it holds sensitive values
    #[arg(long, value_name = "FILE")]
    pub out: Option<String>,
    /// Exit with 0 for no changes, 1 for an error and 2 for changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Write configuration for imported objects that have none to this new file
    #[arg(long, value_name = "FILE")]
    pub generate_config_out: Option<String>,
    #[command(flatten)]
    pub planning: PlanningFlags,
}

#[derive(Args)]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    pub preview: PreviewFlags,
    /// Do not ask for approval
    #[arg(long)]
    pub auto_approve: bool,
    #[command(flatten)]
    pub planning: PlanningFlags,
    /// A plan saved by "plan -out", to apply without asking
    pub plan: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct TestArgs {
    /// Run only this test file; can be repeated
    #[arg(long, value_name = "FILE")]
    pub filter: Vec<String>,
    #[command(flatten)]
    pub tests: TestFolderFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// Show each run's plan or state
    #[arg(long)]
    pub verbose: bool,
    /// Print a stream of JSON events
    #[arg(long)]
    pub json: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit_xml: Option<PathBuf>,
    #[command(flatten)]
    pub parallelism: ParallelismFlag,
}
