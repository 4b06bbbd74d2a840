//! Turns values into nodes, as their schema or type says.

use std::borrow::Cow;
use std::collections::BTreeMap;

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{Kind, Marks, Type, Value};
use serde_json::value::RawValue;

use super::Secrets;
use super::node::{Field, Form, Node, Record, Sequence};

/// JSON in a string that nests deeper than this is shown as the string.
const MAX_JSON_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Builder {
    show_sensitive: bool,
}

impl Builder {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self { show_sensitive: secrets == Secrets::Show }
    }

    pub(super) fn resource<'a>(self, value: &'a Value, schema: Option<&'a Block>) -> Node<'a> {
        match schema {
            Some(block) => self.structure(value, block, Record::Block),
            None => self.typed(value, value.ty()),
        }
    }

    /// Where the type is dynamic, values show as their JSON would: maps as objects, sets as lists.
    pub(super) fn typed<'a>(self, value: &'a Value, ty: &Type) -> Node<'a> {
        let element = ty.element().unwrap_or(&Type::Dynamic);
        let form = match value.kind() {
            Kind::Null => Form::Null,
            Kind::Unknown => Form::Unknown,
            Kind::Bool(value) => Form::Literal(if value { "true" } else { "false" }.into()),
            Kind::Number(number) => Form::Literal(number.to_string().into()),
            Kind::String(text) => string(Cow::Borrowed(text), 0),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                let node = |(index, item)| match ty {
                    Type::Tuple(types) => {
                        self.typed(item, types.get::<usize>(index).unwrap_or(element))
                    }
                    _ => self.typed(item, element),
                };
                let sequence =
                    if matches!(ty, Type::Set(_)) { Sequence::Set } else { Sequence::List };
                Form::Items(sequence, items.iter().enumerate().map(node).collect())
            }
            Kind::Map(fields) | Kind::Object(fields) => {
                let object = ty.as_object();
                let shown = fields.iter().filter(|(_, value)| object.is_none() || !value.is_null());
                let fields = shown.map(|(key, value)| {
                    (
                        Cow::Borrowed(&**key),
                        self.typed(value, object.and_then(|o| o.get(key)).unwrap_or(element)),
                    )
                });
                Form::Fields(
                    if matches!(ty, Type::Map(_)) { Record::Map } else { Record::Object },
                    fields.collect(),
                )
            }
        };
        self.node(form, value)
    }

    /// One block, or one object of a nested attribute.
    fn structure<'a>(self, value: &'a Value, schema: &'a Block, record: Record) -> Node<'a> {
        let Some(values) = value.fields() else { return self.typed(value, &Type::Dynamic) };
        let mut fields: Vec<Field<'a>> = Vec::new();
        let mut has_empty_group = false;
        for (name, value) in values {
            let node = if let Some(attribute) = schema.attributes().get(name) {
                self.attribute(value, attribute, record)
            } else if let Some(nested) = schema.blocks().get(name).filter(|_| !value.is_null()) {
                let is_empty = value.is_known() && value.is_empty() && !is_single(nested);
                has_empty_group |= is_empty;
                (!is_empty).then(|| self.block_group(value, nested))
            } else {
                None
            };
            fields.extend(node.map(|node| (Cow::Borrowed(&**name), node)));
        }
        Node { has_empty_group, ..self.node(Form::Fields(record, fields), value) }
    }

    fn attribute<'a>(
        self,
        value: &'a Value,
        attribute: &'a Attribute,
        within: Record,
    ) -> Option<Node<'a>> {
        if attribute.write_only {
            return Some(Node::new(Form::WriteOnly));
        }
        // Providers on the legacy SDK swap null and the empty string freely.
        if value.is_null() || (within == Record::Block && value.as_str() == Some("")) {
            return None;
        }
        let mut node = match &attribute.nested {
            Some(nested) => self.nested(value, nested, Record::NestedObject),
            None => self.typed(value, &attribute.ty),
        };
        node.sensitive |= attribute.sensitive && !self.show_sensitive;
        Some(node)
    }

    /// A group has no line of its own, so its blocks take on its sensitivity.
    fn block_group<'a>(self, value: &'a Value, nested: &'a NestedBlock) -> Node<'a> {
        let mut group = self.nested(value, nested, Record::Block);
        group.is_block_group = true;
        if group.sensitive && !is_single(nested) {
            group.children_mut().for_each(|block| block.sensitive = true);
        }
        group
    }

    fn nested<'a>(self, value: &'a Value, nested: &'a NestedBlock, record: Record) -> Node<'a> {
        let one = |value| self.structure(value, &nested.block, record);
        let form = match (nested.nesting, value.elements(), value.fields()) {
            (Nesting::List, Some(items), _) => {
                Form::Items(Sequence::NestedList, items.iter().map(one).collect())
            }
            (Nesting::Set, Some(items), _) => {
                Form::Items(Sequence::NestedSet, items.iter().map(one).collect())
            }
            (Nesting::Map, _, Some(fields)) => {
                let fields = fields.iter().map(|(key, value)| (Cow::Borrowed(&**key), one(value)));
                Form::Fields(Record::NestedMap, fields.collect())
            }
            _ => return one(value),
        };
        self.node(form, value)
    }

    fn node<'a>(self, form: Form<'a>, value: &Value) -> Node<'a> {
        let secret = if self.show_sensitive {
            Marks::EPHEMERAL
        } else {
            Marks::SENSITIVE | Marks::EPHEMERAL
        };
        Node { sensitive: value.marks().intersects(secret), ..Node::new(form) }
    }
}

fn is_single(nested: &NestedBlock) -> bool {
    matches!(nested.nesting, Nesting::Single | Nesting::Group)
}

fn string(text: Cow<'_, str>, depth: usize) -> Form<'_> {
    match text.starts_with(['{', '[']).then(|| json(&text, depth)).flatten() {
        Some(document) => Form::Json(text, Box::new(document)),
        None => Form::Text(text),
    }
}

/// Reads one level at a time, which keeps numbers as they were written.
fn json(text: &str, depth: usize) -> Option<Node<'static>> {
    if depth > MAX_JSON_DEPTH {
        return None;
    }
    let inner = |raw: &RawValue| json(raw.get(), depth + 1);
    let form = match text.bytes().next()? {
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let fields = fields.into_iter().map(|(key, raw)| Some((Cow::Owned(key), inner(raw)?)));
            Form::Fields(Record::Object, fields.collect::<Option<_>>()?)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Form::Items(Sequence::List, items.into_iter().map(inner).collect::<Option<_>>()?)
        }
        b'"' => string(Cow::Owned(serde_json::from_str(text).ok()?), depth + 1),
        b'n' => Form::Null,
        _ => Form::Literal(text.to_owned().into()),
    };
    Some(Node::new(form))
}
