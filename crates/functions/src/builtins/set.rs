//! Functions that combine sets.

use purlin_value::{Refinement, Type, Value, convert, unify};
use rustc_hash::FxHashSet;

use super::{any, element_type};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::limits::check_elements;
use crate::{CallError, Function, Param};

pub(super) fn functions() -> Vec<Function> {
    let set = |name| Param::new(name, Type::set(Type::Dynamic));
    vec![
        Function::new(
            "setintersection",
            "Keeps the elements that are in every set.",
            [set("first_set")],
            Inferred(common_set_type),
            |call| keep_if_in_others(call, true),
        )
        .variadic(set("other_sets")),
        Function::new(
            "setproduct",
            "Lists every way to take one element from each argument.",
            [],
            Inferred(product_type),
            product,
        )
        .variadic(any("sets").or_unknown().or_marked()),
        Function::new(
            "setsubtract",
            "Keeps the elements of the first set that are not in the second.",
            [set("a"), set("b")],
            Inferred(common_set_type),
            |call| keep_if_in_others(call, false),
        ),
        Function::new(
            "setunion",
            "Gathers the elements of all the sets.",
            [set("first_set")],
            Inferred(common_set_type),
            union,
        )
        .variadic(set("other_sets")),
    ]
}

fn common_set_type(call: &Call) -> Result<Type, CallError> {
    let says_nothing =
        |set: &Value| set.is_known() && set.is_empty() && element_type(set).is_dynamic();
    let types: Vec<_> =
        call.args.iter().filter(|set| !says_nothing(set)).map(element_type).collect();
    let element = if types.is_empty() { Some(Type::Dynamic) } else { unify(&types) };
    element.map(Type::set).ok_or_else(mixed_types)
}

fn mixed_types() -> CallError {
    CallError::new("the elements of all the sets must convert to one type")
}

/// The arguments, all in one type.
fn alike(call: &Call, ty: &Type) -> Result<Vec<Value>, CallError> {
    let sets: Vec<_> = call
        .args
        .iter()
        .map(|set| convert(set, ty).map_err(|_| mixed_types()))
        .collect::<Result<_, _>>()?;
    if sets.iter().all(|set| set.ty() == sets[0].ty()) { Ok(sets) } else { Err(mixed_types()) }
}

fn union(call: &Call) -> Result<Value, CallError> {
    let sets = alike(call, &common_set_type(call)?)?;
    Ok(Value::set(element_type(&sets[0]), sets.iter().flat_map(Value::children).cloned()))
}

fn keep_if_in_others(call: &Call, wanted: bool) -> Result<Value, CallError> {
    let ty = common_set_type(call)?;
    if !call.args.iter().all(Value::is_wholly_known) {
        return Ok(Value::unknown(ty));
    }
    let sets = alike(call, &ty)?;
    let mut kept = sets[0].children().to_vec();
    for other in &sets[1..] {
        let members: FxHashSet<&Value> = other.children().iter().collect();
        kept.retain(|item| members.contains(item) == wanted);
    }
    Ok(Value::set(element_type(&sets[0]), kept))
}

fn factor_types(call: &Call) -> Result<Vec<Type>, CallError> {
    if call.args.len() < 2 {
        return Err(CallError::new("at least two arguments are required"));
    }
    let factor_type = |index: usize| match call[index].ty() {
        Type::List(element) | Type::Set(element) => Ok(Type::clone(element)),
        Type::Tuple(elements) if elements.is_empty() => Ok(Type::Dynamic),
        Type::Tuple(elements) => unify(elements).ok_or_else(|| mixed_elements(index)),
        _ => Err(call.wrong_type(index, "a list, a tuple or a set")),
    };
    (0..call.args.len()).map(factor_type).collect()
}

fn mixed_elements(index: usize) -> CallError {
    CallError::at(index, "must have elements that convert to one type")
}

/// A set if any argument is one, and otherwise a list.
fn product_type(call: &Call) -> Result<Type, CallError> {
    let combination = Type::tuple(factor_types(call)?);
    let is_set = call.args.iter().any(|arg| matches!(arg.ty(), Type::Set(_)));
    Ok(if is_set { Type::set(combination) } else { Type::list(combination) })
}

fn product(call: &Call) -> Result<Value, CallError> {
    let ty = product_type(call)?;
    let product = if call.args.iter().all(|arg| arg.is_known() && arg.length().is_known()) {
        let element = ty.element().cloned().unwrap_or(Type::Dynamic);
        let items = combinations(call)?;
        if matches!(ty, Type::Set(_)) {
            Value::set(element, items)
        } else {
            Value::list(element, items)
        }
    } else {
        Value::unknown(ty).refine(product_length(call.args).unwrap_or_default())
    };
    Ok(product.with_marks(call.marks()))
}

fn combinations(call: &Call) -> Result<Vec<Value>, CallError> {
    let count = call.args.iter().map(Value::len).fold(1, usize::saturating_mul);
    check_elements(count.saturating_mul(call.args.len()))?;
    if count == 0 {
        return Ok(Vec::new());
    }
    // Each factor, with the number of combinations in a row that share one of its elements.
    let mut factors = Vec::new();
    let mut stride = count;
    for (index, ty) in factor_types(call)?.iter().enumerate() {
        let items: Option<Vec<_>> =
            call[index].children().iter().map(|item| convert(item, ty).ok()).collect();
        let items = items.filter(|items| items.iter().all(|item| item.ty() == items[0].ty()));
        stride /= call[index].len();
        factors.push((items.ok_or_else(|| mixed_elements(index))?, stride));
    }
    let combination = |n: usize| {
        Value::tuple(factors.iter().map(|(items, stride)| items[n / stride % items.len()].clone()))
    };
    Ok((0..count).map(combination).collect())
}

/// OpenTofu bounds the length of an unknown product only while the bounds are small.
fn product_length(factors: &[Value]) -> Option<Refinement> {
    let most = factors.iter().try_fold(1, |most: usize, factor| {
        let length = match factor.ty() {
            Type::Tuple(elements) => elements.len(),
            _ => factor.range().max_length?,
        };
        (length <= 1024 && most * length <= 2048).then(|| most * length)
    })?;
    Some(Refinement::NONE.with_length(most.min(1), Some(most)))
}
