//! The subcommands of `workspace`. Doc comments here are the help text.

use clap::Subcommand;

use crate::args::{LockFlags, VariableFlags};

#[derive(Subcommand)]
pub(crate) enum WorkspaceCommand {
    /// List the workspaces
    List {
        #[command(flatten)]
        variables: VariableFlags,
    },
    /// Print the current workspace's name
    Show {
        #[command(flatten)]
        variables: VariableFlags,
    },
    /// Create a workspace, and switch to it
    New {
        /// Start from a copy of this state file
        #[arg(long, value_name = "FILE")]
        state: Option<String>,
        #[command(flatten)]
        lock: LockFlags,
        #[command(flatten)]
        variables: VariableFlags,
        /// The new workspace
        name: String,
    },
    /// Switch to a workspace
    Select {
        /// Create the workspace if it does not exist
        #[arg(long)]
        or_create: bool,
        #[command(flatten)]
        variables: VariableFlags,
        /// The workspace to switch to
        workspace: String,
    },
    /// Delete a workspace and its state
    Delete {
        /// Delete it even if it manages objects, which then go on existing unmanaged
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        lock: LockFlags,
        #[command(flatten)]
        variables: VariableFlags,
        /// The workspace to delete
        workspace: String,
    },
}
