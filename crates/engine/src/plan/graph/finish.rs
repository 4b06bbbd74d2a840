//! Puts the steps in order, after breaking the cycles that may be broken.

use purlin_model::{Change, Edge, EdgeReason, Graph, Step, Work};
use purlin_syntax::Diagnostic;
use rustc_hash::FxHashSet;

use super::Builder;
use crate::plan::rollout;

impl<'a> Builder<'a> {
    pub(super) fn finish(mut self) -> Result<Vec<Step>, Diagnostic> {
        let mut graph = Graph { steps: std::mem::take(&mut self.steps), rollouts: Vec::new() };
        loop {
            match graph.order() {
                Ok(order) => {
                    rollout::release_places(&mut graph);
                    return Ok(pruned(graph, &order));
                }
                Err(cycle) if self.members.loosen(&mut graph, &cycle) => {}
                Err(cycle) if self.loosen(&mut graph, &cycle) => {}
                Err(cycle) => return Err(self.cycle_error(&graph, &cycle)),
            }
        }
    }

    /// An object's provider may be configured from something that is itself being replaced. As in
    /// OpenTofu, the stored dependency between the two providers' objects then gives way.
    fn loosen(&self, graph: &mut Graph, cycle: &[usize]) -> bool {
        let works: Vec<_> = graph.steps.iter().map(|step| step.work).collect();
        // A rollout that cannot keep a dependency must say so.
        if cycle.iter().any(|step| matches!(works[*step], Work::Gate(_))) {
            return false;
        }
        let provider =
            |step: usize| self.change_of(works[step]).map(|change| &change.provider.config);
        for (place, &waiter) in cycle.iter().enumerate() {
            let [barrier, removal] = [1, 2].map(|ahead| cycle[(place + ahead) % cycle.len()]);
            let is_stored =
                |edge: &Edge| edge.step as usize == removal && edge.reason != EdgeReason::Member;
            if works[barrier] == Work::Barrier
                && matches!(works[removal], Work::Remove(_))
                && graph.steps[barrier].after.iter().any(is_stored)
                && provider(waiter) != provider(removal)
            {
                graph.steps[barrier]
                    .after
                    .retain(|edge| provider(edge.step as usize) != provider(removal));
                return true;
            }
        }
        false
    }

    fn cycle_error(&self, graph: &Graph, cycle: &[usize]) -> Diagnostic {
        let (config, rollouts) = (self.program.config(), self.rollouts);
        if let Some(problem) =
            rollout::contradiction(config, graph, cycle, rollouts, &self.members, self.entries)
        {
            return problem;
        }
        let mut detail = "The dependencies in state and in the configuration contradict each other. Each of these must wait for the next:\n".to_owned();
        for work in cycle.iter().map(|step| graph.steps[*step].work) {
            let verb =
                if matches!(work, Work::Remove(_)) { "destroying" } else { "creating or updating" };
            detail.extend(self.change_of(work).map(|change| format!("\n  {verb} {}", change.addr)));
        }
        Diagnostic::error("Cycle")
            .detail(detail)
            .hint("Make the change in two applies, using -target or -exclude for the first.")
    }

    fn change_of(&self, work: Work) -> Option<&'a Change> {
        work.change().map(|change| &self.entries[change as usize].change)
    }
}

/// Drops repeated edges, and the barriers that wait for nothing or that nothing waits for.
fn pruned(mut graph: Graph, order: &[usize]) -> Vec<Step> {
    let mut needed: Vec<bool> = graph.steps.iter().map(|step| step.work != Work::Barrier).collect();
    for &step in order.iter().rev() {
        if needed[step] {
            graph.steps[step].after.iter().for_each(|edge| needed[edge.step as usize] = true);
        }
    }
    let (mut numbers, mut steps, mut seen) =
        (vec![None; order.len()], Vec::new(), FxHashSet::default());
    for &old in order.iter().filter(|step| needed[**step]) {
        let (work, mut after) =
            (graph.steps[old].work, std::mem::take(&mut graph.steps[old].after));
        after.retain_mut(|edge| {
            numbers[edge.step as usize].map(|number| edge.step = number).is_some()
                && seen.insert(edge.step)
        });
        for edge in &after {
            seen.remove(&edge.step);
        }
        if work != Work::Barrier || !after.is_empty() {
            numbers[old] = Some(steps.len() as u32);
            steps.push(Step { work, after });
        }
    }
    steps
}
