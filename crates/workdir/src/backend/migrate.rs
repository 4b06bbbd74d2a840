//! Carries every workspace's state from one backend to another.

use purlin_backend::{Backend, BackendConfig, DEFAULT_WORKSPACE, StateStore};
use purlin_history::Entry;
use purlin_syntax::Diagnostic;

use super::BackendOptions;
use crate::{Notice, Outcome, Workdir};

/// One state that the new backend lacks.
struct Transfer {
    source: StateStore,
    target: StateStore,
    /// Its name in the new backend.
    workspace: String,
    /// Whether the target holds another state.
    overwrites: bool,
}

impl Workdir {
    /// With `empty_sources`, a folder's own files are emptied afterwards, as OpenTofu empties them,
    /// so that removing the backend block cannot bring an old state back into use.
    pub(super) fn migrate(
        &self,
        from: &BackendConfig,
        to: &BackendConfig,
        empty_sources: bool,
        options: &BackendOptions,
    ) -> Outcome<()> {
        let (old, new, around) =
            (self.backend_with(from)?, self.backend_with(to)?, self.surroundings());
        let (mut transfers, mut vacant) = (Vec::new(), Vec::new());
        for (name, new_name) in self.pair_workspaces(&old, &new)? {
            // Buckets of one name can be at two endpoints, so for those only the content can tell.
            let has_same_id = from.state_id(&around, &name)? == to.state_id(&around, &new_name)?;
            if has_same_id && !old.is_remote() {
                continue;
            }
            let (source, target) = (old.store(&name)?, new.store(&new_name)?);
            let found = source.read()?;
            if found.state.is_empty() && found.warnings.is_empty() {
                vacant.push(new_name);
                continue;
            }
            let present = target.read()?.state;
            if present != found.state || (!found.warnings.is_empty() && !has_same_id) {
                transfers.push(Transfer {
                    source,
                    target,
                    workspace: new_name,
                    overwrites: !present.is_empty(),
                });
            }
        }
        if !transfers.is_empty() && !options.force_copy && !self.approves(&transfers)? {
            if transfers.len() == 1 {
                return Ok(());
            }
            // -reconfigure offers to copy local states all the same.
            let hint = match empty_sources {
                true => "To copy nothing, first move the local states out of this folder.",
                false => "To change the backend and copy nothing, use -reconfigure.",
            };
            return Err(Diagnostic::error("Migration cancelled").hint(hint).into());
        }
        for transfer in &transfers {
            self.copy(transfer, options)?;
        }
        for name in vacant.iter().filter(|name| *name != DEFAULT_WORKSPACE) {
            self.make_workspace(&new, name, None, options.locking)?;
        }
        // Last of all, so that a migration that fails can be run again.
        let mut spent = transfers.iter().filter(|_| empty_sources);
        Ok(spent.try_for_each(|transfer| transfer.source.empty_file())?)
    }

    /// Each workspace with its name in the new backend. One that holds a single state gets that of
    /// the workspace in use.
    fn pair_workspaces(&self, old: &Backend, new: &Backend) -> Outcome<Vec<(String, String)>> {
        let mut names = old.workspaces()?;
        if new.has_workspaces() || names.len() == 1 {
            return Ok(names.into_iter().map(|name| (name.clone(), name)).collect());
        }
        let current = self.workspace()?;
        names.retain(|name| *name != current);
        let detail = format!(
            "The new backend holds one state, so only the workspace \"{current}\" can be copied. These \
             stay in the old backend: {}.",
            names.join(", ")
        );
        let warning = Diagnostic::warning("Workspaces are left behind").detail(detail);
        self.settings.operator.tell(Notice::Warning(&warning));
        Ok(vec![(current, DEFAULT_WORKSPACE.to_owned())])
    }

    fn approves(&self, transfers: &[Transfer]) -> Result<bool, Diagnostic> {
        let title = "Copy the existing state to the new backend?";
        let lines = transfers.iter().map(|Transfer { source, target, overwrites, .. }| {
            let note = if *overwrites { ", replacing another state that is there" } else { "" };
            format!("{source} to {target}{note}")
        });
        let detail = lines.collect::<Vec<_>>().join("\n");
        let way_around = "Use -force-copy to copy it without being asked.";
        if !self.settings.input {
            return Err(Diagnostic::error("Approval is needed, and input is off")
                .detail(format!("{title}\n{detail}"))
                .hint(way_around));
        }
        self.settings.operator.confirm(title, &detail, way_around)
    }

    fn copy(&self, transfer: &Transfer, options: &BackendOptions) -> Outcome<()> {
        let Transfer { source, target, workspace, overwrites } = transfer;
        let old = self.open_store(source, options.locking, "migration source state")?;
        let new = self.open_store(target, options.locking, "migration destination state")?;
        if old.state.is_empty() {
            return Ok(());
        }
        // First, since a migration that is run again passes over a state that has arrived.
        source.copy_history(target);
        let entry = self.edit_entry("migrate", &old.state, &old.state);
        new.session.announce(Entry { workspace: workspace.clone(), ..entry });
        // A state that has appeared since the approval was given is not covered by it.
        new.replace(&old.state, *overwrites || options.force_copy)?;
        self.settings.operator.tell(Notice::Step(&format!("Copied {source} to {target}")));
        Ok(())
    }
}
