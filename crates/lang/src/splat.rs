//! `items[*].name`.

use purlin_syntax::ast::{Expr, Step};
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Refinement, Type, Value};

use crate::env::Env;
use crate::evaluator::Evaluator;

impl Evaluator<'_> {
    pub(crate) fn splat(
        &mut self,
        source: &Value,
        each: &[Step],
        span: Span,
        whole: &Expr,
        env: &Env,
    ) -> Value {
        let is_sequence = matches!(source.ty(), Type::List(_) | Type::Set(_) | Type::Tuple(_));
        let result = if source.is_null() && is_sequence {
            return self.fail_in(whole, env, || {
                Diagnostic::error("Splat of a null value")
                    .at(span)
                    .detail("A null list, set or tuple has no elements to go through.")
            });
        } else if source.is_null() {
            Value::tuple([])
        } else if source.ty().is_dynamic() {
            Value::dynamic()
        } else if !is_sequence {
            let single = self.splat_known(&Value::tuple([source.clone()]), each, span, whole, env);
            if source.could_be_null() { Value::dynamic() } else { single }
        } else if source.is_known() {
            self.splat_known(source, each, span, whole, env)
        } else {
            let Refinement { min_length, max_length, .. } = *source.refinement();
            Value::unknown(self.splat_type(source.ty(), each, whole, env))
                .refine(Refinement::NOT_NULL.with_length(min_length, max_length))
        };
        result.with_marks(source.marks())
    }

    fn splat_known(
        &mut self,
        source: &Value,
        each: &[Step],
        span: Span,
        whole: &Expr,
        env: &Env,
    ) -> Value {
        let errors = self.error_count();
        let mut items = Vec::with_capacity(source.len());
        self.each_turn(source, span, |this, _, item| {
            items.push(this.steps(item.clone(), each, this.error_count(), whole, env));
            true
        });
        if self.error_count() > errors {
            return Value::unknown(
                self.attempt(|it| it.splat_type(source.ty(), each, whole, env)).0,
            );
        }
        let Some(element) = source.ty().element() else { return Value::tuple(items) };
        if items.is_empty() {
            return Value::list(self.step_type(element, each, whole, env), items);
        }
        let mut types = items.iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
        let ty = types.next().unwrap_or(&Type::Dynamic);
        if types.all(|other| other == ty) {
            return Value::list(ty.clone(), items);
        }
        self.fail(|| {
            Diagnostic::error("Inconsistent splat results")
                .at(span)
                .detail("The elements give values of different types, which a list cannot hold.")
                .hint("Use a for expression, which makes a tuple.")
        })
    }

    /// The type of a splat over any sequence of type `source`.
    fn splat_type(&mut self, source: &Type, each: &[Step], whole: &Expr, env: &Env) -> Type {
        match source {
            Type::List(ty) | Type::Set(ty) => Type::list(self.step_type(ty, each, whole, env)),
            Type::Tuple(types) => {
                Type::tuple(types.iter().map(|ty| self.step_type(ty, each, whole, env)))
            }
            _ => Type::Dynamic,
        }
    }

    fn step_type(&mut self, item: &Type, each: &[Step], whole: &Expr, env: &Env) -> Type {
        self.steps(Value::unknown(item.clone()), each, self.error_count(), whole, env).ty().clone()
    }
}
