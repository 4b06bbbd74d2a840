//! Quoted strings, heredocs and template files.
//!
//! A template is first read as a flat list of pieces, because strip markers and heredoc
//! indentation work on neighbours and lines, whatever the directives around them.

use std::borrow::Cow;

use super::{Lines, Parsed, Parser};
use crate::ast::{Expr, ExprKind, Ident, TemplatePart};
use crate::lexer::{Kind, Token};
use crate::limits::{self, MAX_NESTING};
use crate::{Diagnostic, Span};

enum Piece<'a> {
    Text(Cow<'a, str>),
    Interpolation(Expr),
    Directive(Box<Directive>, Span),
}

enum Directive {
    If(Expr),
    For(Option<Ident>, Ident, Expr),
    /// `else`, `endif` or `endfor`.
    End(&'static str),
}

impl<'a> Parser<'a> {
    /// Parses a quoted string or a heredoc.
    pub(super) fn quoted(&mut self) -> Parsed<Expr> {
        let opener = self.take();
        let mut pieces = self.pieces(opener.kind == Kind::OpenQuote)?;
        self.close(opener, "the end of the string")?;
        if opener.text(self.text).starts_with("<<-") {
            remove_indentation(&mut pieces);
        }
        Ok(Expr { kind: assemble(pieces)?, span: self.span_from(opener) })
    }

    pub(super) fn whole_template(&mut self) -> Parsed<Expr> {
        let first = self.peek();
        let pieces = self.pieces(false)?;
        self.expect(Kind::End, "the end of the template")?;
        Ok(Expr { kind: assemble(pieces)?, span: self.span_from(first) })
    }

    fn pieces(&mut self, has_escapes: bool) -> Parsed<Vec<Piece<'a>>> {
        let outer_nesting = self.nesting;
        let mut pieces = Vec::new();
        let result = self.read_pieces(has_escapes, &mut pieces);
        self.nesting = outer_nesting;
        result.map(|()| pieces)
    }

    fn read_pieces(&mut self, has_escapes: bool, pieces: &mut Vec<Piece<'a>>) -> Parsed<()> {
        let outer_nesting = self.nesting;
        let mut strip_next = false;
        loop {
            let token = self.peek();
            let piece = match token.kind {
                Kind::Text => {
                    let mut text = self.text_piece(has_escapes)?;
                    if std::mem::take(&mut strip_next) {
                        narrow(&mut text, str::trim_start);
                    }
                    pieces.push(Piece::Text(text));
                    continue;
                }
                Kind::OpenInterpolation => self.interpolation()?,
                Kind::OpenDirective => {
                    let directive = self.enclosed(Lines::Ignored, "\"}\"", Self::directive)?;
                    // An open directive counts as a level for everything inside it.
                    self.nesting = match directive {
                        Directive::End("else") => self.nesting,
                        Directive::End(_) => self.nesting.saturating_sub(1).max(outer_nesting),
                        _ if self.nesting + 1 < MAX_NESTING => self.nesting + 1,
                        _ => return Err(limits::too_deep(self.span(token))),
                    };
                    Piece::Directive(Box::new(directive), self.span_from(token))
                }
                _ => return Ok(()),
            };
            if let Some(Piece::Text(before)) = pieces.last_mut()
                && token.text(self.text).ends_with('~')
            {
                narrow(before, str::trim_end);
            }
            strip_next = self.tokens[self.next - 1].text(self.text) == "~}";
            pieces.push(piece);
        }
    }

    fn interpolation(&mut self) -> Parsed<Piece<'a>> {
        let parsed = self.enclosed(Lines::Ignored, "\"}\"", Self::expression);
        parsed.map(Piece::Interpolation).map_err(|error| match error.hint {
            None if self.at(Kind::Colon) || self.at(Kind::BadCharacter) => {
                error.hint("To write \"${\" as text, as a shell script does, double it: \"$${\".")
            }
            _ => error,
        })
    }

    fn directive(&mut self) -> Parsed<Directive> {
        if self.eat_keyword("if") {
            return self.expression().map(Directive::If);
        }
        if self.eat_keyword("for") {
            let (key_name, value_name, collection) = self.for_clause()?;
            return Ok(Directive::For(key_name, value_name, collection));
        }
        match ["else", "endif", "endfor"].into_iter().find(|keyword| self.eat_keyword(keyword)) {
            Some(keyword) => Ok(Directive::End(keyword)),
            None => Err(self
                .unexpected("if, else, endif, for or endfor")
                .hint("To write \"%{\" as text, double the sign: \"%%{\".")),
        }
    }

    fn text_piece(&mut self, has_escapes: bool) -> Parsed<Cow<'a, str>> {
        let token = self.take();
        Ok(match token.text(self.text) {
            text @ ("$${" | "%%{") => text[1..].into(),
            // The rest of a template after a lone carriage return, which is one token.
            text if text.starts_with('\r') && text != "\r\n" => {
                text.replace("$${", "${").replace("%%{", "%{").into()
            }
            text if has_escapes && text.contains('\\') => self.unescape(token)?.into(),
            text => text.into(),
        })
    }

    fn unescape(&self, token: Token) -> Parsed<String> {
        let mut rest = token.text(self.text);
        let mut text = String::with_capacity(rest.len());
        while let Some((before, escape)) = rest.split_once('\\') {
            let Some((character, len)) = escaped_character(escape) else {
                let start = token.end - escape.len() as u32;
                let end = start + escape.ceil_char_boundary(1) as u32;
                return Err(invalid_escape(self.origin.span(start - 1, end)));
            };
            text.push_str(before);
            text.push(character);
            rest = &escape[len..];
        }
        Ok(text + rest)
    }
}

