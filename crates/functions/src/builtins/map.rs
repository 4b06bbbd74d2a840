//! Functions that take apart or build maps and objects.

use std::collections::BTreeMap;

use purlin_value::{Marks, Str, Type, Value, conforms, convert};

use super::{any, anything, element_type, string, strings};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::{CallError, Function, Param};

pub(super) fn functions() -> Vec<Function> {
    let map_of_lists = || Type::map(Type::list(Type::String));
    vec![
        Function::new(
            "keys",
            "Lists the keys of a map or an object, sorted.",
            [any("inputMap").or_unknown().or_marked()],
            Type::Dynamic,
            keys,
        ),
        Function::new(
            "lookup",
            "Returns the element with a key, or the default if there is none.",
            [any("inputMap").or_marked(), string("key").or_marked()],
            Inferred(lookup_type),
            lookup,
        )
        .variadic(anything("default").or_marked())
        .nullable(),
        Function::new(
            "merge",
            "Combines maps or objects. Of equal keys, the last wins.",
            [],
            Inferred(merged_type),
            merge,
        )
        .variadic(any("maps").or_null().or_dynamic().or_marked()),
        Function::new(
            "transpose",
            "Swaps the keys of a map with the strings in its lists.",
            [Param::new("values", map_of_lists())],
            map_of_lists(),
            transpose,
        ),
        Function::new(
            "values",
            "Lists the elements of a map or an object, in the order of their keys.",
            [any("mapping").or_marked()],
            Inferred(values_type),
            values,
        ),
        Function::new(
            "zipmap",
            "Builds a map from a list of keys and a list of values.",
            [strings("keys").or_marked(), any("values").or_marked()],
            Inferred(zipped_type),
            zip_map,
        ),
    ]
}

fn not_a_map(call: &Call, index: usize) -> CallError {
    call.wrong_type(index, "a map or an object")
}

fn keys(call: &Call) -> Result<Value, CallError> {
    let keys = match call[0].ty() {
        Type::Object(object) => Value::tuple(object.names().iter().cloned().map(Value::from)),
        Type::Map(_) if !call[0].is_known() => Value::unknown(Type::list(Type::String)),
        _ => Value::list(Type::String, call.fields(0)?.keys().iter().cloned().map(Value::from)),
    };
    Ok(keys.with_marks(call.marks()))
}

fn lookup_type(call: &Call) -> Result<Type, CallError> {
    if call.args.len() > 3 {
        return Err(CallError::at(3, "too many arguments: the function takes 2 or 3"));
    }
    match (call[0].ty(), call[1].as_str()) {
        (Type::Map(_), _) => default(call).map(|_| element_type(&call[0])),
        (Type::Object(_), None) => Ok(Type::Dynamic),
        (Type::Object(object), Some(name)) => object
            .get(name)
            .or(call.args.get(2).map(Value::ty))
            .cloned()
            .ok_or_else(|| no_such_key(call)),
        _ => Err(not_a_map(call, 0)),
    }
}

fn lookup(call: &Call) -> Result<Value, CallError> {
    lookup_type(call)?;
    let found = match call[0].get(call.str(1)) {
        Some(found) => found.clone(),
        None => default(call)?.ok_or_else(|| no_such_key(call))?,
    };
    Ok(found.with_marks(call[0].marks() | call[1].marks()))
}

/// The default, in the type of the map's elements.
fn default(call: &Call) -> Result<Option<Value>, CallError> {
    let ty = element_type(&call[0]);
    let mismatch = |_| CallError::at(2, format!("must have the type of the map's elements, {ty}"));
    call.args.get(2).map(|default| convert(default, &ty).map_err(mismatch)).transpose()
}

fn no_such_key(call: &Call) -> CallError {
    call.reject(1, "is not one of the keys, and there is no default")
}

/// The result's type, if the arguments' types alone decide it.
fn merged_type_from_types(call: &Call) -> Result<Option<Type>, CallError> {
    for (index, arg) in call.args.iter().enumerate() {
        match arg.ty() {
            Type::Dynamic => return Ok(Some(Type::Dynamic)),
            Type::Map(_) | Type::Object(_) => {}
            _ => return Err(not_a_map(call, index)),
        }
    }
    Ok(call
        .args
        .first()
        .map(Value::ty)
        .filter(|&first| call.args.iter().all(|arg| arg.ty() == first))
        .cloned())
}

fn merged_type(call: &Call) -> Result<Type, CallError> {
    if let Some(ty) = merged_type_from_types(call)? {
        return Ok(ty);
    }
    let mut attributes = Vec::new();
    for arg in call.args.iter().filter(|arg| !arg.is_null()) {
        match (arg.ty(), arg.fields()) {
            (Type::Object(object), _) => attributes.extend(object.iter()),
            (_, Some(fields)) => {
                attributes.extend(fields.iter().map(|(key, value)| (key, value.ty())))
            }
            (_, None) => return Ok(Type::Dynamic),
        }
    }
    Ok(Type::object(attributes.into_iter().map(|(name, ty)| (name.clone(), ty.clone()))))
}

