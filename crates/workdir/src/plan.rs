//! Making a plan.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use purlin_backend::state_digest;
use purlin_engine::{Context, Inputs, Ordering, PlanOptions};
use purlin_model::{InstanceAddr, Plan, PlanMode, Schemas, State, Target};
use purlin_syntax::{Diagnostic, Diagnostics};

use crate::history::PlanFile;
use crate::rounds::Rounds;
use crate::run::Run;
use crate::writer::StateWriter;
use crate::{Outcome, StateOptions, Workdir, interrupted, io_error};

#[derive(Clone)]
pub struct PlanRequest {
    pub mode: PlanMode,
    pub refresh: bool,
    pub targets: Vec<Target>,
    pub excludes: Vec<Target>,
    pub replace: Vec<InstanceAddr>,
    pub ordering: Ordering,
    pub allow_deferral: bool,
    pub precise: bool,
    pub state: StateOptions,
    /// Whether the plan is to be applied in this run, as others are told who find the state locked.
    pub will_apply: bool,
    /// Where to save the plan.
    pub out: Option<PathBuf>,
    /// A new file for the configuration of imported objects that have none.
    pub generate_config_out: Option<PathBuf>,
}

/// A plan, with the state's lock. It may be the part of a plan that was made before an error.
pub struct Planned {
    pub plan: Arc<Plan>,
    pub schemas: Schemas,
    pub errors: Diagnostics,
    pub(crate) context: Context,
    pub(crate) ephemeral_inputs: Inputs,
    pub(crate) rounds: Option<Rounds>,
    pub(crate) file: Option<PlanFile>,
    pub(crate) writer: Option<Arc<StateWriter>>,
}

impl PlanRequest {
    pub(crate) fn options(&self, inputs: Inputs) -> PlanOptions {
        PlanOptions {
            mode: self.mode,
            inputs,
            refresh: self.refresh,
            targets: self.targets.clone(),
            excludes: self.excludes.clone(),
            replace: self.replace.clone(),
            ordering: self.ordering,
            generate_config: self.generate_config_out.is_some(),
            allow_deferral: self.allow_deferral,
            precise: self.precise,
            timestamp: None,
        }
    }
}

impl Planned {
    pub fn config(&self) -> &purlin_config::Config {
        &self.context.config
    }

    /// Whether a warning names operations that an earlier run left in doubt. No later run repeats
    /// it once the lock is released.
    pub fn inherits_doubts(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.inherits_doubts())
    }

    /// Leaves each output that is partly unknown as it is stored, where applying a refresh would put
    /// null in those parts.
    pub fn keep_unknown_outputs(&mut self) {
        Arc::make_mut(&mut self.plan).outputs.retain(|_, change| change.after.is_wholly_known());
    }

    /// Releases the lock, after which the plan can only be shown.
    pub fn unlock(&mut self) {
        self.writer = None;
    }

    /// Takes the result of planning again. If there is no new plan, the lock is released.
    pub(crate) fn replace(&mut self, made: Outcome<(Plan, Diagnostics)>) -> Outcome<()> {
        let (plan, errors) = made.inspect_err(|_| self.unlock())?;
        (self.plan, self.errors) = (Arc::new(plan), errors);
        Ok(())
    }
}

impl Workdir {
    pub async fn plan(&self, request: PlanRequest) -> Outcome<Planned> {
        self.check_request(&request)?;
        let PlanRequest { mode, will_apply, out, generate_config_out, .. } = &request;
        let operation = if *will_apply { "OperationTypeApply" } else { "OperationTypePlan" };
        will_apply.then(|| self.repository());
        let (gathered, inputs) = self.gather_here(None, request.state.clone(), operation).await?;
        let root = gathered.config.root.module.clone();
        if root.files.is_empty() && *mode != PlanMode::Destroy {
            return Err(Diagnostic::error("No configuration files")
                .detail("This folder has no .tf or .tofu files, and a plan without any would destroy everything.")
                .hint("If that is what you want, run \"purlin destroy\".")
                .into());
        }
        // Among other root modules, the lock is released between a plan and its apply.
        let outlasts_lock = out.is_some() || self.shared.lock().upstream.is_some();
        let base_digest = outlasts_lock.then(|| state_digest(&gathered.stored.state));
        let lock_file = gathered.installed.lock_text();
        let Run { context, schemas, state, writer } = self.start_run(gathered).await?;
        let is_ephemeral =
            |name| root.variables.get(name).is_some_and(|variable| variable.ephemeral);
        let ephemeral_inputs = inputs.iter().filter(|(name, _)| is_ephemeral(*name));
        let ephemeral_inputs =
            ephemeral_inputs.map(|(name, input)| (name.clone(), input.clone())).collect();

        let options = request.options(inputs);
        let rounds = Rounds::with(&options);
        let (mut plan, mut errors) =
            self.run_planner(&context, state, options, interrupted).await?;
        purlin_fleet::rivals(&plan.changes).into_iter().for_each(|warning| self.warn(warning));
        errors.extend(self.unreachable_in(&mut plan, *will_apply).await);
        plan.base_digest = base_digest;
        if let Some(path) = generate_config_out {
            errors.take(self.write_generated_config(&plan, path));
        }
        if let Some(path) = out {
            let saved;
            (plan, saved) = self.save_plan(plan, &context, lock_file, path);
            errors.take(saved);
        }
        Ok(Planned {
            plan: Arc::new(plan),
            schemas,
            errors,
            context,
            ephemeral_inputs,
            rounds,
            file: None,
            writer: Some(Arc::new(writer)),
        })
    }

    fn check_request(&self, request: &PlanRequest) -> Result<(), Diagnostic> {
        let exists = |path: &&PathBuf| self.path(path).symlink_metadata().is_ok();
        if let Some(path) = request.generate_config_out.as_ref().filter(exists) {
            let error = Diagnostic::error(format!("{} already exists", path.display()));
            return Err(error.hint("Give -generate-config-out the name of a new file."));
        }
        if !request.replace.is_empty() && request.mode != PlanMode::Normal {
            let detail = "A plan that only destroys or only refreshes cannot replace anything.";
            return Err(Diagnostic::error("-replace needs an ordinary plan").detail(detail));
        }
        Ok(())
    }

    /// As much of a plan as could be made, with its errors. `stopped` tells of an interruption.
    pub(crate) async fn run_planner(
        &self,
        context: &Context,
        state: State,
        options: PlanOptions,
        stopped: fn() -> Diagnostic,
    ) -> Outcome<(Plan, Diagnostics)> {
        let (plan, problems) = purlin_engine::plan(context, state, options).await;
        let errors = self.check(problems).err().unwrap_or_default();
        match plan.filter(|_| !self.settings.cancel.is_cancelled()) {
            Some(plan) => Ok((plan, errors)),
            None if errors.is_empty() => Err(stopped().into()),
            None => Err(errors),
        }
    }

    fn write_generated_config(&self, plan: &Plan, path: &Path) -> Result<(), Diagnostic> {
        let imports = plan.changes.iter().filter_map(|change| change.import.as_ref());
        let blocks = imports
            .filter_map(|import| Some((&import.id, import.generated_config.as_ref()?.trim_end())));
        let blocks: String =
            blocks.map(|(id, block)| format!("\n# Imported from {id:?}\n{block}\n")).collect();
        if blocks.is_empty() {
            return Ok(());
        }
        let text = format!(
            "# Generated by Purlin. Review these blocks, and move them to where they belong.\n{blocks}"
        );
        let file = OpenOptions::new().write(true).create_new(true).open(self.path(path));
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|cause| io_error("write the generated configuration", path, &cause))
    }
}
