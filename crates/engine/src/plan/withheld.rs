//! Takes out of a plan whatever would disturb an object that is deferred.
//!
//! A deferred object keeps what state has for it. It may go on using all that it depends on, and a
//! later round may destroy it, so those objects must outlive this round.

use std::sync::Arc;

use purlin_eval::{After, Evaluation, NodeSet};
use purlin_model::{
    Action, BlockAddr, Change, DeferralReason, Deferred, DeferredChange, InstanceAddr, ObjectAddr,
    PlanMode, ResourceMode, State,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Marks, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::Entry;
use super::{Draft, Job, Planner, plan_once};
use crate::stored::new_deposed_key;

/// What the earlier passes of one plan have found out.
#[derive(Default)]
pub(super) struct Hindsight {
    /// Instances whose replacement would destroy something that a deferred object depends on.
    pub(super) held: FxHashSet<InstanceAddr>,
    /// The objects that were not refreshed, because they were deferred.
    pub(super) unrefreshed: FxHashSet<ObjectAddr>,
}

/// Plans until no further replacement has to be held back. That changes the values which others
/// read, and shows only once those have been planned, so it takes another pass.
pub(super) async fn plan_around_deferred(
    job: &Arc<Job>,
    state: State,
    problems: &mut Diagnostics,
) -> Option<Draft> {
    loop {
        let (held, mut found) = (job.hindsight.lock().held.len(), Diagnostics::new());
        let draft = plan_once(job, state.clone(), &mut found).await;
        if found.has_errors() || job.hindsight.lock().held.len() == held {
            problems.append(&mut found);
            return draft;
        }
    }
}

impl Planner {
    /// Lists what is deferred in the draft, and takes it out of the rest. The run must have finished.
    pub(super) async fn withhold(
        &self,
        run: &Evaluation,
        mut draft: Draft,
        problems: &mut Diagnostics,
    ) -> Draft {
        if !self.options().allow_deferral {
            return draft;
        }
        // A replacement that an earlier round passed on may be of an instance that has gone since.
        for entry in draft.entries.iter().filter(|entry| entry.change.action == Action::Delete) {
            self.ledger.is_replacement_requested(&entry.change.addr.instance);
        }
        let outputs = run.program().root_outputs().filter(|(_, node)| {
            run.output(*node).is_some_and(|value| value.deep_marks().contains(Marks::DEFERRED))
        });
        draft.deferred = Deferred {
            allowed: true,
            changes: std::mem::take(&mut self.deferrals.changes.lock()),
            expansions: run.unknown_expansions(),
            outputs: outputs.map(|(name, _)| name.clone()).collect(),
            replacements: Vec::new(),
        };
        if draft.deferred.is_empty() {
            return draft;
        }
        sort(&mut draft.deferred);
        self.hold_removals(run, &mut draft);
        self.keep_objects(&mut draft, problems);
        draft.deferred.replacements = self.replacements_due(run, &draft.deferred).await;
        draft
    }

    fn hold_removals(&self, run: &Evaluation, draft: &mut Draft) {
        let Draft { entries, deferred, .. } = draft;
        // An ephemeral resource is noted before its provider can ask to defer it.
        entries.retain(|entry| deferred.change(&entry.change.addr).is_none());
        let unblocking = Unblocking::new(run, entries, deferred);
        let waiting = std::mem::take(&mut *self.deferrals.waiting.lock());
        // By each block that state may know them under: the removals that are still in the plan.
        let mut removals: FxHashMap<BlockAddr, Vec<usize>> = FxHashMap::default();
        let mut is_held = vec![false; entries.len()];
        for (index, Entry { change, .. }) in entries.iter().enumerate() {
            let addr = &change.addr.instance;
            let is_removal = matches!(change.action, Action::Delete | Action::Forget);
            if addr.resource.mode != ResourceMode::Managed {
                continue;
            }
            if is_removal && (deferred.covers(addr) || waiting.contains(&addr.resource_addr())) {
                is_held[index] = true;
            } else if self.can_wait(change, &unblocking) {
                for known_as in change.moved_from.iter().chain([addr]) {
                    removals.entry(known_as.block()).or_default().push(index);
                }
            }
        }
        let held = entries.iter().zip(&is_held).filter(|(_, is_held)| **is_held);
        let mut staying = Vec::from_iter(held.map(|(entry, _)| &entry.change.addr));
        staying.extend(self.state.objects.keys().filter(|addr| stays(deferred, addr)));
        while let Some(addr) = staying.pop() {
            let needed =
                self.state.objects.get(addr).into_iter().flat_map(|it| it.dependencies.iter());
            for index in needed.filter_map(|block| removals.remove(block)).flatten() {
                is_held[index] = true;
                staying.push(&entries[index].change.addr);
            }
        }

        for (mut entry, is_held) in std::mem::take(entries).into_iter().zip(is_held) {
            let reason = DeferralReason::DeferredPrerequisite;
            match entry.change.action {
                _ if !is_held => {}
                Action::DeleteThenCreate => {
                    self.job.hindsight.lock().held.insert(entry.change.addr.instance.clone());
                }
                Action::CreateThenDelete => {
                    entry.keeps_old_object = true;
                    deferred
                        .changes
                        .push(DeferredChange { reason, change: old_half(&entry.change) });
                }
                _ => {
                    deferred.changes.push(DeferredChange { reason, change: entry.change });
                    continue;
                }
            }
            entries.push(entry);
        }
        sort(deferred);
    }

    /// Whether the change destroys an object, and a later round could get anywhere without that.
    fn can_wait(&self, change: &Change, unblocking: &Unblocking<'_>) -> bool {
        match change.action {
            _ if self.options().mode == PlanMode::Destroy => change.action == Action::Delete,
            Action::CreateThenDelete => true,
            Action::DeleteThenCreate => !unblocking.needs_value_of(&change.addr.instance),
            Action::Delete => {
                change.addr.deposed.is_some() || !unblocking.reads_after(&change.addr.instance)
            }
            _ => false,
        }
    }

    /// Undoes what planning did to the deferred objects. Only their moves happen now: half of a
    /// moved resource left behind would find its destination taken in the next round.
    fn keep_objects(&self, draft: &mut Draft, problems: &mut Diagnostics) {
        let Draft { entries, deferred, drift, prior_state, .. } = draft;
        drift.retain(|change| !stays(deferred, &change.addr));
        for DeferredChange { change, .. } in &deferred.changes {
            if !self.state.objects.contains_key(&change.addr) {
                prior_state.objects.remove(&change.addr);
            }
        }
        let next_number = entries.iter().map(|entry| entry.number + 1).max().unwrap_or(0);
        let (mut numbers, mut hindsight) = (next_number.., self.job.hindsight.lock());
        for (addr, object) in self.state.objects.iter().filter(|(addr, _)| stays(deferred, addr)) {
            hindsight.unrefreshed.insert(addr.clone());
            if !self.changes_type(&addr.instance) {
                prior_state.objects.insert(addr.clone(), object.clone());
            } else if prior_state.objects.get(addr).is_some_and(|it| Arc::ptr_eq(it, object)) {
                problems.push(unconverted(addr));
            }
            let is_moved = addr.instance.resource.mode == ResourceMode::Managed
                && self.origin(&addr.instance).is_some();
            let change = is_moved.then(|| self.unchanged(addr, object));
            entries.extend(change.zip(numbers.next()).map(|(change, number)| Entry {
                change,
                number,
                provider_after: After::NOTHING,
                keeps_old_object: false,
            }));
        }
    }

    /// The next plan cannot tell that a trigger changed in this round.
    async fn replacements_due(&self, run: &Evaluation, deferred: &Deferred) -> Vec<InstanceAddr> {
        let mut due = Vec::new();
        for addr in self.state.objects.keys().filter(|addr| addr.deposed.is_none()) {
            let is_doomed =
                deferred.change(addr).is_some_and(|it| it.change.action == Action::Delete);
            let addr = &addr.instance;
            if deferred.covers(addr)
                && !is_doomed
                && let Some(block) = run.program().find_resource(&addr.block())
                && (self.ledger.is_replacement_requested(addr)
                    || self.is_set_off(run, block, addr).await)
            {
                due.push(addr.clone());
            }
        }
        due
    }
}

/// What has to be applied before anything that is deferred can be planned.
struct Unblocking<'a> {
    run: &'a Evaluation,
    nodes: NodeSet,
    /// The blocks and the ends of calls whose pending changes put off a read among `nodes`.
    gates: NodeSet,
}

