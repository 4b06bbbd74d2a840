//! JSON syntax. `serde_json` will not do: numbers need all their digits, a lone surrogate must be
//! replaced rather than refused, and a dynamic value is read only after the type that follows it.

use std::borrow::Cow;

use crate::codec::too_deep;
use crate::{MAX_DEPTH, PathError};

type Result<T> = std::result::Result<T, PathError>;

/// A cursor over JSON text. Its errors give a position and never quote the text.
#[derive(Clone)]
pub(super) struct Reader<'a> {
    text: &'a str,
    at: usize,
}

/// The start of a value: all of a primitive, or a compound's opening bracket.
pub(super) enum Token<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array,
    Object,
}

impl<'a> Reader<'a> {
    /// Runs `read`, which must use up the text.
    pub(super) fn whole<T>(text: &'a str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut reader = Reader { text, at: 0 };
        let result = read(&mut reader)?;
        if reader.peek().is_some() { Err(reader.expected("the end")) } else { Ok(result) }
    }

    /// Ignores the rest of the text if it starts with a closing bracket.
    pub(super) fn skip_from_stray_bracket(&mut self) {
        if matches!(self.peek(), Some(b']' | b'}')) {
            self.at = self.text.len();
        }
    }

    pub(super) fn token(&mut self) -> Result<Token<'a>> {
        let (word, token) = match self.peek() {
            Some(b'"') => return self.string().map(Token::String),
            Some(b'-' | b'0'..=b'9') => return self.number().map(Token::Number),
            Some(b'[') => ("[", Token::Array),
            Some(b'{') => ("{", Token::Object),
            Some(b't') => ("true", Token::Bool(true)),
            Some(b'f') => ("false", Token::Bool(false)),
            _ => ("null", Token::Null),
        };
        if self.eat(word) { Ok(token) } else { Err(self.expected("a value")) }
    }

    /// Moves to the next element of an open array, or past its end.
    pub(super) fn next_element(&mut self) -> Result<bool> {
        self.next_item(b'[', "]")
    }

    /// Moves to the value of the next member of an open object, or past its end.
    pub(super) fn next_key(&mut self) -> Result<Option<Cow<'a, str>>> {
        if !self.next_item(b'{', "}")? {
            return Ok(None);
        }
        let key = self.string()?;
        self.peek();
        if self.eat(":") { Ok(Some(key)) } else { Err(self.expected("`:`")) }
    }

    /// Checks and passes over one value.
    pub(super) fn skip(&mut self, depth: usize) -> Result<()> {
        // A type takes two levels of JSON for each of its own.
        if depth > 2 * MAX_DEPTH {
            return Err(too_deep());
        }
        match self.token()? {
            Token::Array => {
                while self.next_element()? {
                    self.skip(depth + 1)?;
                }
            }
            Token::Object => {
                while self.next_key()?.is_some() {
                    self.skip(depth + 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn next_item(&mut self, open: u8, close: &str) -> Result<bool> {
        // No value ends with an opening bracket.
        let first = self.text.as_bytes()[..self.at].last() == Some(&open);
        self.peek();
        if self.eat(close) {
            Ok(false)
        } else if first || self.eat(",") {
            Ok(true)
        } else {
            Err(self.expected(&format!("`,` or `{close}`")))
        }
    }

    fn number(&mut self) -> Result<&'a str> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Ok(&self.text[start..self.at])
    }

    fn digits(&mut self) -> Result<()> {
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        if digits.is_empty() { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.peek();
        if !self.eat("\"") {
            return Err(self.expected("a string"));
        }
        let plain = |byte| !matches!(byte, b'"' | b'\\' | 0..0x20);
        let mut text = Cow::Borrowed(self.take_while(plain));
        while self.eat("\\") {
            text.to_mut().push(self.escape()?);
            text.to_mut().push_str(self.take_while(plain));
        }
        if self.eat("\"") { Ok(text) } else { Err(self.expected("the end of the string")) }
    }

    fn escape(&mut self) -> Result<char> {
        let escaped = match self.rest().first() {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(*byte),
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            _ => return self.unicode_escape().ok_or_else(|| self.expected("an escape")),
        };
        self.at += 1;
        Ok(escaped)
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.code_unit("u")?;
        let mut ahead = self.clone();
        let units = [first].into_iter().chain(ahead.code_unit("\\u"));
        let decoded = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
        if decoded.len_utf16() == 2 {
            *self = ahead;
        }
        Some(decoded)
    }

    fn code_unit(&mut self, prefix: &str) -> Option<u16> {
        let digits = self.rest().strip_prefix(prefix.as_bytes())?.get(..4)?;
        let unit = digits
            .iter()
            .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))?;
        self.at += prefix.len() + digits.len();
        Some(unit)
    }

    /// Passes over white space, to the byte that it returns.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\n' | b'\t' | b'\r'));
        self.rest().first().copied()
    }

    #[inline]
    fn eat(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    /// `wanted` must treat all bytes past ASCII alike, so that no character is split.
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|byte| wanted(**byte)).count();
        &self.text[start..self.at]
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub(super) fn expected(&self, what: &str) -> PathError {
        let before = &self.text[..self.at];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        PathError::new(format!("invalid JSON: expected {what} at line {line}, column {column}"))
    }
}
