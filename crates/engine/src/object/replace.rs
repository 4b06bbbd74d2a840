//! Which of the paths that a provider names really force a replacement.

use purlin_model::Block;
use purlin_value::{Kind, Path, PathError, PathStep, Type, Value, convert};
use rustc_hash::FxHashSet;

use super::parts::attribute_on;

/// Keeps the paths whose values changed or may change, and those to write-only attributes, whose
/// changes only the provider can see. A path that is in neither object is the provider's mistake.
pub(crate) fn replace_paths(
    block: &Block,
    prior: &Value,
    planned: &Value,
    requested: &[Path],
) -> Result<Vec<Path>, PathError> {
    if prior.is_null() {
        return Ok(Vec::new());
    }
    let mut seen = FxHashSet::default();
    let mut paths = Vec::new();
    for path in requested.iter().filter(|path| seen.insert(*path)) {
        let changed = match (follow(prior, path), follow(planned, path)) {
            (Some(before), Some(after)) => before.try_equals(after) != Some(true),
            (None, None) => return Err(PathError::at(path.clone(), "does not exist")),
            _ => true,
        };
        if changed || attribute_on(block, path).is_some_and(|(attribute, _)| attribute.write_only) {
            paths.push(path.clone());
        }
    }
    paths.sort_by_cached_key(listing_order);
    Ok(paths)
}

/// The value at a path, as an expression would reach it. Everything inside an unknown is unknown.
fn follow<'v>(value: &'v Value, path: &[PathStep]) -> Option<&'v Value> {
    static UNKNOWN: Value = Value::dynamic();
    path.iter().try_fold(value, |value, step| {
        let key_type = match value.kind() {
            Kind::Unknown => return Some(&UNKNOWN),
            Kind::List(_) | Kind::Tuple(_) => Type::Number,
            Kind::Map(_) | Kind::Object(_) => Type::String,
            _ => return None,
        };
        let index = match step {
            PathStep::Attr(_) => value.position(step),
            PathStep::Index(key) => value.position(&PathStep::Index(convert(key, &key_type).ok()?)),
        };
        value.children().get(index?)
    })
}

/// OpenTofu lists a plan's `replace_paths` by the signed CRC-64/ISO of their steps.
fn listing_order(path: &Path) -> i64 {
    const POLYNOMIAL: u64 = 0xd800_0000_0000_0000;
    let bytes = path.iter().flat_map(|step| match step {
        PathStep::Attr(name) => name.bytes(),
        PathStep::Index(_) => "#".bytes(),
    });
    let crc = bytes.fold(u64::MAX, |crc, byte| {
        (0..8).fold(crc ^ u64::from(byte), |crc, _| (crc >> 1) ^ ((crc & 1) * POLYNOMIAL))
    });
    !crc as i64
}
