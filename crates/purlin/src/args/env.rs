//! The commands that talk to a server. Doc comments here are the help text.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, Subcommand};
use purlin_api::Role;

#[derive(Subcommand)]
pub(crate) enum EnvCommand {
    /// Create an environment, without deploying it
    Create(SettingsArgs),
    /// Plan, wait for approval, and apply
    ///
    /// Run again, it rejoins the deploy in flight. The exit code is 0 on success, 1 on failure, 3 if it timed out, and 4 if it timed out waiting for approval.
    Deploy(WaitArgs),
    /// Destroy an environment's objects, if it has -force-destroy
    ///
    /// Run again, it rejoins the destroy in flight. The exit code is 0 on success, 1 on failure, 3 if it timed out, and 4 if it timed out waiting for approval.
    Destroy(WaitArgs),
    /// Approve the plan that is waiting
    Approve(ChoiceArgs),
    /// Cancel the deployment that is running or waiting
    Cancel {
        /// Kill its run at once, which leaves the running operations in doubt
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        choice: ChoiceArgs,
    },
    /// Check whether objects have changed since they were deployed
    Drift {
        #[command(flatten)]
        wait: WaitArgs,
        /// Exit with 2 if there is drift
        #[arg(long)]
        detailed_exitcode: bool,
    },
    /// Print the log of the deployment in flight, or else of the latest
    Logs {
        #[command(flatten)]
        choice: ChoiceArgs,
        /// Go on printing until the deployment is over
        #[arg(long)]
        follow: bool,
    },
    /// Stop every deployment of an environment from starting
    Lock {
        /// What others are told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        subject: Subject,
    },
    /// Remove an environment's lock
    Unlock(Subject),
    /// Change an environment's settings, without deploying it
    ///
    /// What no flag names stays as it is. An empty value, as in -ttl=, clears a setting, and =false turns a switch off.
    Update {
        #[command(flatten)]
        settings: SettingsArgs,
        #[command(flatten)]
        unset: UnsetFlags,
    },
    /// Retire an environment and free its name, without destroying anything
    Archive(Subject),
    /// Show an environment's status, settings and outputs
    Show {
        /// Show the values of sensitive outputs
        #[arg(long)]
        show_sensitive: bool,
        #[command(flatten)]
        subject: Subject,
    },
    /// List the environments
    List {
        /// List the archived ones instead
        #[arg(long)]
        archived: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List an environment's deployments, newest first
    History {
        /// How many to list
        #[arg(long, value_name = "N", default_value = "20")]
        last: NonZeroUsize,
        #[command(flatten)]
        subject: Subject,
    },
    /// Read or replace the state that the server keeps for an environment
    #[command(subcommand)]
    State(EnvStateCommand),
}

#[derive(Subcommand)]
pub(crate) enum EnvStateCommand {
    /// List the state's versions
    List(Subject),
    /// Print the state, with its sensitive values
    Pull {
        /// An earlier version
        #[arg(long, value_name = "N")]
        version: Option<u64>,
        #[command(flatten)]
        subject: Subject,
    },
    /// Store a state file as the newest version
    Push {
        #[command(flatten)]
        subject: Subject,
        /// The state file, or - for standard input
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// viewer, deployer or admin
        #[arg(long, value_name = "ROLE", default_value = "viewer")]
        role: Role,
        #[command(flatten)]
        format: Format,
        /// What the audit log calls it
        name: String,
    },
    /// List the tokens
    List(Format),
    /// Make a token stop working
    Revoke {
        #[command(flatten)]
        format: Format,
        /// The token's name
        name: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Add a policy, or replace the one of this name
    Put {
        #[command(flatten)]
        format: Format,
        /// The policy's name
        name: String,
        /// A Rego file, or - for standard input
        file: PathBuf,
    },
    /// List the policies; with -json, their text too
    List(Format),
    /// Remove a policy
    Rm {
        #[command(flatten)]
        format: Format,
        /// The policy's name
        name: String,
    },
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print one JSON document, and all else on standard error
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct Subject {
    #[command(flatten)]
    pub format: Format,
    /// The environment
    pub name: String,
}

#[derive(Args)]
pub(crate) struct ChoiceArgs {
    /// This deployment, and no other
    #[arg(long, value_name = "ID")]
    pub deployment: Option<String>,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub(crate) struct WaitArgs {
    /// How long to wait; the deployment goes on afterwards
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = super::duration::parse)]
    pub timeout: Duration,
    /// Print the deployment's id, and do not wait
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub(crate) struct SettingsArgs {
    /// The repository: any URL that git takes
    #[arg(long, value_name = "URL")]
    pub repo: Option<String>,
    /// A branch, tag or commit, instead of the default branch
    #[arg(long = "ref", value_name = "REF")]
    pub git_ref: Option<String>,
    /// The root module's folder in the repository
    #[arg(long, value_name = "DIR")]
    pub dir: Option<String>,
    /// The workspace, instead of one with the environment's name
    #[arg(long = "workspace", value_name = "NAME")]
    pub workspace_name: Option<String>,
    /// Set an input variable; can be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub var: Vec<String>,
    /// Set an environment variable of runs; can be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub env: Vec<String>,
    /// Set a secret, as both an input and an environment variable, from standard input; with several, a line each
    #[arg(long, value_name = "NAME")]
    pub secret: Vec<String>,
    /// Destroy it this long after its first deploy, such as 12h or 3d; needs -force-destroy
    #[arg(long, value_name = "DURATION")]
    pub ttl: Option<String>,
    #[command(flatten)]
    pub switches: Switches,
    /// With -deploy-on-push, deploy only if a matching file changed; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub path: Vec<String>,
    /// Deploy on this schedule, in UTC
    #[arg(long, value_name = "CRON")]
    pub deploy_cron: Option<String>,
    /// Destroy on this schedule; needs -force-destroy
    #[arg(long, value_name = "CRON")]
    pub destroy_cron: Option<String>,
    /// Check for drift on this schedule
    #[arg(long, value_name = "CRON")]
    pub drift_cron: Option<String>,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args, Default)]
pub(crate) struct UnsetFlags {
    /// Remove an input variable; can be repeated
    #[arg(long, value_name = "NAME")]
    pub unset_var: Vec<String>,
    /// Remove an environment variable; can be repeated
    #[arg(long, value_name = "NAME")]
    pub unset_env: Vec<String>,
    /// Remove a secret; can be repeated
    #[arg(long, value_name = "NAME")]
    pub unset_secret: Vec<String>,
}

/// Those that were typed, since an update leaves the others as they are.
pub(crate) struct Switches(pub BTreeMap<&'static str, bool>);

const SWITCHES: [(&str, &str); 4] = [
    ("auto-approve", "Apply plans without approval"),
    ("force-destroy", "Consent to its being destroyed"),
    ("adopt", "Consent to taking over a state that already holds objects"),
    ("deploy-on-push", "Deploy after each push to its branch"),
];

impl Args for Switches {
    fn augment_args(command: clap::Command) -> clap::Command {
        let switch = |(name, help)| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
        command.args(SWITCHES.map(switch))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Switches {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_typed = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let typed = SWITCHES.into_iter().filter(|(name, _)| is_typed(name));
        Ok(Self(typed.map(|(name, _)| (name, matches.get_flag(name))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|switches| *self = switches)
    }
}
