//! How much of the configuration an apply evaluates.

use purlin_eval::{NodeId, NodeSet};
use purlin_model::{Action, PlanMode, Work};

use super::Applier;

impl Applier {
    /// Only what the operations, the outputs and the conditions need is evaluated.
    pub(super) fn wanted(&self) -> NodeSet {
        let (program, plan) = (&self.session.program, &self.plan);
        let mut wanted = program.no_nodes();
        wanted.extend(plan.graph.steps.iter().filter_map(|step| match step.work {
            Work::Barrier | Work::Gate(_) => None,
            Work::Converge(change) => self.node_of(self.change(change)),
            Work::Remove(change) => self.provider_node(self.change(change)),
        }));
        if plan.mode == PlanMode::Normal {
            wanted
                .extend(self.selection.nodes().iter().filter(|node| program.has_conditions(*node)));
            wanted.extend(
                program
                    .root_outputs()
                    .filter(|(name, _)| plan.outputs.contains_key(*name))
                    .map(|(_, node)| node),
            );
        }
        program.add_needs(&mut wanted);
        if plan.mode == PlanMode::Normal && self.selection.is_precise() {
            // The focus leaves out what was not planned.
            wanted.extend(self.selection.nodes().iter());
        } else if plan.mode == PlanMode::Normal && !self.selection.is_everything() {
            // As in OpenTofu, an output that uses something applied is set, with nulls for what was left out.
            let mut changing = program.no_nodes();
            for change in plan.changes.iter().filter(|change| change.addr.deposed.is_none()) {
                changing.extend(self.node_of(change).filter(|node| match change.action {
                    Action::NoOp => program.has_conditions(*node),
                    action => !matches!(action, Action::Delete | Action::Forget),
                }));
            }
            wanted.extend(program.outputs_of_partial_apply(&changing, self.selection.roots()));
            program.add_needs_as_far_as(&mut wanted, |node| self.is_left_out(node));
        }
        wanted
    }

    pub(super) fn is_left_out(&self, node: NodeId) -> bool {
        self.session.program.resource(node).is_some() && !self.selection.nodes().contains(node)
    }
}
