//! Strings: normalisation and quoting.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// Shared, immutable text.
pub type Str = Arc<str>;

/// Puts text in Unicode normal form C, the form of every string and key in a value.
pub fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

pub(crate) fn normalize_shared(text: Str) -> Str {
    match normalize(&text) {
        Cow::Borrowed(_) => text,
        Cow::Owned(normal) => normal.into(),
    }
}

/// Normalises the keys and sorts by them. The last of several equal keys wins.
pub(crate) fn sorted_by_key<K: Into<Str>, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> (Vec<Str>, Vec<V>) {
    let (keys, items): (Vec<_>, Vec<_>) =
        pairs.into_iter().map(|(key, item)| (normalize_shared(key.into()), item)).unzip();
    if keys.is_sorted_by(|a, b| a < b) {
        return (keys, items);
    }
    let mut pairs: Vec<_> = keys.into_iter().zip(items).rev().collect();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|a, b| a.0 == b.0);
    pairs.into_iter().unzip()
}

/// Appends `text` as Go's `%q` writes it, which decides the order of sets and appears in addresses.
pub fn go_quote(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            ' '..='~' => out.push(c),
            '\x07' => out.push_str("\\a"),
            '\x08' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\x0b' => out.push_str("\\v"),
            '\x0c' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            '\0'..='\x7f' => _ = write!(out, "\\x{:02x}", c as u32),
            _ if is_printable(c) => out.push(c),
            '\u{80}'..='\u{ffff}' => _ = write!(out, "\\u{:04x}", c as u32),
            _ => _ = write!(out, "\\U{:08x}", c as u32),
        }
    }
    out.push('"');
}

/// Whether a character is a letter, a mark, a number, punctuation, a symbol or the ASCII space.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // Rust escapes all the rest. It also escapes a mark that starts a string, hence the padding.
    String::from_iter(['a', c]).escape_debug().nth(1) != Some('\\')
}
