//! Evaluates variables, locals and outputs.

use parking_lot::Mutex;
use purlin_config::{Local, Origin, Output, Variable};
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Marks, PathError, Value};
use rustc_hash::FxHashMap;

use super::conditions::Rule;
use super::deferral::holds_deferred;
use super::frame::Frame;
use super::scope::{Bound, Memo};
use super::steps::{Flow, Waits};
use super::{Evaluation, Failed, Phase};
use crate::NodeId;
use crate::program::{Code, Subject};

/// A value for a variable, before conversion.
struct Given {
    value: Value,
    span: Option<Span>,
    origin: Option<Origin>,
}

/// Each variable's last conversion of a large value, which the next module instance is often given too.
#[derive(Default)]
pub(super) struct Conversions(Mutex<FxHashMap<NodeId, (Value, Value)>>);

impl Conversions {
    /// In bytes. A smaller value is converted sooner than it is looked up.
    const MIN_SIZE: usize = 2048;

    fn apply(&self, node: NodeId, variable: &Variable, value: &Value) -> Result<Value, PathError> {
        if value.expanded_size() < Self::MIN_SIZE {
            return variable.constraint.apply(value);
        }
        if let Some((given, converted)) = self.0.lock().get(&node)
            && given.shares_contents(value)
            && given.marks() == value.marks()
        {
            return Ok(converted.clone());
        }
        let converted = variable.constraint.apply(value)?;
        self.0.lock().insert(node, (value.clone(), converted.clone()));
        Ok(converted)
    }
}

impl Evaluation {
    pub(super) async fn variable(
        &self,
        frame: &Frame,
        node: NodeId,
        variable: &Variable,
        mut waits: Waits,
    ) -> Result<Flow, Failed> {
        let compiled = &self.0.program.nodes[node.index()];
        let given = match (&compiled.code, self.0.program.layout.module(frame.module).call) {
            (Code::Argument(references), Some(call)) => {
                let (caller, repeat) = frame.caller()?;
                let mut scope = Bound::new(self, &caller, references, repeat).sharing(&frame.memo);
                scope.resolve(true, &mut waits).await?;
                let _turn = scope.turn().await;
                let arguments = &self.0.program.layout.call(call).0.arguments;
                let expr = &arguments.get(&variable.name).ok_or(Failed)?.expr;
                Some(Given { value: scope.value_of(expr)?, span: Some(expr.span), origin: None })
            }
            (_, Some(_)) => None,
            (_, None) => self.root_input(variable),
        };
        let given_at =
            given.as_ref().filter(|given| given.origin.is_none()).and_then(|given| given.span);
        let was_deferred = given.as_ref().is_some_and(|given| holds_deferred(&given.value));
        let value =
            final_value(variable, given, |value| self.0.conversions.apply(node, variable, value))
                .map_err(|problem| self.fail(problem))?
                .with_marks(variable.marks());
        if frame.addr.is_root() {
            self.note_secrets(&value);
        }
        // A conversion can lose the mark, and so can a default.
        waits.defer_if(was_deferred && !holds_deferred(&value));
        if !variable.validations.is_empty() {
            let mut scope = Bound::of_node(self, frame, node);
            for (slot, reference) in scope.values.iter_mut().zip(compiled.references.list()) {
                if matches!(reference.subject, Subject::Value(other) if other == node) {
                    *slot = Some((value.clone(), 0));
                }
            }
            scope.resolve(true, &mut waits).await?;
            let _turn = scope.turn().await;
            scope.conditions(
                node,
                Rule::Validation(given_at.unwrap_or(variable.span)),
                &variable.validations,
            )?;
            waits.defer_if(scope.has_read_deferred());
        }
        let value = if self.phase() == Phase::Validate { placeholder(variable) } else { value };
        Ok(self.flow(value, waits))
    }

    fn root_input(&self, variable: &Variable) -> Option<Given> {
        let unknown = || Given {
            value: Value::unknown(variable.constraint.ty.without_optional()),
            span: None,
            origin: None,
        };
        match (self.0.settings.inputs.get(&variable.name), self.phase()) {
            (Some(input), _) => Some(Given {
                value: input.value.clone(),
                span: input.span,
                origin: Some(input.origin),
            }),
            (None, Phase::Validate) => Some(unknown()),
            (None, Phase::Inspect) if variable.default.is_none() => Some(unknown()),
            (None, _) => None,
        }
    }

    pub(super) async fn local(
        &self,
        frame: &Frame,
        node: NodeId,
        local: &Local,
        mut waits: Waits,
    ) -> Result<Flow, Failed> {
        let memo = Memo::new(self.0.program.nodes[node.index()].shared());
        let mut scope = Bound::of_node(self, frame, node).sharing(&memo);
        scope.resolve(true, &mut waits).await?;
        let _turn = scope.turn().await;
        Ok(self.flow(scope.value_of(&local.expr)?, waits))
    }

