//! Plans the removal of everything, or of what is selected.

use std::sync::Arc;

use purlin_eval::{After, Phase};
use purlin_model::{Action, BlockAddr, ModuleAddr, Object, ObjectAddr, ResourceMode, State};
use purlin_syntax::Diagnostics;
use purlin_value::{Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::orphans::Leftover;
use super::{Draft, Job, Planner, converge, outputs};
use crate::existing::Existing;

/// An ordinary plan first refreshes the state, as in OpenTofu; its changes are dropped.
pub(super) async fn plan(
    job: &Arc<Job>,
    state: State,
    problems: &mut Diagnostics,
) -> Option<Draft> {
    if !job.options.refresh || state.is_empty() {
        return Some(remove_selected(Planner::new(job, state, false), problems).await);
    }
    let mut found = Diagnostics::new();
    let refreshed = converge(job, state, &mut found).await.filter(|_| !found.has_errors());
    // Its warnings are about changes that will not be made.
    problems.extend(found.into_iter().filter(|problem| problem.is_error()));
    Some(remove_selected(Planner::new(job, refreshed?.prior_state, true), problems).await)
}

async fn remove_selected(planner: Arc<Planner>, problems: &mut Diagnostics) -> Draft {
    let (session, state) = (&planner.session, &planner.state);
    let program = &session.program;
    let (doomed, mut wanted, mut work) = (planner.doomed(), program.no_nodes(), Vec::new());
    for (addr, object) in &doomed {
        let block = program.find_resource(&addr.instance.block());
        let provider_node = planner.provider_node(addr.instance.resource.mode, block, object);
        let guarded = block.filter(|block| block.constant_prevent_destroy().is_none());
        wanted.extend(provider_node.into_iter().chain(guarded.map(|block| block.node)));
        work.push((
            ObjectAddr::clone(addr),
            Arc::clone(object),
            block.map(|block| block.node),
            session.providers.hold(provider_node),
        ));
    }
    program.add_needs(&mut wanted);
    let mut settings = session.settings(Phase::Plan, wanted, planner.options().inputs.clone());
    settings.lenient_conditions = true;
    settings.functions.plan_timestamp = Some(planner.job.timestamp);
    let run = session.evaluate(
        Arc::new(Existing {
            session: session.clone(),
            state: state.clone(),
            opens_ephemerals: true,
        }),
        settings,
    );
    for (addr, object, node, hold) in work {
        if addr.instance.resource.mode != ResourceMode::Managed {
            let nothing = Value::null(Type::Dynamic);
            planner.ledger.add(
                None,
                planner.change(&addr, &object.provider, Action::Delete, nothing.clone(), nothing),
                After::NOTHING,
            );
            continue;
        }
        let (planner, run) = (planner.clone(), run.clone());
        session.spawn(async move {
            let block = node.and_then(|node| run.program().resource(node));
            let _ = run.track(
                planner
                    .remove(
                        Leftover { run: &run, addr: &addr, object: &object, block },
                        None,
                        false,
                    )
                    .await,
            );
            drop(hold);
        });
    }
    problems.extend(session.finish(&run).await);
    let (entries, drift, prior_state) = planner.ledger.close(state);
    // As in OpenTofu, a partial destroy leaves every output as it is.
    let doomed_outputs = state.outputs.iter().filter(|_| planner.selection.is_everything());
    let outputs =
        doomed_outputs.map(|(name, old)| (name.clone(), outputs::deletion(old))).collect();
    Draft {
        entries,
        steps: Vec::new(),
        drift,
        outputs,
        module_outputs: Vec::new(),
        checks: run.check_results(false),
        prior_state,
    }
}

type Objects<'a> = Vec<(&'a ObjectAddr, &'a Arc<Object>)>;

impl Planner {
    /// A target takes along whatever depends on it, and an exclusion spares whatever it depends on.
    fn doomed(&self) -> Objects<'_> {
        let (mut doomed, mut spared): (Objects, Objects) =
            self.state.objects.iter().partition(|(addr, _)| self.selection.names(&addr.instance));
        let (mut places, mut seen) = (Places::default(), 0);
        if !self.options().targets.is_empty() {
            while seen < doomed.len() {
                doomed[seen..]
                    .iter()
                    .for_each(|(addr, _)| places.add(addr.instance.block(), &addr.instance.module));
                seen = doomed.len();
                let needs_doomed = |(addr, object): &mut (&ObjectAddr, &Arc<Object>)| {
                    object
                        .dependencies
                        .iter()
                        .any(|block| places.meets(block, &addr.instance.module))
                };
                doomed.extend(spared.extract_if(.., needs_doomed));
            }
            return doomed;
        }
        while seen < spared.len() {
            for (addr, object) in &spared[seen..] {
                object
                    .dependencies
                    .iter()
                    .for_each(|block| places.add(block.clone(), &addr.instance.module));
            }
            seen = spared.len();
            spared.extend(doomed.extract_if(.., |(addr, _)| {
                places.meets(&addr.instance.block(), &addr.instance.module)
            }));
        }
        doomed
    }
}

/// Blocks, each as seen from some module instances. Instances of one module never depend on each other's objects.
#[derive(Default)]
struct Places(FxHashMap<BlockAddr, Option<FxHashSet<ModuleAddr>>>);

impl Places {
    fn add(&mut self, block: BlockAddr, from: &ModuleAddr) {
        let is_local = from.is_instance_of(&block.module);
        match self.0.entry(block).or_insert_with(|| Some(FxHashSet::default())) {
            Some(modules) if is_local => modules.extend([from.clone()]),
            everywhere => *everywhere = None,
        }
    }

    fn meets(&self, block: &BlockAddr, from: &ModuleAddr) -> bool {
        let reaches = |modules: &FxHashSet<ModuleAddr>| {
            !from.is_instance_of(&block.module) || modules.contains(from)
        };
        self.0.get(block).is_some_and(|modules| modules.as_ref().is_none_or(reaches))
    }
}
