//! Source files, and places in them.

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

/// A file's index in its [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The smallest span that covers both.
    pub fn to(self, other: Span) -> Span {
        Span { file: self.file, start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A named text.
pub struct SourceFile {
    pub id: FileId,
    /// The path as users see it: relative to the root module.
    pub name: String,
    pub text: Arc<str>,
    line_starts: OnceLock<Vec<u32>>,
}

impl SourceFile {
    pub fn position(&self, offset: u32) -> Position {
        let starts = self.line_starts.get_or_init(|| {
            let breaks = self.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
            std::iter::once(0).chain(breaks).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        let end = self.text.floor_char_boundary(offset as usize);
        let before = &self.text[(starts[line - 1] as usize).min(end)..end];
        Position { line, column: before.chars().count() + 1 }
    }
}

/// Every file that a run has read, so that diagnostics can quote them. Clones share one list.
#[derive(Clone, Default)]
pub struct Sources(Arc<RwLock<Vec<Arc<SourceFile>>>>);

impl Sources {
    pub fn add(&self, name: impl Into<String>, text: impl Into<Arc<str>>) -> Arc<SourceFile> {
        let mut files = self.0.write();
        let file = Arc::new(SourceFile {
            id: FileId(files.len() as u32),
            name: name.into(),
            text: text.into(),
            line_starts: OnceLock::new(),
        });
        files.push(file.clone());
        file
    }

    pub fn get(&self, id: FileId) -> Option<Arc<SourceFile>> {
        self.0.read().get(id.0 as usize).cloned()
    }

    /// All files, in the order of their ids.
    pub fn files(&self) -> Vec<Arc<SourceFile>> {
        self.0.read().clone()
    }

    /// Where a span starts, as `main.tf:12`.
    pub fn place(&self, span: Span) -> String {
        match self.get(span.file) {
            Some(file) => format!("{}:{}", file.name, file.position(span.start).line),
            None => "an unknown file".to_owned(),
        }
    }
}
