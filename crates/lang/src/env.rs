//! The names that enclosing loops, dynamic blocks and template calls have bound.

use purlin_syntax::ast::{Step, StepKind};
use purlin_value::{Fields, Value};

/// A chain of bindings, innermost first. It lives on the stack.
#[derive(Clone, Copy)]
pub(crate) enum Env<'a> {
    /// Nothing is bound, and every other name is the scope's.
    Root,
    /// The variables of a template, which hide the scope.
    Template(Fields<'a>),
    /// One turn of a `for`.
    Loop { names: LoopNames<'a>, key: &'a Value, value: &'a Value, outer: &'a Env<'a> },
    /// One turn of a dynamic block, where `name` is an object of `key` and `value`.
    Iterator { name: &'a str, key: &'a Value, value: &'a Value, outer: &'a Env<'a> },
}

#[derive(Clone, Copy)]
pub(crate) struct LoopNames<'a> {
    pub(crate) key: Option<&'a str>,
    pub(crate) value: &'a str,
}

impl Env<'_> {
    /// The value bound to `root`, and how many of `steps` went into it.
    pub(crate) fn find(&self, root: &str, steps: &[Step]) -> Option<(Value, usize)> {
        let mut env = self;
        loop {
            env = match *env {
                Env::Root => return None,
                Env::Template(variables) => return Some((variables.get(root)?.clone(), 0)),
                Env::Loop { names, value, .. } if names.value == root => {
                    return Some((value.clone(), 0));
                }
                Env::Loop { names, key, .. } if names.key == Some(root) => {
                    return Some((key.clone(), 0));
                }
                Env::Iterator { name, key, value, .. } if name == root => {
                    return Some(iterator(key, value, steps));
                }
                Env::Loop { outer, .. } | Env::Iterator { outer, .. } => outer,
            }
        }
    }
}

fn iterator(key: &Value, value: &Value, steps: &[Step]) -> (Value, usize) {
    match steps.first().map(|step| &step.kind) {
        Some(StepKind::Attr(name)) if &**name == "key" => (key.clone(), 1),
        Some(StepKind::Attr(name)) if &**name == "value" => (value.clone(), 1),
        _ => (Value::object([("key", key.clone()), ("value", value.clone())]), 0),
    }
}
