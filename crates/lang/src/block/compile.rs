//! Matching a body with its schema.

use std::cell::OnceCell;
use std::sync::Arc;

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_syntax::ast::{Expr, ExprKind, Ident};
use purlin_syntax::{self as syntax, Body, Diagnostic, Diagnostics, Shape, Span};
use purlin_value::{ObjectType, Str, Value, convert};

use super::evaluate::{collect, read_only};
use super::shape::{SchemaShape, argument_type, as_blocks, is_legacy, is_read_only, labels};
use super::{Argument, BlockExpr, Count, Dynamic, Group, Source, dynamic};
use crate::evaluate_constant;
use crate::explain::count;

pub(super) struct Compiler<'a> {
    root: &'a Block,
    /// Worked out on demand: it takes a walk over the whole schema.
    legacy: OnceCell<bool>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(root: &'a Block) -> Self {
        Compiler { root, legacy: OnceCell::new() }
    }

    fn is_legacy(&self) -> bool {
        *self.legacy.get_or_init(|| is_legacy(self.root))
    }

    pub(super) fn block(&self, body: &Body, schema: &Block, all: &mut Diagnostics) -> BlockExpr {
        let (content, mut diagnostics) = body.content(&SchemaShape(schema));
        let mut block = BlockExpr {
            ty: object_type(schema).clone(),
            preset: absent_members(schema).collect(),
            arguments: Vec::with_capacity(content.attributes.len()),
            groups: Vec::new(),
            failed: false,
        };
        for argument in content.attributes {
            let attribute = &schema.attributes()[&argument.name.name];
            diagnostics.take(block.add_argument(argument, attribute));
        }
        for (name, written) in by_generated_type(&content.blocks) {
            let group = self.group(name, &written, &block, schema, body.span(), &mut diagnostics);
            block.groups.extend(group);
        }
        block.report_missing(schema, body.span(), &mut diagnostics);
        block.failed = diagnostics.has_errors();
        all.extend(diagnostics);
        block
    }

    fn group(
        &self,
        name: &Ident,
        written: &[&syntax::Block],
        parent: &BlockExpr,
        schema: &Block,
        parent_span: Span,
        diagnostics: &mut Diagnostics,
    ) -> Option<Group> {
        let attribute = schema.attributes().get(&name.name);
        let slot = parent.ty.index_of(&name.name);
        let is_set = parent.arguments.iter().any(|argument| Some(argument.slot) == slot);
        let implied = attribute.filter(|_| !is_set && self.is_legacy()).and_then(as_blocks);
        let (Some(slot), Some(nested)) =
            (slot, implied.as_ref().or(schema.blocks().get(&name.name)))
        else {
            diagnostics.push(unsupported_block(name, schema, is_set));
            return None;
        };

        // An attribute's members form a schema of their own, which need not be a legacy one.
        let own = implied.as_ref().map(|nested| Compiler::new(&nested.block));
        let sources = written.iter().filter_map(|block| {
            let (body, label, dynamic) = match &*block.kind.name {
                "dynamic" => {
                    let parts = diagnostics.take(dynamic::read(block, labels(nested)))?;
                    let dynamic = Dynamic {
                        for_each: parts.for_each,
                        iterator: parts.iterator,
                        marks_blocks: !self.is_legacy(),
                    };
                    (parts.content, parts.label, Some(dynamic))
                }
                _ => (block.body.clone(), block.labels.first().map(label_expr), None),
            };
            // OpenTofu reads the content only for an element, and so never if there cannot be one.
            let unread = dynamic.as_ref().is_some_and(|it| is_empty_literal(&it.for_each));
            let problems = if unread { &mut Diagnostics::new() } else { &mut *diagnostics };
            let body = own.as_ref().unwrap_or(self).block(&body, &nested.block, problems);
            Some(Source { header: block.header, label, dynamic, body })
        });
        let group = Group {
            slot,
            nesting: nested.nesting,
            element: nested.block.ty().clone(),
            count: Count::of(nested, parent_span),
            is_attribute: implied.is_some(),
            sources: sources.collect(),
        };
        if written.iter().all(|block| &*block.kind.name != "dynamic") {
            let headers = written.iter().map(|block| block.header);
            diagnostics.take(group.count.check(&name.name, headers));
        }
        Some(group)
    }
}

impl BlockExpr {
    fn add_argument(
        &mut self,
        given: syntax::Attribute,
        schema: &Attribute,
    ) -> Result<(), Diagnostic> {
        let syntax::Attribute { name, expr, .. } = given;
        let slot = self.ty.index_of(&name.name).expect("a block's type has all its attributes");
        let ty = argument_type(schema);
        // A literal that does not fit gets its error from the evaluator, like any other value.
        let preset = is_literal(&expr)
            .then(|| evaluate_constant(&expr, &mut Diagnostics::new()))
            .filter(Value::is_wholly_known)
            .and_then(|value| convert(&value, &ty).ok());
        let (span, is_preset, read_only_here) = (expr.span, preset.is_some(), is_read_only(schema));
        self.arguments.push(Argument { slot, expr, ty, is_preset, read_only: read_only_here });
        match preset {
            Some(value) if read_only_here && !value.is_null() => {
                return Err(read_only(&name.name).at(span));
            }
            Some(value) => self.preset[slot] = value,
            None => {}
        }
        Ok(())
    }

