//! The part of `init` that records the backend, and carries state over to a new one.

use std::fs;

use purlin_backend::{LocalConfig, StateStore};
use purlin_config::Files;
use purlin_syntax::{Diagnostic, parse_file, parse_json_file};

use super::Arguments;
use super::record::Record;
use crate::load::Root;
use crate::{Locking, Notice, Outcome, Workdir, io_error};

#[derive(Clone, Default)]
pub struct BackendOptions {
    /// Each is `name=value`, or the path of a file of them.
    pub settings: Vec<String>,
    pub change: BackendChange,
    /// Copy state without asking.
    pub force_copy: bool,
    pub locking: Locking,
}

/// What to do when the backend differs from the recorded one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum BackendChange {
    #[default]
    Refuse,
    Reconfigure,
    Migrate,
}

impl Workdir {
    pub(crate) fn set_up_backend(&self, root: &Root, options: &BackendOptions) -> Outcome<()> {
        let declared = self.declared_backend(root)?;
        let old =
            if options.change == BackendChange::Reconfigure { None } else { self.read_record()? };
        let new = match (&declared, &old) {
            (Some(declared), Some(old))
                if options.settings.is_empty() && old.stands_for(declared) =>
            {
                Some(Record::new(declared, old.arguments.clone()))
            }
            (Some(declared), _) => {
                Some(Record::new(declared, self.overridden(root, declared, &options.settings)?))
            }
            (None, _) => None,
        };
        if declared.is_none() && options.settings.iter().any(|setting| !setting.is_empty()) {
            let detail = "The configuration has no backend block for it to add to.";
            self.warn(Diagnostic::warning("-backend-config has no effect").detail(detail));
        }
        let [from, to] = [&old, &new]
            .map(|record| record.as_ref().map(|it| it.arguments.clone()).unwrap_or_default());
        if from != to {
            if old.is_some() && options.change == BackendChange::Refuse {
                return Err(Diagnostic::error("Backend configuration changed")
                    .detail("The state is still where the old settings put it.")
                    .hint("Run \"purlin init -migrate-state\" to copy it over, or \"purlin init -reconfigure\" not to.")
                    .into());
            }
            self.migrate(&from, &to, old.is_none(), options)?;
        }
        if new != old || options.change == BackendChange::Reconfigure {
            self.write_record(new)?;
        }
        Ok(())
    }

    fn overridden(
        &self,
        root: &Root,
        declared: &Arguments,
        settings: &[String],
    ) -> Outcome<Arguments> {
        let mut arguments = declared.clone();
        for setting in settings.iter().filter(|setting| !setting.is_empty()) {
            if let Some((name, value)) = setting.split_once('=') {
                let name = name.trim();
                let index = LocalConfig::ARGUMENTS
                    .iter()
                    .position(|known| *known == name)
                    .ok_or_else(|| {
                        Diagnostic::error("Invalid backend setting")
                            .detail(format!("The local backend has no argument named \"{name}\"."))
                            .suggest(name, LocalConfig::ARGUMENTS)
                    })?;
                arguments.0[index] = Some(value.to_owned());
            } else {
                let file = self.files().read(setting);
                let file = file
                    .map_err(|cause| io_error("read backend settings", setting.as_ref(), &cause))?;
                let (body, problems) = if setting.ends_with(".json") {
                    parse_json_file(&file)
                } else {
                    parse_file(&file)
                };
                self.check(problems)?;
                self.read_arguments(root, &body, &mut arguments)?;
            }
        }
        Ok(arguments)
    }

    /// Copies each workspace's state. A folder's own files are emptied afterwards, as OpenTofu
    /// empties them, so that removing the backend block cannot bring an old state back into use.
    fn migrate(
        &self,
        from: &Arguments,
        to: &Arguments,
        empty_sources: bool,
        options: &BackendOptions,
    ) -> Outcome<()> {
        let (from, to) = (self.backend_with(&from.to_value())?, self.backend_with(&to.to_value())?);
        for workspace in from.workspaces()? {
            let (source, target) = (from.store(&workspace)?, to.store(&workspace)?);
            if self.is_same_file(&source.write_path, &target.write_path)
                || !self.path(&source.read_path).exists()
            {
                continue;
            }
            let old = self.open_store(&source, options.locking, "migration source state")?;
            if old.state.is_empty() {
                continue;
            }
            let new = self.open_store(&target, options.locking, "migration destination state")?;
            let is_copied = old.state == new.state;
            if is_copied
                || !(options.force_copy
                    || self.approves_copy(&source, &target, !new.state.is_empty())?)
            {
                continue;
            }
            new.replace(&old.state, true)?;
            let (from_path, to_path) = (source.read_path.display(), target.write_path.display());
            self.settings.operator.tell(Notice::Step(&format!("Copied {from_path} to {to_path}")));
            if empty_sources && let Some(backup) = &source.backup_path {
                let path = self.path(&source.write_path);
                let emptied =
                    fs::copy(&path, self.path(backup)).and_then(|_| fs::File::create(&path));
                emptied
                    .map_err(|cause| io_error("empty the old state", &source.write_path, &cause))?;
            }
        }
        Ok(())
    }

    fn approves_copy(
        &self,
        source: &StateStore,
        target: &StateStore,
        overwrites: bool,
    ) -> Result<bool, Diagnostic> {
        let title = format!(
            "Copy the state in {} to {}?",
            source.read_path.display(),
            target.write_path.display()
        );
        let way_around = "Use -force-copy to copy it without being asked.";
        if !self.settings.input {
            return Err(Diagnostic::error("Approval is needed, and input is off")
                .detail(title)
                .hint(way_around));
        }
        let detail =
            if overwrites { "This replaces another state that is already there." } else { "" };
        self.settings.operator.confirm(&title, detail, way_around)
    }
}
