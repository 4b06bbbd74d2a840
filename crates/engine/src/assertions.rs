//! Lets a test look at what a run planned or made.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use purlin_config::{Condition, TestNames};
use purlin_eval::{
    Evaluation, Failed, FunctionSource, Host, Instance, NodeSet, Outcome, Phase, Program,
    ResourceBlock,
};
use purlin_model::{
    Action, CheckStatus, InstanceKey, Journal, ModuleAddr, Plan, Provider, ResourceAddr, State,
};
use purlin_syntax::Diagnostics;
use purlin_value::{Marks, Value};

use crate::apply::{Extent, carry_out};
use crate::context::compile;
use crate::existing::Existing;
use crate::session::Session;
use crate::unconfigured::Unconfigured;
use crate::{ApplyOutcome, Context, Inputs, Inspector};

/// Sees the objects as they would be after applying the plan.
pub async fn inspect_plan(context: &Context, plan: &Plan, inputs: Inputs) -> Option<Inspector> {
    look(context, plan.prior_state.clone(), Some(plan), inputs).await
}

/// Sees the stored objects. What fails to evaluate is an error only in an assertion that needs it.
pub async fn inspect_state(context: &Context, state: State, inputs: Inputs) -> Option<Inspector> {
    look(context, state, None, inputs).await
}

/// Like [`apply`](crate::apply). After a complete apply, the inspector holds the very values that
/// it used, so a local that calls `timestamp` or `uuid` agrees with the objects.
pub async fn apply_and_inspect(
    context: &Context,
    plan: Arc<Plan>,
    inputs: Inputs,
    journal: Arc<dyn Journal>,
) -> (ApplyOutcome, Option<Inspector>) {
    let is_whole = plan.mode == purlin_model::PlanMode::Normal
        && plan.targets.is_empty()
        && plan.excludes.is_empty();
    let extent = if is_whole { Extent::Everything } else { Extent::Needed };
    let (outcome, inspector) = carry_out(context, plan, inputs.clone(), journal, extent).await;
    let inspector = match inspector.filter(|_| is_whole && !outcome.diagnostics.has_errors()) {
        Some(inspector) => Some(inspector),
        None => inspect_state(context, outcome.state.clone(), inputs).await,
    };
    (outcome, inspector)
}

/// Adds all that an assertion can refer to.
pub(crate) fn add_visible(program: &Program, wanted: &mut NodeSet) {
    wanted.extend(program.root_names().chain(program.root_outputs().map(|(_, node)| node)));
    program.add_needs(wanted);
}

async fn look(
    context: &Context,
    state: State,
    plan: Option<&Plan>,
    inputs: Inputs,
) -> Option<Inspector> {
    let compiled = compile(context, &state, &mut Diagnostics::new()).await?;
    let unconfigured = Unconfigured::new(context);
    let session = Session::new(context, &compiled, unconfigured.clone());
    let mut wanted = session.program.no_nodes();
    add_visible(&session.program, &mut wanted);
    let mut settings = session.settings(Phase::Inspect, wanted, inputs);
    settings.functions.impure_allowed = plan.is_none();
    settings.functions.plan_timestamp = plan.map(|plan| plan.timestamp);
    let mut changes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for change in plan.iter().flat_map(|plan| &plan.changes).filter(|it| it.addr.deposed.is_none())
    {
        let stays = !matches!(change.action, Action::Delete | Action::Forget);
        let (addr, after) = (&change.addr.instance, stays.then(|| change.after.clone()));
        changes.entry(addr.resource_addr()).or_default().insert(addr.key.clone(), after);
    }
    let existing =
        Existing { session: session.clone(), state: Arc::new(state), opens_ephemerals: false };
    let run = session.evaluate(Arc::new(AsPlanned { existing, changes }), settings);
    run.finished().await;
    run.take_problems();
    Some(Inspector { session, unconfigured, run })
}

struct AsPlanned {
    existing: Existing,
    /// `None` for an instance that goes.
    changes: BTreeMap<ResourceAddr, BTreeMap<InstanceKey, Option<Value>>>,
}

#[async_trait]
impl Host for AsPlanned {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        let addr = instance.addr();
        match self.changes.get(&addr.resource_addr()).and_then(|changes| changes.get(&addr.key)) {
            Some(after) => Ok(after.clone().into()),
            None => self.existing.instance(instance).await,
        }
    }

    fn fixed_keys(&self, block: &ResourceBlock, module: &ModuleAddr) -> Option<Vec<InstanceKey>> {
        let mut keys = self.existing.fixed_keys(block, module)?;
        let addr = ResourceAddr { module: module.clone(), resource: block.addr.resource.clone() };
        if let Some(changes) = self.changes.get(&addr) {
            keys.retain(|key| !changes.contains_key(key));
            keys.extend(
                changes.iter().filter(|(_, after)| after.is_some()).map(|(key, _)| key.clone()),
            );
            keys.sort();
        }
        Some(keys)
    }

    async fn function_provider(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.existing.function_provider(run, source).await
    }
}

impl Inspector {
    /// The root outputs as one object, without any that failed.
    pub fn outputs(&self) -> Value {
        let declared = &self.session.context.config.root.module.outputs;
        Value::object(self.session.program.root_outputs().filter_map(|(name, node)| {
            let marks = if declared.get(name)?.sensitive { Marks::SENSITIVE } else { Marks::NONE };
            Some((name.clone(), self.run.output(node)?.with_marks(marks)))
        }))
    }

    /// Anything but `Pass` comes with an error.
    pub async fn assert(
        &self,
        condition: &Condition,
        names: &TestNames,
    ) -> (CheckStatus, Diagnostics) {
        self.run.assert(condition, &|root, steps| names.lookup(root, steps)).await
    }
}
