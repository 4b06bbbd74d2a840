//! Replaces old forms: bare labels, `"${x}"` as a whole argument, and loose type constraints.

use std::fmt::Write;

use unicode_normalization::UnicodeNormalization;

use super::Word;
use crate::body::Item;
use crate::lexer::{Kind, Token};
use crate::{Attribute, Block, Body, Span};

/// What to do with an argument that is only an interpolation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrappers {
    Remove,
    Keep,
}

pub(super) fn words<'a>(
    text: &'a str,
    tokens: &'a [Token],
    body: &Body,
    wrappers: Wrappers,
) -> Vec<Word<'a>> {
    let words = Vec::with_capacity(tokens.len());
    let mut speller = Speller { text, rest: tokens, words, wrappers };
    speller.body(body, Place::File);
    speller.copy_until(text.len() as u32);
    speller.words
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    File,
    Variable,
    OtherBlock,
}

struct Speller<'a> {
    text: &'a str,
    rest: &'a [Token],
    words: Vec<Word<'a>>,
    wrappers: Wrappers,
}

impl<'a> Speller<'a> {
    fn body(&mut self, body: &Body, place: Place) {
        for item in body.items() {
            match &**item {
                Item::Attribute(attribute) => self.attribute(attribute, place),
                Item::Block(block) => self.block(block, place),
                Item::Json(_) => {}
            }
        }
    }

    fn block(&mut self, block: &Block, place: Place) {
        self.copy_until(block.kind.span.end);
        for label in &block.labels {
            // As in OpenTofu, this drops any comment before the label.
            self.take_until(label.span.end);
            self.words.extend([
                Word::new(Kind::OpenQuote, "\""),
                Word::new(Kind::Text, escaped(&label.name)),
                Word::new(Kind::CloseQuote, "\""),
            ]);
        }
        let is_variable = place == Place::File && *block.kind.name == *"variable";
        self.body(&block.body, if is_variable { Place::Variable } else { Place::OtherBlock });
    }

    fn attribute(&mut self, attribute: &Attribute, place: Place) {
        let Span { start, end, .. } = attribute.expr.span;
        self.copy_until(start);
        let tokens = self.take_until(end);
        if place == Place::Variable && *attribute.name.name == *"type" {
            self.type_constraint(&self.text[start as usize..end as usize], tokens);
        } else if let Some(inner) = unwrapped(tokens).filter(|_| self.wrappers == Wrappers::Remove)
        {
            self.bare_expression(inner);
        } else {
            self.copy(tokens);
        }
    }

    fn type_constraint(&mut self, written: &'a str, tokens: &[Token]) {
        let (collection, element) = match written {
            "list" | "map" | "set" => (written, "any"),
            "\"list\"" | "\"map\"" => (written.trim_matches('"'), "string"),
            "\"string\"" => return self.words.push(Word::new(Kind::Name, "string")),
            _ => return self.copy(tokens),
        };
        self.words.extend([
            Word::new(Kind::Name, collection),
            Word::new(Kind::OpenParen, "("),
            Word::new(Kind::Name, element),
            Word::new(Kind::CloseParen, ")"),
        ]);
    }

    /// Outside an interpolation, an expression needs parentheses to span lines.
    fn bare_expression(&mut self, tokens: &[Token]) {
        let ends = tokens.first().zip(tokens.last()).map(|(first, last)| (first.kind, last.kind));
        let needs_parens = ends != Some((Kind::OpenParen, Kind::CloseParen))
            && tokens.iter().any(|token| token.kind == Kind::Newline);
        self.words.extend(needs_parens.then(|| Word::new(Kind::OpenParen, "(")));
        self.copy(tokens);
        self.words.extend(needs_parens.then(|| Word::new(Kind::CloseParen, ")")));
    }

    fn take_until(&mut self, offset: u32) -> &'a [Token] {
        let (taken, rest) = self.rest.split_at(self.rest.partition_point(|it| it.start < offset));
        self.rest = rest;
        taken
    }

    fn copy_until(&mut self, offset: u32) {
        let tokens = self.take_until(offset);
        self.copy(tokens);
    }

    fn copy(&mut self, tokens: &[Token]) {
        self.words.extend(tokens.iter().map(|token| Word::new(token.kind, token.text(self.text))));
    }
}

/// The inside of `"${ ... }"`, without line breaks around it.
fn unwrapped(tokens: &[Token]) -> Option<&[Token]> {
    use Kind::*;
    let [first, second, inner @ .., second_last, last] = tokens else { return None };
    let frame = [first, second, second_last, last].map(|token| token.kind);
    if frame != [OpenQuote, OpenInterpolation, CloseSequence, CloseQuote] {
        return None;
    }
    let mut open_quotes = 0;
    for token in inner {
        match token.kind {
            OpenQuote => open_quotes += 1,
            CloseQuote => open_quotes -= 1,
            CloseSequence if open_quotes == 0 => return None,
            _ => {}
        }
    }
    let is_code = |token: &Token| token.kind != Newline;
    Some(&inner[inner.iter().position(is_code)?..=inner.iter().rposition(is_code)?])
}

fn escaped(label: &str) -> String {
    let mut text = String::new();
    for character in label.nfc() {
        let _ = match character {
            '\n' | '\r' | '\t' | '"' | '\\' => write!(text, "{}", character.escape_default()),
            _ if is_printable(character) => text.write_char(character),
            '\0'..='\u{ffff}' => write!(text, "\\u{:04x}", u32::from(character)),
            _ => write!(text, "\\U{:08x}", u32::from(character)),
        };
    }
    text.replace("${", "$${").replace("%{", "%%{")
}

fn is_printable(character: char) -> bool {
    // A combining mark is printable, and is left alone unless it comes first.
    matches!(character, ' '..='~') || format!("a{character}").escape_debug().count() == 2
}
