//! Takes up a plan whose lock was released, or that was kept as bytes, and plans it again.

use std::sync::Arc;

use purlin_backend::BackendConfig;
use purlin_config::{InputValue, Origin};
use purlin_engine::PlanOptions;
use purlin_model::{Plan, State};
use purlin_syntax::Diagnostic;

use crate::providers::Start;
use crate::rounds::Rounds;
use crate::run::Run;
use crate::saved::check_fresh;
use crate::{Outcome, PlanRequest, Planned, StateOptions, Workdir, interrupted};

/// The state, as it was found when the lock was taken again.
pub struct Resumed {
    state: State,
    /// Why the plan no longer fits the state, and must be made again.
    pub staleness: Option<Diagnostic>,
}

impl Workdir {
    /// What `plan -out` would have written.
    pub fn seal(&self, planned: &Planned) -> Outcome<Vec<u8>> {
        let lock_file = self.installed_providers(Start::WhenNeeded)?.lock_text();
        let saved = self.saved_plan(
            Plan::clone(&planned.plan),
            &planned.context,
            lock_file,
            &self.recorded_config()?,
        );
        self.encode_saved(&saved)
    }

    /// Like [`Self::open_plan`], for a plan that is to be resumed in this folder's own backend.
    pub async fn unseal(
        &self,
        bytes: Vec<u8>,
        name: String,
        options: StateOptions,
    ) -> Outcome<Planned> {
        let (saved, file) =
            self.blocking(move |workdir| workdir.decode_to_apply(&bytes, &name)).await?;
        let (recorded, workspace) = (self.recorded_config()?, &saved.workspace);
        let id = |config: &BackendConfig| {
            self.remote_state_id(config.kind(), &config.to_value(), workspace)
        };
        if id(&BackendConfig::from_value(&saved.backend_type, &saved.backend_config)?)?
            != id(&recorded)?
        {
            let error = Diagnostic::error("Saved plan is for another backend");
            return Err(error
                .detail("This folder has been set up for another state.")
                .hint("Make a new plan.")
                .into());
        }
        self.open_saved(saved, file, options).await
    }

    /// Locks the state again. If the plan is stale, only [`Self::plan_again`] may follow.
    pub async fn resume(&self, planned: &mut Planned, options: StateOptions) -> Outcome<Resumed> {
        let config = planned.context.config.clone();
        let load = move |_: &Workdir| Ok((config, Default::default()));
        let (gathered, _) = self
            .gather(
                self.start_providers(),
                load,
                Workdir::recorded_backend,
                options,
                "OperationTypeApply",
            )
            .await?;
        let staleness = check_fresh(&planned.plan, &gathered.stored.state).err();
        let Run { context, schemas, state, writer } = self.start_run(gathered).await?;
        planned.schemas = schemas;
        (planned.context, planned.writer) = (context, Some(Arc::new(writer)));
        planned.errors.extend(staleness.clone());
        Ok(Resumed { state, staleness })
    }

    /// Replaces the plan with one made now from the same configuration, variables and
    /// `plantimestamp()`. It may be the part of a plan that was made before an error.
    pub async fn plan_again(
        &self,
        planned: &mut Planned,
        resumed: &Resumed,
        request: &PlanRequest,
    ) -> Outcome<()> {
        let kept = planned.plan.variables.iter().map(|(name, value)| {
            (name.clone(), InputValue { value: value.clone(), span: None, origin: Origin::Caller })
        });
        let inputs = kept.chain(planned.ephemeral_inputs.clone()).collect();
        let options =
            PlanOptions { timestamp: Some(planned.plan.timestamp), ..request.options(inputs) };
        planned.rounds = Rounds::with(&options);
        let made =
            self.run_planner(&planned.context, resumed.state.clone(), options, interrupted).await;
        // Its file stays: the history names the preview that was approved.
        planned.replace(made)
    }
}
