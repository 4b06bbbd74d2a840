//! Applying a plan, and storing the result.

use purlin_engine::ApplyOutcome;
use purlin_model::{State, Stint, Tally};
use purlin_syntax::{Diagnostic, Diagnostics};

use crate::history::Witness;
use crate::rounds::between_rounds;
use crate::writer::StateWriter;
use crate::{Outcome, Planned, Workdir, interrupted};

/// What an apply did, also if it failed. The state has been stored unless an error says otherwise.
pub struct Applied {
    pub state: State,
    /// Of all rounds so far.
    pub tally: Tally,
    pub errors: Diagnostics,
}

impl Workdir {
    /// Carries out the plan, stores the result and releases the lock, unless a next round can follow.
    pub async fn apply(&self, planned: &mut Planned) -> Outcome<Applied> {
        if self.settings.cancel.is_cancelled() {
            return Err(if planned.round() == 1 { interrupted() } else { between_rounds() }.into());
        }
        let is_whole = !planned.plan.errored && planned.errors.is_empty();
        let writer = planned.writer.take().filter(|_| is_whole).ok_or_else(incomplete)?;
        let inputs = planned.ephemeral_inputs.clone();
        writer.announce(self.apply_entry(planned));
        let (witness, context) = Witness::of(&planned.context);
        let ApplyOutcome { state, tally, mut diagnostics } =
            purlin_engine::apply(&context, planned.plan.clone(), inputs, writer.clone()).await;
        let has_failed = diagnostics.has_errors();
        let goes_on = planned.has_next_round() && !has_failed;
        if !goes_on {
            diagnostics.extend(self.unreachable().await);
        }
        writer.conclude(self.conclusion(planned, &witness, &state, &diagnostics));
        let store = move |workdir: &Workdir| {
            let end = if goes_on { StateWriter::end_round } else { StateWriter::end_apply };
            let saved = workdir.timed(Stint::SaveState, || end(&writer, &state));
            let writer = (goes_on && saved.is_ok()).then_some(writer);
            (saved, state, writer)
        };
        let (saved, state, writer) = self.blocking(store).await;
        planned.writer = writer;
        let tally = match &mut planned.rounds {
            Some(rounds) => rounds.record(&planned.plan, &state, tally, has_failed),
            None => tally,
        };
        let mut errors = self.check(diagnostics).err().unwrap_or_default();
        errors.take(saved);
        Ok(Applied { state, tally, errors })
    }
}

pub(crate) fn incomplete() -> Diagnostic {
    Diagnostic::error("Cannot apply an incomplete plan")
        .detail("Planning it ended with an error, so it can only be shown.")
}
