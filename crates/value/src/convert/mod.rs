//! Conversion between types. Types decide whether it is possible at all; then the value may still
//! fail, as `"x"` does to become a number.

mod possible;
mod unify;

use std::sync::Arc;

use self::possible::{Risk, element_target, explain, possible};
use self::unify::unify_with;
use crate::{Fields, Kind, Number, ObjectType, PathError, Refinement, Type, Value};

/// Converts a value to fit a constraint, keeping marks and what is known of unknowns.
pub fn convert(value: &Value, to: &Type) -> Result<Value, PathError> {
    if to.is_dynamic() || same_but_for_optional(value.ty(), to) {
        return Ok(value.clone());
    }
    if !can_convert(value.ty(), to) {
        return Err(explain(value, to));
    }
    apply(value, to)
}

/// Whether some value of type `from` converts to `to`.
pub fn can_convert(from: &Type, to: &Type) -> bool {
    possible(from, to, Risk::MayFail)
}

/// The type that values of all these types should be converted to, as for a conditional's arms.
pub fn unify(types: &[Type]) -> Option<Type> {
    unify_with(types, Risk::MayFail)
}

fn same_but_for_optional(ty: &Type, constraint: &Type) -> bool {
    if !constraint.has_optional() {
        return ty == constraint;
    }
    let mut children = ty.children().iter().zip(constraint.children());
    ty.same_shape(constraint) && children.all(|(a, b)| same_but_for_optional(a, b))
}

/// Runs a conversion that the types allow.
fn apply(value: &Value, to: &Type) -> Result<Value, PathError> {
    if to.is_dynamic() || value.ty() == to {
        return Ok(value.clone());
    }
    let converted = match (value.kind(), to) {
        (Kind::Tuple(_), Type::Tuple(types)) => {
            each(value, |index| &types[index]).map(Value::tuple)
        }
        (Kind::Object(fields) | Kind::Map(fields), Type::Object(object)) => {
            to_object(value, fields, object)
        }
        (_, Type::List(element) | Type::Set(element) | Type::Map(element)) if value.depth() > 0 => {
            to_collection(value, to, element)
        }
        _ => convert_leaf(value, to),
    };
    converted.map(|converted| converted.with_marks(value.marks()))
}

fn convert_leaf(value: &Value, to: &Type) -> Result<Value, PathError> {
    Ok(match (value.kind(), to) {
        (Kind::Null, _) => Value::null(resolve_dynamic(value.ty(), to)),
        (Kind::Unknown, _) => convert_unknown(value, to),
        (Kind::Bool(value), Type::String) => Value::string(if value { "true" } else { "false" }),
        (Kind::Number(number), Type::String) => Value::string(number.to_string()),
        (Kind::String(text), Type::Bool) => Value::bool(parse_bool(text)?),
        (Kind::String(text), Type::Number) => Value::number(Number::parse(text)?),
        _ => return Err(explain(value, to)),
    })
}

