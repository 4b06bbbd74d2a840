//! Saved plans, which carry their configuration to another checkout.

use std::path::Path;
use std::sync::Arc;

use purlin_backend::{BackendConfig, state_digest, write_plan};
use purlin_config::{Config, Files, Origin, Purpose, SavedFiles, Variable};
use purlin_engine::{Context, Inputs};
use purlin_model::{Plan, SavedPlan, State};
use purlin_syntax::{Diagnostic, Diagnostics, Severity};

use crate::apply::incomplete;
use crate::history::PlanFile;
use crate::load::HERE;
use crate::run::Run;
use crate::{Outcome, Planned, StateOptions, Workdir};

impl Workdir {
    /// Takes the plan and gives it back, to save copying it.
    pub(crate) fn save_plan(
        &self,
        plan: Plan,
        context: &Context,
        lock_file: Option<String>,
        path: &Path,
    ) -> (Plan, Outcome<()>) {
        let backend = match self.recorded_config() {
            Ok(backend) => backend,
            Err(errors) => return (plan, Err(errors)),
        };
        let saved = self.saved_plan(plan, context, lock_file, &backend);
        let written =
            self.encode_saved(&saved).and_then(|bytes| Ok(write_plan(&self.path(path), &bytes)?));
        (saved.plan, written)
    }

    pub(crate) fn saved_plan(
        &self,
        plan: Plan,
        context: &Context,
        lock_file: Option<String>,
        backend: &BackendConfig,
    ) -> SavedPlan {
        SavedPlan {
            plan,
            files: context.config.saved_files(),
            module_dirs: context.config.module_dirs(),
            lock_file,
            workspace: context.workspace.to_string(),
            backend_type: backend.kind().to_owned(),
            backend_config: backend.to_value(),
        }
    }

    /// Reads a saved plan and locks its state, if it can still be applied. Nothing may have been
    /// loaded before: from here on, [`Workdir::sources`] are the plan's.
    pub async fn open_plan(&self, path: &Path, options: StateOptions) -> Outcome<Planned> {
        let (saved, file) =
            self.decode_to_apply(&self.read_file(path)?, &path.display().to_string())?;
        self.open_saved(saved, file, options).await
    }

    pub(crate) fn decode_to_apply(
        &self,
        bytes: &[u8],
        name: &str,
    ) -> Outcome<(SavedPlan, PlanFile)> {
        let saved = self.decode_saved(bytes, name)?;
        let file = self.plan_file(bytes, &saved);
        Ok((saved, file))
    }

    pub(crate) async fn open_saved(
        &self,
        saved: SavedPlan,
        file: PlanFile,
        options: StateOptions,
    ) -> Outcome<Planned> {
        if saved.plan.errored {
            return Err(incomplete().into());
        }
        self.check_place(&saved)?;
        let files = self.adopt_sources(&saved);
        let backend = self.backend_with(&BackendConfig::from_value(
            &saved.backend_type,
            &saved.backend_config,
        )?)?;
        let saved = Arc::new(saved);
        let load = {
            let saved = saved.clone();
            move |workdir: &Workdir| {
                let config = workdir.load_saved(&saved, &files)?;
                workdir.check_encryption_is_known(&config.root.module)?;
                let inputs = workdir.inputs_for(&saved.plan, &config)?;
                Ok((config, inputs))
            }
        };
        let (gathered, ephemeral_inputs) = self
            .gather(self.start_providers(), load, |_| Ok(backend), options, "OperationTypeApply")
            .await?;
        check_fresh(&saved.plan, &gathered.stored.state)?;
        if gathered.installed.lock_text() != saved.lock_file {
            return Err(Diagnostic::error("Inconsistent dependency lock file")
                .detail("The plan was made with other providers than this folder's lock file selects.")
                .hint("Run \"purlin init\" with the lock file that the plan was made with, or make a new plan.")
                .into());
        }
        let Run { context, schemas, writer, .. } = self.start_run(gathered).await?;
        let plan = Arc::new(Arc::unwrap_or_clone(saved).plan);
        Ok(Planned {
            plan,
            schemas,
            errors: Diagnostics::new(),
            context,
            ephemeral_inputs,
            rounds: None,
            file: Some(file),
            writer: Some(Arc::new(writer)),
        })
    }

