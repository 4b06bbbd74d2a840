//! The part of `init` that completes the backend's settings and records them.

use purlin_backend::{Backend, BackendConfig, StateId};
use purlin_config::Files;
use purlin_lang::evaluate_constant;
use purlin_syntax::{Diagnostic, Diagnostics, Sources, parse_expression};
use purlin_value::Value;

use super::record::Record;
use crate::load::{Extent, HERE, Root};
use crate::{Locking, Outcome, Question, Workdir, io_error};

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
    /// Which state this root module would use after an `init` with these options.
    pub fn state_id_after_init(&self, options: &BackendOptions) -> Outcome<StateId> {
        let [_, new] =
            self.with_root(HERE, Extent::Settings, |root| self.records(&root, options))?;
        let config = new.map(|record| record.config).unwrap_or_default();
        Ok(config.state_id(&self.surroundings(), &self.workspace()?)?)
    }

    /// The record that `init` starts from, and the one that it is to leave.
    fn records(&self, root: &Root, options: &BackendOptions) -> Outcome<[Option<Record>; 2]> {
        let declared = self.declared_backend(root)?;
        let old =
            if options.change == BackendChange::Reconfigure { None } else { self.read_record()? };
        let new = match (&declared, &old) {
            (Some(declared), Some(old))
                if options.settings.is_empty() && old.stands_for(declared) =>
            {
                Some(Record::new(declared, old.config.clone()))
            }
            (Some(declared), _) => {
                Some(Record::new(declared, self.completed(root, declared, &options.settings)?))
            }
            (None, _) => None,
        };
        Ok([old, new])
    }

    /// Records the declared backend, whatever was recorded before and wherever the state is.
    pub(crate) fn record_backend(&self, root: &Root) -> Outcome<BackendConfig> {
        let options = BackendOptions { change: BackendChange::Reconfigure, ..Default::default() };
        self.record_backend_with(root, &options)
    }

    pub(crate) fn record_backend_with(
        &self,
        root: &Root,
        options: &BackendOptions,
    ) -> Outcome<BackendConfig> {
        let [_, record] = self.records(root, options)?;
        let config = record.as_ref().map(|it| it.config.clone()).unwrap_or_default();
        config.deprecations().for_each(|warning| self.warn(warning));
        self.write_record(record)?;
        Ok(config)
    }

    pub(crate) fn set_up_backend(&self, root: &Root, options: &BackendOptions) -> Outcome<()> {
        let [old, new] = self.records(root, options)?;
        if new.is_none() && options.settings.iter().any(|setting| !setting.is_empty()) {
            let detail = "The configuration has no backend block for it to add to.";
            self.warn(Diagnostic::warning("-backend-config has no effect").detail(detail));
        }
        let [from, to] = [&old, &new]
            .map(|record| record.as_ref().map(|it| it.config.clone()).unwrap_or_default());
        to.deprecations().for_each(|warning| self.warn(warning));
        let block = root.module.backend.as_ref().map(|block| block.span);
        let backend = Backend::new(&to, self.surroundings(), self.state_cipher()?)
            .map_err(|error| error.at(block))?;
        if from != to {
            if old.is_some() && options.change == BackendChange::Refuse {
                return Err(Diagnostic::error("Backend configuration changed")
                    .detail("The state is still where the old settings put it.")
                    .hint("Run \"purlin init -migrate-state\" to copy it over, or \"purlin init -reconfigure\" not to.")
                    .into());
            }
            self.migrate(&from, &to, old.is_none(), options)?;
        }
        if new == old && options.change != BackendChange::Reconfigure {
            return Ok(());
        }
        // Settings that do not work are not recorded, so that correcting them is no migration.
        let workspaces = backend.workspaces()?;
        if !backend.has_workspaces() {
            backend.store(purlin_backend::DEFAULT_WORKSPACE)?.read()?;
        }
        self.write_record(new)?;
        self.check_selection(&workspaces)?;
        let name = self.workspace()?;
        let store = backend.store(&name)?;
        if backend.needs_initial_state() && store.read().is_ok_and(|it| it.state.stamp.is_none()) {
            // One who may only read, or who finds the lock taken, can do without it.
            let _ = self.make_workspace(&backend, &name, None, options.locking);
        }
        Ok(())
    }

    /// The block's settings with those of `-backend-config`, after asking for any that are missing.
    fn completed(
        &self,
        root: &Root,
        declared: &BackendConfig,
        settings: &[String],
    ) -> Outcome<BackendConfig> {
        let mut config = declared.clone();
        for setting in settings.iter().filter(|setting| !setting.is_empty()) {
            if let Some((name, text)) = setting.split_once('=') {
                let name = name.trim();
                let value = if config.is_compound(name) {
                    compound(name, text)?
                } else {
                    Value::string(text)
                };
                config.set(name, &value)?;
            } else {
                self.read_settings_file(root, setting, &mut config).map_err(|errors| {
                    errors.into_iter().map(|error| self.unquoted(error)).collect::<Diagnostics>()
                })?;
            }
        }
        let mut problems = Diagnostics::new();
        for (name, description) in config.missing(&self.surroundings()) {
            let question = Question { title: name, detail: description, secret: false };
            match self.settings.input.then(|| self.settings.operator.ask(&question)).flatten() {
                Some(answer) => config.set(name, &Value::string(answer))?,
                None => problems.push(
                    Diagnostic::error("Missing backend setting")
                        .at(root.module.backend.as_ref().map(|block| block.span))
                        .detail(format!("\"{name}\" is required. {description}"))
                        .hint(format!(
                            "Set it in the backend block, or with -backend-config={name}=VALUE."
                        )),
                ),
            }
        }
        self.check(problems).map(|()| config)
    }

    fn read_settings_file(
        &self,
        root: &Root,
        path: &str,
        config: &mut BackendConfig,
    ) -> Outcome<()> {
        let file = self.files().read(path);
        let file =
            file.map_err(|cause| io_error("read backend settings", path.as_ref(), &cause))?;
        let (body, problems) = self.files().parse(&file);
        self.check(problems)?;
        self.read_settings(root, &body, config)
    }

    /// Names an error's line without showing it: a file of settings is where credentials are kept.
    fn unquoted(&self, mut error: Diagnostic) -> Diagnostic {
        error.related.clear();
        error.values.clear();
        let Some(span) = error.span.take() else { return error };
        let detail = format!("{}: {}", self.sources().place(span), error.detail);
        error.detail(detail)
    }
}

/// The value of a `-backend-config` pair that is no plain text. It is never quoted in an error.
fn compound(name: &str, text: &str) -> Result<Value, Diagnostic> {
    let (expr, mut problems) = parse_expression(&Sources::default().add(name, text));
    let value = evaluate_constant(&expr, &mut problems);
    if problems.has_errors() {
        return Err(Diagnostic::error("Invalid backend setting").detail(format!(
            "-backend-config must give \"{name}\" as a constant, such as [\"a\"] or {{key=\"a\"}}."
        )));
    }
    Ok(value)
}
