//! Evaluates validations, preconditions, postconditions and the assertions of `check` blocks.

use purlin_config::{Check, Condition};
use purlin_model::{CheckStatus, InstanceKey};
use purlin_syntax::{Diagnostic, Diagnostics, Severity, Span};
use purlin_value::{Kind, Marks, Type, Value, convert};

use super::checks::subject_of;
use super::frame::{Frame, Slot};
use super::scope::Bound;
use super::steps::{Flow, Waits};
use super::{Evaluation, Failed, Phase};
use crate::NodeId;

pub(super) const WITHHELD: &str =
    "The error message is not shown, because it holds a sensitive, ephemeral or unknown value.";

const INVALID_VARIABLE: &str = "Invalid value for variable";
const UNMET_PRECONDITION: &str = "Resource precondition failed";
const UNMET_POSTCONDITION: &str = "Resource postcondition failed";
const UNMET_OUTPUT_PRECONDITION: &str = "Module output value precondition failed";

/// Whether the problem is a validation, precondition or postcondition that came out false.
pub fn is_unmet_condition(problem: &Diagnostic) -> bool {
    [INVALID_VARIABLE, UNMET_PRECONDITION, UNMET_POSTCONDITION, UNMET_OUTPUT_PRECONDITION]
        .contains(&&*problem.summary)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// Holds the place that gave the variable its value.
    Validation(Span),
    Precondition,
    Postcondition,
    OutputPrecondition,
    Assertion,
}

impl Bound<'_> {
    /// Records the results, and fails if one of them must stop what depends on the node.
    pub(super) fn conditions(
        &self,
        node: NodeId,
        rule: Rule,
        conditions: &[Condition],
    ) -> Result<(), Failed> {
        let is_validation = matches!(rule, Rule::Validation(_));
        if conditions.is_empty() || (self.run.phase() == Phase::Inspect && !is_validation) {
            return Ok(());
        }
        let (mut status, mut messages, mut problems) =
            (CheckStatus::Pass, Vec::new(), Diagnostics::new());
        for condition in conditions {
            let (verdict, message) =
                (self.verdict(condition, &mut problems), self.message(condition, &mut problems));
            let (Ok(verdict), Ok(message)) = (verdict, message) else {
                status = CheckStatus::Error;
                continue;
            };
            status = status.max(verdict);
            // Apart from a variable's, a false condition is no mistake until there is something to plan.
            let counts = self.run.phase() != Phase::Validate
                || matches!(rule, Rule::Validation(_) | Rule::OutputPrecondition);
            match verdict {
                CheckStatus::Fail if counts => {
                    problems.push(
                        self.failure(rule, condition, &message).about(self.checked_address(node)),
                    );
                    messages.extend(Some(message).filter(|message| !message.is_empty()));
                }
                CheckStatus::Unknown
                    if counts && rule == Rule::Assertion && !self.has_read_deferred() =>
                {
                    problems.push(
                        Diagnostic::warning("Check block assertion known after apply")
                            .at(condition.condition.span)
                            .detail(
                                "The condition depends on values that are known only after apply.",
                            )
                            .about(self.checked_address(node)),
                    )
                }
                _ => {}
            }
        }
        self.run.0.checks.record(node, &self.frame.addr, &self.repeat.key, status, messages);
        self.run.report(problems)?;
        if status == CheckStatus::Error { Err(Failed) } else { Ok(()) }
    }

    pub(super) fn verdict(
        &self,
        condition: &Condition,
        problems: &mut Diagnostics,
    ) -> Result<CheckStatus, Failed> {
        let value = self.value_of(&condition.condition)?;
        match convert(&value, &Type::Bool).as_ref().map(|value| value.kind()) {
            Ok(Kind::Bool(true)) => Ok(CheckStatus::Pass),
            Ok(Kind::Bool(false)) => Ok(CheckStatus::Fail),
            _ if !value.is_known() => Ok(CheckStatus::Unknown),
            _ => {
                let found =
                    if value.is_null() { "null".to_owned() } else { value.ty().with_article() };
                let detail = format!("A condition must be true or false, but this is {found}.");
                problems.push(
                    Diagnostic::error("Invalid condition result")
                        .at(condition.condition.span)
                        .detail(detail),
                );
                Err(Failed)
            }
        }
    }

    /// Empty if it is unknown or must not be shown.
    pub(super) fn message(
        &self,
        condition: &Condition,
        problems: &mut Diagnostics,
    ) -> Result<String, Failed> {
        let value = self.value_of(&condition.error_message)?;
        match convert(&value, &Type::String).as_ref().map(|value| value.kind()) {
            Ok(Kind::String(_))
                if value.deep_marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) =>
            {
                Ok(String::new())
            }
            Ok(Kind::String(text)) => Ok(text.trim().to_owned()),
            Ok(Kind::Unknown) => Ok(String::new()),
            _ => {
                let problem =
                    Diagnostic::error("Invalid error message").at(condition.error_message.span);
                problems.push(problem.detail("An error message must be a string."));
                Err(Failed)
            }
        }
    }

    fn failure(&self, rule: Rule, condition: &Condition, message: &str) -> Diagnostic {
        let lenient = if self.run.0.settings.lenient_conditions {
            Severity::Warning
        } else {
            Severity::Error
        };
        let (severity, summary) = match rule {
            Rule::Validation(_) => (Severity::Error, INVALID_VARIABLE),
            Rule::Precondition => (lenient, UNMET_PRECONDITION),
            Rule::Postcondition => (lenient, UNMET_POSTCONDITION),
            Rule::OutputPrecondition => (lenient, UNMET_OUTPUT_PRECONDITION),
            Rule::Assertion => (Severity::Warning, "Check block assertion failed"),
        };
        let problem = Diagnostic::new(severity, summary).detail(if message.is_empty() {
            WITHHELD
        } else {
            message
        });
        match rule {
            Rule::Validation(given) => {
                problem.at(given).related(condition.span, "checked by this rule")
            }
            _ => problem.at(condition.condition.span),
        }
    }

    fn checked_address(&self, node: NodeId) -> String {
        let subject = subject_of(self.run.program().layout.decl(node))
            .map(|(subject, _)| subject.to_string());
        let (module, key) = (&self.frame.addr, &self.repeat.key);
        format!(
            "{module}{}{}{key}",
            if module.is_root() { "" } else { "." },
            subject.unwrap_or_default()
        )
    }
}

impl Evaluation {
    /// A check has no value, but a rollout needs to know when it is final.
    pub(super) async fn check(
        &self,
        frame: &Frame,
        node: NodeId,
        check: &Check,
        mut waits: Waits,
    ) -> Result<Flow, Failed> {
        let program = &self.0.program;
        if let Some(data) = check
            .data
            .as_ref()
            .and_then(|name| program.layout.module(frame.module).resources.get(name))
            && let Slot::Resource(instances) = frame.settled(program, *data).await?
            && self.phase() != Phase::Validate
        {
            instances.outcome(&InstanceKey::None).await.transpose()?;
        }
        let mut scope = Bound::of_node(self, frame, node);
        scope.resolve(true, &mut waits).await?;
        // Its data source may have failed it already.
        if !self.0.checks.has_failed(node, &frame.addr) {
            let _turn = scope.turn().await;
            scope.conditions(node, Rule::Assertion, &check.asserts)?;
        }
        Ok(Flow { value: Value::dynamic(), after: self.0.steps.join(waits) })
    }
}
