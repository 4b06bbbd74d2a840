//! The list of commands. Doc comments here are the help text.

mod about;
mod inspect;
mod install;
mod runs;
mod sources;
mod state;
mod workspace;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

pub(crate) use self::about::*;
pub(crate) use self::inspect::*;
pub(crate) use self::install::*;
pub(crate) use self::runs::*;
pub(crate) use self::sources::*;
pub(crate) use self::state::*;
pub(crate) use self::workspace::*;
use super::{DisplayFlags, DriftArgs, HistoryArgs, PlanningFlags, ProjectsArgs, RunFlags};

/// Purlin plans and applies Terraform and OpenTofu configurations.
#[derive(Parser)]
#[command(name = "purlin", disable_help_flag = true, disable_help_subcommand = true)]
pub(crate) struct Cli {
    /// Work in this folder instead of the current one
    #[arg(long, value_name = "DIR")]
    pub chdir: Option<PathBuf>,
    #[command(flatten)]
    pub display: DisplayFlags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Prepare a folder: set up its backend, and install modules and providers
    ///
    /// Safe to run again at any time. It never changes remote objects.
    Init(InitArgs),
    /// Check the configuration, without reading state or remote objects
    Validate(ValidateArgs),
    /// Show what applying the configuration would change
    Plan(PlanArgs),
    /// Make the changes that the configuration, or a saved plan, calls for
    Apply(ApplyArgs),
    /// Destroy every object that the configuration manages
    Destroy(ApplyArgs),
    /// Show or empty the cache that Purlin keeps to start faster
    ///
    /// PURLIN_CACHE_DIR moves the cache, and PURLIN_CACHE=off turns it off.
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Print the lines that turn on tab completion, for a shell's start-up file
    Completions {
        /// bash, zsh or fish
        shell: Shell,
    },
    /// Evaluate expressions against the configuration and the state
    ///
    /// Reads from standard input when that is not a terminal.
    Console(RunFlags),
    /// Show the objects that have changed since the state was written
    ///
    /// It changes nothing. The exit code is 2 if there is drift, 0 if there is none, and 1 after an error.
    Drift(DriftArgs),
    /// Write a root module and a rollout from a forjar configuration
    ///
    /// It runs nothing, and lists whatever it leaves out, by name, file and line.
    Convert(ConvertArgs),
    /// Create, deploy and destroy the environments of a server
    ///
    /// PURLIN_SERVER is the server's address, http://127.0.0.1:4141 by default, and PURLIN_TOKEN holds a token.
    #[command(subcommand)]
    Env(super::EnvCommand),
    /// Rewrite configuration files in the standard style
    Fmt(FmtArgs),
    /// Release a state lock that a run left behind
    ForceUnlock(ForceUnlockArgs),
    /// Install the modules that the configuration calls
    Get(GetArgs),
    /// Draw the dependency graph, or a saved plan's steps, as DOT or Mermaid
    Graph(GraphArgs),
    /// Show who changed what, when, and from which commit and plan
    History(HistoryArgs),
    /// Bring an existing remote object under management
    Import(ImportArgs),
    /// Get a token for a registry's host through the browser, and store it
    Login(HostArgs),
    /// Remove the stored token of a registry's host
    Logout(HostArgs),
    /// Describe the language, for editors
    #[command(subcommand)]
    Metadata(MetadataCommand),
    /// Show the root module's output values
    Output(OutputArgs),
    /// Manage the policies that allow, hold or deny a server's plans
    #[command(subcommand)]
    Policy(super::PolicyCommand),
    /// List the projects of the repository whose root is this folder, with their order and why
    Projects(ProjectsArgs),
    /// Show the providers that the configuration and the state need
    Providers(ProvidersArgs),
    /// Bring the state up to date with the remote objects
    Refresh(PlanningFlags),
    /// Serve environments: their API, their pages and, unless -workers=0, their runs
    Server(super::ServerArgs),
    /// Do the runs of the servers that share a PostgreSQL database
    Worker(super::NodeArgs),
    /// Show the state, a saved plan or the configuration
    Show(ShowArgs),
    /// Inspect and edit the state
    #[command(subcommand)]
    State(StateCommand),
    /// Mark an instance to be replaced by the next apply
    Taint(TaintArgs),
    /// Run the module's test files
    ///
    /// Unless their providers are mocked, tests create real objects, and destroy them at the end of each file.
    Test(TestArgs),
    /// Manage a server's tokens
    #[command(subcommand)]
    Token(super::TokenCommand),
    /// Remove the mark that has an instance replaced
    Untaint(TaintArgs),
    /// Show the versions of Purlin and of the selected providers
    Version(VersionArgs),
    /// Explain a planned change, back to its root causes
    ///
    /// Without a saved plan, it makes one as "plan" does.
    Why(WhyArgs),
    /// Keep several states for one configuration
    #[command(subcommand)]
    Workspace(WorkspaceCommand),
}
