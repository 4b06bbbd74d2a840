//! What Atlantis's users write and read: its files, flags, comment commands and status names, and
//! the comment that answers them.
//!
//! Invariant: reads files and nothing else: no network, no process, no clock. What it does not
//! support, it refuses or warns of by name.

mod command;
mod comment;
mod config;
mod paths;
mod repo_file;
mod repos;
mod requirements;
mod select;
mod settings;
mod status;
mod summary;
mod text;
mod tree;
mod variables;
mod workflow;
mod workflow_file;
mod yaml;

pub use command::{Command, MergeMethod, Target, TeamAllowlist, Verb};
pub use comment::{CommandRules, Parsed};
pub use config::{ProjectConfig, RepoConfig};
pub use paths::{
    FilePatterns, inside, invalid_pattern, is_configuration, makes_a_project, path_glob,
};
pub use repo_file::{DiscoveryMode, Entry, LockMode, RepoFile};
pub use repos::{RepoRules, ServerConfig};
pub use requirements::{Requirement, Review, Standing};
pub use select::{Selected, Why};
pub use settings::{
    CheckoutStrategy, FLAGS, Flag, GitHub, GitHubAuth, GitLab, Gitea, Inputs, Planning, Process,
    Settings, TlsFiles,
};
pub use status::{
    HookTime, combined_status, hook_status, progress_description, project_status, status_id_in,
};
pub use summary::{ProjectState, ProjectSummary, Summary};
pub use text::{code, prose, reply};
pub use tree::{DEFAULT_WORKSPACE, Ignored, Tree, default_name, duplicate_project};
pub use variables::{PullFacts, expand};
pub use workflow::{Action, EnvValue, Hook, OutputRule, Script, Step, Workflow, shown_output};
