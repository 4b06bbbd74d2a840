//! The commands that install providers and modules. Doc comments here are the help text.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use crate::args::{AllFlags, InputFlag, LockFlags, TestFolderFlag, VariableFlags};

#[derive(Args)]
pub(crate) struct InitArgs {
    #[command(flatten)]
    pub projects: AllFlags,
    /// Leave the backend as it is
    #[arg(long, default_value_t = true)]
    pub backend: bool,
    #[arg(long, default_value_t = true, hide = true)]
    pub cloud: bool,
    /// Add to the backend block, from NAME=VALUE or a file; can be repeated
    #[arg(long, value_name = "SETTING")]
    pub backend_config: Vec<String>,
    /// Switch to a changed backend without copying state to it
    #[arg(long)]
    pub reconfigure: bool,
    /// Switch to a changed backend, and offer to copy state to it
    #[arg(long)]
    pub migrate_state: bool,
    /// Like -migrate-state, and copy without asking
    #[arg(long)]
    pub force_copy: bool,
    /// First copy this module into the folder, which must hold no configuration
    #[arg(long, value_name = "SOURCE")]
    pub from_module: Option<String>,
    /// Install no modules
    #[arg(long, default_value_t = true)]
    pub get: bool,
    /// Choose the newest allowed modules and providers, whatever the lock file says
    #[arg(long)]
    pub upgrade: bool,
    /// With "readonly", fail rather than change the lock file
    #[arg(long, value_name = "MODE")]
    pub lockfile: Option<LockFileMode>,
    /// Install providers only from this folder; can be repeated
    #[arg(long, value_name = "DIR")]
    pub plugin_dir: Vec<String>,
    #[command(flatten)]
    pub input: InputFlag,
    #[command(flatten)]
    pub lock: LockFlags,
    #[command(flatten)]
    pub variables: VariableFlags,
    #[command(flatten)]
    pub tests: TestFolderFlag,
    /// Print a stream of JSON events, and ask no questions
    #[arg(long)]
    pub json: bool,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockFileMode {
    Readonly,
}

#[derive(Args)]
pub(crate) struct GetArgs {
    /// Fetch modules again even if they are installed
    #[arg(long)]
    pub update: bool,
    /// Print a stream of JSON events
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub tests: TestFolderFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
}

#[derive(Args)]
pub(crate) struct ProvidersArgs {
    #[command(flatten)]
    pub tests: TestFolderFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    #[command(subcommand)]
    pub command: Option<ProvidersCommand>,
}

#[derive(Subcommand)]
pub(crate) enum ProvidersCommand {
    /// Record checksums for other platforms in the lock file
    ///
    /// Packages come from their registries, whatever provider_installation says. Nothing is installed.
    Lock(LockProvidersArgs),
    /// Copy the required providers into a folder that can serve as a mirror
    Mirror(MirrorProvidersArgs),
    /// Print the schemas of the providers in use
    Schema {
        /// Print JSON; required
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        variables: VariableFlags,
    },
}

#[derive(Args)]
pub(crate) struct LockProvidersArgs {
    #[command(flatten)]
    pub platforms: PlatformFlag,
    /// Take packages from this filesystem mirror
    #[arg(long, value_name = "DIR")]
    pub fs_mirror: Option<PathBuf>,
    /// Take packages from this network mirror
    #[arg(long, value_name = "URL")]
    pub net_mirror: Option<String>,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// Source addresses of the providers to lock, instead of all
    pub providers: Vec<String>,
}

#[derive(Args)]
pub(crate) struct MirrorProvidersArgs {
    #[command(flatten)]
    pub platforms: PlatformFlag,
    #[command(flatten)]
    pub variables: VariableFlags,
    /// The mirror's folder
    pub dir: PathBuf,
}

#[derive(Args)]
pub(crate) struct PlatformFlag {
    /// A platform such as linux_amd64, instead of this one; can be repeated
    #[arg(long = "platform", value_name = "OS_ARCH")]
    pub names: Vec<String>,
}

#[derive(Args)]
pub(crate) struct HostArgs {
    /// A host name, such as registry.example.com
    pub host: String,
}
