//! The character classes that a pattern can name.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The code points from `first` to `last`, less the surrogates, which no text contains.
pub(super) fn range(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{E000}');
    let last = char::from_u32(last).unwrap_or('\u{D7FF}');
    ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)))
}

/// `\d`, `\s` or `\w`.
pub(super) fn perl(letter: u8) -> Option<ClassUnicode> {
    match letter {
        b'd' => posix("digit"),
        b's' => Some(ascii(u8::is_ascii_whitespace)),
        b'w' => posix("word"),
        _ => None,
    }
}

/// `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    Some(ascii(match name {
        "alnum" => u8::is_ascii_alphanumeric,
        "alpha" => u8::is_ascii_alphabetic,
        "ascii" => u8::is_ascii,
        "blank" => |b| matches!(b, b'\t' | b' '),
        "cntrl" => u8::is_ascii_control,
        "digit" => u8::is_ascii_digit,
        "graph" => u8::is_ascii_graphic,
        "lower" => u8::is_ascii_lowercase,
        "print" => |b| matches!(b, b' '..=b'~'),
        "punct" => u8::is_ascii_punctuation,
        "space" => |b| matches!(b, b'\t'..=b'\r' | b' '),
        "upper" => u8::is_ascii_uppercase,
        "word" => |b| b.is_ascii_alphanumeric() || *b == b'_',
        "xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    }))
}

fn ascii(is_member: fn(&u8) -> bool) -> ClassUnicode {
    ClassUnicode::new(
        (0..0x80).filter(is_member).map(|b| ClassUnicodeRange::new(b.into(), b.into())),
    )
}

/// `\p{name}`: a general category or a script, but no other Unicode property.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    if !name.bytes().all(|b| b.is_ascii_alphabetic() || b"_- ".contains(&b)) {
        return None;
    }
    ["gc", "sc"].into_iter().find_map(|property| {
        match regex_syntax::parse(&format!("\\p{{{property}={name}}}")).ok()?.into_kind() {
            HirKind::Class(Class::Unicode(set)) => Some(set),
            // A category with one member, such as Zl, is simplified to that character.
            HirKind::Literal(bytes) => {
                str::from_utf8(&bytes.0).ok()?.chars().next().map(|c| range(c.into(), c.into()))
            }
            _ => None,
        }
    })
}
