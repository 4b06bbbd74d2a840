//! Cuts the lines that a span touches out of its file.

use std::ops::Range;

use purlin_syntax::{SourceFile, Span};

pub(super) struct Quote<'a> {
    /// Whole lines, without the last one's line break.
    pub(super) code: &'a str,
    pub(super) first_line: usize,
    /// The span, within `code`.
    pub(super) highlight: Range<usize>,
}

impl<'a> Quote<'a> {
    /// `None` if the file has no such text, or the lines touch something withheld.
    pub(super) fn new(file: &'a SourceFile, span: Span, withheld: &[Span]) -> Option<Self> {
        let text = &*file.text;
        if text.is_empty() || span.start as usize > text.len() {
            return None;
        }
        let start = text.floor_char_boundary(span.start as usize);
        let end = text.ceil_char_boundary(span.end as usize).max(start);
        let from = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let last = if text[start..end].ends_with('\n') { end - 1 } else { end };
        let to = text[last..].find('\n').map_or(text.len(), |at| last + at);
        let touches = |secret: &Span| {
            secret.file == span.file && secret.start as usize <= to && from < secret.end as usize
        };
        if withheld.iter().any(touches) {
            return None;
        }
        let code = text[from..to].trim_end_matches('\r');
        let highlight = (start - from).min(code.len())..(end - from).min(code.len());
        Some(Self { code, first_line: file.position(span.start).line, highlight })
    }

    /// Each line's number, and its text before, in and after the span.
    pub(super) fn lines(&self) -> impl Iterator<Item = (usize, [&'a str; 3])> {
        let mut offset = 0;
        (self.first_line..).zip(self.code.split('\n')).map(move |(number, raw)| {
            let line = raw.trim_end_matches('\r');
            let indent =
                if number > self.first_line { line.len() - line.trim_start().len() } else { 0 };
            let start = self.highlight.start.saturating_sub(offset).clamp(indent, line.len());
            let end = self.highlight.end.saturating_sub(offset).clamp(start, line.len());
            offset += raw.len() + 1;
            (number, [&line[..start], &line[start..end], &line[end..]])
        })
    }
}
