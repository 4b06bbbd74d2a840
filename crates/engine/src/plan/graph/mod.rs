//! Completes the execution graph. The evaluator has ordered creates, updates and reads; this adds
//! the removals, which follow the dependencies in state.

mod finish;
mod removals;

use purlin_eval::{Program, ResourceBlock};
use purlin_model::{
    BlockAddr, Edge, EdgeReason, Graph, ModuleAddr, ResourceMode, Rollout, State, Step, Work,
};
use purlin_syntax::Diagnostic;
use rustc_hash::FxHashMap;

use super::Ordering;
use super::ledger::Entry;
use super::rollout::{self, Drafted, Members, Scope};

/// `entries` are in their final order, and `steps` are the evaluator's.
pub(super) fn build(
    program: &Program,
    state: &State,
    entries: &[Entry],
    mut steps: Vec<Step>,
    rollouts: Vec<Drafted>,
    ordering: Ordering,
) -> Result<Graph, Diagnostic> {
    // Deferred changes leave gaps among the numbers.
    let mut places = vec![0; entries.iter().map(|it| it.number as usize + 1).max().unwrap_or(0)];
    entries.iter().zip(0..).for_each(|(entry, place)| places[entry.number as usize] = place);
    let mut converges = vec![None; entries.len()];
    for (step, number) in steps.iter_mut().zip(0..) {
        if let Work::Converge(change) = &mut step.work {
            *change = places[*change as usize];
            converges[*change as usize] = Some(number);
        }
    }
    let (rollouts, awaited): (Vec<_>, Vec<_>) =
        rollouts.into_iter().map(|it| (it.rollout, it.awaited)).unzip();
    let mut builder = Builder {
        members: Members::new(program, &rollouts, entries, &steps),
        rollouts: &rollouts,
        program,
        entries,
        steps,
        converges,
        groups: FxHashMap::default(),
        parts: FxHashMap::default(),
        barriers: FxHashMap::default(),
    };
    builder.place_removals(state);
    builder.hold_back_checks();
    if ordering == Ordering::Block {
        builder.widen_to_blocks();
    }
    rollout::add_gates(&mut builder.steps, &rollouts, &awaited, &builder.members);
    let steps = builder.finish()?;
    Ok(Graph { steps, rollouts })
}

struct Builder<'a> {
    program: &'a Program,
    entries: &'a [Entry],
    steps: Vec<Step>,
    /// By change.
    converges: Vec<Option<u32>>,
    rollouts: &'a [Rollout],
    members: Members<'a>,
    groups: FxHashMap<BlockAddr, Groups<'a>>,
    /// The same for parts of the blocks that are in a rollout.
    parts: FxHashMap<(BlockAddr, Scope), Groups<'a>>,
    /// By the first step of the group concerned, and its size.
    barriers: FxHashMap<(Side, Option<Scope>, u32, usize), u32>,
}

/// A block's steps of each kind, sorted by module instance.
type Groups<'a> = [Vec<(&'a ModuleAddr, u32)>; 3];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Converge,
    /// A delete that goes before the creates and updates around it.
    EarlyDelete,
    /// A delete that `create_before_destroy` puts after them.
    LateDelete,
}

/// Where a step goes, relative to a group.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Before,
    After,
}

impl<'a> Builder<'a> {
    fn converges_with_blocks(&self) -> Vec<(u32, &'a ResourceBlock)> {
        let (program, steps) = (self.program, self.entries.iter().zip(&self.converges));
        steps
            .filter_map(|(entry, step)| {
                Some(((*step)?, program.find_resource(&entry.change.addr.instance.block())?))
            })
            .collect()
    }

    /// A check's data source is read once everything has been created and updated: in a
    /// rollout, everything in its unit.
    fn hold_back_checks(&mut self) {
        if self.program.resources().all(|block| block.config.check.is_none()) {
            return;
        }
        let (barrier, mut by_unit) = (self.push(Work::Barrier), FxHashMap::default());
        for (step, block) in self.converges_with_blocks() {
            let seat = self.members.seat_in_batch(self.steps[step as usize].work);
            let own =
                seat.map(|seat| *by_unit.entry(seat).or_insert_with(|| self.push(Work::Barrier)));
            if block.config.check.is_some() {
                self.link(step, own.unwrap_or(barrier), EdgeReason::Reference);
            } else if block.addr.resource.mode == ResourceMode::Managed {
                own.into_iter()
                    .chain([barrier])
                    .for_each(|it| self.link(it, step, EdgeReason::Member));
            }
        }
    }

    /// In OpenTofu a value is one node for all instances of its module, so it waits for all of them.
    fn widen_to_blocks(&mut self) {
        let (program, first) = (self.program, self.steps.len() as u32);
        let barrier = |node: purlin_eval::NodeId| first + node.index() as u32;
        for node in program.nodes() {
            let after = program.whole_needs(node).map(|(need, span)| Edge {
                step: barrier(need),
                reason: EdgeReason::Reference,
                span: Some(span),
            });
            self.steps.push(Step { work: Work::Barrier, after: after.collect() });
        }
        for (step, block) in self
            .converges_with_blocks()
            .into_iter()
            .filter(|(_, block)| block.config.check.is_none())
        {
            self.link(barrier(block.node), step, EdgeReason::Member);
            for (need, span) in program
                .whole_needs(block.node)
                .filter(|(need, _)| program.resource(*need).is_none())
            {
                self.steps[step as usize].after.push(Edge {
                    step: barrier(need),
                    reason: EdgeReason::Reference,
                    span: Some(span),
                });
            }
        }
    }

    fn push(&mut self, work: Work) -> u32 {
        self.steps.push(Step { work, after: Vec::new() });
        self.steps.len() as u32 - 1
    }

    fn link(&mut self, later: u32, earlier: u32, reason: EdgeReason) {
        self.steps[later as usize].after.push(Edge { step: earlier, reason, span: None });
    }
}
