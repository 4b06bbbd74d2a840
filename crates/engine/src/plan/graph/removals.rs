//! Adds the deletes, in the order that the dependencies in state ask for.

use purlin_model::{Action, BlockAddr, Change, Edge, EdgeReason, ModuleAddr, State, Step, Work};

use super::{Builder, Kind, Side};
use crate::plan::rollout::Scope;

struct Removal {
    change: usize,
    step: u32,
    kind: Kind,
}

impl Builder<'_> {
    pub(super) fn place_removals(&mut self, state: &State) {
        let removals = self.add_removals(state);
        self.order_removals(state, &removals);
    }

    fn add_removals(&mut self, state: &State) -> Vec<Removal> {
        let mut removals = Vec::new();
        for (change, entry) in self.entries.iter().enumerate() {
            let Change { addr, action, .. } = &entry.change;
            let removes = action.is_replace() || matches!(action, Action::Delete | Action::Forget);
            if !removes || entry.keeps_old_object {
                // Only a generated block has a change and no step; its plan is not meant to be applied.
                if !matches!(action, Action::NoOp | Action::Open)
                    && self.converges[change].is_none()
                {
                    self.converges[change] = Some(self.push(Work::Converge(change as u32)));
                }
                continue;
            }
            let step = self.push(Work::Remove(change as u32));
            if action.is_replace() && self.converges[change].is_none() {
                self.converges[change] = Some(self.push(Work::Converge(change as u32)));
            }
            let late = match action {
                Action::Delete => {
                    addr.deposed.is_some()
                        || state
                            .objects
                            .get(addr)
                            .is_some_and(|object| object.create_before_destroy)
                }
                _ => *action == Action::CreateThenDelete,
            };
            // An instance's deposed objects follow its current one.
            let current = self.entries[..=change]
                .iter()
                .rposition(|other| other.change.addr.deposed.is_none());
            let current = current
                .filter(|current| self.entries[*current].change.addr.instance == addr.instance);
            match current.and_then(|current| self.converges[current]) {
                Some(converge) if late => self.link(step, converge, EdgeReason::Replacement),
                Some(converge) => self.link(converge, step, EdgeReason::Replacement),
                None => {}
            }
            if !matches!(action, Action::Forget | Action::ForgetThenCreate) {
                entry
                    .provider_after
                    .step()
                    .into_iter()
                    .for_each(|provider| self.link(step, provider, EdgeReason::Provider));
                removals.push(Removal {
                    change,
                    step,
                    kind: if late { Kind::LateDelete } else { Kind::EarlyDelete },
                });
            }
        }
        removals
    }

    fn order_removals(&mut self, state: &State, removals: &[Removal]) {
        if removals.is_empty() {
            return;
        }
        let (entries, program) = (self.entries, self.program);
        let converges: Vec<_> = self
            .converges
            .iter()
            .enumerate()
            .filter_map(|(change, step)| Some((change, (*step)?)))
            .collect();
        let all = converges.iter().map(|&(change, step)| (change, step, Kind::Converge));
        for (change, step, kind) in
            all.chain(removals.iter().map(|removal| (removal.change, removal.step, removal.kind)))
        {
            let addr = &entries[change].change.addr.instance;
            self.groups.entry(addr.block()).or_default()[kind as usize].push((&addr.module, step));
            for scope in self.members.scopes_of(change) {
                let part = self.parts.entry((addr.block(), scope)).or_default();
                part[kind as usize].push((&addr.module, step));
            }
        }
        // As in OpenTofu, a deposed object goes by the current one's list. Its own is older, and
        // can contradict those of the other objects.
        let stored = |change: usize| {
            let current = entries[change].change.addr.instance.current();
            state.objects.get(&current).map(|object| &object.dependencies)
        };
        for &Removal { change, step, kind } in removals {
            let module = &entries[change].change.addr.instance.module;
            for needed in stored(change).into_iter().flat_map(|blocks| blocks.iter()) {
                self.place(step, module, Side::Before, needed, Kind::EarlyDelete);
                self.place(step, module, Side::Before, needed, Kind::LateDelete);
                self.place(
                    step,
                    module,
                    if kind == Kind::LateDelete { Side::After } else { Side::Before },
                    needed,
                    Kind::Converge,
                );
            }
        }
        for (change, step) in converges {
            let addr = &entries[change].change.addr.instance;
            let configured = || Some(program.dependencies(program.find_resource(&addr.block())?));
            for needed in stored(change).or_else(configured).into_iter().flat_map(|it| it.iter()) {
                self.place(step, &addr.module, Side::After, needed, Kind::EarlyDelete);
                self.place(step, &addr.module, Side::Before, needed, Kind::LateDelete);
            }
        }
    }

    /// Puts a step before or after a block's steps of one kind, or those that concern it.
    fn place(&mut self, step: u32, module: &ModuleAddr, side: Side, block: &BlockAddr, kind: Kind) {
        let Some(scopes) = self.members.scopes_for(self.steps[step as usize].work, block, kind)
        else {
            return self.place_beside(step, module, side, (block, None), kind);
        };
        for scope in scopes {
            self.place_beside(step, module, side, (block, Some(scope)), kind);
        }
    }

    /// Goes through a barrier that all such steps share.
    fn place_beside(
        &mut self,
        step: u32,
        module: &ModuleAddr,
        side: Side,
        (block, scope): (&BlockAddr, Option<Scope>),
        kind: Kind,
    ) {
        let groups = match scope {
            None => self.groups.get(block),
            Some(scope) => self.parts.get(&(block.clone(), scope)),
        };
        let Some(mut group) = groups.map(|kinds| &kinds[kind as usize][..]) else { return };
        // Instances of one module never depend on each other's objects.
        if module.is_instance_of(&block.module) {
            group = &group[group.partition_point(|(other, _)| *other < module)
                ..group.partition_point(|(other, _)| *other <= module)];
        }
        let Some(&(_, first)) = group.first() else { return };
        let steps = &mut self.steps;
        let barrier =
            *self.barriers.entry((side, scope, first, group.len())).or_insert_with(|| {
                let barrier = steps.len() as u32;
                steps.push(Step { work: Work::Barrier, after: Vec::new() });
                for &(_, member) in group {
                    let (later, earlier) =
                        if side == Side::After { (barrier, member) } else { (member, barrier) };
                    steps[later as usize].after.push(Edge {
                        step: earlier,
                        reason: EdgeReason::Member,
                        span: None,
                    });
                }
                barrier
            });
        let is_late = |side, kind| {
            matches!((side, kind), (Side::After, Kind::Converge) | (Side::Before, Kind::LateDelete))
        };
        let reason = if is_late(side, kind) {
            EdgeReason::CreateBeforeDestroy
        } else {
            EdgeReason::StoredDependency
        };
        match side {
            Side::After => self.link(step, barrier, reason),
            Side::Before => self.link(barrier, step, reason),
        }
    }
}
