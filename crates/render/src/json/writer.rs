//! Streams JSON, with the escapes that OpenTofu uses.

use std::fmt::{Display, Write as _};
use std::io::Write;

use purlin_syntax::Diagnostic;
use purlin_value::json::write_string;

const CHUNK: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spacing {
    Compact,
    Indented,
}

pub(super) fn document(
    out: &mut dyn Write,
    spacing: Spacing,
    write: impl FnOnce(&mut Json),
) -> Result<(), Diagnostic> {
    let (buffer, scratch) = Default::default();
    let mut json = Json { out, buffer, scratch, spacing, depth: 0, last: Last::Key, failure: None };
    write(&mut json);
    json.buffer.push('\n');
    json.flush();
    json.failure.map_or(Ok(()), Err)
}

/// A document being written. After its first failure, nothing more goes out.
pub(super) struct Json<'a> {
    out: &'a mut dyn Write,
    buffer: String,
    scratch: String,
    spacing: Spacing,
    depth: usize,
    last: Last,
    failure: Option<Diagnostic>,
}

/// What was written last, which decides what must come before the next value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Opening,
    Key,
    Value,
}

impl Json<'_> {
    pub(super) fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.bracketed('{', members, '}');
    }

    pub(super) fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.bracketed('[', |json| items.into_iter().for_each(|item| write(json, item)), ']');
    }

    /// An object with a member for each pair.
    pub(super) fn entries<K: AsRef<str>, T>(
        &mut self,
        pairs: impl IntoIterator<Item = (K, T)>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.object(|json| {
            pairs.into_iter().for_each(|(key, item)| write(json.key(key.as_ref()), item))
        });
    }

    pub(super) fn key(&mut self, key: &str) -> &mut Self {
        self.string(key);
        self.buffer.push_str(if self.spacing == Spacing::Indented { ": " } else { ":" });
        self.last = Last::Key;
        self
    }

    pub(super) fn string(&mut self, text: &str) {
        self.separate();
        write_string(text, &mut self.buffer);
    }

    /// A string of what `value` displays.
    pub(super) fn shown(&mut self, value: impl Display) {
        self.separate();
        self.scratch.clear();
        _ = write!(self.scratch, "{value}");
        write_string(&self.scratch, &mut self.buffer);
    }

    /// A number, or a word such as `true`.
    pub(super) fn literal(&mut self, value: impl Display) {
        self.separate();
        _ = write!(self.buffer, "{value}");
    }

    pub(super) fn fail(&mut self, problem: Diagnostic) {
        self.failure.get_or_insert(problem);
    }

    pub(super) fn is_indented(&self) -> bool {
        self.spacing == Spacing::Indented
    }

    fn bracketed(&mut self, open: char, contents: impl FnOnce(&mut Self), close: char) {
        self.separate();
        self.buffer.push(open);
        (self.last, self.depth) = (Last::Opening, self.depth + 1);
        contents(self);
        self.depth -= 1;
        if std::mem::replace(&mut self.last, Last::Value) == Last::Value {
            self.new_line();
        }
        self.buffer.push(close);
        if self.buffer.len() > CHUNK {
            self.flush();
        }
    }

    fn separate(&mut self) {
        match std::mem::replace(&mut self.last, Last::Value) {
            Last::Key => return,
            Last::Value => self.buffer.push(','),
            Last::Opening => {}
        }
        self.new_line();
    }

    fn new_line(&mut self) {
        if self.is_indented() {
            _ = write!(self.buffer, "\n{:1$}", "", 2 * self.depth);
        }
    }

    fn flush(&mut self) {
        if self.failure.is_none()
            && let Err(error) = self.out.write_all(self.buffer.as_bytes())
        {
            self.fail(Diagnostic::error("Cannot write the output").detail(format!("{error}.")));
        }
        self.buffer.clear();
    }
}

/// Members that are left out when they are empty or false.
impl Json<'_> {
    pub(super) fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.key(key).literal(true);
        }
    }

    pub(super) fn text<'t>(&mut self, key: &str, text: impl Into<Option<&'t str>>) {
        if let Some(text) = text.into().filter(|text| !text.is_empty()) {
            self.key(key).string(text);
        }
    }

    pub(super) fn list<T>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(&mut Self, T),
    ) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.key(key).array(items, write);
        }
    }

    pub(super) fn map<K: AsRef<str>, T>(
        &mut self,
        key: &str,
        pairs: impl IntoIterator<Item = (K, T)>,
        write: impl FnMut(&mut Self, T),
    ) {
        let mut pairs = pairs.into_iter().peekable();
        if pairs.peek().is_some() {
            self.key(key).entries(pairs, write);
        }
    }
}
