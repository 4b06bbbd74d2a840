//! Destroys what a file's runs made.

use std::sync::Arc;

use purlin_engine::PlanOptions;
use purlin_model::{ObjectAddr, PlanMode, ResourceMode, State};
use purlin_syntax::Diagnostics;

use crate::journal::MemoryJournal;
use crate::run::Prepared;
use crate::suite::Sandbox;
use crate::{Cleanup, Suite};

impl Suite {
    pub(crate) async fn clean_up(&self, sandbox: Sandbox) -> Cleanup {
        let Sandbox { mut state, uncertain, last_run, prepared, .. } = sandbox;
        let mut diagnostics = Diagnostics::new();
        if !managed(&state).is_empty() && !self.abort.is_cancelled() {
            self.destroy(&prepared, &mut state, &mut diagnostics).await;
        }
        // The runs have shown the warnings.
        diagnostics.retain(|problem| problem.is_error());
        let left = managed(&state);
        let saved_to = if left.is_empty() { None } else { diagnostics.take((self.keep)(&state)) };
        Cleanup { run: last_run, diagnostics, left, saved_to, uncertain }
    }

    async fn destroy(
        &self,
        prepared: &Prepared,
        state: &mut State,
        problems: &mut Diagnostics,
    ) -> Option<()> {
        let Prepared { context, inputs, .. } = prepared;
        let plan = async |refresh| {
            let options = PlanOptions {
                mode: PlanMode::Destroy,
                inputs: inputs.clone(),
                refresh,
                ..PlanOptions::default()
            };
            let planned = self.bounded(purlin_engine::plan(context, state.clone(), options)).await;
            let (plan, found) = planned.unwrap_or_else(|problem| (None, problem.into()));
            plan.filter(|_| !found.has_errors()).ok_or(found)
        };
        // A refresh evaluates the whole configuration, so what broke the run can break it too.
        let planned = match plan(true).await {
            Err(_) if !self.abort.is_cancelled() => plan(false).await,
            planned => planned,
        };
        let plan = Arc::new(problems.take(planned)?);
        let journal = Arc::new(MemoryJournal::new(state.clone()));
        let applying = purlin_engine::apply(context, plan, inputs.clone(), journal.clone());
        match problems.take(self.bounded(applying).await) {
            Some(outcome) => {
                problems.extend(outcome.diagnostics);
                *state = outcome.state;
            }
            None => *state = journal.progress().0,
        }
        Some(())
    }
}

fn managed(state: &State) -> Vec<ObjectAddr> {
    let addrs = state.objects.keys();
    addrs.filter(|addr| addr.instance.resource.mode == ResourceMode::Managed).cloned().collect()
}
