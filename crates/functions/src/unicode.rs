//! Characters and letter case as OpenTofu sees them.

use unicode_segmentation::UnicodeSegmentation;

/// Splits text into what a reader would call characters: the grapheme clusters of Unicode 15.0.
pub(crate) fn graphemes(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let length = match rest.as_bytes() {
            [] => return None,
            [b'\r', b'\n', ..] => 2,
            [_] | [0..0x80, 0..0x80, ..] => 1,
            _ => first_grapheme_length(rest),
        };
        let (first, after) = rest.split_at(length);
        rest = after;
        Some(first)
    })
}

/// Unicode 15.1 began to join Indic consonants across a virama. This parts them again.
fn first_grapheme_length(text: &str) -> usize {
    let is_indic = |c| matches!(c, '\u{900}'..='\u{1CFF}' | '\u{A800}'..='\u{ABFF}' | '\u{10A00}'..='\u{11FFF}');
    let apart = |a, b| String::from_iter([a, b]).graphemes(true).nth(1).is_some();
    // Only a conjunct joins two characters that would each stand apart from a Latin letter.
    let mut pairs = text.chars().zip(text.char_indices().skip(1));
    let first_break = pairs.find(|&(before, (_, c))| {
        apart(before, c) || is_indic(c) && apart('a', c) && apart(before, 'a')
    });
    // Looking no further keeps a long conjunct from being scanned many times.
    let searched = match first_break {
        Some((_, (end, c))) if is_indic(c) => &text[..end],
        _ => text,
    };
    searched.graphemes(true).next().map_or(text.len(), str::len)
}

/// Unicode's simple mapping, which never changes the number of characters: `ß` stays.
pub(crate) fn to_upper(c: char) -> char {
    let shifted = |distance| char::from_u32(u32::from(c) + distance).unwrap_or(c);
    match c {
        '\u{1F80}'..='\u{1F87}' | '\u{1F90}'..='\u{1F97}' | '\u{1FA0}'..='\u{1FA7}' => shifted(8),
        '\u{1FB3}' | '\u{1FC3}' | '\u{1FF3}' => shifted(9),
        _ => Some(c.to_uppercase())
            .filter(|upper| upper.len() == 1)
            .and_then(|mut upper| upper.next())
            .unwrap_or(c),
    }
}

pub(crate) fn to_lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(crate) fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but words do not start with one.
        '\u{10D0}'..='\u{10FF}' => c,
        _ => to_upper(c),
    }
}