pub(crate) fn parse_bool(text: &str) -> Result<bool, PathError> {
    match text {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(PathError::new(r#"a bool is required; as a string, write "true" or "false""#)),
    }
}

fn each<'t>(value: &Value, to: impl Fn(usize) -> &'t Type) -> Result<Vec<Value>, PathError> {
    let mut items = Vec::with_capacity(value.len());
    for (index, child) in value.children().iter().enumerate() {
        items.push(apply(child, to(index)).map_err(|error| error.within_child(value, index))?);
    }
    Ok(items)
}

fn to_collection(value: &Value, to: &Type, wanted: &Type) -> Result<Value, PathError> {
    if wanted.is_dynamic() && value.ty().same_shape(to) && value.inner_marks.is_empty() {
        return Ok(value.clone());
    }
    if matches!(to, Type::List(_)) && !value.has_known_length() {
        return Ok(Value::unknown(resolve_dynamic(value.ty(), to)));
    }
    let Some(element) = element_target(value.ty(), wanted, Risk::MayFail) else {
        return Err(mixed_elements(to));
    };
    each(value, |_| &element).and_then(|items| gather(value, to, element, items))
}

/// Makes a collection of the converted children of `value`.
fn gather(
    value: &Value,
    to: &Type,
    element: Type,
    mut items: Vec<Value>,
) -> Result<Value, PathError> {
    // `any` inside the element type can resolve differently for each element.
    let nested = element.is_collection() || element.as_object().is_some();
    let reconcile = match (value.ty(), to) {
        (Type::Tuple(_), Type::List(_)) => Some(Risk::MayFail),
        (Type::Object(_), _) if nested => Some(Risk::MayFail),
        (Type::Map(_), _) if nested => Some(Risk::CannotFail),
        _ => None,
    };
    if let Some(risk) = reconcile.filter(|_| element.has_dynamic() && !items.is_empty()) {
        let common = unify_with(items.iter().map(Value::ty), risk);
        let common = common.ok_or_else(|| mixed_elements(to))?;
        for (index, item) in items.iter_mut().enumerate() {
            *item = apply(item, &common).map_err(|error| error.within_child(value, index))?;
        }
    }
    if element.has_dynamic() && !Value::have_common_type(&items) {
        return Err(mixed_elements(to));
    }
    Ok(match (to, value.fields()) {
        (_, Some(fields)) => Value::map(element, fields.keys().iter().cloned().zip(items)),
        (Type::Set(_), _) => Value::set(element, items.into_iter().map(unmark_null)),
        _ if reconcile.is_some() => Value::list(element, items),
        _ => Value::list(element, items.into_iter().map(unmark_null)),
    })
}

fn to_object(value: &Value, fields: Fields<'_>, to: &Arc<ObjectType>) -> Result<Value, PathError> {
    let from_map = value.ty().is_collection();
    let mut items = Vec::with_capacity(to.len());
    for (position, (name, ty)) in to.iter().enumerate() {
        items.push(match fields.keys().binary_search(name) {
            Ok(index) => {
                // The types of a map's elements have not been checked against optional attributes.
                let step = if from_map { convert } else { apply };
                let item = step(&fields.values()[index], ty);
                unmark_null(item.map_err(|error| error.within_child(value, index))?)
            }
            Err(_) if to.is_optional(position) => Value::null(ty.clone()),
            Err(_) => return Err(PathError::new(format!("attribute {name:?} is required"))),
        });
    }
    Ok(Value::object_of(to, items))
}

/// OpenTofu forgets the marks of a null inside most conversions, and its plans show that.
fn unmark_null(value: Value) -> Value {
    if value.is_null() { value.unmarked() } else { value }
}

fn convert_unknown(value: &Value, to: &Type) -> Value {
    let (from, known) = (value.ty(), value.refinement());
    let (min, max) = match from {
        Type::Tuple(_) | Type::Object(_) => (from.children().len(), Some(from.children().len())),
        _ => (known.min_length, known.max_length),
    };
    // Elements may merge in a set.
    let min = if matches!(to, Type::Set(_)) { min.min(1) } else { min };
    let limits = Refinement { not_null: known.not_null, ..Refinement::NONE }.with_length(min, max);
    Value::unknown(resolve_dynamic(from, to)).refine(limits)
}

/// The type that converting from `from` gives: `to`, with each `Dynamic` filled in if possible.
fn resolve_dynamic(from: &Type, to: &Type) -> Type {
    if !to.has_dynamic() {
        return to.clone();
    }
    let fill = |from: Option<&Type>, to: &Type| resolve_dynamic(from.unwrap_or(&Type::Dynamic), to);
    match (from, to) {
        (_, Type::Dynamic) => from.clone(),
        (Type::Object(have), Type::Object(want)) => {
            to.with_children(want.iter().map(|(name, ty)| fill(have.get(name), ty)).collect())
        }
        (Type::Map(element), Type::Object(want)) => {
            to.with_children(want.types().iter().map(|ty| fill(Some(element), ty)).collect())
        }
        (Type::Tuple(have), Type::Tuple(want)) => {
            Type::tuple(want.iter().enumerate().map(|(index, ty)| fill(have.get(index), ty)))
        }
        (_, Type::List(element) | Type::Set(element) | Type::Map(element)) => {
            to.with_children(vec![fill(unify(from.children()).as_ref(), element)])
        }
        _ => to.clone(),
    }
}

fn mixed_elements(collection: &Type) -> PathError {
    let noun = match collection {
        Type::Set(_) => "set",
        Type::Map(_) => "map",
        _ => "list",
    };
    PathError::new(format!("all elements of a {noun} need one type"))
}
