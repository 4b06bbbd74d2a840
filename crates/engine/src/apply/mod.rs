//! Carries out a plan.
//!
//! The configuration is evaluated again, with the [`Applier`] as its host. `schedule` runs the plan's
//! graph beside that: it starts each delete, and lets each instance go ahead in its turn.

mod converge;
mod desired;
mod extent;
mod provision;
mod remove;
mod rollouts;
mod schedule;
mod spread;
mod store;
mod trouble;

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_config::{InputValue, Origin};
use purlin_eval::{Evaluation, Host, NodeId, Phase};
use purlin_model::{
    Action, Change, Event, Journal, ObjectAddr, ObjectId, Operation, OutputValue, Plan, PlanMode,
    ResourceMode, State, Stint, Tally, Work,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Marks, Str};
use tokio::sync::SetOnce;

use self::rollouts::Roll;
use self::spread::Spread;
use self::store::Store;
use crate::assertions::add_visible;
use crate::context::compile;
use crate::existing::Existing;
use crate::focus::InPlan;
use crate::plan::{Selection, store_output};
use crate::progress::Progress;
use crate::session::{Session, tidy};
use crate::strays::Strays;
use crate::unconfigured::Unconfigured;
use crate::{Context, Inputs, Inspector};

pub struct ApplyOutcome {
    /// Holds all that was done, also after a failure.
    pub state: State,
    pub tally: Tally,
    pub diagnostics: Diagnostics,
}

struct Applier {
    session: Arc<Session>,
    plan: Arc<Plan>,
    store: Store,
    spread: Spread,
    /// Those that are forgotten. Nothing waits for one that is deleted.
    strays: Strays,
    selection: Selection,
    /// By change: whether its create, update or read may go ahead.
    gates: Box<[SetOnce<bool>]>,
    /// By rollout.
    rolls: Vec<Roll>,
}

/// `ephemeral_inputs` gives again the values that the plan could not keep.
pub async fn apply(
    context: &Context,
    plan: Arc<Plan>,
    ephemeral_inputs: Inputs,
    journal: Arc<dyn Journal>,
) -> ApplyOutcome {
    let applying = carry_out(context, plan.clone(), ephemeral_inputs, journal, Extent::Needed);
    Stint::Apply(&plan).time_async(&*context.observer, applying).await.0
}

/// How much of the configuration an apply evaluates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Needed,
    Everything,
}

pub(crate) async fn carry_out(
    context: &Context,
    plan: Arc<Plan>,
    ephemeral_inputs: Inputs,
    journal: Arc<dyn Journal>,
    extent: Extent,
) -> (ApplyOutcome, Option<Inspector>) {
    let (mut problems, mut inspector) = (Diagnostics::new(), None);
    let (state, tally) = match prepare(context, &plan, journal, &mut problems).await {
        Some((applier, unconfigured)) => {
            let (state, run) =
                applier.run(inputs(&plan, ephemeral_inputs), extent, &mut problems).await;
            unconfigured.close().await;
            inspector = Some(Inspector { session: applier.session.clone(), unconfigured, run });
            (state, applier.store.tally())
        }
        None => (plan.prior_state.clone(), Tally::default()),
    };
    if !plan.targets.is_empty() || !plan.excludes.is_empty() {
        let detail = "The plan was made with -target or -exclude. Run \"plan\" without them to see what is left.";
        problems.push(Diagnostic::warning("Applied changes may be incomplete").detail(detail));
    }
    (ApplyOutcome { state, tally, diagnostics: tidy(problems) }, inspector)
}

async fn prepare(
    context: &Context,
    plan: &Arc<Plan>,
    journal: Arc<dyn Journal>,
    problems: &mut Diagnostics,
) -> Option<(Arc<Applier>, Arc<Unconfigured>)> {
    if plan.errored {
        problems.push(
            Diagnostic::error("Cannot apply failed plan")
                .detail("Planning ended with errors, so the plan is incomplete."),
        );
        return None;
    }
    if plan.changes.iter().any(|change| {
        change.action != Action::NoOp
            && change.import.as_ref().is_some_and(|import| import.generated_config.is_some())
    }) {
        let detail = "The plan changes objects whose configuration was only just generated.";
        problems.push(
            Diagnostic::error("Cannot apply generated configuration")
                .detail(detail)
                .hint("Review that configuration, and plan again."),
        );
        return None;
    }
    // The plan has shown the warnings.
    let mut found = Diagnostics::new();
    let compiled =
        compile(context, &plan.prior_state, &mut found).await.filter(|_| !found.has_errors());
    problems.extend(found.into_iter().filter(Diagnostic::is_error));
    context.providers.announce(&plan.prior_state, Some(&plan.changes));
    let unconfigured = Unconfigured::new(context);
    let session = Session::new(context, &compiled?, unconfigured.clone());
    problems.take(journal.begin(&plan.prior_state).await)?;
    let gates = plan.changes.iter().map(|_| SetOnce::new()).collect();
    let program = &session.program;
    let forgotten = plan.changes.iter().filter(|change| change.action == Action::Forget);
    let mut selection = Selection::new(program, &plan.prior_state, &plan.targets, &plan.excludes);
    if plan.precise {
        selection.make_precise(program, &plan.prior_state);
    }
    Some((
        Arc::new(Applier {
            selection,
            spread: Spread::new(program, &plan.changes),
            strays: Strays::among(program, forgotten.map(|change| &change.addr.instance)),
            session,
            store: Store::new(&plan.prior_state, journal),
            plan: plan.clone(),
            gates,
            rolls: plan.graph.rollouts.iter().map(|it| Roll::new(it, plan, context)).collect(),
        }),
        unconfigured,
    ))
}

