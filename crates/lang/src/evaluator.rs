//! The evaluator's state, its handling of errors, and the simple kinds of expression.
//!
//! Evaluation goes on after an error with a stand-in value, whose type matters: a conditional
//! takes its own type from both arms, even if the one not taken fails.

use std::ops::Range;

use purlin_syntax::ast::{Expr, ExprKind, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Kind, MAX_DEPTH, Marks, Number, Str, Type, Value, convert};

use crate::call::Call;
use crate::env::Env;
use crate::limits::{
    Budget, Limit, MAX_RECURSION, MAX_VALUE_SIZE, check_bare_type, check_storable, value_too_large,
    with_stack,
};
use crate::scope::EmptyScope;
use crate::sharing::Kept;
use crate::{Scope, console};

/// The value of an expression. After an error it is an unknown of no type, marked as failed.
pub fn evaluate(expr: &Expr, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value {
    let mut evaluator = Evaluator::new(scope);
    let value = evaluator.expr(expr, &Env::Root);
    // A reference makes no value itself, but one to a whole module gathers all its outputs.
    evaluator.check_size(value.expanded_size(), expr.span);
    if scope.functions().is_some_and(|functions| functions.console) && console::hides_type(&value) {
        evaluator.fail(|| {
            Diagnostic::error("Invalid use of type")
                .at(expr.span)
                .detail("The result of \"type\" can be shown, but cannot be part of another value.")
        });
    }
    evaluator.finish(value, diagnostics)
}

/// The value of an expression that may use neither variables nor functions.
pub fn evaluate_constant(expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
    evaluate(expr, &EmptyScope, diagnostics)
}

/// The marks of values that no message may show.
pub(crate) fn is_secret(marks: Marks) -> bool {
    marks.intersects(Marks::SENSITIVE | Marks::EPHEMERAL | Marks::CONCEALED)
}

pub(crate) struct Evaluator<'s> {
    pub(crate) scope: &'s dyn Scope,
    /// An entry for each error so far, which is empty if nobody will read it.
    errors: Vec<Option<Diagnostic>>,
    /// Errors are only counted. Modules fail inside `try` all the time, so that has to be cheap.
    pub(crate) quiet: bool,
    /// Some bound name holds part of a secret without carrying its mark.
    pub(crate) secret: bool,
    /// The limit that ended the evaluation. Nothing swallows this error.
    exceeded: Option<Diagnostic>,
    /// Some variable stood for a failure. Several operations drop the marks of an unknown.
    pub(crate) read_failure: bool,
    pub(crate) may_meet_deferred: bool,
    /// The expression at hand has read a deferred value.
    pub(crate) read_deferred: bool,
    pub(crate) impure_calls: usize,
    pub(crate) template_depth: usize,
    pub(crate) kept: Kept,
    depth: u32,
    budget: Budget,
}

impl<'s> Evaluator<'s> {
    pub(crate) fn new(scope: &'s dyn Scope) -> Self {
        Evaluator {
            scope,
            errors: Vec::new(),
            quiet: false,
            secret: false,
            exceeded: None,
            read_failure: false,
            may_meet_deferred: scope.may_defer(),
            read_deferred: false,
            impure_calls: 0,
            template_depth: 0,
            depth: 0,
            kept: Kept::default(),
            budget: Budget::default(),
        }
    }

    pub(crate) fn finish(self, value: Value, diagnostics: &mut Diagnostics) -> Value {
        match self.exceeded {
            Some(limit) => diagnostics.push(limit),
            None if !self.errors.is_empty() => {
                diagnostics.extend(self.errors.into_iter().flatten())
            }
            None if self.read_failure && !value.is_wholly_known() => {
                return value.with_marks(Marks::FAILED);
            }
            None => return value,
        }
        Value::dynamic().with_marks(Marks::FAILED)
    }

    pub(crate) fn expr(&mut self, expr: &Expr, env: &Env) -> Value {
        match &expr.kind {
            ExprKind::Null => Value::null(Type::Dynamic),
            ExprKind::Bool(value) => Value::bool(*value),
            ExprKind::String(text) => text.clone().into(),
            ExprKind::Number(digits) => self.number(digits, expr.span),
            ExprKind::Variable(root) => self.variable(root, expr.span, &[], env).0,
            ExprKind::Invalid => self.fail_silently(),
            ExprKind::Malformed(error) => self.fail(|| error.clone()),
            _ if self.may_meet_deferred => self.tracking_deferred(expr, |this| {
                this.descend(expr.span, |this| this.compound(expr, env))
            }),
            _ => self.descend(expr.span, |this| this.compound(expr, env)),
        }
    }

