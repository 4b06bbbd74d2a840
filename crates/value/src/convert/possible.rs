//! Which types convert to which, and why not.

use super::mixed_elements;
use super::unify::unify_with;
use crate::{ObjectType, PathError, PathStep, Type, Value};

/// Whether to count conversions that work for only some values, such as string to number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Risk {
    MayFail,
    CannotFail,
}

pub(super) fn possible(from: &Type, to: &Type, risk: Risk) -> bool {
    let may_fail = risk == Risk::MayFail;
    match (from, to) {
        _ if from == to => true,
        (_, Type::Dynamic) | (Type::Bool | Type::Number, Type::String) => true,
        (Type::Dynamic, _) | (Type::String, Type::Bool | Type::Number) => may_fail,
        (Type::Tuple(have), Type::Tuple(want)) => {
            have.len() == want.len() && have.iter().zip(&**want).all(|(a, b)| possible(a, b, risk))
        }
        (Type::Object(have), Type::Object(want)) => {
            want.iter().enumerate().all(|(index, (name, ty))| {
                have.get(name).map_or(want.is_optional(index), |have| possible(have, ty, risk))
            })
        }
        (Type::Map(element), Type::Object(want)) => {
            let mut types = want.types().iter().enumerate();
            may_fail && types.all(|(i, ty)| want.is_optional(i) || possible(element, ty, risk))
        }
        (Type::List(_), Type::Set(_)) if !may_fail => false,
        _ => wanted_element(from, to)
            .and_then(|wanted| element_target(from, wanted, risk))
            .is_some_and(|target| from.children().iter().all(|ty| possible(ty, &target, risk))),
    }
}

/// The element type of `to`, if it is a kind of collection that `from` could become.
fn wanted_element<'t>(from: &Type, to: &'t Type) -> Option<&'t Type> {
    match (from, to) {
        (
            Type::List(_) | Type::Set(_) | Type::Tuple(_),
            Type::List(element) | Type::Set(element),
        )
        | (Type::Map(_) | Type::Object(_), Type::Map(element)) => Some(element),
        _ => None,
    }
}

/// What the children of `from` become in a collection of `wanted`. For `any`, their common type.
pub(super) fn element_target(from: &Type, wanted: &Type, risk: Risk) -> Option<Type> {
    let children = from.children();
    if !wanted.is_dynamic() || children.is_empty() {
        return Some(wanted.clone());
    }
    let common = unify_with(children, risk)?;
    let undecided = common.is_dynamic() && !children.iter().all(Type::is_dynamic);
    (!undecided || !matches!(from, Type::Tuple(_))).then_some(common)
}

/// Finds the place that keeps a value's type from converting.
pub(super) fn explain(value: &Value, to: &Type) -> PathError {
    let mut error = explain_types(value.ty(), to);
    // Attribute names inside a marked value are part of the secret.
    let mut inside = Some(value).filter(|value| !value.deep_marks().is_empty());
    for depth in 0..error.path.len() {
        let Some(current) = inside else { break };
        let next = current.at(&error.path[depth..=depth]).filter(|_| !current.is_marked());
        if next.is_none() {
            error.path.truncate(depth);
        }
        inside = next.filter(|value| !value.deep_marks().is_empty());
    }
    error
}

fn explain_types(from: &Type, to: &Type) -> PathError {
    let inner = match (from, to) {
        (Type::Object(have), Type::Object(want)) => missing_attributes(have, want).or_else(|| {
            want.iter().find_map(|(name, ty)| {
                Some(mismatch(have.get(name)?, ty)?.within(PathStep::Attr(name.clone())))
            })
        }),
        (Type::Map(element), Type::Object(want)) => {
            let mut required = want.iter().enumerate().filter(|(i, _)| !want.is_optional(*i));
            required.find_map(|(_, (name, ty))| {
                Some(mismatch(element, ty)?.within(PathStep::Index(name.clone().into())))
            })
        }
        (Type::Tuple(have), Type::Tuple(want)) if have.len() != want.len() => {
            let (want, have) = (want.len(), have.len());
            Some(PathError::new(format!("a tuple of length {want} is required, not {have}")))
        }
        (Type::Tuple(_), Type::Tuple(want)) => child_mismatch(from, |index| &want[index]),
        _ => wanted_element(from, to)
            .map(|wanted| child_mismatch(from, |_| wanted).unwrap_or_else(|| mixed_elements(to))),
    };
    inner.unwrap_or_else(|| {
        PathError::new(format!("{} is required, not {}", to.with_article(), from.with_article()))
    })
}

fn mismatch(from: &Type, to: &Type) -> Option<PathError> {
    (!possible(from, to, Risk::MayFail)).then(|| explain_types(from, to))
}

fn child_mismatch<'t>(from: &Type, to: impl Fn(usize) -> &'t Type) -> Option<PathError> {
    from.children().iter().enumerate().find_map(|(index, child)| {
        let error = mismatch(child, to(index))?;
        Some(error.within(match from {
            Type::Object(object) => PathStep::Attr(object.names()[index].clone()),
            Type::Tuple(_) => PathStep::Index(index.into()),
            _ => PathStep::Index(Value::dynamic()),
        }))
    })
}

fn missing_attributes(have: &ObjectType, want: &ObjectType) -> Option<PathError> {
    let missing: Vec<_> = (want.names().iter().enumerate())
        .filter(|(index, name)| !want.is_optional(*index) && have.get(name).is_none())
        .map(|(_, name)| format!("{name:?}"))
        .collect();
    Some(PathError::new(match missing.split_last()? {
        (only, []) => format!("attribute {only} is required"),
        (last, rest) => format!("attributes {} and {last} are required", rest.join(", ")),
    }))
}
