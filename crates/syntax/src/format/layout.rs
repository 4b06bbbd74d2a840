//! Sets the spaces: indentation, gaps between words, and the columns of `=` signs and comments.

use unicode_segmentation::UnicodeSegmentation;

use super::Word;
use crate::lexer::Kind::{self, *};
use crate::lexer::number_len;

pub(super) fn lay_out(mut words: Vec<Word>) -> String {
    let mut lines: Vec<_> = words.split_inclusive_mut(|word| word.kind.ends_line()).collect();
    let mut indentation = Indentation::default();
    for line in &mut lines {
        line[0].spaces_before = 2 * indentation.level_of(line);
        for at in 1..line.len() {
            let before = at.checked_sub(2).map(|before| line[before].kind);
            let gap = has_gap(before, &line[at - 1], line[at].kind) || would_fuse(&line[at - 1..]);
            line[at].spaces_before = gap.into();
        }
    }
    align(&mut lines, assignment);
    align(&mut lines, trailing_comment);

    let mut text = String::new();
    for word in words {
        text.extend(std::iter::repeat_n(' ', word.spaces_before));
        text.push_str(&word.text);
    }
    text
}

/// For each level, how many of the brackets that began it are still open.
#[derive(Default)]
struct Indentation(Vec<isize>);

impl Indentation {
    /// However many brackets a line leaves open, they indent the next by one level.
    fn level_of(&mut self, line: &[Word]) -> usize {
        if line[0].kind == Newline {
            return 0;
        }
        let counted = &line[..assignment(line).unwrap_or(line.len())];
        let heredoc = counted.iter().position(|word| word.kind == OpenHeredoc);
        let mut balance = bracket_balance(&counted[..heredoc.unwrap_or(counted.len())]);
        if balance > 0 {
            self.0.push(balance);
            return self.0.len() - 1;
        }
        while balance < 0
            && let Some(open) = self.0.pop()
        {
            balance += open;
        }
        if balance > 0 {
            self.0.push(balance);
        }
        self.0.len()
    }
}

fn bracket_balance(words: &[Word]) -> isize {
    words.iter().map(|word| isize::from(opens(word.kind)) - isize::from(closes(word.kind))).sum()
}

fn opens(kind: Kind) -> bool {
    matches!(kind, OpenBrace | OpenBracket | OpenParen | OpenInterpolation | OpenDirective)
}

fn closes(kind: Kind) -> bool {
    matches!(kind, CloseBrace | CloseBracket | CloseParen | CloseSequence)
}

/// Whether a space follows `word`. The first rule that applies decides.
fn has_gap(before: Option<Kind>, word: &Word, after: Kind) -> bool {
    match (word.kind, after) {
        (_, Newline | Dot | Comma | Ellipsis) | (Dot, _) => false,
        (Name, OpenParen | DoubleColon) | (DoubleColon, Name) => false,
        (Comma, _) => true,
        (Text | OpenQuote | OpenHeredoc, _) | (_, Text | CloseQuote | CloseHeredoc) => false,
        (Name, _) if word.text == "in" && before == Some(Name) => true,
        (left, OpenBracket) if matches!(left, Name | Number) || closes(left) => false,
        (Bang, _) => false,
        (Minus, _) => before.is_some_and(|before| !precedes_operand(before)),
        (OpenBrace, CloseBrace) => false,
        (OpenBrace, _) | (_, CloseBrace) => true,
        (OpenInterpolation | OpenDirective, OpenBrace) | (CloseBrace, CloseSequence) => true,
        (CloseSequence, OpenInterpolation | OpenDirective) => false,
        (left, right) => !opens(left) && !closes(right),
    }
}

/// Whether the first words would read as one number without a gap, as `a.0 .1` does in OpenTofu.
fn would_fuse(words: &[Word]) -> bool {
    let [Word { kind: Number, .. }, Word { kind: Dot, .. }, step, ..] = words else { return false };
    number_len(format!("0.{}", step.text).as_bytes()) > 1
}

/// Whether a minus after this negates. OpenTofu does not count `=>`, `${` or a keyword.
fn precedes_operand(kind: Kind) -> bool {
    matches!(kind, OpenParen | OpenBrace | OpenBracket | Assign | Colon | Comma | Question)
        || matches!(kind, Plus | Minus | Star | Slash | Percent | And | Or | Bang)
        || matches!(kind, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
}

/// Where a line's first `=` is, if the value after it ends on that line.
fn assignment(line: &[Word]) -> Option<usize> {
    let sign = 1 + line[1..].iter().position(|word| word.kind == Assign)?;
    (bracket_balance(&line[sign..]) == 0).then_some(sign)
}

fn trailing_comment(line: &[Word]) -> Option<usize> {
    let last = line.len() - 1;
    (last > 0 && matches!(line[last].kind, LineComment | Comment)).then_some(last)
}

/// In each run of lines where `find` finds a word, puts those words in one column.
fn align(lines: &mut [&mut [Word]], find: fn(&[Word]) -> Option<usize>) {
    let mut found: Vec<_> = lines
        .iter_mut()
        .map(|line| {
            find(line).map(|at| (line[..at].iter().map(width).sum::<usize>(), &mut line[at]))
        })
        .collect();
    for run in found.split_mut(Option::is_none) {
        let widest = run.iter().flatten().map(|(width, _)| *width).max().unwrap_or(0);
        for (width, word) in run.iter_mut().flatten() {
            word.spaces_before = widest - *width + 1;
        }
    }
}

fn width(word: &Word) -> usize {
    let is_simple = word.text.is_ascii() && !word.text.contains('\r');
    word.spaces_before + if is_simple { word.text.len() } else { word.text.graphemes(true).count() }
}
