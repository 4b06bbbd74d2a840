//! What a schema says about the syntax of its bodies.

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_syntax::{Member, Shape};
use purlin_value::Type;

pub(super) struct SchemaShape<'a>(pub(super) &'a Block);

impl Shape for SchemaShape<'_> {
    fn member(&self, name: &str) -> Option<Member> {
        if name == "dynamic" && !self.0.attributes().contains_key(name) {
            return Some(Member::Block { labels: 1 });
        }
        match self.0.attributes().get(name) {
            Some(attribute) if could_be_blocks(attribute) => Some(Member::Either),
            Some(_) => Some(Member::Argument),
            None => self.0.blocks().get(name).map(|it| Member::Block { labels: labels(it) }),
        }
    }

    fn names(&self) -> Vec<&str> {
        let settable = self.0.attributes().iter().filter(|(_, it)| !is_read_only(it));
        let names = settable.map(|(name, _)| name).chain(self.0.blocks().keys());
        names.map(|name| &**name).chain(["dynamic"]).collect()
    }
}

pub(super) fn labels(nested: &NestedBlock) -> usize {
    usize::from(nested.nesting == Nesting::Map)
}

pub(super) fn is_read_only(attribute: &Attribute) -> bool {
    attribute.computed && !attribute.optional && !attribute.required
}

fn could_be_blocks(attribute: &Attribute) -> bool {
    matches!(&attribute.ty, Type::List(element) | Type::Set(element) if element.as_object().is_some())
}

/// The block type that a list or set of objects stands for in a [legacy](is_legacy) schema.
pub(super) fn as_blocks(attribute: &Attribute) -> Option<NestedBlock> {
    let (nesting, object) = match &attribute.ty {
        Type::List(element) => (Nesting::List, element.as_object()?),
        Type::Set(element) => (Nesting::Set, element.as_object()?),
        _ => return None,
    };
    let members = object.iter().map(|(name, ty)| (name.clone(), Attribute::optional(ty.clone())));
    Some(NestedBlock { nesting, block: Block::new(members, []), min_items: 0, max_items: 0 })
}

/// Whether the old plugin SDK could have made this schema, which is how OpenTofu decides that its
/// lists and sets of objects may be written as blocks.
pub(super) fn is_legacy(schema: &Block) -> bool {
    let is_old = |attribute: &Attribute| match &attribute.ty {
        _ if attribute.nested.is_some() => false,
        Type::Tuple(_) | Type::Object(_) => false,
        Type::Map(element) if element.as_object().is_some() => false,
        ty => ty.element().and_then(Type::element).is_none_or(Type::is_primitive),
    };
    schema.attributes().values().all(is_old)
        && schema.blocks().values().all(|nested| is_legacy(&nested.block))
}

/// The type to convert an argument to: the members of a nested attribute may be optional.
pub(super) fn argument_type(attribute: &Attribute) -> Type {
    let Some(nested) = &attribute.nested else { return attribute.ty.clone() };
    let members = nested.block.attributes().iter();
    let object = Type::object_with_optional(
        members.map(|(name, it)| (name.clone(), argument_type(it), it.optional || it.computed)),
    );
    match nested.nesting {
        Nesting::Single | Nesting::Group => object,
        Nesting::List => Type::list(object),
        Nesting::Set => Type::set(object),
        Nesting::Map => Type::map(object),
    }
}
