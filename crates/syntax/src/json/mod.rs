//! The JSON form of the language, in which a value means nothing until it is read as blocks or as
//! an expression.

mod expression;
mod parser;

use std::sync::Arc;

pub(crate) use expression::Reading;

use crate::ast::Ident;
use crate::body::Item;
use crate::{Block, Body, Diagnostic, Diagnostics, SourceFile, Span, limits};

/// Parses a `.tf.json` or `.tfvars.json` file. After a syntax error, the body is empty.
pub fn parse_json_file(file: &SourceFile) -> (Body, Diagnostics) {
    let mut diagnostics = Diagnostics::new();
    let body = limits::check_size(file)
        .and_then(|()| parser::parse(file))
        .and_then(|root| if root.is_null() { Err(not_an_object(&root)) } else { body(&root) });
    let body = diagnostics.take(body);
    (body.unwrap_or_else(|| Body::empty(Span { file: file.id, start: 0, end: 0 })), diagnostics)
}

/// A JSON value. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    kind: ValueKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
enum ValueKind {
    Null,
    Bool(bool),
    Number(Arc<str>),
    String(Arc<str>, Escapes),
    Array(Arc<[Value]>),
    /// In the order written. Names may repeat.
    Object(Arc<[Property]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Property {
    pub name: Ident,
    name_escapes: Escapes,
    pub value: Value,
}

/// For the end of each escape in a string, its offset in the text and in the file.
type Escapes = Option<Arc<[(u32, u32)]>>;

impl Value {
    fn is_null(&self) -> bool {
        matches!(self.kind, ValueKind::Null)
    }

    /// The properties of an object, or of all objects in an array.
    fn properties(&self) -> Result<Vec<&Property>, Diagnostic> {
        let objects = match &self.kind {
            ValueKind::Null => &[],
            ValueKind::Array(elements) => &elements[..],
            _ => std::slice::from_ref(self),
        };
        let mut all = Vec::new();
        for object in objects {
            let ValueKind::Object(properties) = &object.kind else {
                return Err(not_an_object(object));
            };
            all.extend(properties.iter());
        }
        Ok(all)
    }
}

/// Reads a property as blocks: one level of objects for each label, then the bodies.
pub(crate) fn read_blocks(
    property: &Property,
    labels: usize,
    blocks: &mut Vec<Block>,
    diagnostics: &mut Diagnostics,
) {
    BlockReader { kind: &property.name, labels: Vec::new(), blocks, diagnostics }
        .read(&property.value, labels);
}

struct BlockReader<'a> {
    kind: &'a Ident,
    labels: Vec<Ident>,
    blocks: &'a mut Vec<Block>,
    diagnostics: &'a mut Diagnostics,
}

impl BlockReader<'_> {
    fn read(&mut self, value: &Value, labels_left: usize) {
        match &value.kind {
            _ if labels_left > 0 => self.read_label(value, labels_left),
            ValueKind::Null => {}
            ValueKind::Array(bodies) => bodies.iter().for_each(|body| self.add(body)),
            _ => self.add(value),
        }
    }

    fn read_label(&mut self, value: &Value, labels_left: usize) {
        let Some(properties) = self.diagnostics.take(value.properties()) else { return };
        if properties.is_empty() {
            self.diagnostics.push(
                Diagnostic::error("Missing block label").at(value.span).detail(format!(
                    "Expected a property that names a \"{}\" block.",
                    self.kind.name
                )),
            );
        }
        for property in properties {
            self.labels.push(property.name.clone());
            self.read(&property.value, labels_left - 1);
            self.labels.pop();
        }
    }

    fn add(&mut self, value: &Value) {
        let Some(body) = self.diagnostics.take(body(value)) else { return };
        let header = Span { end: value.span.start + 1, ..value.span };
        let (kind, labels) = (self.kind.clone(), self.labels.clone());
        self.blocks.push(Block { kind, labels, body, header });
    }
}

fn body(value: &Value) -> Result<Body, Diagnostic> {
    let properties = value.properties()?.into_iter();
    let items = properties.filter(|property| *property.name.name != *"//");
    let closer = Span { start: value.span.end - 1, ..value.span };
    Ok(Body::new(closer, items.cloned().map(Item::Json)))
}

fn not_an_object(value: &Value) -> Diagnostic {
    Diagnostic::error("Wrong kind of JSON value")
        .at(value.span)
        .detail("Blocks and their contents are written as an object, or an array of objects.")
}
