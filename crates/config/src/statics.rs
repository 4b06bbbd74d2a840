//! Evaluates what is needed before anything is planned, from variables and locals alone.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use purlin_lang::{Functions, Scope, evaluate, evaluate_constant};
use purlin_syntax::ast::{Expr, Step};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Marks, Str, Value};

use crate::calls::missing_argument;
use crate::inputs::missing_value;
use crate::reference::{Reference, references};
use crate::{Local, Module, ModuleCall, RootValues, Variable};

type Outcome = Result<Value, Diagnostic>;

/// The scope of one module for `source`, `version`, a backend's settings and a provider's `for_each`.
///
/// A variable or local is evaluated when first needed, and once.
pub struct StaticScope<'a> {
    functions: &'a Functions,
    workspace: &'a str,
    pub(crate) module: &'a Module,
    pub(crate) dir: &'a str,
    caller: Caller<'a>,
    variables: RefCell<HashMap<Str, Outcome>>,
    locals: RefCell<HashMap<Str, Outcome>>,
}

enum Caller<'a> {
    User(RootValues<'a>),
    Module(&'a StaticScope<'a>, &'a ModuleCall),
}

impl<'a> StaticScope<'a> {
    pub(crate) fn root(
        functions: &'a Functions,
        workspace: &'a str,
        module: &'a Module,
        dir: &'a str,
        values: RootValues<'a>,
    ) -> Self {
        Self::new(functions, workspace, module, dir, Caller::User(values))
    }

    pub(crate) fn child(&'a self, call: &'a ModuleCall, module: &'a Module, dir: &'a str) -> Self {
        Self::new(self.functions, self.workspace, module, dir, Caller::Module(self, call))
    }

    fn new(
        functions: &'a Functions,
        workspace: &'a str,
        module: &'a Module,
        dir: &'a str,
        caller: Caller<'a>,
    ) -> Self {
        Self {
            functions,
            workspace,
            module,
            dir,
            caller,
            variables: RefCell::default(),
            locals: RefCell::default(),
        }
    }

    /// A known value that may be shown and stored. `what` names the expression's place.
    pub(crate) fn public_value(&self, expr: &Expr, what: &str) -> Outcome {
        let value = self.evaluate(expr).map_err(|problem| needed_by(problem, expr.span))?;
        let detail = match value.marks() {
            marks if marks.contains(Marks::SENSITIVE) => "It cannot come from a sensitive value.",
            marks if marks.contains(Marks::EPHEMERAL) => "It cannot come from an ephemeral value.",
            _ if !value.is_known() => "Its value must be known before anything is planned.",
            _ => return Ok(value),
        };
        Err(Diagnostic::error(format!("Invalid {what}")).at(expr.span).detail(detail))
    }

    /// Every reference must be available, also one in an untaken arm or inside `try`.
    pub(crate) fn evaluate(&self, expr: &Expr) -> Outcome {
        references(expr)
            .into_iter()
            .try_for_each(|reference| self.value_of(reference).map(drop))?;
        let mut problems = Diagnostics::new();
        let value = evaluate(expr, self, &mut problems);
        first_error(problems).map_or(Ok(value), Err)
    }

    fn value_of(&self, reference: Reference) -> Outcome {
        let undeclared = |noun: &str, name: &str| {
            let detail = format!("This module declares no {noun} named \"{name}\".");
            Diagnostic::error(format!("Reference to undeclared {noun}"))
                .at(reference.span)
                .detail(detail)
        };
        match (reference.root, reference.name(0).map(|name| &**name)) {
            ("var", Some(name)) => match self.module.variables.get(name) {
                Some(variable) => self.variable(variable),
                None => Err(undeclared("variable", name).suggest(name, self.module.variables.keys())),
            },
            ("local", Some(name)) => match self.module.locals.get(name) {
                Some(local) => self.local(local),
                None => Err(undeclared("local value", name).suggest(name, self.module.locals.keys())),
            },
            ("path", Some("module")) => Ok(self.dir.into()),
            ("path", Some("root")) => Ok(self.root_dir().into()),
            ("path", Some("cwd")) if let Ok(dir) = self.functions.host.root_dir() => Ok(Value::string(dir.to_string_lossy())),
            ("terraform" | "tofu", Some("workspace")) => Ok(self.workspace.into()),
            _ => Err(Diagnostic::error("Value not available yet").at(reference.span).detail(
                "This is needed before anything is planned, when only variables, locals, path and the workspace are known.",
            )),
        }
    }

    fn root_dir(&self) -> &str {
        match self.caller {
            Caller::User(_) => self.dir,
            Caller::Module(parent, _) => parent.root_dir(),
        }
    }

    pub(crate) fn variable(&self, variable: &Variable) -> Outcome {
        if let Some(outcome) = self.variables.borrow().get(&variable.name) {
            return outcome.clone();
        }
        let outcome =
            self.given(variable).and_then(|(value, span)| prepare(variable, &value, span));
        self.variables.borrow_mut().insert(variable.name.clone(), outcome.clone());
        outcome
    }

    fn given(&self, variable: &Variable) -> Result<(Value, Span), Diagnostic> {
        let given = match self.caller {
            Caller::User(values) => match values(variable) {
                Ok(value) => value.map(|value| (value, variable.span)),
                Err(problems) => {
                    return Err(first_error(problems).unwrap_or_else(|| missing_value(variable)));
                }
            },
            Caller::Module(parent, call) => match call.arguments.get(&variable.name) {
                Some(argument) => Some((parent.evaluate(&argument.expr)?, argument.expr.span)),
                None => None,
            },
        };
        given.or_else(|| Some((variable.default.clone()?, variable.span))).ok_or_else(|| match self
            .caller
        {
            Caller::User(_) => missing_value(variable),
            Caller::Module(_, call) => missing_argument(call, variable),
        })
    }

    /// Evaluates the locals that `wanted` needs first, without recursion: a chain can be any length.
    fn local(&self, wanted: &'a Local) -> Outcome {
        let mut pending = vec![wanted];
        let mut started = HashSet::new();
        while let Some(&local) = pending.last() {
            if self.locals.borrow().contains_key(&local.name) {
                pending.pop();
                continue;
            }
            started.insert(&local.name);
            let needs = self.unevaluated_locals(&local.expr);
            let outcome = match needs.iter().find(|need| started.contains(&need.name)) {
                Some(need) => Err(Diagnostic::error("Circular reference").at(need.span).detail(
                    format!("local.{} depends on itself, through local.{}.", need.name, local.name),
                )),
                None if needs.is_empty() => self.evaluate(&local.expr),
                None => {
                    pending.extend(needs);
                    continue;
                }
            };
            self.locals.borrow_mut().insert(local.name.clone(), outcome);
        }
        self.locals.borrow()[&wanted.name].clone()
    }

    fn unevaluated_locals(&self, expr: &Expr) -> Vec<&'a Local> {
        let names = references(expr)
            .into_iter()
            .filter(|reference| reference.root == "local")
            .filter_map(|it| it.name(0));
        let names = names.filter(|name| !self.locals.borrow().contains_key(*name));
        names.filter_map(|name| self.module.locals.get(name).map(|local| &**local)).collect()
    }
}

