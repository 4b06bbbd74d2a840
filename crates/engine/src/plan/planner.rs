//! One pass over the configuration and the state.

use std::sync::Arc;

use purlin_eval::{NodeSet, Phase};
use purlin_model::{
    Action, Change, Deferred, InstanceAddr, ObjectAddr, PlanMode, ProviderInstanceAddr, State,
};
use purlin_syntax::Diagnostics;
use purlin_value::Value;

use super::deferred::Deferrals;
use super::ledger::Ledger;
use super::rollout::Census;
use super::{Draft, Job, Ordering, PlanOptions, Selection, imports, moved, outputs};
use crate::session::Session;
use crate::strays::Strays;

/// Evaluates the configuration with a [`Planner`] as its host, and looks for orphans beside it.
pub(super) async fn plan_once(
    job: &Arc<Job>,
    state: State,
    problems: &mut Diagnostics,
) -> Option<Draft> {
    let (planner, options) = (Planner::new(job, state, false), &job.options);
    let (session, sweeps) = (&planner.session, planner.sweeps());
    let mut wanted = planner.selection.nodes().clone();
    wanted.extend(
        sweeps.iter().filter_map(|sweep| sweep.provider_node).chain(planner.generating_nodes()),
    );
    session.program.add_needs(&mut wanted);

    let mut settings = session.settings(Phase::Plan, wanted, options.inputs.clone());
    settings.functions.plan_timestamp = Some(job.timestamp);
    settings.lenient_conditions = options.mode != PlanMode::Normal;
    // Where instances can be left out, a key is no promise that its instance has a value.
    let narrows = options.mode == PlanMode::Normal && planner.selection.narrows(&session.program);
    settings.narrow =
        options.ordering == Ordering::Instance && (narrows || planner.selection.is_precise());
    (settings.precise, settings.focus) = (options.precise, planner.selection.focus());
    settings.allow_deferral = options.allow_deferral;
    let run = session.evaluate(planner.clone(), settings);
    sweeps.into_iter().for_each(|sweep| planner.start_sweep(&run, sweep));
    planner.start_generating(&run);
    problems.extend(session.finish(&run).await);

    let is_complete = !problems.has_errors();
    let mut misplaced = Diagnostics::new();
    if is_complete {
        misplaced.append(&mut moved::check_declared(&run));
        misplaced.extend(imports::check_declared(&run, options).await);
    }
    let is_sound = !misplaced.has_errors();
    problems.append(&mut misplaced);

    let (entries, drift, mut prior_state) = planner.ledger.close(&planner.state);
    let outputs = outputs::changes(&run, &planner.selection, &mut prior_state.outputs);
    let draft = Draft {
        entries,
        steps: run.take_steps(),
        drift,
        outputs,
        module_outputs: run.module_outputs(),
        checks: run.check_results(is_complete),
        prior_state,
        deferred: Deferred::default(),
        census: Census::take(&run, planner.selection.is_everything()).await,
    };
    let draft = planner.withhold(&run, draft, problems).await;
    if is_complete {
        problems.extend(planner.ledger.unmatched_replacements());
    }
    is_sound.then_some(draft)
}

/// Its work is in `desired` for the instances that are declared, and in `orphans` for the rest.
pub(super) struct Planner {
    pub(super) job: Arc<Job>,
    pub(super) session: Arc<Session>,
    /// After moves, and before any refresh.
    pub(super) state: Arc<State>,
    pub(super) selection: Selection,
    pub(super) create_before_destroy: NodeSet,
    pub(super) strays: Strays,
    pub(super) ledger: Ledger,
    pub(super) deferrals: Deferrals,
    /// An earlier pass has accounted for the moves.
    pub(super) is_second_pass: bool,
}

impl Planner {
    pub(super) fn new(job: &Arc<Job>, state: State, is_second_pass: bool) -> Arc<Self> {
        let (program, options) = (&job.compiled.program, &job.options);
        let mut selection = Selection::new(program, &state, &options.targets, &options.excludes);
        if options.precise {
            selection.make_precise(program, &state);
        }
        let session = Session::new(&job.context, &job.compiled, job.unconfigured.clone());
        session.providers.allow_deferral(options.allow_deferral);
        Arc::new(Self {
            job: job.clone(),
            session,
            deferrals: Deferrals::default(),
            create_before_destroy: program.create_before_destroy_among(selection.nodes()),
            strays: Strays::among(program, state.objects.keys().map(|addr| &addr.instance)),
            selection,
            ledger: Ledger::new(program, options),
            state: Arc::new(state),
            is_second_pass,
        })
    }

    pub(super) fn origin(&self, addr: &InstanceAddr) -> Option<&InstanceAddr> {
        self.job.moves.origin(addr).filter(|_| !self.is_second_pass)
    }

    pub(super) fn options(&self) -> &PlanOptions {
        &self.job.options
    }

    pub(super) fn change(
        &self,
        addr: &ObjectAddr,
        provider: &Arc<ProviderInstanceAddr>,
        action: Action,
        before: Value,
        after: Value,
    ) -> Change {
        Change {
            addr: addr.clone(),
            moved_from: self.origin(&addr.instance).cloned(),
            provider: provider.clone(),
            action,
            reason: None,
            before,
            after,
            replace_paths: Vec::new(),
            private: Default::default(),
            import: None,
        }
    }
}