/// The character that the text after a backslash stands for, and how long that text is.
fn escaped_character(escape: &str) -> Option<(char, usize)> {
    let digits = match escape.as_bytes().first()? {
        b'n' => return Some(('\n', 1)),
        b'r' => return Some(('\r', 1)),
        b't' => return Some(('\t', 1)),
        b'"' => return Some(('"', 1)),
        b'\\' => return Some(('\\', 1)),
        b'u' => escape.get(1..5)?,
        b'U' => escape.get(1..9)?,
        _ => return None,
    };
    let code = digits.chars().try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?))?;
    Some((char::from_u32(code)?, 1 + digits.len()))
}

fn invalid_escape(span: Span) -> Diagnostic {
    Diagnostic::error("Invalid escape sequence")
        .at(span)
        .detail(
            "The escapes are \\n, \\r, \\t, \\\" and \\\\, and a Unicode character's number \
             after \\u (4 hexadecimal digits) or \\U (8).",
        )
        .hint("To write a backslash, double it.")
}

fn narrow(text: &mut Cow<str>, to_part: impl Fn(&str) -> &str) {
    match text {
        Cow::Borrowed(whole) => *whole = to_part(whole),
        Cow::Owned(whole) => *whole = to_part(whole).to_owned(),
    }
}

/// Removes from each line as much leading space as the least indented line has. Blank lines
/// neither count nor change, and a line break that a strip marker removed starts no line.
fn remove_indentation(pieces: &mut [Piece]) {
    let mut line_starts = Vec::new();
    let mut least = usize::MAX;
    let mut starts_line = true;
    for piece in pieces {
        let ends_line = matches!(piece, Piece::Text(text) if text.ends_with('\n'));
        if std::mem::replace(&mut starts_line, ends_line) {
            let Piece::Text(text) = piece else { return };
            if !(ends_line && text.trim_start().is_empty()) {
                least = least.min(text.chars().take_while(|c| c.is_whitespace()).count());
                line_starts.push(text);
            }
        }
    }
    for text in line_starts {
        let len = text.chars().take(least).map(char::len_utf8).sum();
        narrow(text, |text| &text[len..]);
    }
}

fn assemble(mut pieces: Vec<Piece>) -> Parsed<ExprKind> {
    match &pieces[..] {
        [Piece::Text(text)] => return Ok(ExprKind::String(text.as_ref().into())),
        [Piece::Interpolation(_)] => {
            if let Some(Piece::Interpolation(expr)) = pieces.pop() {
                return Ok(ExprKind::Wrapped(Box::new(expr)));
            }
        }
        _ => {}
    }
    let (parts, end) = parts_until_end(&mut pieces.into_iter())?;
    if let Some((keyword, span)) = end {
        return Err(misplaced(keyword, span).detail("No \"if\" or \"for\" directive is open here."));
    }
    Ok(match &parts[..] {
        [] => ExprKind::String("".into()),
        [TemplatePart::Literal(text)] => ExprKind::String(text.clone()),
        _ => ExprKind::Template(parts),
    })
}

type Pieces<'a> = std::vec::IntoIter<Piece<'a>>;

/// The `else`, `endif` or `endfor` at which a run of parts stopped.
type End = Option<(&'static str, Span)>;

fn parts_until_end(pieces: &mut Pieces) -> Parsed<(Vec<TemplatePart>, End)> {
    let mut parts = Vec::new();
    let mut text = String::new();
    loop {
        let piece = pieces.next();
        if !text.is_empty() && !matches!(piece, Some(Piece::Text(_))) {
            parts.push(TemplatePart::Literal(text.as_str().into()));
            text.clear();
        }
        match piece {
            None => return Ok((parts, None)),
            Some(Piece::Text(more)) => text.push_str(&more),
            Some(Piece::Interpolation(expr)) => parts.push(TemplatePart::Interpolation(expr)),
            Some(Piece::Directive(directive, start)) => parts.push(match *directive {
                Directive::End(keyword) => return Ok((parts, Some((keyword, start)))),
                Directive::If(condition) => if_part(condition, start, pieces)?,
                Directive::For(key_name, value_name, collection) => {
                    let (body, end) = parts_until_end(pieces)?;
                    let span = closed_by("endfor", start, end)?;
                    TemplatePart::For { key_name, value_name, collection, body, span }
                }
            }),
        }
    }
}

fn if_part(condition: Expr, start: Span, pieces: &mut Pieces) -> Parsed<TemplatePart> {
    let (then, end) = parts_until_end(pieces)?;
    let (otherwise, end) = match end {
        Some(("else", _)) => parts_until_end(pieces)?,
        end => (Vec::new(), end),
    };
    Ok(TemplatePart::If { condition, then, otherwise, span: closed_by("endif", start, end)? })
}

/// The span of the whole directive that opens at `start`, if `wanted` is what ends it.
fn closed_by(wanted: &str, start: Span, end: End) -> Parsed<Span> {
    match end {
        Some((keyword, span)) if keyword == wanted => Ok(start.to(span)),
        Some((keyword, span)) => Err(misplaced(keyword, span)
            .detail(format!("Expected \"%{{ {wanted} }}\" here."))
            .related(start, "to close this")),
        None => Err(Diagnostic::error("Unclosed template directive")
            .at(start)
            .detail(format!("The template ends without \"%{{ {wanted} }}\"."))),
    }
}

fn misplaced(keyword: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("Unexpected \"{keyword}\" directive")).at(span)
}