impl Scope for StaticScope<'_> {
    fn lookup(&self, root: &str, span: Span, steps: &[Step]) -> Result<(Value, usize), Diagnostic> {
        Ok((self.value_of(Reference { root, span, steps })?, 1))
    }

    fn functions(&self) -> Option<&Functions> {
        Some(self.functions)
    }
}

/// Converts and marks a variable's value.
fn prepare(variable: &Variable, given: &Value, span: Span) -> Outcome {
    let invalid = |reason: &dyn std::fmt::Display| {
        let detail = format!("The value for var.{} does not suit it: {reason}.", variable.name);
        Diagnostic::error("Invalid value for variable").at(span).detail(detail)
    };
    let marks = variable.marks();
    let value = variable
        .constraint
        .apply(&given.clone().with_marks(marks))
        .map_err(|error| invalid(&error))?;
    if value.is_null() && !variable.nullable {
        return Ok(variable
            .default
            .clone()
            .ok_or_else(|| invalid(&"it cannot be null"))?
            .with_marks(marks));
    }
    Ok(value)
}

pub(crate) fn needed_by(problem: Diagnostic, span: Span) -> Diagnostic {
    match problem.span {
        Some(own) if own.file == span.file && span.to(own) == span => problem,
        Some(_) => problem.related(span, "needed for this"),
        None => problem.at(span),
    }
}

fn first_error(problems: Diagnostics) -> Option<Diagnostic> {
    problems.into_iter().find(Diagnostic::is_error)
}

/// The value of an expression that may use neither variables nor functions.
pub(crate) fn constant(expr: &Expr) -> Result<Value, Diagnostics> {
    let mut problems = Diagnostics::new();
    let value = evaluate_constant(expr, &mut problems);
    if problems.has_errors() { Err(problems) } else { Ok(value) }
}
