//! Turning a compiled block into its value.

use purlin_model::Nesting;
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Marks, ObjectType, Str, Type, Value, convert};
use rustc_hash::FxHashMap;

use super::{Argument, BlockExpr, Group, Source};
use crate::env::Env;
use crate::evaluator::{Evaluator, is_secret};
use crate::limits::Limit;

/// What a dynamic block imposes on its content.
#[derive(Clone, Copy)]
pub(super) struct Context {
    /// The marks of `for_each`, which go on every argument that is written.
    marks: Marks,
    /// `for_each` is unknown, so one block stands for any number, and no argument is known.
    unknown: bool,
}

impl Context {
    pub(super) const KNOWN: Context = Context { marks: Marks::NONE, unknown: false };
}

/// One block of a group.
pub(super) struct Item {
    header: Span,
    key: Option<Str>,
    value: Value,
}

impl Evaluator<'_> {
    pub(super) fn block(&mut self, block: &BlockExpr, context: Context, env: &Env) -> Value {
        let mut members = block.preset.to_vec();
        for argument in &block.arguments {
            let member = &mut members[argument.slot];
            if context.unknown {
                *member = Value::unknown(argument.ty.clone());
            } else if !argument.is_preset {
                *member = self.argument(argument, &block.ty.names()[argument.slot], env);
            }
            if !context.marks.is_empty() {
                *member = member.clone().with_marks(context.marks);
            }
        }
        for group in &block.groups {
            if let Some(value) = self.group(group, &block.ty, context, env)
                && group.sources.first().is_none_or(|it| self.is_storable(&value, it.header))
            {
                members[group.slot] = value;
            }
        }
        Value::object_of(&block.ty, members)
    }

    fn argument(&mut self, argument: &Argument, name: &str, env: &Env) -> Value {
        let Argument { expr, ty, .. } = argument;
        let errors = self.error_count();
        let value = self.expr(expr, env);
        if !self.is_storable(&value, expr.span) {
            return Value::unknown(ty.clone());
        }
        let failed = self.error_count() > errors || value.marks().contains(Marks::FAILED);
        if argument.read_only && !value.is_null() && !failed {
            self.fail(|| read_only(name).at(expr.span));
        }
        convert(&value, ty).unwrap_or_else(|error| {
            self.fail_in(expr, env, || {
                Diagnostic::error("Incorrect argument type")
                    .detail(format!("This value does not fit \"{name}\": {error}."))
            });
            Value::unknown(ty.clone())
        })
    }

    /// `None` if no block results.
    fn group(
        &mut self,
        group: &Group,
        parent: &ObjectType,
        context: Context,
        env: &Env,
    ) -> Option<Value> {
        let name = &parent.names()[group.slot];
        let errors = self.error_count();
        let mut items = Vec::with_capacity(group.sources.len());
        for source in &group.sources {
            if self.add_blocks(group, source, context, &mut items, env).is_none() {
                return Some(Value::unknown(parent.types()[group.slot].clone()));
            }
        }
        // Without a dynamic block, compiling has checked the count.
        if group.sources.iter().any(|it| it.dynamic.is_some()) && self.error_count() == errors {
            let checked = group.count.check(name, items.iter().map(|item| item.header));
            _ = checked.map_err(|error| self.fail(|| error));
        }
        self.check_keys(name, &items);
        match group.nesting {
            _ if items.is_empty() => None,
            Nesting::List if group.is_attribute => {
                Some(Value::list(group.element.clone(), items.into_iter().map(|item| item.value)))
            }
            nesting => Some(collect(nesting, &group.element, items)),
        }
    }

    /// Adds the blocks of one source. `None` means that the whole group is unknown.
    fn add_blocks(
        &mut self,
        group: &Group,
        source: &Source,
        outer: Context,
        items: &mut Vec<Item>,
        env: &Env,
    ) -> Option<()> {
        let is_single = matches!(group.nesting, Nesting::Single | Nesting::Group);
        let mut size = 0_usize;
        let mut add = |this: &mut Self, context: Context, marks, env: &Env| {
            if context.unknown && !is_single && !group.is_attribute {
                return None;
            }
            let key = source.label.as_ref().and_then(|label| this.label(label, env));
            let value = this.descend(source.header, |it| it.block(&source.body, context, env));
            size = size.saturating_add(value.expanded_size());
            items.push(Item { header: source.header, key, value: value.with_marks(marks) });
            this.check_size(size, source.header);
            this.spend(Limit::Elements, 1, source.header).then_some(())
        };
        // Marks reach a nested block only from an unknown `for_each`.
        let inherited = if outer.unknown { outer } else { Context::KNOWN };
        let Some(dynamic) = &source.dynamic else { return add(self, inherited, Marks::NONE, env) };

        let errors = self.error_count();
        let collection = self.iterable(&dynamic.for_each, env);
        let collection = collection.filter(|_| self.error_count() == errors)?;
        let context = Context {
            marks: inherited.marks | collection.marks(),
            unknown: inherited.unknown || !collection.is_known(),
        };
        let marks =
            if dynamic.marks_blocks && !is_single { collection.marks() } else { Marks::NONE };
        let mut turn = |this: &mut Self, key: &Value, value: &Value| {
            add(
                this,
                context,
                marks,
                &Env::Iterator { name: &dynamic.iterator, key, value, outer: env },
            )
        };
        if !collection.is_known() {
            self.read_deferred |= self.refers_to_deferred(|visit| source.body.uses(visit));
            return turn(self, &Value::dynamic(), &Value::dynamic());
        }
        let mut known = Some(());
        let kept = self.keep_for_loop(&collection, [&*dynamic.iterator], |it| source.body.walk(it));
        self.each_turn(&collection, source.header, |this, key, value| {
            known = turn(this, key, value);
            known.is_some()
        });
        self.release(kept);
        known
    }

    fn label(&mut self, expr: &Expr, env: &Env) -> Option<Str> {
        let (errors, mut marks) = (self.error_count(), Marks::NONE);
        let key =
            self.key(expr, &mut marks, env).filter(|_| !is_secret(marks.without(Marks::CONCEALED)));
        if marks.contains(Marks::FAILED) {
            self.fail_silently();
        } else if key.is_none() && self.error_count() == errors {
            self.fail_in(expr, env, || {
                Diagnostic::error("Invalid block label")
                    .detail("A label must be known when planning, and cannot be a secret.")
            });
        }
        key
    }

    fn check_keys(&mut self, name: &str, items: &[Item]) {
        let mut seen = FxHashMap::default();
        for Item { header, key, .. } in items {
            let Some(key) = key else { continue };
            if let Some(first) = seen.insert(key, *header) {
                self.fail(|| {
                    Diagnostic::error("Duplicate block label")
                        .at(*header)
                        .detail(format!("Two \"{name}\" blocks have the same label."))
                        .related(first, "first used here")
                });
                return;
            }
        }
    }
}

/// The value of nested blocks of type `element`. Those with dynamic parts may differ in type, so
/// they make a tuple or an object.
pub(super) fn collect(nesting: Nesting, element: &Type, items: Vec<Item>) -> Value {
    let pairs = |items: Vec<Item>| items.into_iter().filter_map(|it| Some((it.key?, it.value)));
    let values = |items: Vec<Item>| items.into_iter().map(|item| item.value);
    match nesting {
        Nesting::Single | Nesting::Group => {
            values(items).next().unwrap_or_else(|| Value::null(element.clone()))
        }
        Nesting::List if element.has_dynamic() => Value::tuple(values(items)),
        Nesting::Map if element.has_dynamic() => Value::object(pairs(items)),
        Nesting::List => Value::list(element.clone(), values(items)),
        Nesting::Set => Value::set(element.clone(), values(items)),
        Nesting::Map => Value::map(element.clone(), pairs(items)),
    }
}

pub(super) fn read_only(name: &str) -> Diagnostic {
    Diagnostic::error("Read-only attribute")
        .detail(format!("The provider decides \"{name}\", so it cannot be set here."))
}