    /// Makes the plan's files the ones that diagnostics point into.
    pub(crate) fn adopt_sources(&self, saved: &SavedPlan) -> SavedFiles {
        let files = SavedFiles::new(&saved.files, &saved.module_dirs);
        let mut shared = self.shared.lock();
        (shared.sources, shared.parsed) = (files.sources().clone(), None);
        files
    }

    pub(crate) fn load_saved(&self, saved: &SavedPlan, files: &SavedFiles) -> Outcome<Arc<Config>> {
        let functions = self.functions();
        let mut loader = self.loader(files, &functions, &saved.workspace, Purpose::Run)?;
        let values = |variable: &Variable| Ok(saved.plan.variables.get(&variable.name).cloned());
        let mut problems = Diagnostics::new();
        let config = loader.load(HERE, &mut &*files, &values, &mut problems);
        // Planning gave the warnings already.
        problems.retain(Diagnostic::is_error);
        self.checked(config, problems).map(Arc::new)
    }

    fn check_place(&self, saved: &SavedPlan) -> Result<(), Diagnostic> {
        let (made_in, current) = (&saved.workspace, self.workspace()?);
        if *made_in != current {
            return Err(Diagnostic::error("Saved plan is for another workspace").detail(format!(
                "It was made in \"{made_in}\", and the workspace in use is \"{current}\"."
            )));
        }
        Ok(())
    }

    /// The ephemeral values, which a plan does not keep. The others may be repeated, and not changed.
    fn inputs_for(&self, plan: &Plan, config: &Config) -> Outcome<Inputs> {
        let root = &config.root.module;
        let mut given = self.gather_inputs(root)?;
        let (mut ephemeral, mut problems) = (Inputs::new(), Diagnostics::new());
        for (name, variable) in
            root.variables.iter().filter(|(name, _)| plan.ephemeral_variables.contains(*name))
        {
            if given.get(variable)?.is_none() {
                match self.ask_for(variable) {
                    Some(answer) => given.answer(name, &answer),
                    None => problems.push(not_kept(variable)),
                }
            }
        }
        for (name, input) in given.values(&mut problems) {
            let variable = &root.variables[&name];
            let as_declared = |value| variable.constraint.apply(value).ok();
            if variable.ephemeral {
                ephemeral.insert(name, input);
            } else if plan.variables.get(&name).and_then(as_declared) != as_declared(&input.value) {
                // The plan may well have overridden the environment or an automatic file.
                let is_explicit = matches!(input.origin, Origin::Argument | Origin::NamedFile);
                let severity = if is_explicit { Severity::Error } else { Severity::Warning };
                problems.push(differs(&name, severity));
            }
        }
        self.check(problems).map(|()| ephemeral)
    }
}

fn differs(name: &str, severity: Severity) -> Diagnostic {
    let detail = format!(
        "The plan was made with another value for \"{name}\", and only that one can be applied."
    );
    Diagnostic::new(severity, "Variable differs from the saved plan")
        .detail(detail)
        .hint("Leave the variable out, or make a new plan.")
}

fn not_kept(variable: &Variable) -> Diagnostic {
    Diagnostic::error("No value for ephemeral variable")
        .at(variable.span)
        .detail(format!(
            "The plan was made with a value for \"{}\", and does not keep it.",
            variable.name
        ))
        .hint(format!("Set it again with -var, -var-file or TF_VAR_{}.", variable.name))
}

pub(crate) fn check_fresh(plan: &Plan, stored: &State) -> Result<(), Diagnostic> {
    let detail = match (&plan.prior_state.stamp, &stored.stamp) {
        (Some(then), Some(now)) if then.lineage != now.lineage => {
            "It was made from a state of another lineage."
        }
        (Some(_), None) => "The state that it was made from is not here.",
        (then, now) if then != now => "The state has been written since the plan was made.",
        _ if plan.base_digest.is_some_and(|digest| digest != state_digest(stored)) => {
            "The state has been edited since the plan was made."
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error("Saved plan is stale").detail(detail).hint("Make a new plan."))
}
