//! Works the gates of rollouts, and keeps track of what becomes of each unit.

use parking_lot::Mutex;
use purlin_eval::Evaluation;
use purlin_model::{Event, Gate, InstanceAddr, Plan, Rollout, RolloutEvent, Stint, UnitOutcome};
use purlin_syntax::Diagnostic;
use rustc_hash::FxHashSet;
use tokio::sync::Semaphore;

use crate::Context;
use crate::plan::silent_host;

/// How many units an error names. The report before it has all.
const MAX_NAMED: usize = 10;

/// One rollout under way.
pub(super) struct Roll {
    rollout: Rollout,
    context: Context,
    places: Semaphore,
    standing: Mutex<Standing>,
}

#[derive(Default)]
struct Standing {
    units: Vec<Turn>,
    /// The units whose turn came and that did not succeed, if only for a failure outside them.
    setbacks: usize,
    opened: usize,
    /// Why no further batch may open.
    halt: Option<String>,
}

#[derive(Clone, Copy)]
struct Turn {
    outcome: UnitOutcome,
    has_place: bool,
    /// A provider or a provisioner has been at work on it.
    is_touched: bool,
    /// One of its steps began, and did not succeed.
    has_fault: bool,
}

impl Roll {
    pub(super) fn new(rollout: &Rollout, plan: &Plan, context: &Context) -> Self {
        let outcome = UnitOutcome::Unchanged;
        let turn = Turn { outcome, has_place: false, is_touched: false, has_fault: false };
        let mut units = vec![turn; rollout.units.len()];
        let batched = rollout.batches.iter().flat_map(|batch| &batch.units).copied();
        for unit in batched.chain(unread_units(rollout, plan)) {
            units[unit as usize].outcome = UnitOutcome::NotAttempted;
        }
        Self {
            places: Semaphore::new(
                rollout.max_parallel.unwrap_or(usize::MAX).min(units.len()).max(1),
            ),
            standing: Mutex::new(Standing { units, ..Standing::default() }),
            rollout: rollout.clone(),
            context: context.clone(),
        }
    }

    pub(super) fn holds(&self, addr: &InstanceAddr) -> bool {
        self.rollout.unit_of(addr).is_some()
    }

    pub(super) fn note_operation(&self, addr: &InstanceAddr) {
        if let Some(unit) = self.rollout.unit_of(addr) {
            self.standing.lock().units[unit as usize].is_touched = true;
        }
    }

    /// After an interrupt, steps fail that only waited for a `-parallelism` place.
    pub(super) fn note_fault(&self, addr: &InstanceAddr) {
        if let Some(unit) = self.rollout.unit_of(addr).filter(|_| !self.is_cancelled()) {
            self.standing.lock().units[unit as usize].has_fault = true;
        }
    }

    /// Whether the steps behind the gate may go. It `is_clear` if all before it succeeded.
    pub(super) async fn pass(&self, gate: Gate, is_clear: bool, run: &Evaluation) -> bool {
        match gate {
            Gate::OpenBatch(_, batch) => self.open_batch(batch as usize).await,
            Gate::StartUnit(_, unit) => is_clear && self.start_unit(unit as usize).await,
            Gate::EndUnit(_, unit) => {
                self.end_unit(unit as usize, is_clear, run).await;
                true
            }
        }
    }

    async fn open_batch(&self, batch: usize) -> bool {
        if self.is_cancelled() || (batch > 0 && self.halts_after(batch - 1)) {
            return false;
        }
        if batch > 0 && !self.rollout.pause.is_zero() {
            self.tell(RolloutEvent::Pausing);
            let pause = tokio::time::sleep(self.rollout.pause);
            let pause = self.context.cancel.run_until_cancelled(pause);
            let stint = Stint::Pause(&self.rollout.name);
            if stint.time_async(&*self.context.observer, pause).await.is_none() {
                return false;
            }
        }
        self.standing.lock().opened += 1;
        self.tell(RolloutEvent::BatchStarted(batch));
        true
    }

    fn halts_after(&self, batch: usize) -> bool {
        let (rollout, mut standing) = (&self.rollout, self.standing.lock());
        let (setbacks, limit) = (standing.setbacks, rollout.max_fail_percentage);
        let cause = if standing.halt.is_some() {
            return true;
        } else if rollout.batches[batch].is_canary && setbacks > 0 {
            "a canary did not succeed".to_owned()
        } else if rollout.exceeds_limit(setbacks) {
            let all = rollout.units.len();
            format!("{setbacks} of {all} units did not succeed, and max_fail_percentage is {limit}")
        } else {
            return false;
        };
        let (number, count) = (batch + 1, rollout.batches.len());
        standing.halt = Some(format!("It stopped after batch {number} of {count}: {cause}."));
        true
    }