    pub(super) async fn output_value(
        &self,
        frame: &Frame,
        node: NodeId,
        output: &Output,
        mut waits: Waits,
    ) -> Result<Flow, Failed> {
        let memo = Memo::new(self.0.program.nodes[node.index()].shared());
        let mut scope = Bound::of_node(self, frame, node).sharing(&memo);
        scope.resolve(true, &mut waits).await?;
        let _turn = scope.turn().await;
        scope.conditions(node, Rule::OutputPrecondition, &output.preconditions)?;
        waits.defer_if(scope.has_read_deferred());
        let is_root = frame.addr.is_root();
        let value = match self.0.settings.settled_outputs.get(&output.name).filter(|_| is_root) {
            Some(settled) => settled.clone(),
            None => checked_output(output, scope.value_of(&output.expr)?, is_root)
                .map_err(|problem| self.fail(problem))?,
        };
        Ok(self.flow(value, waits))
    }
}

/// What a variable stands for while validating.
pub(super) fn placeholder(variable: &Variable) -> Value {
    Value::unknown(variable.constraint.ty.without_optional()).with_marks(variable.marks())
}

fn final_value(
    variable: &Variable,
    given: Option<Given>,
    convert: impl FnOnce(&Value) -> Result<Value, PathError>,
) -> Result<Value, Diagnostic> {
    let name = &variable.name;
    let Some(Given { value, span, origin }) = given else {
        return variable.default.clone().ok_or_else(|| {
            Diagnostic::error("No value for required variable")
                .at(variable.span)
                .detail(format!("The variable \"{name}\" has no default, and was given no value."))
        });
    };
    let secret = variable.is_secret();
    // The line that holds a secret must not be quoted.
    let error = |summary| match span.filter(|_| !secret) {
        Some(span) => Diagnostic::error(summary).at(span).related(variable.span, "declared here"),
        None => Diagnostic::error(summary).at(variable.span),
    };
    if value.deep_marks().contains(Marks::EPHEMERAL) && !variable.ephemeral {
        return Err(error("Variable does not allow an ephemeral value")
            .detail(format!("The value given for \"{name}\" is ephemeral."))
            .hint("Set ephemeral = true on the variable."));
    }
    let source = match origin {
        Some(Origin::Environment) => format!(" in TF_VAR_{name}"),
        Some(Origin::Argument) => " with -var".to_owned(),
        _ => String::new(),
    };
    let converted = convert(&value).map_err(|problem| {
        // The path to the fault can hold the keys of a secret map.
        let reason = if secret || !value.deep_marks().is_empty() {
            problem.message
        } else {
            problem.to_string()
        };
        error("Invalid value for input variable").detail(format!(
            "The value given for \"{name}\"{source} does not fit its type: {reason}."
        ))
    })?;
    if !converted.is_null() || variable.nullable {
        return Ok(converted);
    }
    variable.default.clone().ok_or_else(|| {
        error("Required variable is null").detail(format!(
            "The value given for \"{name}\"{source} is null, but the variable is not nullable."
        ))
    })
}

fn checked_output(output: &Output, value: Value, is_root: bool) -> Result<Value, Diagnostic> {
    let (name, marks) = (&output.name, value.deep_marks());
    let error =
        |summary| Diagnostic::error(summary).at(output.span).related(output.expr.span, "the value");
    if is_root && output.ephemeral {
        return Err(error("Ephemeral output not allowed")
            .detail("An output of the root module is stored, so it cannot be ephemeral."));
    }
    if marks.contains(Marks::EPHEMERAL) && !output.ephemeral {
        return Err(Diagnostic::error("Output does not allow an ephemeral value")
            .at(output.expr.span)
            .related(output.span, "declared here")
            .detail(format!("The value of \"{name}\" is ephemeral, and the output is not.")));
    }
    if is_root && marks.contains(Marks::SENSITIVE) && !output.sensitive {
        return Err(Diagnostic::error("Output refers to sensitive values")
            .at(output.span)
            .detail(format!("The value of \"{name}\" holds sensitive data, which a root module exports only on purpose."))
            .hint("Set sensitive = true on the output."));
    }
    if is_root {
        purlin_lang::check_storable(&value).map_err(|error| error.at(output.expr.span))?;
    }
    let value = match &output.constraint {
        Some(constraint) => constraint.apply(&value).map_err(|problem| {
            error("Invalid output value").detail(format!(
                "The value of \"{name}\" does not fit its type: {}.",
                problem.message
            ))
        })?,
        None => value,
    };
    // A conversion can lose the mark of a deferred value.
    let lost = if holds_deferred(&value) { Marks::NONE } else { marks & Marks::DEFERRED };
    Ok(value.with_marks(lost | output.marks()))
}
