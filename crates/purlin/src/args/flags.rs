//! Flags that several commands share. Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, ValueEnum};
use purlin_workdir::{Backup, Locking, StateOptions, VarArgument};

#[derive(Args, Clone, Default)]
pub(crate) struct DisplayFlags {
    /// Print without colour, as NO_COLOR also asks
    #[arg(long, global = true)]
    pub no_color: bool,
    /// Show only the headlines of warnings, unless there are errors too
    #[arg(long, global = true)]
    pub compact_warnings: bool,
    /// Show every warning, even those that repeat a headline
    #[arg(long, global = true, default_value_t = true)]
    pub consolidate_warnings: bool,
    /// Show errors that repeat a headline only once
    #[arg(long, global = true)]
    pub consolidate_errors: bool,
    /// Leave out progress lines
    #[arg(long, global = true)]
    pub concise: bool,
    /// Which modules' deprecation warnings to show: module:all, module:local or module:none
    #[arg(long, global = true, value_name = "SCOPE", default_value = "module:all")]
    pub deprecation: Deprecation,
    /// Matters only to the remote backend
    #[arg(long, global = true, hide = true)]
    pub ignore_remote_version: bool,
}

#[derive(ValueEnum, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Deprecation {
    #[default]
    #[value(name = "module:all")]
    All,
    #[value(name = "module:local")]
    Local,
    #[value(name = "module:none")]
    None,
}

/// `-var` and `-var-file` in the order typed, which decides precedence.
#[derive(Clone, Default)]
pub(crate) struct VariableFlags(pub Vec<VarArgument>);

