//! Functions on numbers.

use std::cmp::Ordering;

use purlin_value::{BigInt, Number, NumberError, Type, Value};

use super::{any, number};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::{CallError, Function, float};

/// The same as OpenTofu's.
const MAX_RANGE_LENGTH: usize = 1024;
const MAX_PARSED_DIGITS: usize = 50_000;

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new("abs", "Drops the sign of a number.", [number("num").or_marked()], Type::Number, |call| {
            Ok(Value::from(call.number(0).abs()).with_marks(call.marks()))
        }),
        Function::new("ceil", "Rounds up to a whole number.", [number("num")], Type::Number, |call| {
            Ok(without_negative_zero(call.number(0).ceil()))
        }),
        Function::new("floor", "Rounds down to a whole number.", [number("num")], Type::Number, |call| {
            Ok(without_negative_zero(call.number(0).floor()))
        }),
        Function::new("log", "Takes the logarithm of a number in a base.", [number("num"), number("base")], Type::Number, |call| {
            in_floating_point(call, |number, base| float::ln(number) / float::ln(base))
        }),
        Function::new("max", "Returns the greatest of the numbers.", [], Type::Number, |call| extreme(call, Ordering::Greater))
            .variadic(number("numbers")),
        Function::new("min", "Returns the least of the numbers.", [], Type::Number, |call| extreme(call, Ordering::Less))
            .variadic(number("numbers")),
        Function::new("parseint", "Reads a whole number written in a base from 2 to 62.", [any("number"), number("base")], Inferred(parsed_type), parse_int),
        Function::new("pow", "Raises a number to a power.", [number("num"), number("power")], Type::Number, |call| {
            in_floating_point(call, float::pow)
        }),
        Function::new("range", "Lists the numbers from a start (0 unless given) up to, but not including, an end, by an optional step.", [], Type::list(Type::Number), range)
            .variadic(number("params")),
        Function::new("signum", "Returns -1, 0 or 1, by the sign of a whole number.", [number("num")], Type::Number, |call| {
            Ok(call.int(0)?.signum().into())
        }),
    ]
}

impl From<NumberError> for CallError {
    fn from(error: NumberError) -> CallError {
        CallError::new(error.to_string())
    }
}

fn without_negative_zero(number: Number) -> Value {
    if number.is_zero() { number.abs() } else { number }.into()
}

fn in_floating_point(call: &Call, operation: fn(f64, f64) -> f64) -> Result<Value, CallError> {
    let operand = |index| match call.number(index) {
        number if number.to_f64().is_finite() || number.is_infinite() => Ok(number.to_f64()),
        _ => Err(CallError::at(index, "is too large for a 64-bit floating-point number")),
    };
    Ok(Number::from_f64(operation(operand(0)?, operand(1)?)).ok_or(NumberError::Undefined)?.into())
}

fn extreme(call: &Call, direction: Ordering) -> Result<Value, CallError> {
    let numbers = call.args.iter().filter_map(Value::as_number);
    let best =
        numbers.reduce(|best, next| if next.compare(best) == direction { next } else { best });
    best.cloned().map(Value::from).ok_or_else(|| CallError::new("at least one number is required"))
}

fn parsed_type(call: &Call) -> Result<Type, CallError> {
    if *call[0].ty() == Type::String {
        Ok(Type::Number)
    } else {
        Err(call.wrong_type(0, "a string"))
    }
}

fn parse_int(call: &Call) -> Result<Value, CallError> {
    parsed_type(call)?;
    let text = call.str(0);
    let base = u32::try_from(call.int(1)?).ok().filter(|base| (2..=62).contains(base));
    let base = base.ok_or_else(|| call.reject(1, "must be from 2 to 62"))?;
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.len() > MAX_PARSED_DIGITS {
        return Err(CallError::at(
            0,
            format!("has more digits than the limit of {MAX_PARSED_DIGITS}"),
        ));
    }
    // Past base 36, capital letters are digits of their own, after the small ones.
    let digit =
        |c: char| Some(c.to_digit(36)? + if base > 36 && c.is_ascii_uppercase() { 26 } else { 0 });
    let magnitude = digits
        .chars()
        .try_fold(BigInt::ZERO, |sum, c| Some(sum * base + digit(c).filter(|&d| d < base)?));
    let magnitude = magnitude.filter(|_| !digits.is_empty());
    let magnitude =
        magnitude.ok_or_else(|| call.reject(0, "must be a whole number in the given base"))?;
    Ok(Number::from_bigint(&if text.starts_with('-') { -magnitude } else { magnitude })?.into())
}

fn range(call: &Call) -> Result<Value, CallError> {
    let (mut next, end) = match call.args.len() {
        1 => (Number::ZERO, call.number(0)),
        2 | 3 => (call.number(0).clone(), call.number(1)),
        _ => return Err(CallError::new("there must be one, two or three arguments")),
    };
    let toward_end = || Number::from(if end.compare(&next).is_lt() { -1 } else { 1 });
    let step = call.args.get(2).and_then(Value::as_number).cloned().unwrap_or_else(toward_end);
    let ahead = if step.is_negative() { Ordering::Less } else { Ordering::Greater };
    if end.compare(&next) == ahead.reverse() {
        return Err(CallError::at(2, "must lead from the start toward the end"));
    }
    let mut items = Vec::new();
    while end.compare(&next) == ahead && *end != next {
        if items.len() == MAX_RANGE_LENGTH {
            return Err(CallError::new(format!(
                "the range has more numbers than the limit of {MAX_RANGE_LENGTH}"
            )));
        }
        items.push(Value::from(next.clone()));
        next = next.add(&step)?;
    }
    Ok(Value::list(Type::Number, items))
}
