//! Carries the marks that hide a value from configuration, state and schemas to an object.

use purlin_model::Schema;
use purlin_value::{Marks, Path, Value};

use crate::object;

/// Gives an object the marks of its configuration that keep a value from being shown.
pub(crate) fn mark_like(value: &Value, config: &Value) -> Value {
    let mut paths = config.marked_paths();
    paths.iter_mut().for_each(|(_, marks)| *marks = *marks & (Marks::SENSITIVE | Marks::CONCEALED));
    value.mark_paths(&paths)
}

pub(crate) fn sensitive_paths(value: &Value) -> impl Iterator<Item = Path> + use<> {
    value
        .marked_paths()
        .into_iter()
        .filter(|(_, marks)| marks.contains(Marks::SENSITIVE))
        .map(|(path, _)| path)
}

pub(crate) fn mark_sensitive(value: &Value, paths: impl IntoIterator<Item = Path>) -> Value {
    value.mark_paths(&Vec::from_iter(paths.into_iter().map(|path| (path, Marks::SENSITIVE))))
}

pub(crate) fn with_schema_marks(schema: &Schema, value: &Value) -> Value {
    mark_sensitive(value, object::sensitive_paths(&schema.block, value))
}
