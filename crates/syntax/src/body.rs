//! The contents of a file or block, whichever syntax they were written in.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ast::{Expr, Ident};
use crate::json::{self, Property, Reading};
use crate::{Diagnostic, Diagnostics, Member, Severity, Shape, Span};

/// Arguments and blocks, to be read against a [`Shape`]. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Body {
    span: Span,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Items(Arc<[Arc<Item>]>),
    /// A base, and a second body laid on it.
    Layered(Layering, Arc<[Body; 2]>),
}

#[derive(Clone, Copy, Debug)]
enum Layering {
    Override,
    Join,
}

/// One entry of a body, as written.
#[derive(Debug)]
pub(crate) enum Item {
    Attribute(Attribute),
    Block(Block),
    /// An argument or any number of blocks: only a shape can tell.
    Json(Property),
}

/// What a body holds, in the order written.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

/// `name = expr`.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: Ident,
    /// The value. In JSON, its strings and keys are read as templates.
    pub expr: Expr,
    pub span: Span,
    json: Option<json::Value>,
}

/// `kind "label" { body }`.
#[derive(Clone, Debug)]
pub struct Block {
    pub kind: Ident,
    pub labels: Vec<Ident>,
    pub body: Body,
    /// The type and the labels; in JSON, the opening brace.
    pub header: Span,
}

impl Body {
    pub fn empty(span: Span) -> Body {
        Body::new(span, [])
    }

    /// A body of arguments that come from elsewhere, such as the command line.
    pub fn from_attributes(span: Span, attributes: Vec<Attribute>) -> Body {
        Body::new(span, attributes.into_iter().map(Item::Attribute))
    }

    pub(crate) fn new(span: Span, items: impl IntoIterator<Item = Item>) -> Body {
        Body { span, form: Form::Items(items.into_iter().map(Arc::new).collect()) }
    }

    /// Where to report a missing argument: the block's header, or in JSON its closing brace.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Whether nothing is written in it.
    pub fn is_empty(&self) -> bool {
        match &self.form {
            Form::Items(items) => items.is_empty(),
            Form::Layered(_, layers) => layers.iter().all(Body::is_empty),
        }
    }

    /// The entries of a body that was parsed, and not merged.
    pub(crate) fn items(&self) -> &[Arc<Item>] {
        match &self.form {
            Form::Items(items) => items,
            Form::Layered(..) => &[],
        }
    }

    /// Merges as an override file does: an argument of `other` replaces the one of that name, and
    /// a block replaces all blocks of its type, `dynamic` ones included.
    pub fn overridden_by(&self, other: Body) -> Body {
        self.layered(Layering::Override, other)
    }

    /// The contents of both bodies. An argument set in both is an error when it is read.
    pub fn joined_with(&self, other: Body) -> Body {
        self.layered(Layering::Join, other)
    }

    fn layered(&self, layering: Layering, other: Body) -> Body {
        Body { span: self.span, form: Form::Layered(layering, Arc::new([self.clone(), other])) }
    }

    /// Reads everything, and reports each name that the shape does not accept.
    pub fn content(&self, shape: &dyn Shape) -> (Content, Diagnostics) {
        let (content, rest, mut diagnostics) = self.partial_content(shape);
        rest.report_unsupported(shape, Severity::Error, &mut diagnostics);
        (content, diagnostics)
    }

    /// Reads what the shape accepts, and returns the rest as another body.
    pub fn partial_content(&self, shape: &dyn Shape) -> (Content, Body, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let (content, rest) = self.split(shape, &mut diagnostics);
        (content, rest, diagnostics)
    }

    /// Reads a body that holds arguments of any name, and no blocks.
    pub fn attributes(&self) -> (Vec<Attribute>, Diagnostics) {
        let (content, diagnostics) = self.content(&AnyArgument);
        (content.attributes, diagnostics)
    }

    fn split(&self, shape: &dyn Shape, diagnostics: &mut Diagnostics) -> (Content, Body) {
        match &self.form {
            Form::Items(items) => {
                let mut content = Content::default();
                let rest = items.iter().filter(|item| !content.accept(item, shape, diagnostics));
                let rest = Body { span: self.span, form: Form::Items(rest.cloned().collect()) };
                // The parser has checked native syntax, where no shape is needed to do so.
                if items.first().is_some_and(|item| matches!(**item, Item::Json(_))) {
                    content.drop_repeated_attributes(diagnostics);
                }
                (content, rest)
            }
            Form::Layered(layering, layers) => {
                let (mut content, base_rest) = layers[0].split(shape, diagnostics);
                let (top, top_rest) = layers[1].split(shape, diagnostics);
                match layering {
                    Layering::Override => content.override_with(top),
                    Layering::Join => content.join(top, diagnostics),
                }
                (content, base_rest.layered(*layering, top_rest))
            }
        }
    }

    fn report_unsupported(&self, shape: &dyn Shape, severity: Severity, into: &mut Diagnostics) {
        match &self.form {
            Form::Items(items) => into.extend(items.iter().map(|item| {
                let mut diagnostic = unsupported(item, shape);
                diagnostic.severity = severity;
                diagnostic
            })),
            Form::Layered(layering, layers) => {
                // OpenTofu ignores unknown names in an overridden block, so code that works
                // there may hold some.
                let ignored = matches!(layering, Layering::Override) && !shape.names().is_empty();
                let severity = if ignored { Severity::Warning } else { severity };
                layers.iter().for_each(|layer| layer.report_unsupported(shape, severity, into));
            }
        }
    }
}

