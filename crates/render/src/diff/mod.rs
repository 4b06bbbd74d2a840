//! Shows values, and the differences between them.
//!
//! Each side becomes a tree of [`Node`]s, which settles what the schema means for display. Passes
//! over the trees flag secrets and causes of replacement, and the printer walks both in step.

mod align;
mod build;
mod echo;
mod node;
mod pair;
mod paths;
mod print;
mod strings;

use purlin_model::Block;
use purlin_value::{Path, PathStep, Type, Value};

use build::Builder;
use echo::Needles;
use node::Node;
pub(crate) use pair::Edit;
use pair::Pair;
pub(crate) use print::{Layout, attribute_name};

use crate::Style;

/// What to do with sensitive values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Secrets {
    /// Hide them, and any unmarked copy elsewhere in the same object.
    #[default]
    Hide,
    /// Hide only what is marked, as OpenTofu does.
    HideMarked,
    /// `-show-sensitive`.
    Show,
}

/// Two versions of a value. A null side is absent.
pub(crate) struct Diff<'a> {
    before: Option<Node<'a>>,
    after: Option<Node<'a>>,
    needles: Needles,
}

impl<'a> Diff<'a> {
    /// Two versions of a resource's object. Without a schema, nested blocks show as attributes.
    pub(crate) fn of_object(
        before: &'a Value,
        after: &'a Value,
        schema: Option<&'a Block>,
        secrets: Secrets,
    ) -> Self {
        let builder = Builder::new(secrets);
        let mut diff = Self::new(before, after, |value| builder.resource(value, schema));
        if secrets == Secrets::Hide {
            diff.needles = echo::hide(diff.before.as_mut(), diff.after.as_mut(), schema);
        }
        diff
    }

    /// Two versions of a value, shown as the type `ty` asks.
    pub(crate) fn of_value(
        before: &'a Value,
        after: &'a Value,
        ty: &Type,
        secrets: Secrets,
    ) -> Self {
        Self::new(before, after, |value| Builder::new(secrets).typed(value, ty))
    }

    fn new(before: &'a Value, after: &'a Value, build: impl Fn(&'a Value) -> Node<'a>) -> Self {
        let side = |value: &'a Value| (!value.is_null()).then(|| build(value));
        Self { before: side(before), after: side(after), needles: Needles::default() }
    }

    pub(crate) fn flag_replacement(&mut self, causes: &[Path]) {
        for path in causes {
            paths::flag_replacement(self.before.as_mut(), self.after.as_mut(), path);
        }
    }

    /// Forgets the differences that lie off these paths.
    pub(crate) fn restrict(&mut self, relevant: &[&[PathStep]]) {
        self.after = paths::restrict(self.before.as_ref(), self.after.as_ref(), relevant);
    }

    pub(crate) fn edit(&self) -> Edit {
        self.pair().edit
    }

    /// Whether the text holds one of the object's secrets.
    pub(crate) fn is_secret(&self, text: &str) -> bool {
        self.needles.found_in(text)
    }

    /// Writes the differences, with no line break at either end.
    pub(crate) fn write(&self, out: &mut String, layout: Layout, style: Style) {
        print::write(out, self.pair(), layout, style);
    }

    /// Writes the earlier version alone, as unchanged.
    pub(crate) fn write_before(&self, out: &mut String, layout: Layout, style: Style) {
        print::write(out, Pair::new(self.before.as_ref(), self.before.as_ref()), layout, style);
    }

    fn pair(&self) -> Pair<'_> {
        Pair::new(self.before.as_ref(), self.after.as_ref())
    }
}
