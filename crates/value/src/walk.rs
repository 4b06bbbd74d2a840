//! Reaching and rewriting the values inside a value.

use crate::types::find_key;
use crate::{Kind, Path, PathStep, Value};

impl Value {
    /// The value that `path` leads to, without the marks of those on the way. There is none inside a
    /// null or an unknown. A name and a string key are interchangeable.
    pub fn at(&self, path: &[PathStep]) -> Option<&Value> {
        path.iter().try_fold(self, |value, step| Some(&value.children()[value.position(step)?]))
    }

    /// Which of the [children](Value::children) a step leads to.
    pub fn position(&self, step: &PathStep) -> Option<usize> {
        match (self.kind(), step) {
            (Kind::Map(fields) | Kind::Object(fields), PathStep::Attr(name)) => {
                find_key(fields.keys(), name)
            }
            (Kind::Map(fields) | Kind::Object(fields), PathStep::Index(key)) => {
                find_key(fields.keys(), key.as_str()?)
            }
            (Kind::List(items) | Kind::Tuple(items), PathStep::Index(key)) => {
                usize::try_from(key.as_i64()?).ok().filter(|index| *index < items.len())
            }
            (Kind::Set(items), PathStep::Index(key)) => items.iter().position(|item| item == key),
            _ => None,
        }
    }

    /// The step that leads to the [child](Value::children) at `index`.
    pub fn step_to(&self, index: usize) -> PathStep {
        match self.kind() {
            _ if index >= self.len() => PathStep::Index(index.into()),
            Kind::Object(fields) => PathStep::Attr(fields.keys()[index].clone()),
            Kind::Map(fields) => PathStep::Index(fields.keys()[index].clone().into()),
            Kind::Set(items) => PathStep::Index(items[index].clone()),
            _ => PathStep::Index(index.into()),
        }
    }

    /// Visits this value and then those inside it, for as long as `visit` asks to go deeper.
    pub fn walk(&self, visit: &mut dyn FnMut(&Path, &Value) -> bool) {
        self.walk_from(&mut Path::new(), visit);
    }

    fn walk_from(&self, path: &mut Path, visit: &mut dyn FnMut(&Path, &Value) -> bool) {
        if !visit(path, self) {
            return;
        }
        for (index, child) in self.children().iter().enumerate() {
            path.push(self.step_to(index));
            child.walk_from(path, visit);
            path.pop();
        }
    }

    /// Rewrites every value, innermost first. The elements of a collection must keep sharing a type.
    #[must_use]
    pub fn transform(&self, rewrite: &mut dyn FnMut(&Path, Value) -> Value) -> Value {
        self.transform_from(&mut Path::new(), rewrite)
    }

    fn transform_from(
        &self,
        path: &mut Path,
        rewrite: &mut dyn FnMut(&Path, Value) -> Value,
    ) -> Value {
        let mut children = Vec::with_capacity(self.len());
        for (index, child) in self.children().iter().enumerate() {
            path.push(self.step_to(index));
            children.push(child.transform_from(path, rewrite));
            path.pop();
        }
        rewrite(path, self.with_children(children))
    }

    /// The value with a null of the same type and marks in place of every unknown.
    #[must_use]
    pub fn unknown_as_null(&self) -> Value {
        if self.is_wholly_known() {
            self.clone()
        } else if self.is_known() {
            self.with_children(self.children().iter().map(Value::unknown_as_null).collect())
        } else {
            Value::null(self.ty().clone()).with_marks(self.marks())
        }
    }
}
