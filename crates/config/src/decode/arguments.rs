//! Reads the arguments whose values must be constants.

use purlin_syntax::ast::{Expr, ExprKind, Ident};
use purlin_syntax::{Attribute, Block, Content, is_identifier};
use purlin_value::{Str, Type, Value, convert};

use super::Decoder;
use crate::statics::constant;

pub(super) fn take(content: &mut Content, name: &str) -> Option<Attribute> {
    let index = content.attributes.iter().position(|attribute| *attribute.name.name == *name)?;
    Some(content.attributes.remove(index))
}

impl Decoder {
    pub(super) fn required(
        &mut self,
        content: &mut Content,
        name: &str,
        block: &Block,
    ) -> Option<Attribute> {
        let found = take(content, name);
        if found.is_none() && !self.overriding {
            let detail = format!("A \"{}\" block needs the argument \"{name}\".", block.kind.name);
            self.error(block.body.span(), "Missing required argument", detail);
        }
        found
    }

    pub(super) fn constant(&mut self, expr: &Expr) -> Option<Value> {
        self.problems.take(constant(expr))
    }

    /// Sets `flag` if the argument is present.
    pub(super) fn read_bool(&mut self, content: &Content, name: &str, flag: &mut bool) {
        *flag = self.bool(content, name).unwrap_or(*flag);
    }

    pub(super) fn bool(&mut self, content: &Content, name: &str) -> Option<bool> {
        self.typed(content.get(name)?, &Type::Bool, "true or false")?.as_bool()
    }

    pub(super) fn string(&mut self, content: &Content, name: &str) -> Option<Str> {
        self.typed(content.get(name)?, &Type::String, "a string")?.as_str().map(Str::from)
    }

    fn typed(&mut self, attribute: &Attribute, ty: &Type, wanted: &str) -> Option<Value> {
        let value = self.constant(&attribute.literal())?;
        let value = convert(&value, ty).ok().filter(|value| !value.is_null());
        if value.is_none() {
            let detail = format!("\"{}\" must be {wanted}.", attribute.name.name);
            self.error(attribute.expr.span, "Unsuitable value", detail);
        }
        value
    }

    /// The elements of a list written in brackets.
    pub(super) fn list(&mut self, expr: Expr) -> Vec<Expr> {
        let ExprKind::Tuple(elements) = expr.kind else {
            self.error(expr.span, "Invalid expression", "This must be a list written in brackets.");
            return Vec::new();
        };
        elements
    }

    pub(super) fn check_name(&mut self, name: &Ident, noun: &str) {
        if !is_identifier(&name.name) {
            let detail = "A name starts with a letter or underscore, and holds only letters, digits, underscores and dashes.";
            self.error(name.span, format!("Invalid {noun}"), detail);
        }
    }
}
