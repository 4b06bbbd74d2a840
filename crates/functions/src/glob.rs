//! Finds the paths that match a pattern with `*`, `**`, `?`, `[a-z]` and `{a,b}`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::Chars;

use crate::host::{FileKind, Host};
use crate::path;

const MAX_ALTERNATIVES: usize = 10_000;
/// Symbolic links are followed, so a few of them can make a small tree endless.
const MAX_VISITS: usize = 1_000_000;

/// Completes "The pattern ...". Never quotes it, since it may be sensitive.
type Problem = &'static str;

/// Every path that matches, of whatever kind. Folders that cannot be read count as empty.
pub(crate) fn find(host: &dyn Host, pattern: &str) -> Result<BTreeSet<String>, Problem> {
    let mut search = Search { host, visits: 0 };
    let mut found = BTreeSet::new();
    for pattern in expand_alternatives(pattern)? {
        found.extend(search.matching(&pattern)?);
    }
    Ok(found)
}

fn expand_alternatives(pattern: &str) -> Result<Vec<String>, Problem> {
    let (mut pending, mut expanded) = (vec![pattern.to_owned()], Vec::new());
    for _ in 0..=2 * MAX_ALTERNATIVES {
        let Some(pattern) = pending.pop() else { return Ok(expanded) };
        let delimiters = first_braces(&pattern)?;
        let (Some(&open), Some(&close)) = (delimiters.first(), delimiters.last()) else {
            expanded.push(pattern);
            continue;
        };
        if pending.len() + expanded.len() + delimiters.len() > MAX_ALTERNATIVES {
            break;
        }
        let choices = delimiters.array_windows().map(|&[start, end]| &pattern[start + 1..end]);
        pending.extend(
            choices.map(|choice| [&pattern[..open], choice, &pattern[close + 1..]].concat()),
        );
    }
    Err("has more alternatives than the limit of 10000")
}

/// The positions of the first `{`, of its own commas, and of its `}`.
fn first_braces(pattern: &str) -> Result<Vec<usize>, Problem> {
    let (mut chars, mut depth, mut delimiters) = (pattern.chars(), 0, Vec::new());
    loop {
        let position = pattern.len() - chars.as_str().len();
        match (Token::next(&mut chars)?, depth) {
            (None, 0) => return Ok(delimiters),
            (None, _) | (Some(Token::Plain('}')), 0) => return Err("has unbalanced braces"),
            (Some(Token::Plain(c @ ('{' | ',' | '}'))), _) => {
                depth += usize::from(c == '{');
                if depth == 1 {
                    delimiters.push(position);
                }
                depth -= usize::from(c == '}');
                if c == '}' && depth == 0 {
                    return Ok(delimiters);
                }
            }
            _ => {}
        }
    }
}

struct Search<'a> {
    host: &'a dyn Host,
    visits: usize,
}

impl Search<'_> {
    fn matching(&mut self, pattern: &str) -> Result<Vec<String>, Problem> {
        let segments: Vec<&str> =
            pattern.split('/').filter(|segment| !segment.is_empty()).collect();
        let mut start = String::from(if pattern.starts_with('/') { "/" } else { "." });
        let mut remaining = segments.as_slice();
        while let [segment, rest @ ..] = remaining
            && tokens(segment)?
                .iter()
                .all(|token| matches!(token, Token::Plain(_) | Token::Escaped(_)))
        {
            (start, remaining) = (path::join(&start, &unescape_wildcards(segment)), rest);
        }
        let mut paths = Vec::from_iter(self.host.kind(Path::new(&start)).is_ok().then_some(start));
        for &segment in remaining {
            paths.retain(|path| self.is_folder(path));
            paths = if segment == "**" {
                self.with_descendants(paths)?
            } else {
                self.children_named(&paths, segment)?
            };
        }
        Ok(paths)
    }

    fn children_named(
        &mut self,
        folders: &[String],
        segment: &str,
    ) -> Result<Vec<String>, Problem> {
        let tokens = tokens(segment)?;
        let mut found = Vec::new();
        for folder in folders {
            let names = self.list(folder)?.into_iter().filter(|name| name_matches(&tokens, name));
            found.extend(names.map(|name| path::join(folder, &name)));
        }
        Ok(found)
    }

    fn with_descendants(&mut self, mut pending: Vec<String>) -> Result<Vec<String>, Problem> {
        let mut found = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if !found.contains(&path) && self.is_folder(&path) {
                pending.extend(self.list(&path)?.iter().map(|name| path::join(&path, name)));
            }
            found.insert(path);
        }
        Ok(Vec::from_iter(found))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        let names = self.host.list(Path::new(folder)).unwrap_or_default();
        self.visits += names.len();
        if self.visits > MAX_VISITS {
            Err("covers more files than the limit of 1000000")
        } else {
            Ok(names)
        }
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.host.kind(Path::new(path)), Ok(FileKind::Folder))
    }
}

/// Before the first wildcard, OpenTofu takes a backslash literally unless it escapes one.
fn unescape_wildcards(segment: &str) -> String {
    ["*", "?", "[", "]", "{", "}"]
        .iter()
        .fold(segment.to_owned(), |text, c| text.replace(&format!("\\{c}"), c))
}

enum Token {
    Plain(char),
    Escaped(char),
    AnyChar,
    AnyText,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Token {
    fn next(chars: &mut Chars) -> Result<Option<Token>, Problem> {
        Ok(match chars.next() {
            Some('\\') => Some(Token::Escaped(chars.next().ok_or("ends in a backslash")?)),
            Some('[') => Some(
                Token::class(chars).ok_or("has square brackets that are empty or never closed")?,
            ),
            Some('*') => Some(Token::AnyText),
            Some('?') => Some(Token::AnyChar),
            other => other.map(Token::Plain),
        })
    }

    fn class(chars: &mut Chars) -> Option<Token> {
        let negated = chars.as_str().starts_with(['^', '!']) && chars.next().is_some();
        let member = |chars: &mut Chars| {
            chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })
        };
        let mut ranges = Vec::new();
        while !chars.as_str().starts_with(']') {
            let first = member(chars)?;
            ranges.push(first..=first);
            if chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]") {
                chars.next();
                ranges.push(first..=member(chars)?);
            }
        }
        chars.next();
        (!ranges.is_empty()).then_some(Token::Class { negated, ranges })
    }

    fn accepts(&self, c: char) -> bool {
        match self {
            Token::Plain(expected) | Token::Escaped(expected) => c == *expected,
            Token::AnyChar | Token::AnyText => true,
            Token::Class { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&c)) != *negated
            }
        }
    }
}

fn tokens(segment: &str) -> Result<Vec<Token>, Problem> {
    let mut chars = segment.chars();
    std::iter::from_fn(|| Token::next(&mut chars).transpose()).collect()
}

/// Going back only to the latest `*` is enough, and rules out exponential time.
fn name_matches(mut tokens: &[Token], name: &str) -> bool {
    let mut chars = name.chars();
    let mut retry: Option<(&[Token], Chars)> = None;
    loop {
        if let [Token::AnyText, rest @ ..] = tokens {
            (tokens, retry) = (rest, Some((rest, chars.clone())));
            continue;
        }
        match (tokens, chars.next()) {
            ([], None) => return true,
            ([token, rest @ ..], Some(c)) if token.accepts(c) => tokens = rest,
            _ => {
                let Some((after_star, skipped)) = &mut retry else { return false };
                if skipped.next().is_none() {
                    return false;
                }
                (tokens, chars) = (after_star, skipped.clone());
            }
        }
    }
}