impl Content {
    /// The argument of that name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| *attribute.name.name == *name)
    }

    /// Takes the item if the shape has a place for it.
    fn accept(&mut self, item: &Item, shape: &dyn Shape, diagnostics: &mut Diagnostics) -> bool {
        let Some(member) = shape.member(&item.name().name) else { return false };
        match (item, member.labels()) {
            (Item::Attribute(attribute), _) if member.accepts_argument() => {
                self.attributes.push(attribute.clone());
            }
            (Item::Json(property), _) if member.accepts_argument() => {
                self.attributes.push(Attribute::from_json(property));
            }
            (Item::Json(property), Some(labels)) => {
                json::read_blocks(property, labels, &mut self.blocks, diagnostics);
            }
            (Item::Block(block), Some(labels)) if block.labels.len() == labels => {
                self.blocks.push(block.clone());
            }
            (Item::Block(block), Some(labels)) => diagnostics.push(wrong_labels(block, labels)),
            _ => return false,
        }
        true
    }

    fn override_with(&mut self, top: Content) {
        let names: FxHashSet<&str> = top.attributes.iter().map(|it| &*it.name.name).collect();
        self.attributes.retain(|attribute| !names.contains(&*attribute.name.name));
        let kinds: FxHashSet<&str> = top.blocks.iter().map(Block::generated_kind).collect();
        self.blocks.retain(|block| !kinds.contains(block.generated_kind()));
        self.attributes.extend(top.attributes);
        self.blocks.extend(top.blocks);
    }

    fn join(&mut self, other: Content, diagnostics: &mut Diagnostics) {
        self.attributes.extend(other.attributes);
        self.blocks.extend(other.blocks);
        self.drop_repeated_attributes(diagnostics);
    }

    fn drop_repeated_attributes(&mut self, diagnostics: &mut Diagnostics) {
        let mut names = ArgumentNames::default();
        self.attributes.retain(|attribute| diagnostics.take(names.add(&attribute.name)).is_some());
    }
}

impl Attribute {
    pub fn new(name: Ident, expr: Expr) -> Attribute {
        Attribute { span: name.span.to(expr.span), name, expr, json: None }
    }

    fn from_json(Property { name, value, .. }: &Property) -> Attribute {
        let attribute = Attribute::new(name.clone(), value.read(Reading::Template));
        Attribute { span: name.span.to(value.span), json: Some(value.clone()), ..attribute }
    }

    /// The value with JSON strings as plain text, as in a variable's default.
    pub fn literal(&self) -> Expr {
        self.read(Reading::Literal)
    }

    /// The value with JSON strings as native expressions: types, references and keywords.
    pub fn bare(&self) -> Expr {
        self.read(Reading::Bare)
    }

    /// Whether it was written in JSON, where references and types can only be quoted.
    pub fn is_json(&self) -> bool {
        self.json.is_some()
    }

    fn read(&self, reading: Reading) -> Expr {
        self.json.as_ref().map_or_else(|| self.expr.clone(), |value| value.read(reading))
    }
}

impl Block {
    /// Its type, or the type that it generates if it is `dynamic`.
    fn generated_kind(&self) -> &str {
        match (&*self.kind.name, &self.labels[..]) {
            ("dynamic", [label]) => &label.name,
            (kind, _) => kind,
        }
    }
}

impl Item {
    fn name(&self) -> &Ident {
        match self {
            Item::Attribute(Attribute { name, .. }) | Item::Json(Property { name, .. }) => name,
            Item::Block(block) => &block.kind,
        }
    }
}

/// The arguments seen so far in one body.
#[derive(Default)]
pub(crate) struct ArgumentNames(FxHashMap<Arc<str>, Span>);

impl ArgumentNames {
    pub(crate) fn add(&mut self, name: &Ident) -> Result<(), Diagnostic> {
        match self.0.entry(name.name.clone()) {
            Entry::Occupied(first) => Err(Diagnostic::error("Duplicate argument")
                .at(name.span)
                .detail(format!("\"{}\" can be set only once.", name.name))
                .related(*first.get(), "first set here")),
            Entry::Vacant(place) => {
                place.insert(name.span);
                Ok(())
            }
        }
    }
}

struct AnyArgument;

impl Shape for AnyArgument {
    fn member(&self, _: &str) -> Option<Member> {
        Some(Member::Argument)
    }

    fn names(&self) -> Vec<&str> {
        Vec::new()
    }
}

fn unsupported(item: &Item, shape: &dyn Shape) -> Diagnostic {
    let Ident { name, span } = item.name();
    let (summary, noun, other_form) = match item {
        Item::Attribute(_) => ("Unsupported argument", "argument", "a block, without \"=\""),
        Item::Block(_) => ("Unsupported block type", "block", "an argument, with \"=\""),
        Item::Json(_) => ("Unsupported property", "argument or block", "an argument"),
    };
    let diagnostic = Diagnostic::error(summary)
        .at(*span)
        .detail(format!("No {noun} named \"{name}\" is expected here."));
    match shape.member(name) {
        Some(_) => diagnostic.hint(format!("Write \"{name}\" as {other_form}.")),
        None => diagnostic.suggest(name, shape.names()),
    }
}

fn wrong_labels(block: &Block, wanted: usize) -> Diagnostic {
    let (summary, span) = match block.labels.get(wanted) {
        Some(extra) => ("Too many block labels", extra.span),
        None => ("Missing block label", block.header),
    };
    let wanted = match wanted {
        0 => "no labels".to_owned(),
        1 => "one label".to_owned(),
        _ => format!("{wanted} labels"),
    };
    Diagnostic::error(summary)
        .at(span)
        .detail(format!("A \"{}\" block takes {wanted}.", block.kind.name))
}
