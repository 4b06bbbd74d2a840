//! Workspaces: several states for one configuration.

use std::path::PathBuf;

use purlin_backend::{DEFAULT_WORKSPACE, LocalBackend, is_workspace_name};
use purlin_syntax::Diagnostic;

use crate::{Locking, Outcome, Workdir, edit};

/// The file in the data folder that names the selected workspace.
const SELECTION: &str = "environment";

impl Workdir {
    /// The workspace in use.
    pub fn workspace(&self) -> Result<String, Diagnostic> {
        if let Some(name) = self.forced_workspace() {
            check_name(name).map_err(|error| error.hint("The name comes from TF_WORKSPACE."))?;
            return Ok(name.to_owned());
        }
        let selected = self.read_data_file(SELECTION)?.unwrap_or_default();
        Ok(Some(selected.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT_WORKSPACE)
            .to_owned())
    }

    pub fn workspaces(&self) -> Outcome<Vec<String>> {
        Ok(self.backend()?.workspaces()?)
    }

    /// Creates a workspace, perhaps with a copy of the state in the file `seed`, and selects it.
    pub async fn create_workspace(
        &self,
        name: String,
        seed: Option<PathBuf>,
        locking: Locking,
    ) -> Outcome<()> {
        self.blocking(move |workdir| {
            check_name(&name)?;
            if workdir.forced_workspace().is_some_and(|forced| forced != name) {
                return Err(forced().into());
            }
            let backend = workdir.backend()?;
            if backend.workspaces()?.contains(&name) {
                return Err(
                    Diagnostic::error(format!("Workspace \"{name}\" already exists")).into()
                );
            }
            let seed = seed.map(|path| workdir.read_state_file(&path)).transpose()?;
            backend.create_workspace(&name)?;
            if let Some(state) = seed {
                workdir
                    .open_store(&backend.store(&name)?, locking, "workspace-new")?
                    .save_as(&state)?;
            }
            Ok(workdir.write_data_file(SELECTION, &name)?)
        })
        .await
    }

    /// Returns whether the workspace had to be created.
    pub fn select_workspace(&self, name: &str, or_create: bool) -> Outcome<bool> {
        check_name(name)?;
        if self.forced_workspace().is_some() {
            return Err(forced().into());
        }
        let backend = self.backend()?;
        let missing = check_exists(&backend, name);
        let create = or_create && missing.is_err();
        if create { backend.create_workspace(name) } else { missing }?;
        self.write_data_file(SELECTION, name)?;
        Ok(create)
    }

    /// Unless forced, only a workspace that manages nothing is deleted.
    pub async fn delete_workspace(
        &self,
        name: String,
        force: bool,
        locking: Locking,
    ) -> Outcome<()> {
        self.blocking(move |workdir| {
            let backend = workdir.backend()?;
            check_exists(&backend, &name)?;
            if workdir.workspace()? == name {
                let error = Diagnostic::error(format!("Workspace \"{name}\" is in use"));
                return Err(error.hint("Select another workspace first.").into());
            }
            let open = workdir.open_store(&backend.store(&name)?, locking, "workspace-delete")?;
            let managed: String = edit::managed_objects(&open.state).map(|addr| format!("\n  {addr}")).collect();
            if !managed.is_empty() && !force {
                return Err(Diagnostic::error(format!("Workspace \"{name}\" is not empty"))
                    .detail(format!("Its state is the only record of these objects:{managed}"))
                    .hint("Destroy them first, or use -force to leave them in existence and unmanaged.")
                    .into());
            }
            backend.delete_workspace(&name)?;
            if !managed.is_empty() {
                workdir.warn(Diagnostic::warning("Objects are no longer managed").detail(format!("They still exist:{managed}")));
            }
            Ok(())
        })
        .await
    }

    fn forced_workspace(&self) -> Option<&str> {
        self.settings.env.get("TF_WORKSPACE")
    }
}

fn check_name(name: &str) -> Result<(), Diagnostic> {
    let invalid = || {
        Diagnostic::error("Invalid workspace name").detail(format!(
            "{name:?} cannot name a workspace. Use letters, digits, dashes and underscores."
        ))
    };
    is_workspace_name(name).then_some(()).ok_or_else(invalid)
}

fn check_exists(backend: &LocalBackend, name: &str) -> Result<(), Diagnostic> {
    let known = backend.workspaces()?;
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("Workspace \"{name}\" doesn't exist"))
        .hint("Create it with \"purlin workspace new\".")
        .suggest(name, known))
}

fn forced() -> Diagnostic {
    Diagnostic::error("The workspace is set by TF_WORKSPACE")
        .hint("Change or unset that variable to use another.")
}
