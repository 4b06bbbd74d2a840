//! The commands that read and edit a state. Doc comments here are the help text.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::args::{
    EditFlags, LockFlags, RunFlags, SensitiveFlag, StateFileFlag, StateFlags, VariableFlags,
};

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// List the resource instances in the state
    #[command(alias = "ls")]
    List {
        /// List only instances whose "id" attribute is this
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        state: StateFileFlag,
        #[command(flatten)]
        variables: VariableFlags,
        /// List only what is at or inside these addresses
        #[arg(value_name = "ADDRESS")]
        addresses: Vec<String>,
    },
    /// Show one instance's attributes
    Show {
        #[command(flatten)]
        sensitive: SensitiveFlag,
        #[command(flatten)]
        state: StateFileFlag,
        #[command(flatten)]
        variables: VariableFlags,
        /// The instance to show
        address: String,
    },
    /// Give a module, resource or instance another address, or move it to another state file
    #[command(alias = "move")]
    Mv(MoveArgs),
    /// Forget instances, without destroying their objects
    #[command(alias = "remove")]
    Rm {
        /// Only say what would be forgotten
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        edit: EditFlags,
        /// Modules, resources or instances
        #[arg(value_name = "ADDRESS", required = true)]
        addresses: Vec<String>,
    },
    /// Print the state
    Pull {
        #[command(flatten)]
        variables: VariableFlags,
    },
    /// Replace the state with a file's
    Push {
        /// Write even over a newer or unrelated state
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        lock: LockFlags,
        #[command(flatten)]
        variables: VariableFlags,
        /// A state file, or "-" for standard input
        file: PathBuf,
    },
    /// Hand one provider's resources to another
    ReplaceProvider {
        /// Do not ask for approval
        #[arg(long)]
        auto_approve: bool,
        #[command(flatten)]
        edit: EditFlags,
        /// The source address in the state
        from: String,
        /// The source address to put in its place
        to: String,
    },
}

#[derive(Args)]
pub(crate) struct MoveArgs {
    /// Only say what would move
    #[arg(long)]
    pub dry_run: bool,
    /// Move into this state file
    #[arg(long, value_name = "FILE")]
    pub state_out: Option<String>,
    /// Keep the previous content of -state-out here
    #[arg(long, value_name = "FILE")]
    pub backup_out: Option<String>,
    #[command(flatten)]
    pub edit: EditFlags,
    /// The present address
    pub source: String,
    /// The new address
    pub destination: String,
}

#[derive(Args)]
pub(crate) struct ImportArgs {
    /// Read the configuration from this folder
    #[arg(long, value_name = "DIR")]
    pub config: Option<String>,
    #[command(flatten)]
    pub run: RunFlags,
    /// The instance that is to manage the object
    pub address: String,
    /// The object's ID, in the form that its provider documents
    #[arg(allow_hyphen_values = true)]
    pub id: String,
}

#[derive(Args)]
pub(crate) struct TaintArgs {
    /// Succeed even if the instance does not exist
    #[arg(long)]
    pub allow_missing: bool,
    #[command(flatten)]
    pub state: StateFlags,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// A managed resource's instance
    pub address: String,
}

#[derive(Args)]
pub(crate) struct ForceUnlockArgs {
    /// Do not ask before ending a remote lock
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// The ID that the error about the held lock gave
    pub lock_id: String,
}
