//! The commands that show a plan, a state or a graph. Doc comments here are the help text.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::args::{AllFlags, PlanningFlags, SensitiveFlag, StateFileFlag, VariableFlags};

#[derive(Args)]
pub(crate) struct ShowArgs {
    /// Show the current state, which is the default
    #[arg(long)]
    pub state: bool,
    /// Show this saved plan
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Show the configuration; needs -json
    #[arg(long)]
    pub config: bool,
    /// Show the one module in this folder, with nothing installed; needs -json
    #[arg(long, value_name = "DIR")]
    pub module: Option<String>,
    /// Print JSON, sensitive values included
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub sensitive: SensitiveFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// A saved plan or a state file
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    #[command(flatten)]
    pub projects: AllFlags,
    /// Print JSON, sensitive values included
    #[arg(long)]
    pub json: bool,
    /// Print one string, number or bool as it is, with no newline
    #[arg(long)]
    pub raw: bool,
    #[command(flatten)]
    pub sensitive: SensitiveFlag,
    #[command(flatten)]
    pub state: StateFileFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// Show only this output
    pub name: Option<String>,
}

#[derive(Args)]
#[command(
    mut_arg("json", |arg| arg.help("Print one JSON document, and ask no questions")),
    mut_arg("is_shown", |arg| arg.hide(true))
)]
pub(crate) struct WhyArgs {
    /// Save the plan that is made, to ask more of it or to apply it; it holds sensitive values
    #[arg(long, value_name = "FILE")]
    pub out: Option<String>,
    #[command(flatten)]
    pub planning: PlanningFlags,
    /// An instance, a resource, a module or output.NAME
    pub address: String,
    /// A plan saved by "plan -out"
    #[arg(value_name = "PLANFILE")]
    pub plan: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct GraphArgs {
    /// Draw the steps that applying this saved plan takes
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// plan, plan-refresh-only, plan-destroy or apply
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<GraphKind>,
    /// dot or mermaid
    #[arg(long, value_name = "FORMAT", default_value = "dot")]
    pub format: GraphFormat,
    // These change nothing: a cycle is an error that shows its own chain.
    #[arg(long, hide = true)]
    draw_cycles: bool,
    #[arg(long, hide = true)]
    module_depth: Option<i64>,
    #[arg(long, hide = true)]
    verbose: bool,
    #[command(flatten)]
    pub variables: VariableFlags,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GraphKind {
    Plan,
    PlanRefreshOnly,
    PlanDestroy,
    Apply,
}

#[derive(ValueEnum, Clone, Copy)]
pub(crate) enum GraphFormat {
    Dot,
    Mermaid,
}
