//! Evaluates blocks as they are written, once for each instance.

use purlin_config::{Condition, Repetition, Resource};
use purlin_lang::{Functions, Scope};
use purlin_syntax::ast::{ExprKind, Step};
use purlin_syntax::{Body, Diagnostic, Member, Shape, Span};
use purlin_value::{Kind, Type, Value, convert};

use super::sketch::{MAX_INSTANCES, Sketch};

impl Sketch<'_> {
    /// Calls `visit` in the scope of each instance, or of one with unknown keys.
    pub(super) fn expand(
        &self,
        repetition: &Repetition,
        scope: &dyn Scope,
        visit: &mut dyn FnMut(&dyn Scope),
    ) {
        let (name, bindings) = match repetition {
            Repetition::Single => return visit(scope),
            Repetition::Enabled(expr) if self.value(expr, scope).as_bool() == Some(false) => return,
            Repetition::Enabled(_) => return visit(scope),
            Repetition::Count(expr) => {
                let count = convert(&self.value(expr, scope), &Type::Number)
                    .ok()
                    .and_then(|it| it.as_i64());
                let count = count.filter(|&count| count <= MAX_INSTANCES as i64);
                (
                    "count",
                    count.map(|count| {
                        (0..count).map(|at| Value::object([("index", Value::int(at))])).collect()
                    }),
                )
            }
            Repetition::ForEach(expr) => ("each", entries(&self.value(expr, scope))),
        };
        self.bind(name, bindings, scope, visit);
    }

    fn bind(
        &self,
        name: &str,
        values: Option<Vec<Value>>,
        outer: &dyn Scope,
        visit: &mut dyn FnMut(&dyn Scope),
    ) {
        let values = values.filter(|values| self.instances.get() + values.len() <= MAX_INSTANCES);
        for value in values.unwrap_or_else(|| vec![Value::dynamic()]) {
            self.instances.set(self.instances.get() + 1);
            visit(&Bound { name, value, outer });
        }
    }

    pub(super) fn body(&self, body: &Body, scope: &dyn Scope) {
        let content = body.content(&Anything).0;
        content.attributes.iter().for_each(|attribute| drop(self.value(&attribute.expr, scope)));
        for block in &content.blocks {
            let [label] = &block.labels[..] else {
                self.body(&block.body, scope);
                continue;
            };
            let inner = block.body.content(&Anything).0;
            let iterator = match inner.get("iterator").map(|it| &it.expr.kind) {
                Some(ExprKind::Variable(name)) => name,
                _ => &label.name,
            };
            let items = inner.get("for_each").and_then(|it| entries(&self.value(&it.expr, scope)));
            self.bind(iterator, items, scope, &mut |scope| {
                inner.blocks.iter().for_each(|content| self.body(&content.body, scope));
            });
        }
    }

    pub(super) fn conditions<'c>(
        &self,
        conditions: impl IntoIterator<Item = &'c Condition>,
        scope: &dyn Scope,
    ) {
        let parts = conditions.into_iter().flat_map(|it| [&it.condition, &it.error_message]);
        parts.for_each(|expr| drop(self.value(expr, scope)));
    }

    pub(super) fn resource(&self, block: &Resource, scope: &dyn Scope) {
        self.body(&block.body, scope);
        self.conditions(block.preconditions.iter().chain(&block.postconditions), scope);
        let provisioners =
            block.provisioners.iter().flat_map(|it| it.connection.iter().chain([&it.body]));
        provisioners.chain(&block.connection).for_each(|body| self.body(body, scope));
    }
}

/// A scope with one more name: `each`, `count` or a dynamic block's iterator.
struct Bound<'a> {
    name: &'a str,
    value: Value,
    outer: &'a dyn Scope,
}

impl Scope for Bound<'_> {
    fn lookup(&self, root: &str, span: Span, steps: &[Step]) -> Result<(Value, usize), Diagnostic> {
        if root == self.name {
            Ok((self.value.clone(), 0))
        } else {
            self.outer.lookup(root, span, steps)
        }
    }

    fn functions(&self) -> Option<&Functions> {
        self.outer.functions()
    }
}

/// Takes a body as it is written, in place of a schema.
pub(super) struct Anything;

impl Shape for Anything {
    fn member(&self, name: &str) -> Option<Member> {
        Some(if name == "dynamic" { Member::Block { labels: 1 } } else { Member::Either })
    }

    fn names(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// The `key` and `value` of each element, if they can be told.
fn entries(collection: &Value) -> Option<Vec<Value>> {
    let entry = |key: Value, value: &Value| Value::object([("key", key), ("value", value.clone())]);
    Some(match collection.kind() {
        Kind::Map(fields) | Kind::Object(fields) => {
            fields.iter().map(|(key, it)| entry(Value::string(key), it)).collect()
        }
        Kind::Set(items) => items.iter().map(|item| entry(item.clone(), item)).collect(),
        Kind::List(items) | Kind::Tuple(items) => {
            items.iter().zip(0..).map(|(it, at)| entry(Value::int(at), it)).collect()
        }
        _ => return None,
    })
}
