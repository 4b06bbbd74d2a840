//! The `local` backend: one state file for each workspace.

mod committer;
mod keeper;
mod lock;
mod os;
mod recovery;
mod remote_state;
mod session;
mod state_file;
mod store;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use lock::{LockInfo, LockRequest};
pub(crate) use os::sync_parent;
use purlin_syntax::Diagnostic;
use purlin_value::{Type, Value, convert};
pub use remote_state::LocalStates;
pub use session::Session;
pub use store::{Loaded, OpenError, StateStore};

use crate::io_error;

pub const DEFAULT_WORKSPACE: &str = "default";
const STATE_NAME: &str = "terraform.tfstate";

/// The local backend of one root module.
#[derive(Clone, Debug)]
pub struct LocalBackend {
    /// The root module's folder, against which all other paths resolve.
    pub root: PathBuf,
    /// Where journals go: `.purlin`. It is made when the first is written.
    pub journal_dir: PathBuf,
    pub config: LocalConfig,
    pub overrides: PathOverrides,
}

/// The arguments of a `backend "local"` block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalConfig {
    /// The state file of the default workspace.
    pub path: Option<PathBuf>,
    /// The folder of the other workspaces.
    pub workspace_dir: Option<PathBuf>,
}

/// The `-state`, `-state-out` and `-backup` flags, which apply to any workspace.
#[derive(Clone, Debug, Default)]
pub struct PathOverrides {
    pub state: Option<PathBuf>,
    pub state_out: Option<PathBuf>,
    /// `-` turns the backup off.
    pub backup: Option<PathBuf>,
}

impl LocalBackend {
    /// A backend with the usual paths.
    pub fn new(root: impl Into<PathBuf>, config: LocalConfig) -> Self {
        let (journal_dir, overrides) = (".purlin".into(), PathOverrides::default());
        Self { root: root.into(), journal_dir, config, overrides }
    }

    /// Where a workspace's state is, whether or not it exists. Touches no file.
    pub fn store(&self, workspace: &str) -> Result<StateStore, Diagnostic> {
        let configured = match workspace {
            DEFAULT_WORKSPACE => self.config.path.clone().unwrap_or_else(|| STATE_NAME.into()),
            _ => self.workspace_path(workspace)?.join(STATE_NAME),
        };
        let read_path = self.overrides.state.clone().unwrap_or(configured);
        let write_path = self.overrides.state_out.clone().unwrap_or_else(|| read_path.clone());
        let backup_path = match &self.overrides.backup {
            Some(path) => (path != Path::new("-")).then(|| path.clone()),
            None => Some(write_path.with_added_extension("backup")),
        };
        let (root, journal_dir) = (self.root.clone(), self.journal_dir.clone());
        Ok(StateStore { root, journal_dir, read_path, write_path, backup_path })
    }

    /// The default workspace, and then the others by name.
    pub fn workspaces(&self) -> Result<Vec<String>, Diagnostic> {
        let list = || -> io::Result<Vec<String>> {
            let mut names = Vec::new();
            for entry in fs::read_dir(self.root.join(self.workspace_dir()))? {
                let entry = entry?;
                if entry.file_type()?.is_dir() && entry.file_name() != DEFAULT_WORKSPACE {
                    names.push(entry.file_name().to_string_lossy().into_owned());
                }
            }
            Ok(names)
        };
        let mut names = os::or_absent(list())
            .map_err(|cause| io_error("list the workspaces", self.workspace_dir(), cause))?;
        names.sort();
        names.insert(0, DEFAULT_WORKSPACE.to_owned());
        Ok(names)
    }

    /// Does nothing if the workspace exists.
    pub fn create_workspace(&self, name: &str) -> Result<(), Diagnostic> {
        if name == DEFAULT_WORKSPACE {
            return Ok(());
        }
        let path = self.workspace_path(name)?;
        fs::create_dir_all(self.root.join(&path))
            .map_err(|cause| io_error("create the workspace", &path, cause))
    }

    /// Deletes a workspace with its state, whatever that holds.
    pub fn delete_workspace(&self, name: &str) -> Result<(), Diagnostic> {
        if name == DEFAULT_WORKSPACE {
            return Err(Diagnostic::error("Cannot delete the default workspace"));
        }
        let path = self.workspace_path(name)?;
        os::or_absent(fs::remove_dir_all(self.root.join(&path)))
            .map_err(|cause| io_error("delete the workspace", &path, cause))
    }

    fn workspace_dir(&self) -> &Path {
        self.config.workspace_dir.as_deref().unwrap_or(Path::new("terraform.tfstate.d"))
    }

    fn workspace_path(&self, name: &str) -> Result<PathBuf, Diagnostic> {
        if !is_workspace_name(name) {
            return Err(Diagnostic::error("Invalid workspace name")
                .detail(format!("{name:?} cannot name a workspace."))
                .hint("Use letters, digits, dashes and underscores."));
        }
        Ok(self.workspace_dir().join(name))
    }
}

/// Whether `name` is one step of a path, and one of a URL without any escape.
pub fn is_workspace_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~$&+=:@".contains(&byte))
}

impl LocalConfig {
    /// The arguments, each an optional string.
    pub const ARGUMENTS: [&str; 2] = ["path", "workspace_dir"];

    /// Reads an object or a map of arguments. A null or an unknown counts as not set.
    pub fn from_value(config: &Value) -> Result<Self, Diagnostic> {
        let invalid = |detail| Diagnostic::error("Invalid backend configuration").detail(detail);
        if config.is_known() && !config.is_null() && config.fields().is_none() {
            return Err(invalid("The configuration must be an object.".to_owned()));
        }
        let names = config.fields().unwrap_or_default().keys();
        if let Some(name) = names.iter().find(|name| !Self::ARGUMENTS.contains(&&***name)) {
            let detail = format!("The local backend has no argument named {name:?}.");
            return Err(invalid(detail).suggest(name, Self::ARGUMENTS));
        }
        let [path, workspace_dir] = Self::ARGUMENTS.map(|name| {
            let Some(value) = config.get(name) else { return Ok(None) };
            match convert(value, &Type::String) {
                Ok(text) if text.as_str() != Some("") => Ok(text.as_str().map(PathBuf::from)),
                _ => Err(invalid(format!("{name:?} must be a string that is not empty."))),
            }
        });
        Ok(Self { path: path?, workspace_dir: workspace_dir? })
    }
}
