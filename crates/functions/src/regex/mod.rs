//! Regular expressions in Go's dialect, compiled once and shared.

mod class;
mod parse;

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use regex_automata::meta;
use regex_automata::util::captures::Captures;
use rustc_hash::FxHashMap;

use crate::limits::{TextBuffer, TooLong};

/// The cache starts afresh past this many patterns, which bounds a server's memory.
const CACHED_PATTERNS: usize = 1024;
const MAX_PROGRAM_BYTES: usize = 64 << 20;

/// Why a pattern is invalid. Never quotes the pattern, which may be sensitive.
pub(crate) type SyntaxError = &'static str;

pub(crate) struct Regex {
    program: meta::Regex,
    /// One entry for each capture group. Several groups may share a name.
    group_names: Vec<Option<String>>,
}

impl Regex {
    pub(crate) fn cached(pattern: &str) -> Result<Arc<Regex>, SyntaxError> {
        static CACHE: LazyLock<RwLock<FxHashMap<Box<str>, Arc<Regex>>>> =
            LazyLock::new(RwLock::default);
        if let Some(regex) = CACHE.read().get(pattern) {
            return Ok(regex.clone());
        }
        let regex = Arc::new(Regex::compile(pattern)?);
        let mut cache = CACHE.write();
        if cache.len() >= CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(pattern.into(), regex.clone());
        Ok(regex)
    }

    fn compile(pattern: &str) -> Result<Regex, SyntaxError> {
        let (tree, group_names) = parse::parse(pattern)?;
        let program = meta::Builder::new()
            .configure(meta::Config::new().nfa_size_limit(Some(MAX_PROGRAM_BYTES)))
            .build_from_hir(&tree)
            .map_err(|_| "it compiles to more than the limit of 64 MiB")?;
        Ok(Regex { program, group_names })
    }

    pub(crate) fn group_names(&self) -> &[Option<String>] {
        &self.group_names
    }

    pub(crate) fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Match<'a>> {
        self.program.captures_iter(text).map(move |captures| Match { text, captures })
    }

    /// Replaces every match by `template`, in which `$1`, `$name` and `${name}` stand for groups.
    pub(crate) fn replace_all(&self, text: &str, template: &str) -> Result<String, TooLong> {
        let mut out = TextBuffer::default();
        let mut copied = 0;
        for found in self.matches(text) {
            let Some(span) = found.captures.get_group(0) else { continue };
            out.push(&text[copied..span.start])?;
            self.expand(template, &found, &mut out)?;
            copied = span.end;
        }
        out.push(&text[copied..])?;
        Ok(out.finish())
    }

    fn expand(
        &self,
        mut template: &str,
        found: &Match,
        out: &mut TextBuffer,
    ) -> Result<(), TooLong> {
        while let Some((literal, rest)) = template.split_once('$') {
            out.push(literal)?;
            let (text, rest) = match split_reference(rest) {
                Some((name, rest)) => (self.referenced(name, found).unwrap_or(""), rest),
                None => ("$", rest.strip_prefix('$').unwrap_or(rest)),
            };
            out.push(text)?;
            template = rest;
        }
        out.push(template)
    }

    fn referenced<'a>(&self, name: &str, found: &Match<'a>) -> Option<&'a str> {
        let has_leading_zero = name.len() > 1 && name.starts_with('0');
        match name.parse() {
            Ok(number) if !has_leading_zero => found.group(number),
            _ => (1..)
                .zip(&self.group_names)
                .filter(|(_, group)| group.as_deref() == Some(name))
                .find_map(|(number, _)| found.group(number)),
        }
    }
}

/// Splits what follows a `$` into a group's name and the rest. The name is as long as it can be,
/// so `$1x` refers to a group named `1x`.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

pub(crate) struct Match<'a> {
    text: &'a str,
    captures: Captures,
}

impl<'a> Match<'a> {
    /// The text of a group, if it took part in the match. Group 0 is the whole match.
    pub(crate) fn group(&self, number: usize) -> Option<&'a str> {
        self.text.get(self.captures.get_group(number)?.range())
    }
}
