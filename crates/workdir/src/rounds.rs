//! Goes on from a plan that deferred something: one round after another, under the same lock.

use std::collections::{BTreeMap, BTreeSet};

use purlin_engine::PlanOptions;
use purlin_model::{
    Action, BlockAddr, DeferralReason, Deferred, InstanceAddr, Plan, PlanMode, ResourceMode, State,
    Tally,
};
use purlin_syntax::Diagnostic;

use crate::apply::incomplete;
use crate::{Applied, Outcome, Planned, Workdir};

const MAX_ROUNDS: usize = 1000;

/// What the rounds of one apply share.
pub(crate) struct Rounds {
    options: PlanOptions,
    /// What each earlier round deferred.
    backlogs: Vec<Backlog>,
    /// The blocks that earlier rounds changed.
    changed: BTreeSet<BlockAddr>,
    /// The replacements that earlier rounds passed on, and that have not been made.
    owed: Vec<InstanceAddr>,
    tally: Tally,
}

/// By block, since keys that differ in every plan are no progress.
type Backlog = BTreeMap<(BlockAddr, DeferralReason), usize>;

impl Rounds {
    /// `None` unless the options allow for a second round. Refreshing makes nothing known.
    pub(crate) fn with(options: &PlanOptions) -> Option<Self> {
        (options.allow_deferral && options.mode != PlanMode::RefreshOnly).then(|| Self {
            options: options.clone(),
            backlogs: Vec::new(),
            changed: BTreeSet::new(),
            owed: Vec::new(),
            tally: Tally::default(),
        })
    }

    /// Takes note of a round's result, also if it failed. Gives the tally of all rounds so far.
    pub(crate) fn record(
        &mut self,
        plan: &Plan,
        state: &State,
        tally: Tally,
        failed: bool,
    ) -> Tally {
        self.tally = self.tally + tally;
        self.owed.retain(|addr| {
            let [before, after] =
                [&plan.prior_state, state].map(|it| it.objects.get(&addr.current()));
            failed && after.is_some() && before == after
        });
        self.owed.extend(plan.deferred.replacements.iter().cloned());
        self.owed.sort();
        self.owed.dedup();
        self.tally
    }
}

impl Planned {
    /// Counted from 1.
    pub fn round(&self) -> usize {
        self.rounds.as_ref().map_or(0, |rounds| rounds.backlogs.len()) + 1
    }

    /// Whether [`Workdir::next_round`] follows the apply of this plan. A saved plan has no next round.
    pub fn has_next_round(&self) -> bool {
        self.rounds.is_some() && !self.plan.is_complete()
    }

    /// For an apply whose rounds have stopped early: what no later plan can find out by itself.
    pub fn owed_replacements(&self) -> Option<Diagnostic> {
        let owed = &self.rounds.as_ref().filter(|rounds| !rounds.owed.is_empty())?.owed;
        let list: String = owed.iter().map(|addr| format!("\n  {addr}")).collect();
        let warning = Diagnostic::warning("Replacements are still due")
            .detail(format!("The apply stopped before the round that would have replaced:{list}"))
            .hint("Give each of them to -replace in the next apply.");
        Some(warning)
    }

    /// Fails if applying the plan cannot bring what it defers any closer: it does nothing, or it
    /// defers what an earlier round did and only changes again what has been changed before.
    pub fn check_progress(&self) -> Outcome<()> {
        let Some(rounds) = self.rounds.as_ref().filter(|_| self.has_next_round()) else {
            return Ok(());
        };
        let plan = &*self.plan;
        let (acts, is_fresh) = changed_blocks(plan).fold((false, false), |(_, is_fresh), block| {
            (true, is_fresh || !rounds.changed.contains(&block))
        });
        let cause = if self.round() >= MAX_ROUNDS {
            format!("An apply may have at most {MAX_ROUNDS} rounds.")
        } else if !acts && !stores_outputs(plan) {
            "There is nothing to apply that would let it be planned.".to_owned()
        } else if !is_fresh && rounds.backlogs.contains(&backlog(&plan.deferred)) {
            "An earlier round deferred the same, and applying that round did not help.".to_owned()
        } else {
            return Ok(());
        };
        Err(Diagnostic::error("Deferred changes make no progress")
            .detail(format!("Round {} still defers {}. {cause}", self.round(), first_of(&plan.deferred)))
            .hint("Look for a value that is unknown in every plan, such as timestamp() or uuid(), or for a provider that lacks something which this configuration does not create.")
            .into())
    }
}

impl Workdir {
    /// Replaces a plan that has been applied with one for what it deferred. As after
    /// [`Workdir::plan`], that may be the part of a plan that was made before an error.
    pub async fn next_round(&self, planned: &mut Planned, applied: &Applied) -> Outcome<()> {
        let is_open = planned.writer.is_some() && applied.errors.is_empty();
        let rounds = planned.rounds.as_mut().filter(|_| is_open).ok_or_else(incomplete)?;
        let last = &*planned.plan;
        rounds.backlogs.push(backlog(&last.deferred));
        rounds.changed.extend(changed_blocks(last));
        // What has been replaced must not be replaced again.
        rounds.options.replace = rounds.owed.clone();
        let (state, options) = (State::clone(&applied.state), rounds.options.clone());
        let made = self.run_planner(&planned.context, state, options, between_rounds).await;
        planned.replace(made)
    }
}

pub(crate) fn between_rounds() -> Diagnostic {
    Diagnostic::error("Interrupted")
        .detail("The run was stopped between two rounds. The earlier ones are stored.")
}

fn changed_blocks(plan: &Plan) -> impl Iterator<Item = BlockAddr> {
    // Reading changes nothing that the next plan would find different.
    let changes = plan.changes.iter().filter(|change| {
        change.addr.instance.resource.mode == ResourceMode::Managed && !change.is_idle()
    });
    changes.map(|change| change.addr.instance.block())
}

fn stores_outputs(plan: &Plan) -> bool {
    let mut due = plan.outputs.iter().filter(|(name, _)| !plan.deferred.outputs.contains(*name));
    due.any(|(_, output)| output.action != Action::NoOp)
}

fn backlog(deferred: &Deferred) -> Backlog {
    let mut backlog = Backlog::new();
    for it in &deferred.changes {
        *backlog.entry((it.change.addr.instance.block(), it.reason)).or_default() += 1;
    }
    backlog
}

/// Names one thing that is deferred for a reason of its own, if there is one.
fn first_of(deferred: &Deferred) -> String {
    let cause =
        deferred.changes.iter().find(|it| it.reason != DeferralReason::DeferredPrerequisite);
    let expansion = || deferred.expansions.first().map(ToString::to_string);
    let output = || deferred.outputs.first().map(|name| format!("output.{name}"));
    cause
        .map(|it| it.change.addr.to_string())
        .or_else(expansion)
        .or_else(output)
        .unwrap_or_default()
}