impl Args for VariableFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::Append);
        command
            .arg(
                flag("var").value_name("NAME=VALUE").help("Set an input variable; can be repeated"),
            )
            .arg(
                flag("var-file")
                    .value_name("FILE")
                    .help("Set input variables from a file; can be repeated"),
            )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for VariableFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |name| {
            let values = matches.get_many::<String>(name).into_iter().flatten().cloned();
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let mut given: Vec<_> = placed("var")
            .map(|(place, text)| (place, VarArgument::Assignment(text)))
            .chain(placed("var-file").map(|(place, path)| (place, VarArgument::File(path))))
            .collect();
        given.sort_by_key(|(place, _)| *place);
        Ok(Self(given.into_iter().map(|(_, arg)| arg).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[derive(Args, Clone)]
pub(crate) struct LockFlags {
    /// Do not lock the state; unsafe if others may run at the same time
    #[arg(long, default_value_t = true)]
    lock: bool,
    /// How long to wait for a lock that is held, such as 30s
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = super::duration::parse)]
    lock_timeout: Duration,
}

impl LockFlags {
    pub(crate) fn locking(&self) -> Locking {
        if self.lock { Locking::Wait(self.lock_timeout) } else { Locking::Off }
    }
}

#[derive(Args, Clone, Default)]
pub(crate) struct StateFileFlag {
    /// Use this state file instead of the workspace's (local backend only)
    #[arg(long, value_name = "FILE")]
    state: Option<String>,
}

impl StateFileFlag {
    pub(crate) fn options(&self) -> StateOptions {
        StateOptions { path: path(&self.state), ..StateOptions::default() }
    }
}

// For commands that write state.
#[derive(Args, Clone)]
pub(crate) struct StateFlags {
    #[command(flatten)]
    lock: LockFlags,
    #[command(flatten)]
    file: StateFileFlag,
    /// Write the new state here, and leave the one that was read (local backend only)
    #[arg(long, value_name = "FILE")]
    state_out: Option<String>,
    /// Keep the previous state here; "-" keeps none (local backend only)
    #[arg(long, value_name = "FILE")]
    backup: Option<String>,
}

impl StateFlags {
    pub(crate) fn options(&self) -> StateOptions {
        let backup = match self.backup.as_deref() {
            Some("-") => Backup::None,
            _ => path(&self.backup).map_or(Backup::Beside, Backup::At),
        };
        StateOptions {
            out_path: path(&self.state_out),
            backup,
            locking: self.lock.locking(),
            ..self.file.options()
        }
    }
}

// For the `state` commands that edit, which always keep a backup.
#[derive(Args, Clone)]
pub(crate) struct EditFlags {
    #[command(flatten)]
    pub lock: LockFlags,
    #[command(flatten)]
    file: StateFileFlag,
    /// Keep the previous state here, instead of in a dated file (local backend only)
    #[arg(long, value_name = "FILE")]
    backup: Option<String>,
    #[command(flatten)]
    pub variables: VariableFlags,
}

impl EditFlags {
    pub(crate) fn options(&self) -> StateOptions {
        StateOptions {
            backup: forced_backup(&self.backup),
            locking: self.lock.locking(),
            path_beats_backend: true,
            ..self.file.options()
        }
    }
}

pub(crate) fn forced_backup(flag: &Option<String>) -> Backup {
    path(flag).filter(|path| path.as_os_str() != "-").map_or(Backup::Dated, Backup::At)
}

/// An empty value, as from an unset shell variable, counts as no flag.
pub(crate) fn path(flag: &Option<String>) -> Option<PathBuf> {
    flag.as_deref().filter(|text| !text.is_empty()).map(PathBuf::from)
}

// For commands that evaluate the configuration with providers.
#[derive(Args, Clone)]
pub(crate) struct RunFlags {
    #[command(flatten)]
    pub variables: VariableFlags,
    #[command(flatten)]
    pub input: InputFlag,
    #[command(flatten)]
    pub parallelism: ParallelismFlag,
    #[command(flatten)]
    pub state: StateFlags,
}

impl RunFlags {
    pub(crate) const DEFAULT_PARALLELISM: NonZeroUsize =
        NonZeroUsize::new(10).expect("it is not zero");
}

#[derive(Args, Clone, Copy)]
pub(crate) struct InputFlag {
    /// Never ask questions; fail instead
    #[arg(long = "input", default_value_t = true)]
    pub is_allowed: bool,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct ParallelismFlag {
    /// How many provider calls may run at once
    #[arg(long = "parallelism", value_name = "N", default_value_t = RunFlags::DEFAULT_PARALLELISM)]
    pub limit: NonZeroUsize,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct SensitiveFlag {
    /// Show sensitive values
    #[arg(long = "show-sensitive")]
    pub is_shown: bool,
}

#[derive(Args, Clone)]
pub(crate) struct PlanningFlags {
    /// Plan to destroy every object
    #[arg(long)]
    pub destroy: bool,
    /// Plan only to bring the state up to date with the remote objects
    #[arg(long)]
    pub refresh_only: bool,
    /// Trust the state instead of reading each remote object
    #[arg(long, default_value_t = true)]
    pub refresh: bool,
    /// Replace this instance even if it has not changed; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    pub replace: Vec<String>,
    /// Limit the plan to this and what it depends on; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    pub target: Vec<String>,
    /// Like -target, for each address in a file
    #[arg(long, value_name = "FILE")]
    pub target_file: Vec<PathBuf>,
    /// Leave out this and what depends on it; can be repeated
    #[arg(long, value_name = "ADDRESS")]
    pub exclude: Vec<String>,
    /// Like -exclude, for each address in a file
    #[arg(long, value_name = "FILE")]
    pub exclude_file: Vec<PathBuf>,
    /// What an operation waits for: the "instance" that it refers to, or that instance's whole "block"
    #[arg(long, value_name = "UNIT", default_value = "instance")]
    pub ordering: OrderingFlag,
    /// Leave what cannot be planned yet for later rounds, instead of failing
    #[arg(long)]
    pub allow_deferral: bool,
    /// Let single instances, not whole blocks, decide what -target and -exclude take in and which reads wait
    #[arg(long)]
    pub precise: bool,
    /// Write a timeline of the run to this file, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<String>,
    #[command(flatten)]
    pub run: RunFlags,
    /// Print a stream of JSON events, and ask no questions
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub sensitive: SensitiveFlag,
}

#[derive(ValueEnum, Clone, Copy)]
pub(crate) enum OrderingFlag {
    Instance,
    Block,
}

#[derive(Args, Clone)]
pub(crate) struct TestFolderFlag {
    /// The folder that holds test files
    #[arg(long, value_name = "DIR", default_value = "tests")]
    pub test_directory: String,
}