impl<'a> Unblocking<'a> {
    fn new(run: &'a Evaluation, entries: &[Entry], deferred: &Deferred) -> Self {
        let program = run.program();
        let block_of = |change: &Change| program.find_resource(&change.addr.instance.block());
        let (mut nodes, mut gates) = (program.no_nodes(), program.no_nodes());
        nodes.extend(run.sources_of_unknowns());
        nodes.extend(deferred.changes.iter().filter_map(|DeferredChange { reason, change }| {
            match reason {
                DeferralReason::InstanceCountUnknown | DeferralReason::DeferredPrerequisite => None,
                DeferralReason::ProviderConfigUnknown
                    if !block_of(change).is_some_and(|it| it.has_provider_key()) =>
                {
                    program.find_provider(&change.provider.config)
                }
                _ => block_of(change)
                    .map(|it| it.node)
                    .or_else(|| program.find_provider(&change.provider.config)),
            }
        }));
        program.add_needs(&mut nodes);
        let reads =
            entries.iter().filter(|it| matches!(it.change.action, Action::Read | Action::Open));
        for block in
            reads.filter_map(|it| block_of(&it.change)).filter(|it| nodes.contains(it.node))
        {
            gates.extend(program.gating(block).iter().chain(program.gating_calls(block)).copied());
        }
        Self { run, nodes, gates }
    }

