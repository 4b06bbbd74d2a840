//! The canonical style of `fmt`, byte for byte as OpenTofu's.
//!
//! Line breaks and comments stay. A few old forms are respelled, and then the spaces are set.

mod layout;
mod respell;

use std::borrow::Cow;

use crate::lexer::{Kind, Start, tokenize};
use crate::{Diagnostics, SourceFile, Sources, parse_file};
use respell::Wrappers;

/// Formats a file in native syntax, unless it has errors.
pub fn format(file: &SourceFile) -> Result<String, Diagnostics> {
    let (body, diagnostics) = parse_file(file);
    if diagnostics.has_errors() {
        return Err(diagnostics);
    }
    let tokens = tokenize(&file.text, Start::Code);
    // Spaces at the very end are on no line, and stay.
    let end = tokens.iter().nth_back(1).map_or(0, |last| last.end as usize);
    let ending = " ".repeat(file.text[end..].trim_start_matches('\u{feff}').len());
    let formatted =
        |wrappers| layout::lay_out(respell::words(&file.text, &tokens, &body, wrappers)) + &ending;
    let text = formatted(Wrappers::Remove);
    // Taking away "${ }" can let a line break end an argument early. OpenTofu breaks such a file.
    let broken =
        *text != *file.text && parse_file(&Sources::default().add("", &*text)).1.has_errors();
    Ok(if broken { formatted(Wrappers::Keep) } else { text })
}

/// A token of the output.
struct Word<'a> {
    kind: Kind,
    text: Cow<'a, str>,
    spaces_before: usize,
}

impl<'a> Word<'a> {
    fn new(kind: Kind, text: impl Into<Cow<'a, str>>) -> Self {
        Word { kind, text: text.into(), spaces_before: 0 }
    }
}
