//! Strict JSON to values with spans. Stops at the first error, since JSON has no safe place to
//! resume.

use std::sync::Arc;

use super::{Escapes, Property, Value, ValueKind};
use crate::ast::Ident;
use crate::limits::{self, MAX_NESTING};
use crate::{Diagnostic, FileId, SourceFile, Span};

pub(super) fn parse(file: &SourceFile) -> Result<Value, Diagnostic> {
    let mut parser = Parser { file: file.id, text: &file.text, at: 0 };
    let value = parser.value(0)?;
    match parser.peek() {
        None => Ok(value),
        Some(_) => Err(parser.expected("the end of the file")),
    }
}

struct Parser<'a> {
    file: FileId,
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value, Diagnostic> {
        let first = self.peek();
        let start = self.at;
        let kind = match first {
            Some(b'{' | b'[') if depth == MAX_NESTING => return Err(limits::too_deep(self.here())),
            Some(b'{') => ValueKind::Object(self.list(b'}', |it| it.property(depth + 1))?),
            Some(b'[') => ValueKind::Array(self.list(b']', |it| it.value(depth + 1))?),
            Some(b'"') => self.string().map(|(text, escapes)| ValueKind::String(text, escapes))?,
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ if self.eat("true") => ValueKind::Bool(true),
            _ if self.eat("false") => ValueKind::Bool(false),
            _ if self.eat("null") => ValueKind::Null,
            _ => return Err(self.expected("a value")),
        };
        Ok(Value { kind, span: self.span_from(start) })
    }

    /// Parses from an opening bracket through `closer`.
    fn list<T>(
        &mut self,
        closer: u8,
        element: impl Fn(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Arc<[T]>, Diagnostic> {
        let opener = self.here();
        self.at += 1;
        let mut elements = Vec::new();
        while self.peek() != Some(closer) {
            if self.peek().is_none() {
                return Err(invalid(opener, "This bracket is never closed."));
            }
            let comma = self.here();
            if !elements.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("\",\" or \"{}\"", closer as char)));
            }
            if self.peek() == Some(closer) {
                return Err(invalid(comma, "JSON allows no comma after the last element."));
            }
            elements.push(element(self)?);
        }
        self.at += 1;
        Ok(elements.into())
    }

    fn property(&mut self, depth: usize) -> Result<Property, Diagnostic> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a property name in double quotes"));
        }
        let start = self.at;
        let (name, name_escapes) = self.string()?;
        let name = Ident { name, span: self.span_from(start) };
        if self.peek() != Some(b':') {
            return Err(self.expected("\":\" after the property name"));
        }
        self.at += 1;
        Ok(Property { name, name_escapes, value: self.value(depth)? })
    }

    fn string(&mut self) -> Result<(Arc<str>, Escapes), Diagnostic> {
        self.at += 1;
        let mut text = String::new();
        let mut escapes = Vec::new();
        loop {
            let plain = self.take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' '));
            if self.eat("\"") {
                return Ok(if escapes.is_empty() {
                    (plain.into(), None)
                } else {
                    ((text + plain).into(), Some(escapes.into()))
                });
            }
            if !self.eat("\\") {
                return Err(self.expected("a closing quote, or an escape for a control character"));
            }
            text.push_str(plain);
            text.push(self.escape().ok_or_else(|| self.expected("a valid escape after \"\\\""))?);
            escapes.push((text.len() as u32, self.at as u32));
        }
    }

    fn escape(&mut self) -> Option<char> {
        let character = match *self.rest().as_bytes().first()? {
            b'u' => return self.unicode_escape(),
            byte @ (b'"' | b'\\' | b'/') => byte as char,
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => return None,
        };
        self.at += 1;
        Some(character)
    }

    /// Half a surrogate pair becomes the replacement character, as in OpenTofu.
    fn unicode_escape(&mut self) -> Option<char> {
        let first = code_unit(self.rest())?;
        self.at += "u0000".len();
        let second = self.rest().strip_prefix('\\').and_then(code_unit);
        let character = char::decode_utf16([first].into_iter().chain(second)).next()?;
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        self.at += (character.len_utf16() - 1) * "\\u0000".len();
        Some(character)
    }

    fn number(&mut self) -> Result<ValueKind, Diagnostic> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Ok(ValueKind::Number(self.text[start..self.at].into()))
    }

    fn digits(&mut self) -> Result<(), Diagnostic> {
        match self.take_while(|byte| byte.is_ascii_digit()) {
            "" => Err(self.expected("a digit")),
            _ => Ok(()),
        }
    }

    /// Skips spacing, and returns the next byte.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
        self.rest().bytes().next()
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// `accept` must give one answer for all bytes beyond ASCII.
    fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest.bytes().position(|byte| !accept(byte)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn span_from(&self, start: usize) -> Span {
        Span { file: self.file, start: start as u32, end: self.at as u32 }
    }

    /// The span of the next character.
    fn here(&self) -> Span {
        Span { end: self.text.ceil_char_boundary(self.at + 1) as u32, ..self.span_from(self.at) }
    }

    fn expected(&self, wanted: &str) -> Diagnostic {
        let error = invalid(self.here(), &format!("Expected {wanted}."));
        match self.rest().chars().next() {
            Some('\u{feff}') => error.hint("Save the file without a byte order mark."),
            Some('#' | '/') => error.hint("JSON has no comments. Use a property named \"//\"."),
            _ => error,
        }
    }
}

/// Reads `u` and four hexadecimal digits.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix('u')?.get(..4).filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

fn invalid(span: Span, detail: &str) -> Diagnostic {
    Diagnostic::error("Invalid JSON").at(span).detail(detail)
}