    fn compound(&mut self, expr: &Expr, env: &Env) -> Value {
        let value = match &expr.kind {
            ExprKind::Wrapped(inner) | ExprKind::Parens(inner) => return self.expr(inner, env),
            ExprKind::Template(parts) => self.template(parts, expr.span, env),
            ExprKind::Access { base, steps } => return self.access(expr, base, steps, env),
            ExprKind::Call { name, args, expand_last } => {
                let call = Call { whole: expr, name, args, expand_last: *expand_last };
                self.shared(expr.span, |this| this.call(call, env))
            }
            ExprKind::Unary { op, operand } => self.unary(*op, operand, env),
            ExprKind::Binary { op, left, right } => self.binary(expr, *op, left, right, env),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.shared(expr.span, |this| this.conditional(condition, [then, otherwise], env))
            }
            ExprKind::Tuple(items) => Value::tuple(items.iter().map(|item| self.expr(item, env))),
            ExprKind::Object(entries) => self.object(entries, env),
            ExprKind::For(parts) => self.shared(expr.span, |this| this.for_expr(parts, env)),
            _ => self.expr(expr, env),
        };
        self.check_size(value.expanded_size(), expr.span);
        if let Err(error) = check_bare_type(&value) {
            self.abort(error.at(expr.span));
        }
        if self.exceeded.is_some() { self.fail_silently() } else { value }
    }

    /// Runs one level of the recursion, within the limits on stack and on the depth of values.
    pub(crate) fn descend(&mut self, span: Span, level: impl FnOnce(&mut Self) -> Value) -> Value {
        let too_deep = |detail| Diagnostic::error("Nesting too deep").at(span).detail(detail);
        if self.depth >= MAX_RECURSION {
            self.abort(too_deep(format!("Evaluation may go at most {MAX_RECURSION} levels deep.")));
        }
        if self.exceeded.is_some() {
            return self.fail_silently();
        }
        self.depth += 1;
        let value =
            if self.depth.is_multiple_of(8) { with_stack(|| level(self)) } else { level(self) };
        self.depth -= 1;
        if value.type_depth() > MAX_DEPTH {
            self.abort(too_deep(format!("A value may nest at most {MAX_DEPTH} levels deep.")));
            return self.fail_silently();
        }
        value
    }

    fn number(&mut self, digits: &str, span: Span) -> Value {
        match Number::parse(digits) {
            Ok(number) => number.into(),
            Err(error) => self.fail(|| {
                Diagnostic::error("Invalid number")
                    .at(span)
                    .detail(format!("This number cannot be used: {error}."))
            }),
        }
    }

    fn object(&mut self, entries: &[(Expr, Expr)], env: &Env) -> Value {
        let mut marks = Marks::NONE;
        let mut pairs = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            let key = match &key.kind {
                ExprKind::String(name) => Some(name.clone()),
                _ if is_ambiguous_key(key) => {
                    self.fail(|| ambiguous_key(key.span));
                    None
                }
                _ => self.key(key, &mut marks, env),
            };
            let value = self.expr(value, env);
            pairs.extend(key.map(|key| (key, value)));
        }
        if pairs.len() < entries.len() {
            return Value::dynamic();
        }
        Value::object(pairs).with_marks(marks)
    }

    /// An object's key, unless it is unknown or invalid. Its marks go into `marks`.
    pub(crate) fn key(&mut self, expr: &Expr, marks: &mut Marks, env: &Env) -> Option<Str> {
        let key = self.expr(expr, env);
        *marks |= key.marks();
        self.key_text(key, expr, env)
    }

    pub(crate) fn key_text(&mut self, key: Value, expr: &Expr, env: &Env) -> Option<Str> {
        match self.require(key, &Type::String, "Invalid object key", expr, env)?.kind() {
            Kind::String(text) => Some(text.clone()),
            _ => None,
        }
    }

    /// Converts the value of `expr` to a primitive type, or reports that it is null or unfit.
    pub(crate) fn require(
        &mut self,
        value: Value,
        ty: &Type,
        summary: &str,
        expr: &Expr,
        env: &Env,
    ) -> Option<Value> {
        if !value.is_null() {
            return self.convert(value, ty, summary, expr, env);
        }
        self.fail_in(expr, env, || {
            Diagnostic::error(summary).detail(format!("This is null, but a {ty} is required."))
        });
        None
    }

    /// Converts the value of `expr`, or reports why it is unfit.
    pub(crate) fn convert(
        &mut self,
        value: Value,
        ty: &Type,
        summary: &str,
        expr: &Expr,
        env: &Env,
    ) -> Option<Value> {
        if value.ty() == ty {
            return Some(value);
        }
        let explain = |error| {
            self.fail_in(expr, env, || {
                Diagnostic::error(summary).detail(format!("This value does not fit: {error}."))
            })
        };
        convert(&value, ty).map_err(explain).ok()
    }

    /// Ends the evaluation if a value that it is making has grown too large.
    pub(crate) fn check_size(&mut self, expanded_size: usize, span: Span) {
        if expanded_size > MAX_VALUE_SIZE {
            self.abort(value_too_large().at(span));
        }
    }

    /// Whether a value may be part of a block. If not, the evaluation ends.
    pub(crate) fn is_storable(&mut self, value: &Value, span: Span) -> bool {
        self.check_size(value.expanded_size(), span);
        if let Err(error) = check_storable(value) {
            self.abort(error.at(span));
        }
        self.exceeded.is_none()
    }

    /// Whether a value computed since there were that many errors and impure calls may be used again.
    pub(crate) fn is_repeatable(&self, errors: usize, impure_calls: usize) -> bool {
        let is_clean = self.error_count() == errors && self.exceeded.is_none();
        is_clean && self.impure_calls == impure_calls && !self.read_failure
    }

    /// Records an error, and returns the usual stand-in.
    pub(crate) fn fail(&mut self, describe: impl FnOnce() -> Diagnostic) -> Value {
        let error = (!self.quiet).then(describe).map(|mut error| {
            if self.secret {
                error.detail = "The details are hidden, as they could reveal a secret.".into();
                error.hint = None;
            }
            error
        });
        self.errors.push(error);
        Value::dynamic()
    }

    /// Records an error in `expr`, with what its references held.
    pub(crate) fn fail_in(
        &mut self,
        expr: &Expr,
        env: &Env,
        describe: impl FnOnce() -> Diagnostic,
    ) -> Value {
        let values = if self.quiet || self.secret { Vec::new() } else { self.explain(expr, env) };
        self.fail(|| {
            let mut error = describe();
            error.span.get_or_insert(expr.span);
            error.values = values;
            error
        })
    }

    /// Records an error that has been reported elsewhere.
    pub(crate) fn fail_silently(&mut self) -> Value {
        self.errors.push(None);
        Value::dynamic()
    }

    pub(crate) fn error_count(&self) -> usize {
        self.errors.len()
    }

    /// Takes back some of the errors so far.
    pub(crate) fn retract(&mut self, errors: Range<usize>) -> impl Iterator<Item = Diagnostic> {
        self.errors.drain(errors).flatten()
    }

    /// Runs something whose errors do not count, and says whether it succeeded.
    pub(crate) fn attempt<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let (errors, quiet) = (self.error_count(), std::mem::replace(&mut self.quiet, true));
        let result = run(self);
        let succeeded = self.error_count() == errors;
        self.errors.truncate(errors);
        self.quiet = quiet;
        (result, succeeded)
    }

    /// Uses up some of a limit, and says whether the evaluation may go on.
    pub(crate) fn spend(&mut self, limit: Limit, amount: usize, span: Span) -> bool {
        if !self.budget.spend(limit, amount) {
            self.abort(limit.exceeded().at(span));
        }
        self.exceeded.is_none()
    }

    fn abort(&mut self, error: Diagnostic) {
        self.exceeded.get_or_insert(error);
    }

    /// The errors after the first `count`, and that of a limit.
    pub(crate) fn errors_since(&mut self, count: usize) -> impl Iterator<Item = &mut Diagnostic> {
        self.errors[count..].iter_mut().flatten().chain(&mut self.exceeded)
    }
}

/// Whether a key such as `a.b` could be meant as a reference or as a name with dots.
fn is_ambiguous_key(key: &Expr) -> bool {
    let ExprKind::Access { base, steps } = &key.kind else { return false };
    matches!(base.kind, ExprKind::Variable(_))
        && steps.iter().all(|step| match &step.kind {
            StepKind::Attr(_) => true,
            StepKind::Index(key) => matches!(
                key.kind,
                ExprKind::String(_) | ExprKind::Number(_) | ExprKind::Bool(_) | ExprKind::Null
            ),
            StepKind::Splat(_) => false,
        })
}

fn ambiguous_key(span: Span) -> Diagnostic {
    Diagnostic::error("Ambiguous object key")
        .at(span)
        .detail("This could be a reference, or a name with punctuation in it.")
        .hint("Put a reference in parentheses, and a name in quotes.")
}
