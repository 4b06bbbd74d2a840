//! Function calls, and the functions that need their arguments unevaluated.

use purlin_functions::{CallError, Function};
use purlin_syntax::ast::{Expr, Ident};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Type, Value};

use crate::env::Env;
use crate::evaluator::Evaluator;
use crate::explain::{a_value_of, count};
use crate::{Functions, TypeConstraint, console};

/// What kind of function a name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callee<'a> {
    Try,
    Can,
    Convert,
    Type,
    Provider,
    /// Any other name, without its `core::`.
    Builtin(&'a str),
}

impl Callee<'_> {
    pub(crate) fn of(name: &Ident) -> Callee<'_> {
        match name.name.strip_prefix("core::").unwrap_or(&name.name) {
            "try" => Callee::Try,
            "can" => Callee::Can,
            "convert" => Callee::Convert,
            "type" => Callee::Type,
            _ if name.name.starts_with("provider::") => Callee::Provider,
            other => Callee::Builtin(other),
        }
    }

    /// Whether the result may depend on more than the arguments.
    pub(crate) fn is_impure(self) -> bool {
        match self {
            Callee::Builtin(name) => purlin_functions::lookup(name).is_some_and(|it| it.impure),
            other => other == Callee::Provider,
        }
    }
}

/// A call as written.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) whole: &'a Expr,
    pub(crate) name: &'a Ident,
    pub(crate) args: &'a [Expr],
    /// Whether the last argument is followed by `...`.
    pub(crate) expand_last: bool,
}

impl Call<'_> {
    /// The arguments that stand for themselves, and the one to expand.
    fn split(&self) -> (&[Expr], Option<&Expr>) {
        match self.args.split_last() {
            Some((last, plain)) if self.expand_last => (plain, Some(last)),
            _ => (self.args, None),
        }
    }
}

