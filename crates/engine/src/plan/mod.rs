//! Works out what an apply would change.
//!
//! After validation and moves, a pass of the `planner` fills a `ledger` and gives a [`Draft`]. A destroy
//! or a deferral takes more than one pass. Then `assemble` makes the plan, with its `graph`.

mod assemble;
mod deferred;
mod described;
mod desired;
mod destroy;
mod doomed;
mod graph;
mod imports;
mod ledger;
mod managed;
mod moved;
mod options;
mod orphans;
mod outputs;
mod planner;
mod reads;
mod refresh;
mod rollout;
mod selection;
mod survey;
mod withheld;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use purlin_config::RolloutSettings;
use purlin_eval::NodeId;
use purlin_model::{
    Change, CheckResults, Deferred, ModuleAddr, OutputChange, Plan, PlanMode, State, Step, Stint,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Str;

use self::ledger::Entry;
pub use self::options::{Ordering, PlanOptions};
pub(crate) use self::outputs::store_output;
use self::planner::{Planner, plan_once};
use self::rollout::Census;
pub(crate) use self::rollout::{settings as rollout_settings, silent_host};
pub(crate) use self::selection::Selection;
use self::withheld::{Hindsight, plan_around_deferred};
use crate::Context;
use crate::context::{Compiled, compile};
use crate::moves::{Moves, apply_moves, validate_removed};
use crate::session::tidy;
use crate::unconfigured::Unconfigured;
use crate::validate::{self, ProviderBlocks};

/// Validates, and then plans. After an error in planning there is still a plan to show, marked as errored.
pub async fn plan(
    context: &Context,
    state: State,
    options: PlanOptions,
) -> (Option<Plan>, Diagnostics) {
    let (unconfigured, mut problems) = (Unconfigured::new(context), Diagnostics::new());
    let planning = checked_plan(context, state, options, &unconfigured, &mut problems);
    let plan = Stint::Plan.time_async(&*context.observer, planning).await;
    unconfigured.close().await;
    (plan, tidy(problems))
}

/// What the passes of one plan share.
struct Job {
    context: Context,
    compiled: Compiled,
    unconfigured: Arc<Unconfigured>,
    options: PlanOptions,
    moves: Moves,
    rollouts: Vec<RolloutSettings>,
    timestamp: SystemTime,
    hindsight: Mutex<Hindsight>,
}

/// What a pass over the configuration and the state found.
struct Draft {
    entries: Vec<Entry>,
    steps: Vec<Step>,
    drift: Vec<Change>,
    outputs: BTreeMap<Str, OutputChange>,
    module_outputs: Vec<(ModuleAddr, NodeId)>,
    checks: CheckResults,
    prior_state: State,
    deferred: Deferred,
    census: Census,
}

async fn checked_plan(
    context: &Context,
    mut state: State,
    options: PlanOptions,
    unconfigured: &Arc<Unconfigured>,
    problems: &mut Diagnostics,
) -> Option<Plan> {
    let compiled = compile(context, &state, problems).await?;
    let validation = validate::check(context, &compiled, unconfigured, ProviderBlocks::Skip);
    problems.extend(Stint::Validate.time_async(&*context.observer, validation).await);
    if problems.has_errors() {
        return None;
    }
    let (moves, mut found) = apply_moves(&context.config, &mut state);
    problems.append(&mut found);
    problems.append(&mut validate_removed(&context.config));
    problems.extend(moved::check_targets(&moves, &options));
    problems.extend(imports::check_targets(&compiled.program, &state, &options));
    problems.extend(warnings(context, &options));
    let rollouts = rollout::settings(context, Some(&options.inputs), problems);
    if problems.has_errors() {
        return None;
    }
    context.providers.announce(&state, None);
    let job = Arc::new(Job {
        context: context.clone(),
        compiled,
        unconfigured: unconfigured.clone(),
        timestamp: options.timestamp.unwrap_or_else(SystemTime::now),
        options,
        moves,
        rollouts,
        hindsight: Mutex::default(),
    });
    let draft = match job.options.mode {
        PlanMode::Destroy => destroy::plan(&job, state, problems).await?,
        PlanMode::Normal if job.options.allow_deferral => {
            plan_around_deferred(&job, state, problems).await?
        }
        PlanMode::Normal | PlanMode::RefreshOnly => plan_once(&job, state, problems).await?,
    };
    Some(job.assemble(draft, problems))
}

fn warnings(context: &Context, options: &PlanOptions) -> Vec<Diagnostic> {
    let deprecated = context.config.root.module.variables.values().filter_map(|variable| {
        let notice =
            variable.deprecated.as_ref().filter(|_| options.inputs.contains_key(&variable.name))?;
        let detail = format!("The variable \"{}\" is deprecated: {notice}", variable.name);
        Some(Diagnostic::warning("Deprecated variable").at(variable.span).detail(detail))
    });
    let partial = (!options.targets.is_empty() || !options.excludes.is_empty()).then(|| {
        Diagnostic::warning("Resource targeting is in effect")
            .detail("With -target or -exclude, the plan may leave out changes that the configuration asks for.")
    });
    deprecated.chain(partial).collect()
}
