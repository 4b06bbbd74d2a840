//! The values of a run's variables.

use std::collections::BTreeMap;

use purlin_config::{InputValue, Inputs, Module, Origin, TestFile, TestNames, TestRun, Variable};
use purlin_lang::{Functions, Scope};
use purlin_syntax::ast::{Expr, Step, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Marks, Str, Value};

/// All that decides the variables of one run.
pub(crate) struct Variables<'a> {
    pub(crate) file: &'a TestFile,
    pub(crate) run: &'a TestRun,
    pub(crate) module: &'a Module,
    /// From the command line, the environment and `.tfvars` files.
    pub(crate) outer: &'a Inputs,
    /// The outputs of earlier runs, as an object of objects.
    pub(crate) runs: Value,
    pub(crate) functions: &'a Functions,
}

impl Variables<'_> {
    /// The module's inputs, and the other names that the run's assertions and providers can use.
    pub(crate) fn resolve(&self, problems: &mut Diagnostics) -> (purlin_engine::Inputs, TestNames) {
        let mut inputs = BTreeMap::new();
        for (name, variable) in &self.module.variables {
            let input = match self.written(name) {
                Some((expr, in_run)) => {
                    self.evaluate(expr, in_run).and_then(|value| known(value, expr)).map(|value| {
                        // What the variable's declaration does not call secret is not treated as such.
                        let value = value.unmark_deep().0;
                        Some(InputValue { value, span: Some(expr.span), origin: Origin::Caller })
                    })
                }
                None => self.outer.get(variable),
            };
            inputs.extend(problems.take(input).flatten().map(|input| (name.clone(), input)));
        }
        let names = self.run.variables.keys().chain(self.file.variables.keys());
        let names = names
            .chain(self.outer.names())
            .filter(|name| !self.module.variables.contains_key(*name));
        // A file's variable may be meant for another module, and need a run that has not come yet.
        let variables = names.filter_map(|name| {
            let value = match self.written(name) {
                Some((expr, true)) => problems.take(self.evaluate(expr, true)),
                Some((expr, false)) => self.evaluate(expr, false).ok(),
                None => self.outer_value(name),
            };
            Some((name.clone(), value?))
        });
        let objects = [("run".into(), self.runs.clone())].into();
        (inputs, TestNames { variables: variables.collect(), objects })
    }

    /// The expression in the run's `variables` block, or else the file's, and whether it is the run's.
    fn written(&self, name: &str) -> Option<(&Expr, bool)> {
        let in_run = self.run.variables.get(name).map(|expr| (expr, true));
        in_run.or(self.file.variables.get(name).map(|expr| (expr, false)))
    }

    fn evaluate(&self, expr: &Expr, in_run: bool) -> Result<Value, Diagnostics> {
        let (scope, mut problems) = (BlockScope { variables: self, in_run }, Diagnostics::new());
        let value = purlin_lang::evaluate(expr, &scope, &mut problems);
        if problems.has_errors() { Err(problems) } else { Ok(value) }
    }

    fn outer_value(&self, name: &Str) -> Option<Value> {
        let Some(variable) = self.module.variables.get(name) else {
            return Some(
                self.outer.get(&Variable::untyped(name.clone(), self.run.span)).ok()??.value,
            );
        };
        let given = self.outer.get(variable).ok()?.map(|input| input.value);
        Some(as_declared(variable, given.as_ref().or(variable.default.as_ref())?))
    }
}

/// The value with the variable's type, if it fits, and its secrecy.
pub(crate) fn as_declared(variable: &Variable, value: &Value) -> Value {
    let marks = if variable.is_secret() { Marks::SENSITIVE } else { Marks::NONE };
    variable.constraint.apply(value).unwrap_or_else(|_| value.clone()).with_marks(marks)
}

fn known(value: Value, expr: &Expr) -> Result<Value, Diagnostics> {
    if value.is_wholly_known() {
        return Ok(value);
    }
    let detail =
        "It depends on an output that an earlier run only planned. Give that run command = apply.";
    Err(Diagnostic::error("Unknown variable value").at(expr.span).detail(detail).into())
}

/// The scope of one `variables` block.
struct BlockScope<'a> {
    variables: &'a Variables<'a>,
    in_run: bool,
}

impl BlockScope<'_> {
    /// As in OpenTofu, an outer value or a default comes before the file's block.
    fn variable(&self, name: &Str, span: Span) -> Result<Value, Diagnostic> {
        let variables = self.variables;
        if let Some(value) = variables.outer_value(name) {
            return Ok(value);
        }
        let problem = || {
            Diagnostic::error("Variable without a value").at(span).detail(format!(
                "Nothing outside this \"variables\" block gives \"{name}\" a value."
            ))
        };
        let expr =
            variables.file.variables.get(name).filter(|_| self.in_run).ok_or_else(problem)?;
        variables
            .evaluate(expr, false)
            .map_err(|found| found.into_iter().find(Diagnostic::is_error).unwrap_or_else(problem))
    }
}

impl Scope for BlockScope<'_> {
    fn lookup(&self, root: &str, span: Span, steps: &[Step]) -> Result<(Value, usize), Diagnostic> {
        match (root, steps.first().map(|step| &step.kind)) {
            ("var", Some(StepKind::Attr(name))) => Ok((self.variable(name, span.to(steps[0].span))?, 1)),
            ("run", _) => Ok((self.variables.runs.clone(), 0)),
            _ => Err(Diagnostic::error("Invalid reference in a \"variables\" block")
                .at(span)
                .detail("It can refer only to var.NAME, and to an earlier run's outputs as run.NAME.OUTPUT.")),
        }
    }

    fn functions(&self) -> Option<&Functions> {
        Some(self.variables.functions)
    }
}
