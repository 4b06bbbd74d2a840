//! Plans the removal of everything, or of what is selected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use purlin_eval::{After, Evaluation, NodeId, Phase};
use purlin_model::{Action, InstanceAddr, Object, ObjectAddr, ResourceMode, State};
use purlin_syntax::Diagnostics;
use purlin_value::{Marks, Path, Str, Type, Value};
use rustc_hash::FxHashMap;
use tokio::task::JoinSet;

use super::orphans::Leftover;
use super::{Draft, Job, Planner, outputs, plan_once};
use crate::existing::Existing;
use crate::providers::Hold;

/// An ordinary plan first refreshes the state, as in OpenTofu; its changes are dropped.
pub(super) async fn plan(
    job: &Arc<Job>,
    state: State,
    problems: &mut Diagnostics,
) -> Option<Draft> {
    if !job.options.refresh || state.is_empty() {
        return Some(remove_selected(Planner::new(job, state, false), problems).await);
    }
    let declared = &job.context.config.root.module.outputs;
    let plain_outputs = state.outputs.iter().filter(|(name, stored)| {
        !stored.sensitive && declared.get(*name).is_some_and(|output| !output.sensitive)
    });
    let plain_outputs = plain_outputs.map(|(name, _)| name.clone()).collect();
    let mut found = Diagnostics::new();
    let refreshed = plan_once(job, state, &mut found).await.filter(|_| !found.has_errors());
    // Its warnings are about changes that will not be made.
    problems.extend(found.into_iter().filter(|problem| problem.is_error()));
    let refreshed = refreshed?;
    let concealed = Concealed::in_draft(&refreshed, plain_outputs);
    let mut draft = remove_selected(Planner::new(job, refreshed.prior_state, true), problems).await;
    concealed.mark(&mut draft);
    Some(draft)
}

/// Where the configuration puts what it computes from other root modules' secrets. State does not
/// record that, so only the ordinary plan can tell.
struct Concealed {
    paths: FxHashMap<InstanceAddr, Vec<(Path, Marks)>>,
    outputs: BTreeSet<Str>,
}

impl Concealed {
    /// `outputs` are those that neither the configuration nor the state calls sensitive.
    fn in_draft(draft: &Draft, mut outputs: BTreeSet<Str>) -> Self {
        outputs.retain(|name| draft.outputs.get(name).is_some_and(|it| it.after_sensitive));
        let changes = draft.entries.iter().map(|entry| &entry.change);
        let marked = changes.filter(|it| it.after.deep_marks().contains(Marks::CONCEALED));
        let paths = marked.map(|change| {
            let paths = change.after.marked_paths().into_iter();
            let paths = paths.filter(|(_, marks)| marks.contains(Marks::CONCEALED));
            (
                change.addr.instance.clone(),
                paths.map(|(path, _)| (path, Marks::CONCEALED)).collect(),
            )
        });
        Self { paths: paths.collect(), outputs }
    }

    fn mark(&self, draft: &mut Draft) {
        for change in draft.entries.iter_mut().map(|entry| &mut entry.change) {
            if let Some(paths) = self.paths.get(&change.addr.instance) {
                change.before = change.before.mark_paths(paths);
            }
        }
        for (name, output) in &mut draft.outputs {
            if self.outputs.contains(name) {
                (output.before_sensitive, output.after_sensitive) = (true, true);
            }
        }
    }
}

async fn remove_selected(planner: Arc<Planner>, problems: &mut Diagnostics) -> Draft {
    let (session, state) = (&planner.session, &planner.state);
    let program = &session.program;
    let (doomed, mut wanted, mut work) = (planner.doomed().await, program.no_nodes(), Vec::new());
    for (addr, object) in &doomed {
        let block = program.find_resource(&addr.instance.block());
        let provider_node = planner.provider_node(addr.instance.resource.mode, block, object);
        let guarded = block.filter(|block| block.constant_prevent_destroy().is_none());
        wanted.extend(provider_node.into_iter().chain(guarded.map(|block| block.node)));
        if addr.instance.resource.mode == ResourceMode::Managed {
            work.push(Removal {
                addr: ObjectAddr::clone(addr),
                object: Arc::clone(object),
                node: block.map(|block| block.node),
                provider_node,
                _hold: session.providers.hold(provider_node),
            });
        } else {
            let nothing = Value::null(Type::Dynamic);
            planner.ledger.add(
                None,
                planner.change(addr, &object.provider, Action::Delete, nothing.clone(), nothing),
                After::NOTHING,
            );
        }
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
    for waves in in_waves(work) {
        let (planner, run) = (planner.clone(), run.clone());
        session.spawn(async move {
            for wave in waves {
                let removals = wave.into_iter().map(|one| one.plan(planner.clone(), run.clone()));
                JoinSet::from_iter(removals).join_all().await;
            }
        });
    }
    problems.extend(session.finish(&run).await);
    let (entries, drift, prior_state) = planner.ledger.close(state);
    // As in OpenTofu, a partial destroy leaves every output as it is.
    let doomed_outputs = state.outputs.iter().filter(|_| planner.selection.is_everything());
    let outputs =
        doomed_outputs.map(|(name, old)| (name.clone(), outputs::deletion(old))).collect();
    let draft = Draft {
        entries,
        steps: Vec::new(),
        drift,
        outputs,
        module_outputs: Vec::new(),
        checks: run.check_results(false),
        prior_state,
        deferred: Default::default(),
        census: Default::default(),
    };
    planner.withhold(&run, draft, problems).await
}

/// A managed object whose removal is yet to be planned.
struct Removal {
    addr: ObjectAddr,
    object: Arc<Object>,
    node: Option<NodeId>,
    provider_node: Option<NodeId>,
    _hold: Option<Hold>,
}

impl Removal {
    async fn plan(self, planner: Arc<Planner>, run: Evaluation) {
        let block = self.node.and_then(|node| run.program().resource(node));
        let leftover = Leftover { run: &run, addr: &self.addr, object: &self.object, block };
        let _ = run.track(planner.remove(leftover, None, false).await);
    }
}

/// For each provider, its removals in waves. No removal needs another, but configurations that were
/// used one after another take turns here too, so that their processes do not all run at once.
fn in_waves(work: Vec<Removal>) -> impl Iterator<Item = impl Iterator<Item = Vec<Removal>>> {
    // An object has more dependencies than any that it depends on.
    let mut turns = FxHashMap::default();
    for removal in &work {
        let turn = turns.entry(removal.provider_node).or_insert(usize::MAX);
        *turn = removal.object.dependencies.len().min(*turn);
    }
    let mut providers: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for removal in work {
        let waves = providers.entry(removal.object.provider.config.provider.clone()).or_default();
        waves.entry(turns[&removal.provider_node]).or_default().push(removal);
    }
    providers.into_values().map(BTreeMap::into_values)
}