    fn report_missing(&self, schema: &Block, span: Span, diagnostics: &mut Diagnostics) {
        let is_absent = |name: &str| {
            let arguments = self.arguments.iter().map(|argument| argument.slot);
            let mut slots = arguments.chain(self.groups.iter().map(|group| group.slot));
            !slots.any(|slot| &*self.ty.names()[slot] == name)
        };
        for (name, _) in
            schema.attributes().iter().filter(|(name, it)| it.required && is_absent(name))
        {
            diagnostics.push(
                Diagnostic::error("Missing required argument")
                    .at(span)
                    .detail(format!("This block must set \"{name}\".")),
            );
        }
        for (name, nested) in schema.blocks() {
            if nested.min_items > 0 && is_absent(name) {
                diagnostics.take(Count::of(nested, span).check(name, std::iter::empty()));
            }
        }
    }
}

impl Count {
    fn of(nested: &NestedBlock, parent: Span) -> Count {
        let limit = |items: u64| usize::try_from(items).unwrap_or(usize::MAX);
        let (min, max) = match nested.nesting {
            Nesting::Single | Nesting::Group => (usize::from(nested.min_items == 1), 1),
            Nesting::Map => (0, usize::MAX),
            _ if nested.max_items == 0 => (limit(nested.min_items), usize::MAX),
            _ => (limit(nested.min_items), limit(nested.max_items)),
        };
        Count { min, max, parent }
    }

    /// Checks the number of blocks, given where each comes from.
    pub(super) fn check(
        self,
        name: &str,
        mut headers: impl ExactSizeIterator<Item = Span>,
    ) -> Result<(), Diagnostic> {
        let blocks = |limit| count(limit, &format!("\"{name}\" block"));
        if headers.len() < self.min {
            let detail = format!("This block needs at least {}.", blocks(self.min));
            return Err(Diagnostic::error("Too few blocks").at(self.parent).detail(detail));
        }
        match headers.nth(self.max) {
            None => Ok(()),
            extra => Err(Diagnostic::error("Too many blocks")
                .at(extra)
                .detail(format!("There may be at most {} here.", blocks(self.max)))),
        }
    }
}

fn object_type(schema: &Block) -> &Arc<ObjectType> {
    schema.ty().as_object().expect("a block's type is an object")
}

/// The members of an empty block, in the order of its type.
fn absent_members(schema: &Block) -> impl Iterator<Item = Value> {
    object_type(schema).iter().map(|(name, ty)| match schema.blocks().get(name) {
        None => Value::null(ty.clone()),
        Some(NestedBlock { nesting: Nesting::Group, block, .. }) => {
            Value::object_of(object_type(block), absent_members(block).collect::<Vec<_>>())
        }
        Some(nested) => collect(nested.nesting, nested.block.ty(), Vec::new()),
    })
}

/// The blocks, grouped by the type that they are or generate.
fn by_generated_type(blocks: &[syntax::Block]) -> Vec<(&Ident, Vec<&syntax::Block>)> {
    let mut positions = rustc_hash::FxHashMap::<&Str, usize>::default();
    let mut groups: Vec<(&Ident, Vec<_>)> = Vec::new();
    for block in blocks {
        let name = match (&*block.kind.name, &block.labels[..]) {
            ("dynamic", [label]) => label,
            _ => &block.kind,
        };
        let at = *positions.entry(&name.name).or_insert_with(|| {
            groups.push((name, Vec::new()));
            groups.len() - 1
        });
        groups[at].1.push(block);
    }
    groups
}

fn unsupported_block(name: &Ident, schema: &Block, is_set: bool) -> Diagnostic {
    let Ident { name, span } = name;
    let error = Diagnostic::error("Unsupported block type").at(*span);
    if is_set {
        return error.detail(format!("\"{name}\" is already set as an argument."));
    }
    let error = error.detail(format!("No block named \"{name}\" is expected here."));
    match schema.attributes().contains_key(name) {
        true => error.hint(format!("Write \"{name}\" as an argument, with \"=\".")),
        false => error.suggest(name, SchemaShape(schema).names()),
    }
}

fn label_expr(label: &Ident) -> Expr {
    Expr { kind: ExprKind::String(label.name.clone()), span: label.span }
}

pub(super) fn literal_text(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::String(text) => Some(text),
        _ => None,
    }
}

fn is_literal(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Null | ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::String(_) => true,
        ExprKind::Unary { operand, .. } => is_literal(operand),
        ExprKind::Tuple(items) => items.iter().all(is_literal),
        ExprKind::Object(pairs) => {
            pairs.iter().all(|(key, item)| is_literal(key) && is_literal(item))
        }
        _ => false,
    }
}

fn is_empty_literal(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Tuple(items) => items.is_empty(),
        ExprKind::Object(pairs) => pairs.is_empty(),
        _ => false,
    }
}
