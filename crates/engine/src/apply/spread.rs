//! Which of the objects that an apply makes are stored with `create_before_destroy`.
//!
//! A plan spreads the setting from every block that has it. OpenTofu's apply spreads it again, but
//! only from the instances that change, and stores that; its next refresh restores the rest.

use purlin_eval::{NodeId, NodeSet, Program};
use purlin_model::{Action, Change, InstanceKey, ModuleAddr};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct Spread(FxHashSet<(NodeId, Option<ModuleAddr>, Option<InstanceKey>)>);

impl Spread {
    pub(super) fn new(program: &Program, changes: &[Change]) -> Self {
        let mut spread = Self::default();
        if program.resources().all(|block| block.config.create_before_destroy != Some(true)) {
            return spread;
        }
        let mut active: FxHashMap<NodeId, Vec<&Change>> = FxHashMap::default();
        let mut keys = FxHashSet::default();
        for change in changes {
            let Some(block) = program.find_resource(&change.addr.instance.block()) else {
                continue;
            };
            let is_active = match change.action {
                Action::NoOp => program.has_conditions(block.node),
                action => action != Action::Forget,
            };
            if is_active && change.addr.deposed.is_none() {
                keys.insert((block.node, &change.addr.instance.key));
                if change.action != Action::Delete {
                    active.entry(block.node).or_default().push(change);
                }
            }
        }
        let mut reached = program.no_nodes();
        for &node in program.order().iter().rev() {
            let instances = active.get(&node).into_iter().flatten();
            let flagged = instances.filter(|change| spread.includes(program, node, change));
            let mut origins = Vec::from_iter(flagged.map(|it| Some(&it.addr.instance.module)));
            origins.dedup();
            origins.extend(reached.contains(node).then_some(None));
            for module in origins {
                spread.pass_on(program, node, module, &keys, &mut reached);
            }
        }
        spread
    }

    /// A reference between two resources stays within its module instance, if `module` gives one.
    fn pass_on(
        &mut self,
        program: &Program,
        node: NodeId,
        module: Option<&ModuleAddr>,
        changing: &FxHashSet<(NodeId, &InstanceKey)>,
        reached: &mut NodeSet,
    ) {
        let whole = program.whole_needs(node).map(|(need, _)| (need, None));
        // A literal key of an instance that does not change stands for all of its block.
        let keyed = program
            .keyed_needs(node)
            .map(|(need, key)| (need, changing.contains(&(need, &key)).then_some(key)));
        for (need, key) in whole.chain(keyed) {
            reached.extend(key.is_none().then_some(need));
            if program.resource(need).is_some() {
                self.0.insert((need, module.cloned(), key));
            }
        }
    }

    pub(super) fn includes(&self, program: &Program, node: NodeId, change: &Change) -> bool {
        let addr = &change.addr.instance;
        let is_reached = |module: Option<&ModuleAddr>| {
            let mut keys = [None, Some(&addr.key)].into_iter();
            keys.any(|key| self.0.contains(&(node, module.cloned(), key.cloned())))
        };
        change.action == Action::CreateThenDelete
            || program
                .resource(node)
                .is_some_and(|it| it.config.create_before_destroy == Some(true))
            || (!self.0.is_empty() && (is_reached(None) || is_reached(Some(&addr.module))))
    }
}
