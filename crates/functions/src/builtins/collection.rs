//! Functions that measure, search or sum up a collection, or choose among values.

use purlin_value::{Number, Refinement, Type, Value, convert};

use super::{any, anything, is_sequence, unified};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::search::{Search, search};
use crate::unicode::graphemes;
use crate::{CallError, Function, Param};

pub(super) fn functions() -> Vec<Function> {
    let bools = || [Param::new("list", Type::list(Type::Bool))];
    vec![
        Function::new(
            "alltrue",
            "Tells whether every element of a list is true.",
            bools(),
            Type::Bool,
            all_true,
        ),
        Function::new(
            "anytrue",
            "Tells whether some element of a list is true.",
            bools(),
            Type::Bool,
            any_true,
        ),
        Function::new(
            "coalesce",
            "Returns the first argument that is neither null nor an empty string.",
            [],
            Inferred(common_type),
            coalesce,
        )
        .variadic(anything("vals")),
        Function::new(
            "coalescelist",
            "Returns the first list that is not empty.",
            [],
            Type::Dynamic,
            coalesce_list,
        )
        .variadic(anything("vals")),
        Function::new(
            "contains",
            "Tells whether a list, tuple or set has an element equal to a value.",
            [any("list"), any("value")],
            Type::Bool,
            contains,
        ),
        Function::new(
            "index",
            "Finds the position of the first element equal to a value.",
            [any("list"), any("value")],
            Type::Number,
            index,
        ),
        Function::new(
            "length",
            "Counts the elements of a collection or the characters of a string.",
            [any("value").or_unknown().or_dynamic().or_marked()],
            Type::Number,
            length,
        ),
        Function::new(
            "one",
            "Returns the only element of a list, tuple or set, or null if it is empty.",
            [any("list")],
            Inferred(one_type),
            one,
        )
        .nullable(),
        Function::new(
            "sum",
            "Adds up the numbers of a list, tuple or set.",
            [any("list")],
            Type::Number,
            sum,
        ),
    ]
}

fn all_true(call: &Call) -> Result<Value, CallError> {
    // The first element that is not plainly true decides, even if it is unknown and a later one false.
    Ok(match call[0].children().iter().find(|item| item.as_bool() != Some(true)) {
        Some(item) if !item.is_known() => Value::unknown(Type::Bool),
        other => other.is_none().into(),
    })
}

fn any_true(call: &Call) -> Result<Value, CallError> {
    let found = call[0].children().iter().any(|item| item.as_bool() == Some(true));
    Ok(if found || call[0].is_wholly_known() { found.into() } else { Value::unknown(Type::Bool) })
}

fn common_type(call: &Call) -> Result<Type, CallError> {
    unified(call.args)
        .ok_or_else(|| CallError::new("there must be arguments, and they must convert to one type"))
}

fn coalesce(call: &Call) -> Result<Value, CallError> {
    let ty = common_type(call)?;
    let is_empty =
        |value: &Value| value.is_null() || (ty == Type::String && value.as_str() == Some(""));
    match call.args.iter().filter_map(|arg| convert(arg, &ty).ok()).find(|value| !is_empty(value)) {
        Some(value) if value.is_known() => Ok(value),
        Some(_) => Ok(Value::unknown(ty)),
        None => Err(CallError::new("every argument is null or an empty string")),
    }
}

fn coalesce_list(call: &Call) -> Result<Value, CallError> {
    let mut known = call.args.iter().take_while(|arg| arg.is_known());
    if let Some(index) = known.position(|arg| !matches!(arg.ty(), Type::List(_) | Type::Tuple(_))) {
        return Err(call.wrong_type(index, "a list or a tuple"));
    }
    match call.args.iter().find(|arg| !arg.is_known() || !arg.is_empty()) {
        Some(list) if list.is_known() => Ok(list.clone()),
        Some(_) => Ok(Value::dynamic()),
        None => Err(CallError::new("every argument is null or empty")),
    }
}

fn contains(call: &Call) -> Result<Value, CallError> {
    if !is_sequence(call[0].ty()) {
        return Err(call.wrong_type(0, "a list, a tuple or a set"));
    }
    Ok(match search(&call[0], &call[1]) {
        Search { first_equal: None, first_undecided: Some(_) } => Value::unknown(Type::Bool),
        Search { first_equal, .. } => first_equal.is_some().into(),
    })
}

fn index(call: &Call) -> Result<Value, CallError> {
    if !matches!(call[0].ty(), Type::List(_) | Type::Tuple(_)) {
        return Err(call.wrong_type(0, "a list or a tuple"));
    }
    match search(&call[0], &call[1]) {
        Search { first_undecided: Some(_), .. } => Ok(Value::unknown(Type::Number)),
        Search { first_equal: Some(position), .. } => Ok(position.into()),
        _ => Err(call.reject(1, "is not in the list")),
    }
}

fn length(call: &Call) -> Result<Value, CallError> {
    let value = &call[0];
    let length = match (value.ty(), value.as_str()) {
        (_, Some(text)) => graphemes(text).count().into(),
        (Type::String, None) => {
            let at_least = graphemes(value.refinement().prefix.as_deref().unwrap_or("")).count();
            Value::unknown(Type::Number).refine(Refinement::NONE.with_min(at_least.into(), true))
        }
        (Type::Dynamic, _) => Value::unknown(Type::Number),
        (Type::Bool | Type::Number, _) => {
            return Err(call.wrong_type(0, "a string or a collection"));
        }
        _ => value.length(),
    };
    Ok(length.with_marks(value.marks()))
}

fn one_type(call: &Call) -> Result<Type, CallError> {
    match call[0].ty() {
        Type::List(element) | Type::Set(element) => Ok(Type::clone(element)),
        Type::Tuple(elements) if elements.len() > 1 => Err(more_than_one()),
        Type::Tuple(elements) => Ok(elements.first().cloned().unwrap_or(Type::Dynamic)),
        _ => Err(call.wrong_type(0, "a list, a tuple or a set")),
    }
}

fn one(call: &Call) -> Result<Value, CallError> {
    let ty = one_type(call)?;
    match call[0].children() {
        [] => Ok(Value::null(ty)),
        [only] => Ok(only.clone()),
        _ if !call[0].length().is_known() => Ok(Value::unknown(ty)),
        _ => Err(more_than_one()),
    }
}

fn more_than_one() -> CallError {
    CallError::at(0, "must not have more than one element")
}

fn sum(call: &Call) -> Result<Value, CallError> {
    let items = call[0].elements().ok_or_else(|| call.wrong_type(0, "a list, a tuple or a set"))?;
    let (first, rest) = items.split_first().ok_or_else(|| CallError::at(0, "must not be empty"))?;
    if !call[0].is_wholly_known() {
        return Ok(Value::unknown(Type::Number));
    }
    let term = |item: &Value| -> Result<Number, CallError> {
        let number = convert(item, &Type::Number).ok().and_then(|value| value.as_number().cloned());
        number.ok_or_else(|| CallError::at(0, "must contain only numbers"))
    };
    rest.iter().try_fold(term(first)?, |total, item| Ok(total.add(&term(item)?)?)).map(Value::from)
}