fn inputs(plan: &Plan, mut ephemeral: Inputs) -> Inputs {
    let saved = |(name, value): (&_, &purlin_value::Value)| {
        (Arc::clone(name), InputValue { value: value.clone(), span: None, origin: Origin::Caller })
    };
    ephemeral.extend(plan.variables.iter().map(saved));
    ephemeral
}

impl Applier {
    async fn run(
        self: &Arc<Self>,
        inputs: Inputs,
        extent: Extent,
        problems: &mut Diagnostics,
    ) -> (State, Evaluation) {
        let (session, plan) = (&self.session, &self.plan);
        self.announce();
        let mut settings = session.settings(Phase::Apply, self.wanted(), inputs);
        if extent == Extent::Everything {
            add_visible(&session.program, &mut settings.wanted);
        }
        settings.functions.impure_allowed = true;
        settings.functions.plan_timestamp = Some(plan.timestamp);
        let is_focused = self.selection.is_precise() && plan.mode != PlanMode::Destroy;
        settings.narrow = self.selection.is_everything()
            || is_focused
            || (plan.mode == PlanMode::Normal && self.selection.narrows(&session.program));
        settings.precise = plan.precise;
        settings.focus = is_focused.then(|| Arc::new(InPlan::of(plan)) as _);
        settings.allow_deferral = !plan.is_complete() && plan.mode != PlanMode::Destroy;
        settings.unknown_expansions = plan.deferred.expansions.clone();
        let settled = plan.outputs.iter().filter(|(_, change)| change.after.is_wholly_known());
        settings.settled_outputs =
            settled.map(|(name, change)| (name.clone(), change.after.clone())).collect();
        let host: Arc<dyn Host> = match plan.mode {
            PlanMode::Destroy => Arc::new(Existing {
                session: session.clone(),
                state: Arc::new(plan.prior_state.clone()),
                opens_ephemerals: true,
            }),
            PlanMode::Normal | PlanMode::RefreshOnly => self.clone(),
        };
        let run = session.evaluate(host, settings);
        session.spawn_reader(&run, schedule::start(self, &run));
        problems.extend(session.finish(&run).await);

        let mut state = State { objects: self.store.take_objects(), ..State::default() };
        (state.stamp, state.written_by) =
            (plan.prior_state.stamp.clone(), plan.prior_state.written_by.clone());
        state.outputs = self.outputs(&run);
        state.checks = match plan.mode {
            PlanMode::RefreshOnly => plan.checks.clone(),
            _ => run.check_results(false).within(&plan.checks),
        };
        (state, run)
    }

    /// Imports were done while planning, and are durable now that the journal has begun.
    fn announce(&self) {
        let is_shown = |work| match work {
            Work::Barrier | Work::Gate(_) => false,
            Work::Converge(_) => true,
            Work::Remove(change) => {
                self.change(change).addr.instance.resource.mode == ResourceMode::Managed
            }
        };
        let imports = || {
            self.plan
                .changes
                .iter()
                .filter_map(|change| Some((&change.addr, change.import.as_ref()?)))
        };
        let operations = self.plan.graph.steps.iter().filter(|step| is_shown(step.work)).count()
            + imports().count();
        self.session.context.observer.event(Event::Applying { operations });
        for (addr, import) in imports() {
            let id = Some(ObjectId { attribute: "id", value: import.id.clone() });
            Progress::start(&self.session, addr, Operation::Import, id.clone()).finish(id);
            self.store.count(Operation::Import);
        }
    }

    fn outputs(&self, run: &Evaluation) -> BTreeMap<Str, OutputValue> {
        let (plan, declared) = (&self.plan, &self.session.context.config.root.module.outputs);
        let mut stored = plan.prior_state.outputs.clone();
        stored.retain(|name, _| {
            plan.outputs.get(name).is_none_or(|change| change.action != Action::Delete)
        });
        for (name, node) in self.session.program.root_outputs() {
            let planned = || {
                plan.outputs
                    .get(name)
                    .filter(|_| {
                        plan.mode == PlanMode::RefreshOnly && self.selection.is_everything()
                    })
                    .map(|change| change.after.clone())
            };
            if let (Some(value), Some(output)) =
                (run.output(node).or_else(planned), declared.get(name))
                && !plan.deferred.outputs.contains(name)
                && !value.deep_marks().contains(Marks::DEFERRED)
            {
                store_output(&mut stored, output, &value);
            }
        }
        stored
    }

    fn change(&self, index: u32) -> &Change {
        &self.plan.changes[index as usize]
    }

    fn find_change(&self, addr: &ObjectAddr) -> Option<u32> {
        self.plan
            .changes
            .binary_search_by(|change| change.addr.cmp(addr))
            .ok()
            .map(|index| index as u32)
    }

    fn node_of(&self, change: &Change) -> Option<NodeId> {
        self.session.program.find_resource(&change.addr.instance.block()).map(|block| block.node)
    }

    /// The provider that a removal needs, if it is more than a matter of state.
    fn provider_node(&self, change: &Change) -> Option<NodeId> {
        let is_remote = change.addr.instance.resource.mode == ResourceMode::Managed
            && !matches!(change.action, Action::Forget | Action::ForgetThenCreate);
        self.session.program.find_provider(&change.provider.config).filter(|_| is_remote)
    }
}
