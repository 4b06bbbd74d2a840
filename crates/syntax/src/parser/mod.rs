//! A recursive-descent parser for native syntax.
//!
//! A rule returns its first error. Bodies catch it and resume at the next argument or block, so a
//! run reports one error for each broken item and none that merely follows from another.

mod body;
mod expression;
mod template;
mod unexpected;

use crate::ast::{Expr, ExprKind, Ident};
use crate::lexer::{Kind, Start, Token, tokenize};
use crate::limits::{self, MAX_NESTING};
use crate::{Body, Diagnostic, Diagnostics, FileId, SourceFile, Span};

/// Parses a file of arguments and blocks. After an error, the body holds what could be read.
pub fn parse_file(file: &SourceFile) -> (Body, Diagnostics) {
    let start = Span { file: file.id, start: 0, end: 0 };
    if let Err(error) = limits::check_size(file) {
        return (Body::empty(start), error.into());
    }
    let mut parser = Parser::new(&file.text, Origin::whole(file), Start::Code);
    (parser.file(start), parser.diagnostics)
}

/// Parses a text that is one expression, on any number of lines.
pub fn parse_expression(file: &SourceFile) -> (Expr, Diagnostics) {
    parse_whole(file, expression)
}

/// Parses a text that is the inside of a template, as `templatefile` reads it.
pub fn parse_template(file: &SourceFile) -> (Expr, Diagnostics) {
    parse_whole(file, template)
}

fn parse_whole(file: &SourceFile, rule: fn(&str, Origin) -> Parsed<Expr>) -> (Expr, Diagnostics) {
    match limits::check_size(file).and_then(|()| rule(&file.text, Origin::whole(file))) {
        Ok(expr) => (expr, Diagnostics::new()),
        Err(error) => {
            let span = error.span.unwrap_or(Span { file: file.id, start: 0, end: 0 });
            (Expr { kind: ExprKind::Invalid, span }, error.into())
        }
    }
}

pub(crate) fn expression(text: &str, origin: Origin) -> Parsed<Expr> {
    let mut parser = Parser::new(text, origin, Start::Code);
    parser.lines = Lines::Ignored;
    let expr = parser.expression()?;
    parser.expect(Kind::End, "the end of the expression")?;
    Ok(expr)
}

pub(crate) fn template(text: &str, origin: Origin) -> Parsed<Expr> {
    Parser::new(text, origin, Start::Template).whole_template()
}

/// Where a text lies in its file. The text of a JSON string is shorter than its source.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub file: FileId,
    pub start: u32,
    /// For the end of each escape, its offset in the text and in the file.
    pub escapes: &'a [(u32, u32)],
}

impl Origin<'_> {
    fn whole(file: &SourceFile) -> Self {
        Origin { file: file.id, start: 0, escapes: &[] }
    }

    fn span(&self, start: u32, end: u32) -> Span {
        Span { file: self.file, start: self.offset(start), end: self.offset(end) }
    }

    fn offset(&self, offset: u32) -> u32 {
        let passed = &self.escapes[..self.escapes.partition_point(|&(end, _)| end <= offset)];
        let (in_text, in_file) = passed.last().copied().unwrap_or((0, self.start));
        in_file + (offset - in_text)
    }
}

type Parsed<T> = Result<T, Diagnostic>;

/// Whether a line break is a token, as in a body or an object, or mere spacing, as in brackets.
#[derive(Clone, Copy, PartialEq)]
enum Lines {
    Significant,
    Ignored,
}

struct Parser<'a> {
    text: &'a str,
    origin: Origin<'a>,
    tokens: Vec<Token>,
    next: usize,
    /// Where the last token taken ends.
    taken_end: u32,
    lines: Lines,
    nesting: usize,
    /// The longest chain of binary operators in what has been parsed of the current expression.
    chain: usize,
    diagnostics: Diagnostics,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, origin: Origin<'a>, start: Start) -> Self {
        Parser {
            text,
            origin,
            tokens: tokenize(text, start),
            next: 0,
            taken_end: 0,
            lines: Lines::Significant,
            nesting: 0,
            chain: 0,
            diagnostics: Diagnostics::new(),
        }
    }

    fn peek(&mut self) -> Token {
        loop {
            let token = self.tokens[self.next];
            match token.kind {
                Kind::Comment => {}
                kind if kind.ends_line() && self.lines == Lines::Ignored => {}
                _ => return token,
            }
            self.next += 1;
        }
    }

    fn at(&mut self, kind: Kind) -> bool {
        self.peek().kind == kind
    }

    fn take(&mut self) -> Token {
        let token = self.peek();
        self.next += usize::from(token.kind != Kind::End);
        self.taken_end = token.end;
        token
    }

    fn eat(&mut self, kind: Kind) -> bool {
        self.at(kind) && self.take().kind == kind
    }

    fn at_keyword(&mut self, keyword: &str) -> bool {
        self.at(Kind::Name) && self.peek().text(self.text) == keyword
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.at_keyword(keyword) && self.eat(Kind::Name)
    }

    fn skip_line_breaks(&mut self) {
        while self.peek().kind.ends_line() {
            self.next += 1;
        }
    }

    fn expect(&mut self, kind: Kind, wanted: &str) -> Parsed<Token> {
        if self.at(kind) { Ok(self.take()) } else { Err(self.unexpected(wanted)) }
    }

    fn name(&mut self, wanted: &str) -> Parsed<Ident> {
        let token = self.expect(Kind::Name, wanted)?;
        Ok(Ident { name: token.text(self.text).into(), span: self.span(token) })
    }

    /// Runs a rule one level deeper.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            let token = self.peek();
            return Err(limits::too_deep(self.span(token)));
        }
        self.nesting += 1;
        let result = rule(self);
        self.nesting -= 1;
        result
    }

    /// Takes the next token, which opens something, then runs `rule` and takes the closing token.
    /// `wanted` names what could follow where `rule` stops.
    fn enclosed<T>(
        &mut self,
        lines: Lines,
        wanted: &str,
        rule: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let opener = self.take();
        let outer = std::mem::replace(&mut self.lines, lines);
        let result = self.nested(|parser| {
            let inside = rule(parser)?;
            parser.close(opener, wanted)?;
            Ok(inside)
        });
        self.lines = outer;
        result
    }

    fn close(&mut self, opener: Token, wanted: &str) -> Parsed<()> {
        if opener.kind.closer().is_some_and(|closer| self.eat(closer)) {
            Ok(())
        } else if self.at(Kind::End) {
            Err(self.unclosed(opener))
        } else {
            Err(self.unexpected(wanted))
        }
    }

    fn span(&self, token: Token) -> Span {
        self.origin.span(token.start, token.end)
    }

    /// From the start of `first` to the end of the last token taken.
    fn span_from(&self, first: Token) -> Span {
        self.origin.span(first.start, self.taken_end.max(first.start))
    }
}