    fn needs_value_of(&self, addr: &InstanceAddr) -> bool {
        self.run
            .program()
            .find_resource(&addr.block())
            .is_none_or(|block| self.nodes.contains(block.node))
    }

    /// Whether a read that is needed would be put off for as long as this orphan exists.
    fn reads_after(&self, addr: &InstanceAddr) -> bool {
        let program = self.run.program();
        let block = program.find_resource(&addr.block()).map(|block| block.node);
        let gate = block.or_else(|| Some(program.find_call(&addr.module.path())?.end));
        gate.is_some_and(|node| self.gates.contains(node))
    }
}

/// Whether this round leaves the stored object alone.
fn stays(deferred: &Deferred, addr: &ObjectAddr) -> bool {
    deferred.change(addr).is_some() || deferred.is_in_unknown_expansion(&addr.instance)
}

fn sort(deferred: &mut Deferred) {
    deferred.changes.sort_unstable_by(|a, b| a.change.addr.cmp(&b.change.addr));
}

/// The delete that ends a `create_before_destroy` replacement, under the key that the old object will get.
fn old_half(replacement: &Change) -> Change {
    Change {
        addr: ObjectAddr { deposed: Some(new_deposed_key()), ..replacement.addr.clone() },
        moved_from: None,
        action: Action::Delete,
        reason: None,
        after: Value::null(replacement.before.ty().clone()),
        replace_paths: Vec::new(),
        import: None,
        ..replacement.clone()
    }
}

fn unconverted(addr: &ObjectAddr) -> Diagnostic {
    Diagnostic::error("Cannot defer a move to another resource type")
        .detail(format!("The provider has to convert {addr} now, and is not ready to."))
        .hint("Make the move in an apply of its own, before or after the other changes.")
        .about(addr)
}