fn merge(call: &Call) -> Result<Value, CallError> {
    let ty = merged_type_from_types(call)?.unwrap_or(Type::Dynamic);
    if let Some(only) = only_contributor(call, &ty) {
        return Ok(only.clone().with_marks(call.marks()));
    }
    let mut pairs = Vec::with_capacity(call.args.iter().map(Value::len).sum());
    let mut marks = Marks::NONE;
    for (index, arg) in call.args.iter().enumerate().filter(|(_, arg)| !arg.is_null()) {
        marks |= arg.marks();
        // After an untyped null OpenTofu checks no types, so an empty list gets through.
        if arg.elements().is_none_or(|items| !items.is_empty()) {
            pairs.extend(
                call.fields(index)?.iter().map(|(key, value)| (key.clone(), value.clone())),
            );
        }
    }
    let merged = keyed(&ty, pairs);
    if !conforms(merged.ty(), &ty) {
        return Err(CallError::new("every argument is a null object"));
    }
    Ok(merged.with_marks(marks))
}

/// The argument that is the result already, because the others are empty.
fn only_contributor<'a>(call: &Call<'a>, merged: &Type) -> Option<&'a Value> {
    let mut others = call.args.iter().filter(|arg| arg.fields().is_none_or(|it| !it.is_empty()));
    let only = others.next().filter(|only| only.fields().is_some() && others.next().is_none())?;
    (only.ty().is_collection() == merged.is_collection()).then_some(only)
}

/// A map if `like` is a map or list type, and otherwise an object.
fn keyed(like: &Type, pairs: Vec<(Str, Value)>) -> Value {
    match like.element() {
        Some(element) => Value::map(element.clone(), pairs),
        None => Value::object(pairs),
    }
}

fn transpose(call: &Call) -> Result<Value, CallError> {
    if !call[0].is_wholly_known() {
        return Ok(Value::unknown(call[0].ty().clone()));
    }
    let has_null = || CallError::at(0, "must not contain null");
    let mut keys_by_item: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (key, list) in call.fields(0)? {
        for item in list.elements().ok_or_else(has_null)? {
            keys_by_item
                .entry(item.as_str().ok_or_else(has_null)?)
                .or_default()
                .push(key.clone().into());
        }
    }
    let pairs =
        keys_by_item.into_iter().map(|(item, keys)| (item, Value::list(Type::String, keys)));
    Ok(Value::map(Type::list(Type::String), pairs))
}

fn values_type(call: &Call) -> Result<Type, CallError> {
    match call[0].ty() {
        Type::Map(element) => Ok(Type::List(element.clone())),
        Type::Object(object) => Ok(Type::tuple(object.types().iter().cloned())),
        _ => Err(not_a_map(call, 0)),
    }
}

fn values(call: &Call) -> Result<Value, CallError> {
    let items = call.fields(0)?.values().iter().cloned();
    let values = match call[0].ty().element() {
        Some(element) => Value::list(element.clone(), items),
        None => Value::tuple(items),
    };
    Ok(values.with_marks(call.marks()))
}

fn zipped_type(call: &Call) -> Result<Type, CallError> {
    match call[1].ty() {
        Type::List(element) => Ok(Type::Map(element.clone())),
        Type::Tuple(_) if !call[0].is_wholly_known() => Ok(Type::Dynamic),
        Type::Tuple(types) => Ok(Type::object(zip(call, types)?)),
        _ => Err(call.wrong_type(1, "a list or a tuple")),
    }
}

fn zip_map(call: &Call) -> Result<Value, CallError> {
    let ty = zipped_type(call)?;
    if !call[0].is_wholly_known() {
        return Ok(Value::unknown(ty).with_marks(call.marks()));
    }
    Ok(keyed(&ty, zip(call, call[1].children())?)
        .with_marks(call[0].deep_marks() | call[1].marks()))
}

fn zip<T: Clone>(call: &Call, items: &[T]) -> Result<Vec<(Str, T)>, CallError> {
    let keys = call[0].children();
    if keys.len() != items.len() {
        let counts = format!("{} and {}", keys.len(), items.len());
        return Err(CallError::new("there must be as many keys as values").detail(counts));
    }
    let pairs =
        keys.iter().zip(items).map(|(key, item)| Some((key.as_str()?.into(), item.clone())));
    pairs.collect::<Option<_>>().ok_or_else(|| CallError::at(0, "must not contain null"))
}
