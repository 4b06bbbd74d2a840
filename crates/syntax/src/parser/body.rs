//! Arguments and blocks, and recovery after an error.

use super::{Parsed, Parser};
use crate::ast::{Expr, ExprKind, Ident};
use crate::body::{ArgumentNames, Item};
use crate::lexer::Kind;
use crate::{Attribute, Block, Body, Diagnostic, Span};

/// A file with more errors than this is probably not HCL at all.
const MAX_ERRORS: usize = 50;

impl Parser<'_> {
    pub(super) fn file(&mut self, start: Span) -> Body {
        Body::new(start, self.items(Kind::End))
    }

    /// Parses up to `end` or the end of the file, and takes neither.
    fn items(&mut self, end: Kind) -> Vec<Item> {
        let mut items = Vec::new();
        let mut names = ArgumentNames::default();
        loop {
            self.skip_line_breaks();
            if self.diagnostics.len() >= MAX_ERRORS {
                self.next = self.tokens.len() - 1;
            }
            if self.at(end) || self.at(Kind::End) {
                return items;
            }
            let start = self.next;
            match self.item().map_or_else(|error| self.recover(error, start, end), Some) {
                Some(Item::Attribute(attribute)) => match names.add(&attribute.name) {
                    Ok(()) => items.push(Item::Attribute(attribute)),
                    Err(error) => self.diagnostics.push(error),
                },
                item => items.extend(item),
            }
        }
    }

    fn item(&mut self) -> Parsed<Item> {
        let name = self.item_name()?;
        let (item, wanted) = if self.eat(Kind::Assign) {
            let attribute = Attribute::new(name, self.expression()?);
            (Item::Attribute(attribute), "a new line after the argument")
        } else {
            (Item::Block(self.block(name)?), "a new line after the block")
        };
        match self.peek().kind {
            Kind::Newline | Kind::LineComment | Kind::End => Ok(item),
            Kind::Comma => Err(self
                .unexpected(wanted)
                .hint("Arguments and blocks are separated by new lines, not commas.")),
            _ => Err(self.unexpected(wanted)),
        }
    }

    fn item_name(&mut self) -> Parsed<Ident> {
        self.name("an argument or a block").map_err(|error| match self.peek().kind {
            Kind::OpenQuote => error.hint("Write an argument's name without quotes."),
            _ => error,
        })
    }

    fn block(&mut self, kind: Ident) -> Parsed<Block> {
        let labels = self.labels()?;
        let header = labels.last().map_or(kind.span, |last| kind.span.to(last.span));
        let errors_before = self.diagnostics.len();
        let opener = self.take();
        let items = self.nested(|parser| match parser.peek().kind {
            Kind::Newline | Kind::LineComment | Kind::CloseBrace | Kind::End => {
                Ok(parser.items(Kind::CloseBrace))
            }
            _ => Ok(vec![Item::Attribute(parser.only_argument()?)]),
        })?;
        // Recovery from an error inside may have skipped the closing brace.
        if !self.eat(Kind::CloseBrace) && self.diagnostics.len() == errors_before {
            let error = self.unclosed(opener);
            self.diagnostics.push(error);
        }
        Ok(Block { kind, labels, body: Body::new(header, items), header })
    }

    /// Parses up to the opening brace.
    fn labels(&mut self) -> Parsed<Vec<Ident>> {
        let mut labels = Vec::new();
        loop {
            labels.push(match self.peek().kind {
                Kind::OpenBrace => return Ok(labels),
                Kind::OpenQuote => self.quoted_label()?,
                Kind::Name => self.name("a label")?,
                _ if labels.is_empty() => {
                    return Err(self.unexpected("\"=\" for an argument or \"{\" for a block"));
                }
                _ => return Err(self.unexpected("another label, or \"{\" on the same line")),
            });
        }
    }

    fn quoted_label(&mut self) -> Parsed<Ident> {
        match self.quoted()? {
            Expr { kind: ExprKind::String(name), span } => Ok(Ident { name, span }),
            Expr { span, .. } => Err(Diagnostic::error("Invalid block label")
                .at(span)
                .detail("A label is fixed text: it cannot hold \"${\" or \"%{\" sequences.")),
        }
    }

    /// The inside of a block that starts on the line of its opening brace.
    fn only_argument(&mut self) -> Parsed<Attribute> {
        const HINT: &str = "A block on one line holds one argument at most. \
                            For more, start a new line after \"{\".";
        let name = self.item_name()?;
        self.expect(Kind::Assign, "\"=\"").map_err(|error| error.hint(HINT))?;
        let attribute = Attribute::new(name, self.expression()?);
        match self.peek().kind {
            Kind::CloseBrace | Kind::End => Ok(attribute),
            _ => Err(self.unexpected("\"}\"").hint(HINT)),
        }
    }

    /// Reports an error in the item at token `start` and skips that item. An argument keeps its
    /// name, so that it is not also reported as missing.
    fn recover(&mut self, error: Diagnostic, start: usize, end: Kind) -> Option<Item> {
        self.diagnostics.push(error);
        self.next = start;
        let name = self.name("").ok().filter(|_| self.at(Kind::Assign));
        self.skip_item(end);
        let name = name?;
        let expr = Expr { kind: ExprKind::Invalid, span: name.span };
        Some(Item::Attribute(Attribute::new(name, expr)))
    }

    /// Skips to a line break outside all brackets, or to the token that ends the body.
    fn skip_item(&mut self, end: Kind) {
        let mut awaited = Vec::new();
        loop {
            let kind = match self.peek().kind {
                Kind::End => return,
                Kind::UnclosedQuote => Kind::CloseQuote,
                kind if kind.ends_line() && awaited.is_empty() => return,
                kind => kind,
            };
            if kind.is_closer() {
                // Looking only a little way back keeps skipping linear.
                match awaited.iter().rev().take(8).position(|&closer| closer == kind) {
                    Some(left_open) => awaited.truncate(awaited.len() - left_open - 1),
                    None if kind == end => return,
                    // Most likely the wrong kind of bracket.
                    None => drop(awaited.pop_if(|closer| *closer != Kind::CloseBrace)),
                }
            }
            awaited.extend(kind.closer());
            self.take();
        }
    }
}
