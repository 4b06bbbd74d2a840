//! Evaluates a test's `assert` blocks, once the rest of the evaluation is done.

use purlin_config::Condition;
use purlin_model::CheckStatus;
use purlin_syntax::{Diagnostic, Diagnostics};

use super::conditions::WITHHELD;
use super::scope::{Bound, Repeat};
use super::steps::Waits;
use super::{Evaluation, Failed};
use crate::program::{Collector, Extra, ModuleId, Names};

impl Evaluation {
    /// Anything but `Pass` comes with an error. An unknown result is an `Error`.
    pub async fn assert(
        &self,
        condition: &Condition,
        extra: Extra<'_>,
    ) -> (CheckStatus, Diagnostics) {
        let mut problems = Diagnostics::new();
        let status = self.try_assert(condition, extra, &mut problems).await;
        problems.append(&mut self.take_problems());
        if status.is_err() && !problems.has_errors() {
            let problem = Diagnostic::error("Value not available").at(condition.condition.span);
            problems.push(problem.detail("The assertion refers to something that failed."));
        }
        (status.unwrap_or(CheckStatus::Error), problems)
    }

    async fn try_assert(
        &self,
        condition: &Condition,
        extra: Extra<'_>,
        problems: &mut Diagnostics,
    ) -> Result<CheckStatus, Failed> {
        let references = {
            let mut collector =
                Collector::new(&self.0.program.layout, ModuleId::ROOT, Names::default());
            collector.extra = Some(extra);
            collector.conditions(std::slice::from_ref(condition));
            collector.finish(problems)
        };
        if problems.has_errors() {
            return Err(Failed);
        }
        let mut scope = Bound::new(self, &self.0.root, &references, Repeat::NONE);
        scope.resolve(false, &mut Waits::default()).await?;
        let (verdict, message) =
            (scope.verdict(condition, problems), scope.message(condition, problems));
        let (status, mut problem) = match (verdict?, message?) {
            (CheckStatus::Pass, _) => return Ok(CheckStatus::Pass),
            (CheckStatus::Fail, message) => {
                let detail = if message.is_empty() { WITHHELD } else { &message };
                (CheckStatus::Fail, Diagnostic::error("Test assertion failed").detail(detail))
            }
            _ => {
                let problem = Diagnostic::error("Unknown assertion result")
                    .detail("The condition depends on values that are not known in this run.")
                    .hint("Use command = apply, or give those values with a mock or an override.");
                (CheckStatus::Error, problem)
            }
        };
        problem.values = purlin_lang::explain(&condition.condition, &scope);
        problems.push(problem.at(condition.condition.span));
        Ok(status)
    }
}
