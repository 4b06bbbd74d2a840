//! Arithmetic, comparison and logic.

use std::cmp::Ordering;

use purlin_syntax::Diagnostic;
use purlin_syntax::ast::{BinaryOp, Expr, UnaryOp};
use purlin_value::{Number, NumberError, Type, Value};

use crate::env::Env;
use crate::evaluator::Evaluator;

const INVALID_OPERAND: &str = "Invalid operand";

impl Evaluator<'_> {
    pub(crate) fn unary(&mut self, op: UnaryOp, operand: &Expr, env: &Env) -> Value {
        let ty = if op == UnaryOp::Not { Type::Bool } else { Type::Number };
        let errors = self.error_count();
        let value = self.expr(operand, env);
        let value = match self.require(value, &ty, INVALID_OPERAND, operand, env) {
            Some(value) if self.error_count() == errors => value,
            _ => return Value::unknown(ty),
        };
        let result = match (value.as_bool(), value.as_number()) {
            (Some(truth), _) => Value::bool(!truth),
            (_, Some(number)) => number.neg().into(),
            // OpenTofu drops the marks here. They come back once the operand is known.
            _ => return Value::unknown(ty).not_null(),
        };
        result.with_marks(value.marks())
    }

    pub(crate) fn binary(
        &mut self,
        whole: &Expr,
        op: BinaryOp,
        left: &Expr,
        right: &Expr,
        env: &Env,
    ) -> Value {
        match op {
            BinaryOp::Or => self.logic(true, left, right, env),
            BinaryOp::And => self.logic(false, left, right, env),
            BinaryOp::Equal | BinaryOp::NotEqual => self.equality(op, left, right, env),
            _ => self.numeric(whole, op, left, right, env),
        }
    }

    /// `||` if `decisive` is true, and `&&` otherwise. A side with that value settles the result,
    /// and errors in the other side do not count. The other side's type and marks still do.
    fn logic(&mut self, decisive: bool, left: &Expr, right: &Expr, env: &Env) -> Value {
        // OpenTofu reads a null as false here, and rejects it only if nothing is settled.
        let settles = |side: &Value| side.is_known() && (side.as_bool() == Some(true)) == decisive;

        let start = self.error_count();
        let a = self.expr(left, env);
        let a = self.convert(a, &Type::Bool, INVALID_OPERAND, left, env);
        let middle = self.error_count();
        let b = match &a {
            Some(a) if settles(a) => self.attempt(|this| this.expr(right, env)).0,
            _ => self.expr(right, env),
        };
        let b = self.convert(b, &Type::Bool, INVALID_OPERAND, right, env);
        let end = self.error_count();
        let (Some(a), Some(b)) = (a, b) else { return Value::unknown(Type::Bool) };

        let marks = a.marks() | b.marks();
        let undecided = || Value::unknown(Type::Bool).not_null();
        let (result, excused) = match (a.is_known(), b.is_known()) {
            _ if settles(&a) => (Value::bool(decisive), middle..end),
            _ if settles(&b) => (Value::bool(decisive), start..middle),
            (false, false) if middle > start => (Value::unknown(Type::Bool), end..end),
            (false, _) => (undecided(), middle..end),
            (true, false) => (undecided(), start..middle),
            (true, true) if end > start => (Value::unknown(Type::Bool), end..end),
            (true, true) => {
                let a = self.require(a, &Type::Bool, INVALID_OPERAND, left, env);
                let b = self.require(b, &Type::Bool, INVALID_OPERAND, right, env);
                (a.and(b).unwrap_or(Value::unknown(Type::Bool)), end..end)
            }
        };
        _ = self.retract(excused);
        result.with_marks(marks)
    }

    fn equality(&mut self, op: BinaryOp, left: &Expr, right: &Expr, env: &Env) -> Value {
        let errors = self.error_count();
        let (a, b) = (self.expr(left, env), self.expr(right, env));
        if self.error_count() > errors {
            return Value::unknown(Type::Bool).with_marks(a.marks() | b.marks());
        }
        let holds = a.try_equals(&b).map(|equal| equal == (op == BinaryOp::Equal));
        truth(holds).with_marks(a.deep_marks() | b.deep_marks())
    }

    fn numeric(
        &mut self,
        whole: &Expr,
        op: BinaryOp,
        left: &Expr,
        right: &Expr,
        env: &Env,
    ) -> Value {
        let operation = match op {
            BinaryOp::Add => {
                Some(Number::add as fn(&Number, &Number) -> Result<Number, NumberError>)
            }
            BinaryOp::Subtract => Some(Number::sub as _),
            BinaryOp::Multiply => Some(Number::mul as _),
            BinaryOp::Divide => Some(Number::div as _),
            BinaryOp::Modulo => Some(Number::rem as _),
            _ => None,
        };
        let unknown = Value::unknown(if operation.is_some() { Type::Number } else { Type::Bool });

        let errors = self.error_count();
        let [a, b] = [left, right].map(|side| {
            let value = self.expr(side, env);
            self.require(value, &Type::Number, INVALID_OPERAND, side, env)
        });
        let (Some(a), Some(b)) = (a, b) else { return unknown };
        let result = match (operation, a.as_number(), b.as_number()) {
            _ if self.error_count() > errors => unknown,
            (None, ..) => truth(compare(op, &a, &b)),
            (Some(operation), Some(a), Some(b)) => match operation(a, b) {
                Ok(number) => number.into(),
                Err(error) => {
                    self.fail_in(whole, env, || {
                        Diagnostic::error("Invalid arithmetic")
                            .detail(format!("There is no result: {error}."))
                    });
                    return unknown;
                }
            },
            _ => unknown.not_null(),
        };
        result.with_marks(a.marks() | b.marks())
    }
}

fn truth(holds: Option<bool>) -> Value {
    holds.map_or_else(|| Value::unknown(Type::Bool).not_null(), Value::bool)
}

/// Whether `<`, `<=`, `>` or `>=` holds, if that can be told yet.
fn compare(op: BinaryOp, a: &Value, b: &Value) -> Option<bool> {
    let strictly = match op {
        BinaryOp::Less | BinaryOp::LessOrEqual => is_less(a, b),
        _ => is_less(b, a),
    };
    if matches!(op, BinaryOp::Less | BinaryOp::Greater) || strictly == Some(true) {
        return strictly;
    }
    // Equality is looser than order: it goes by decimal text.
    match a.try_equals(b)? {
        true => Some(true),
        false => strictly,
    }
}

fn is_less(a: &Value, b: &Value) -> Option<bool> {
    if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        return Some(a.compare(b) == Ordering::Less);
    }
    let entirely_below = |low: &Value, high: &Value| {
        let bounds = low.range().max.zip(high.range().min);
        bounds.is_some_and(|(max, min)| max.value.compare(&min.value) == Ordering::Less)
    };
    if entirely_below(a, b) { Some(true) } else { entirely_below(b, a).then_some(false) }
}