impl Evaluator<'_> {
    pub(crate) fn call(&mut self, call: Call, env: &Env) -> Value {
        let Some(functions) = self.scope.functions() else {
            return self.fail(|| {
                Diagnostic::error("Function calls not allowed")
                    .at(call.whole.span)
                    .detail("This value must be a constant, so it cannot call a function.")
            });
        };
        let result = match Callee::of(call.name) {
            Callee::Try => self.try_each(call, env),
            Callee::Can => self.can(call, env),
            Callee::Convert => self.convert_call(call, env),
            Callee::Type if functions.console => self.type_call(call, env),
            Callee::Provider if self.template_depth == 0 => self.provider_call(call, env),
            Callee::Builtin(name) if let Some(function) = builtin(name, functions) => {
                let args = self.arguments(call, env);
                args.map(|args| self.builtin_call(function, args, call, functions, env))
            }
            _ => Some(self.fail(|| unknown_function(call.name))),
        };
        result.unwrap_or(Value::dynamic())
    }

    /// The arguments, unless one failed or their number is unknown.
    fn arguments(&mut self, call: Call, env: &Env) -> Option<Vec<Value>> {
        let errors = self.error_count();
        let (plain, last) = call.split();
        let expanded = self.expand(last, env)?;
        let mut args = Vec::with_capacity(plain.len() + expanded.len());
        args.extend(plain.iter().map(|arg| self.expr(arg, env)));
        args.extend(expanded);
        (self.error_count() == errors).then_some(args)
    }

    /// The values that `last...` stands for, unless it failed or is unknown.
    fn expand(&mut self, last: Option<&Expr>, env: &Env) -> Option<Vec<Value>> {
        let Some(last) = last else { return Some(Vec::new()) };
        let errors = self.error_count();
        let value = self.expr(last, env);
        let fits =
            matches!(value.ty(), Type::Dynamic | Type::List(_) | Type::Set(_) | Type::Tuple(_));
        if self.error_count() == errors && (value.is_null() || !fits) {
            self.fail_in(last, env, || {
                let found =
                    if value.is_null() { "null".to_owned() } else { a_value_of(value.ty()) };
                Diagnostic::error("Invalid argument to expand")
                    .detail(format!("This is {found}, but \"...\" needs a list, set or tuple."))
            });
        }
        let items = value.elements().filter(|_| self.error_count() == errors)?;
        Some(items.iter().map(|item| item.clone().with_marks(value.marks())).collect())
    }

    fn try_each(&mut self, call: Call, env: &Env) -> Option<Value> {
        let (plain, last) = call.split();
        let expanded = self.expand(last, env)?;
        let success = plain.iter().find_map(|arg| {
            let (value, succeeded) = self.attempt(|this| this.expr(arg, env));
            succeeded.then_some(value)
        });
        match success.or_else(|| expanded.into_iter().next()) {
            // With unknowns in it, the argument may yet fail.
            Some(value) => value.is_wholly_known().then_some(value),
            None => Some(self.all_failed(call, env)),
        }
    }

    /// Evaluates the arguments of `try` again, this time for their errors.
    fn all_failed(&mut self, call: Call, env: &Env) -> Value {
        let first = self.error_count();
        if !self.quiet {
            call.split().0.iter().for_each(|arg| _ = self.expr(arg, env));
        }
        let causes: Vec<_> = self.retract(first..self.error_count()).collect();
        self.fail_in(call.whole, env, || {
            let mut error = Diagnostic::error("No argument of try succeeded")
                .detail("At least one argument must evaluate without an error.");
            for cause in causes {
                error.detail += &format!("\n- {}. {}", cause.summary, cause.detail);
                error.hint = error.hint.take().or_else(|| cause.hint.clone());
            }
            error
        })
    }

    fn can(&mut self, call: Call, env: &Env) -> Option<Value> {
        let (plain, last) = call.split();
        let (value, succeeded) = match (plain, &self.expand(last, env)?[..]) {
            ([arg], []) => self.attempt(|this| this.expr(arg, env)),
            ([], [value]) => (value.clone(), true),
            _ => return Some(self.wrong_count(call, 1)),
        };
        let may_yet_fail = succeeded && !value.is_wholly_known();
        Some(if may_yet_fail { Value::unknown(Type::Bool) } else { Value::bool(succeeded) })
    }

    fn convert_call(&mut self, call: Call, env: &Env) -> Option<Value> {
        let ([subject, ty], None) = call.split() else { return Some(self.wrong_count(call, 2)) };
        let errors = self.error_count();
        let value = self.expr(subject, env);
        let mut problems = Diagnostics::new();
        let constraint = TypeConstraint::parse(ty, &mut problems);
        problems.into_iter().for_each(|problem| _ = self.fail(|| problem));
        if self.error_count() > errors {
            return None;
        }
        Some(constraint.apply(&value).unwrap_or_else(|error| {
            self.fail_in(subject, env, || {
                Diagnostic::error("Invalid function argument")
                    .detail(format!("This value cannot be converted to {constraint}: {error}."))
            })
        }))
    }

    fn type_call(&mut self, call: Call, env: &Env) -> Option<Value> {
        Some(match &self.arguments(call, env)?[..] {
            [value] => console::type_of(value),
            _ => self.wrong_count(call, 1),
        })
    }

    fn provider_call(&mut self, call: Call, env: &Env) -> Option<Value> {
        let args = self.arguments(call, env)?;
        let result = self.scope.call_provider(call.name, args);
        Some(result.unwrap_or_else(|error| self.call_failed(call, None, &error, env)))
    }

    pub(crate) fn call_failed(
        &mut self,
        call: Call,
        function: Option<&Function>,
        error: &CallError,
        env: &Env,
    ) -> Value {
        let culprit = error.argument.and_then(|at| call.args.get(at).or(call.args.last()));
        self.fail_in(culprit.unwrap_or(call.whole), env, || {
            let (name, message) = (&call.name.name, error.message.trim_end_matches('.'));
            let Some(at) = error.argument else {
                return Diagnostic::error("Error in function call")
                    .detail(format!("The call to \"{name}\" failed: {message}."));
            };
            let argument = match function.and_then(|function| function.signature.param(at)) {
                Some(param) => format!("\"{}\"", param.name),
                None => (at + 1).to_string(),
            };
            Diagnostic::error("Invalid function argument")
                .detail(format!("Argument {argument} of \"{name}\": {message}."))
        })
    }

    fn wrong_count(&mut self, call: Call, wanted: usize) -> Value {
        self.fail(|| {
            Diagnostic::error("Wrong number of arguments").at(call.whole.span).detail(format!(
                "\"{}\" takes {}.",
                call.name.name,
                count(wanted, "argument")
            ))
        })
    }
}

fn builtin(name: &str, functions: &Functions) -> Option<&'static Function> {
    let hidden = name.contains("::") || functions.console && name == "plantimestamp";
    purlin_functions::lookup(name).filter(|_| !hidden)
}

fn unknown_function(name: &Ident) -> Diagnostic {
    let error = Diagnostic::error("Call to unknown function").at(name.span);
    let missing = || format!("There is no function named \"{}\".", name.name);
    match Callee::of(name) {
        Callee::Type => error.detail("\"type\" exists only in the console."),
        Callee::Provider => error.detail("A template cannot call the functions of providers."),
        Callee::Builtin("plantimestamp") => {
            error.detail("The console has no plan to take the time of.")
        }
        Callee::Builtin(bare) if !bare.contains("::") => {
            error.detail(missing()).suggest(bare, purlin_functions::all().map(|it| it.name))
        }
        _ => error
            .detail(missing())
            .hint("A provider's function is called as provider::NAME::FUNCTION."),
    }
}