    async fn start_unit(&self, unit: usize) -> bool {
        let Ok(place) = self.places.acquire().await else { return false };
        if self.is_cancelled() {
            return false;
        }
        place.forget();
        self.standing.lock().units[unit].has_place = true;
        true
    }

    async fn end_unit(&self, unit: usize, is_clear: bool, run: &Evaluation) {
        if !self.standing.lock().units[unit].has_place {
            return;
        }
        let mut is_healthy = is_clear;
        for conditions in &self.rollout.units[unit].conditions {
            is_healthy = is_healthy && run.uphold(conditions).await.is_ok();
        }
        let outcome = {
            let mut standing = self.standing.lock();
            standing.setbacks += usize::from(!is_healthy);
            let turn = &mut standing.units[unit];
            if is_healthy {
                turn.outcome = UnitOutcome::Changed;
            } else if is_clear || turn.is_touched || turn.has_fault {
                turn.outcome = UnitOutcome::Failed;
            }
            turn.outcome
        };
        self.tell(RolloutEvent::UnitEnded(unit, outcome));
        self.places.add_permits(1);
    }

    /// Reports every unit, once all steps have settled. A failed check is only a warning, so any
    /// failure gets an error here.
    pub(super) fn conclude(&self, run: &Evaluation) {
        let standing = std::mem::take(&mut *self.standing.lock());
        // Even a unit with nothing to change may have had something to read.
        let outcome = |turn: &Turn| if turn.has_fault { UnitOutcome::Failed } else { turn.outcome };
        let outcomes = Vec::from_iter(standing.units.iter().map(outcome));
        let stopped = standing.opened < self.rollout.batches.len()
            || (self.is_cancelled() && outcomes.contains(&UnitOutcome::NotAttempted));
        self.tell(RolloutEvent::Ended { outcomes: &outcomes, stopped });

        let is_failed = |unit: usize| outcomes[unit] == UnitOutcome::Failed;
        let is_blocked = |unit: usize| {
            standing.units[unit].has_place
                && outcomes[unit] == UnitOutcome::NotAttempted
                && !self.is_cancelled()
        };
        let lines = [
            standing.halt.clone(),
            self.listed("Failed", is_failed),
            self.listed("Held back by a failure outside the unit", is_blocked),
        ];
        let lines = Vec::from_iter(lines.into_iter().flatten());
        if lines.is_empty() {
            return;
        }
        let (name, verdict) =
            (&self.rollout.name, if stopped { "stopped" } else { "had failures" });
        let block = self.context.config.root.module.rollouts.get(name);
        run.fail(
            Diagnostic::error(format!("Rollout \"{name}\" {verdict}"))
                .at(block.map(|block| block.span))
                .detail(lines.join("\n"))
                .hint("What was done is saved. The next apply takes up the rest."),
        );
    }

    fn listed(&self, title: &str, test: impl Fn(usize) -> bool) -> Option<String> {
        let units = self.rollout.units.iter().enumerate().filter(|(index, _)| test(*index));
        let names = Vec::from_iter(units.map(|(_, unit)| &*unit.name));
        let (named, others) = names.split_at(names.len().min(MAX_NAMED));
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        (!names.is_empty()).then(|| format!("{title}: {}{more}.", named.join(", ")))
    }

    fn is_cancelled(&self) -> bool {
        self.context.cancel.is_cancelled()
    }

    fn tell(&self, event: RolloutEvent<'_>) {
        self.context.observer.event(Event::Rollout(&self.rollout, event));
    }
}

/// Those with an object on a host that did not answer, which are not known to be unchanged.
fn unread_units(rollout: &Rollout, plan: &Plan) -> Vec<u32> {
    let silent = FxHashSet::from_iter(plan.changes.iter().filter_map(silent_host));
    let unread = plan.changes.iter().filter(|change| {
        let host = change.before.get("host").or_else(|| change.before.get("id"));
        host.and_then(|it| it.as_str()).is_some_and(|id| silent.contains(id))
    });
    unread.filter_map(|change| rollout.unit_of(&change.addr.instance)).collect()
}
