//! `ignore_changes`: the configuration, with chosen parts taken from the prior object.

use purlin_model::Block;
use purlin_value::{Path, PathStep, Str, Type, Value};

use super::parts::{rebuild, replace_attributes};

/// Takes each path's value from `prior`. A path that either side lacks is left alone, except that a
/// map's last key may be missing from one: then it is added or removed.
pub(crate) fn ignore_changes(prior: &Value, config: &Value, paths: &[Path]) -> Value {
    let mut result = config.clone();
    for path in paths {
        let (path, key) = match path.split_last() {
            Some((PathStep::Index(key), parent)) if key.as_str().is_some() => {
                (parent, key.as_str())
            }
            _ => (&path[..], None),
        };
        if let Some(before) = follow(prior, path)
            && let Some(configured) = follow(&result, path)
            && before != configured
        {
            result = replace_at(&result, path, restore(before, configured, key));
        }
    }
    result
}

/// The configuration that `ignore_changes = all` stands for: the prior object, without what
/// configuration cannot set.
pub(crate) fn ignore_all_changes(block: &Block, prior: &Value, config: &Value) -> Value {
    if prior.is_null() {
        return config.clone();
    }
    replace_attributes(
        block,
        prior,
        |_| true,
        |attribute, value| {
            (attribute.computed && !attribute.optional).then(|| Value::null(value.ty().clone()))
        },
    )
}

fn restore(before: Value, configured: Value, key: Option<&str>) -> Value {
    match (configured.ty(), key) {
        // As in OpenTofu, an unknown map stays unknown, and a key in anything but a map means all
        // of it.
        (Type::Map(_), _) if !configured.is_known() => configured,
        (Type::Map(element), Some(key)) => restore_key(&before, &configured, element, key),
        _ => before,
    }
}

fn restore_key(before: &Value, configured: &Value, element: &Type, key: &str) -> Value {
    let restored = before.get(key).map(|value| (Str::from(key), value.clone()));
    if restored.is_none() && configured.is_null() {
        return configured.clone();
    }
    let others = configured.fields().unwrap_or_default().iter().filter(|(name, _)| ***name != *key);
    let same_type = restored.as_ref().is_none_or(|(_, value)| value.ty() == element);
    let entries = others.map(|(name, value)| (name.clone(), value.clone())).chain(restored);
    let map = if same_type { Value::map(element.clone(), entries) } else { Value::object(entries) };
    map.with_marks(configured.marks())
}

/// The value at a path, with the marks on the way. Names reach only into objects, and keys only into
/// maps.
fn follow(value: &Value, path: &[PathStep]) -> Option<Value> {
    let Some((step, rest)) = path.split_first() else { return Some(value.clone()) };
    let fits = match step {
        PathStep::Attr(_) => matches!(value.ty(), Type::Object(_)),
        PathStep::Index(_) => matches!(value.ty(), Type::Map(_) | Type::List(_) | Type::Tuple(_)),
    };
    let child = &value.children()[value.position(step).filter(|_| fits)?];
    Some(follow(child, rest)?.with_marks(value.marks()))
}

fn replace_at(value: &Value, path: &[PathStep], replacement: Value) -> Value {
    let Some((step, rest)) = path.split_first() else { return replacement };
    let Some(index) = value.position(step) else { return value.clone() };
    let mut children = value.children().to_vec();
    children[index] = replace_at(&children[index], rest, replacement);
    rebuild(value, children)
}
