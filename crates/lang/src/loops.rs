//! `for` expressions, and the iteration that they share with templates and dynamic blocks.

use std::collections::BTreeMap;

use purlin_syntax::ast::{Expr, ForExpr, Ident};
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Kind, Marks, Str, Type, Value};

use crate::env::{Env, LoopNames};
use crate::evaluator::{Evaluator, is_secret};
use crate::explain::{a_value_of, quote};
use crate::limits::Limit;
use crate::walk::Walk;

/// What a `for` has made so far.
#[derive(Default)]
struct Results {
    items: Vec<Value>,
    fields: BTreeMap<Str, Value>,
    groups: BTreeMap<Str, Vec<Value>>,
    /// Those of the collection, the conditions and the keys, which all shape the result.
    marks: Marks,
    /// Some condition or key is unknown.
    unknown: bool,
    /// The expanded size of the keys and values.
    size: usize,
}

impl<'a> LoopNames<'a> {
    pub(crate) fn new(key: &'a Option<Ident>, value: &'a Ident) -> Self {
        LoopNames { key: key.as_ref().map(|key| &*key.name), value: &value.name }
    }

    pub(crate) fn all(self) -> impl Iterator<Item = &'a str> {
        self.key.into_iter().chain([self.value])
    }
}

impl Evaluator<'_> {
    pub(crate) fn for_expr(&mut self, parts: &ForExpr, outer: &Env) -> Value {
        let names = LoopNames::new(&parts.key_name, &parts.value_name);
        let collection = match self.iterable(&parts.collection, outer) {
            Some(collection) if !collection.ty().is_dynamic() => collection,
            _ => return Value::dynamic(),
        };
        let mut results = Results { marks: collection.marks(), ..Results::default() };

        // A condition that is wrong for any element is an error even if there are none.
        let mut condition_marks = Marks::NONE;
        if let Some(condition) = &parts.condition {
            let (any, errors) = (&Value::dynamic(), self.error_count());
            let env = Env::Loop { names, key: any, value: any, outer };
            let sample = self.expr(condition, &env);
            condition_marks = sample.marks();
            self.require(sample, &Type::Bool, "Invalid condition", condition, &env);
            if self.error_count() > errors {
                return Value::dynamic();
            }
        }
        if !collection.is_known() {
            return Value::dynamic().with_marks(results.marks | condition_marks);
        }

        let body = parts.key.iter().chain([&parts.value]).chain(&parts.condition);
        let kept =
            self.keep_for_loop(&collection, names.all(), |it| body.for_each(|part| it.expr(part)));
        self.each_turn(&collection, parts.collection.span, |this, key, value| {
            this.for_turn(parts, &mut results, &Env::Loop { names, key, value, outer });
            true
        });
        self.release(kept);
        let result = match parts.key {
            _ if results.unknown => Value::dynamic(),
            None => Value::tuple(results.items),
            Some(_) if parts.grouped => Value::object(
                results.groups.into_iter().map(|(key, items)| (key, Value::tuple(items))),
            ),
            Some(_) => Value::object(results.fields),
        };
        result.with_marks(results.marks)
    }

    fn for_turn(&mut self, parts: &ForExpr, results: &mut Results, env: &Env) {
        if let Some(condition) = &parts.condition {
            let wanted = self.condition(condition, &mut results.marks, env);
            results.unknown |= wanted.is_none();
            if wanted != Some(true) {
                return;
            }
        }
        self.spend(Limit::Elements, 1, parts.collection.span);
        let Some(key_expr) = &parts.key else {
            let value = self.for_value(parts, results, env);
            return results.items.push(value);
        };
        let key = self.expr(key_expr, env);
        results.marks |= key.marks();
        let Some(key) = key.is_known().then(|| self.key_text(key, key_expr, env)).flatten() else {
            results.unknown = true;
            return;
        };
        results.size = results.size.saturating_add(key.len());
        let value = self.for_value(parts, results, env);
        if parts.grouped {
            results.groups.entry(key).or_default().push(value);
        } else if results.fields.insert(key.clone(), value).is_some() {
            let shown = (!is_secret(results.marks)).then_some(&*key);
            self.fail_in(key_expr, env, || duplicate_key(shown));
        }
    }

    fn for_value(&mut self, parts: &ForExpr, results: &mut Results, env: &Env) -> Value {
        let value = self.expr(&parts.value, env);
        results.size = results.size.saturating_add(value.expanded_size());
        self.check_size(results.size, parts.value.span);
        value
    }

    /// Whether a condition holds, unless it is unknown or invalid. Its marks go into `marks`.
    pub(crate) fn condition(&mut self, expr: &Expr, marks: &mut Marks, env: &Env) -> Option<bool> {
        let value = self.expr(expr, env);
        *marks |= value.marks();
        if !value.is_known() {
            return None;
        }
        self.require(value, &Type::Bool, "Invalid condition", expr, env)?.as_bool()
    }

    /// The value of `expr`, if it is or may turn out to be something to loop over.
    pub(crate) fn iterable(&mut self, expr: &Expr, env: &Env) -> Option<Value> {
        let value = self.expr(expr, env);
        if !value.is_null() && !value.ty().is_primitive() {
            return Some(value);
        }
        self.fail_in(expr, env, || {
            let found = if value.is_null() { "null".to_owned() } else { a_value_of(value.ty()) };
            Diagnostic::error("Invalid collection to loop over").detail(format!(
                "This is {found}, but a list, set, tuple, map or object is required."
            ))
        });
        None
    }

    /// Calls `turn` with each key and element, for as long as it returns true. Only the first turn
    /// that fails is reported: the others usually say the same.
    pub(crate) fn each_turn(
        &mut self,
        collection: &Value,
        span: Span,
        mut turn: impl FnMut(&mut Self, &Value, &Value) -> bool,
    ) {
        let (errors, quiet, secret) = (self.error_count(), self.quiet, self.secret);
        self.secret |= is_secret(collection.marks());
        for (at, element) in collection.children().iter().enumerate() {
            let key = match collection.kind() {
                Kind::Map(fields) | Kind::Object(fields) => &fields.keys()[at].clone().into(),
                Kind::Set(_) => element,
                _ => &at.into(),
            };
            if !self.spend(Limit::Turns, 1, span) || !turn(self, key, element) {
                break;
            }
            self.quiet |= self.error_count() > errors;
        }
        (self.quiet, self.secret) = (quiet, secret);
    }
}

fn duplicate_key(key: Option<&str>) -> Diagnostic {
    let key = key.map_or_else(|| "same key".to_owned(), |key| format!("key {}", quote(key)));
    Diagnostic::error("Duplicate object key")
        .detail(format!("Two elements give the {key}."))
        .hint("To collect the values of each key in a list, put \"...\" after the value.")
}
