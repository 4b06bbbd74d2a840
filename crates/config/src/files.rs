//! Where configuration is read from.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use purlin_model::ModulePath;
use purlin_syntax::{Body, Diagnostics, MAX_SOURCE_BYTES, SourceFile, Sources, parse_file};

use crate::ParseCache;

/// A tree of files. Paths are absolute or start at the root module's folder, which is `.`.
pub trait Files: Send + Sync {
    /// Holds every file that has been read.
    fn sources(&self) -> &Sources;

    /// The names in a folder that are not themselves folders, in any order.
    fn list(&self, dir: &str) -> io::Result<Vec<String>>;

    fn read(&self, path: &str) -> io::Result<Arc<SourceFile>>;

    /// The tree of a configuration file that [`Self::read`] gave.
    fn parse(&self, source: &SourceFile) -> (Body, Diagnostics) {
        crate::folder::parse(source)
    }

    /// The `path.module` of a module whose local source leads to `dir`.
    fn module_dir(&self, module: &ModulePath, dir: &str) -> io::Result<String>;
}

pub struct DiskFiles {
    root: PathBuf,
    sources: Sources,
    cache: Option<ParseCache>,
}

impl DiskFiles {
    pub fn new(root: impl Into<PathBuf>, sources: Sources) -> Self {
        Self { root: root.into(), sources, cache: None }
    }

    /// Files whose sources are the cache's.
    pub fn cached(root: impl Into<PathBuf>, cache: ParseCache) -> Self {
        Self { root: root.into(), sources: cache.sources().clone(), cache: Some(cache) }
    }

    /// Replaces each symbolic link by its target. The path stays relative unless a link is absolute.
    fn follow_links(&self, path: &str, links_left: &mut u8) -> io::Result<String> {
        let mut resolved = if path.starts_with('/') { "/" } else { "." }.to_owned();
        for name in path.split('/') {
            let next = join(&resolved, name);
            let on_disk = self.root.join(&next);
            resolved = if fs::symlink_metadata(&on_disk)?.is_symlink() {
                *links_left = links_left
                    .checked_sub(1)
                    .ok_or_else(|| io::Error::other("too many symbolic links"))?;
                let target = fs::read_link(&on_disk)?.to_string_lossy().into_owned();
                let target =
                    if target.starts_with('/') { target } else { format!("{resolved}/{target}") };
                self.follow_links(&target, links_left)?
            } else {
                next
            };
        }
        Ok(resolved)
    }
}

impl Files for DiskFiles {
    fn sources(&self) -> &Sources {
        &self.sources
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.root.join(dir))? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    }

    fn read(&self, path: &str) -> io::Result<Arc<SourceFile>> {
        let file = File::open(self.root.join(path))?;
        let limit = MAX_SOURCE_BYTES as u64;
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize + 1);
        if file.take(limit + 1).read_to_end(&mut bytes)? > MAX_SOURCE_BYTES {
            return Err(io::Error::other(format!(
                "it is larger than the limit of {} MiB",
                limit >> 20
            )));
        }
        // Decoding it would make a configuration that the other programs cannot read.
        if let [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 1..=0xff, 0, 1..=0xff, ..]
        | [1..=0xff, 0, 1..=0xff, 0, ..] = *bytes
        {
            return Err(io::Error::other("it is UTF-16. Save it as UTF-8"));
        }
        let text = String::from_utf8_lossy(&bytes);
        let source = match &self.cache {
            Some(cache) => cache.add(path, &text),
            None => self.sources.add(path, text),
        };
        match str::from_utf8(&bytes) {
            Err(error) if !tolerates_bad_bytes(&source) => {
                let line = source.position(error.valid_up_to() as u32).line;
                Err(io::Error::other(format!("it is not UTF-8, starting at {path}:{line}")))
            }
            _ => Ok(source),
        }
    }

    fn parse(&self, source: &SourceFile) -> (Body, Diagnostics) {
        self.cache.as_ref().map_or_else(|| crate::folder::parse(source), |it| it.parse(source))
    }

    fn module_dir(&self, _: &ModulePath, dir: &str) -> io::Result<String> {
        self.follow_links(dir, &mut 255)
    }
}

/// OpenTofu accepts bytes that are not UTF-8 in JSON and in comments, which leave no trace in a tree.
fn tolerates_bad_bytes(source: &SourceFile) -> bool {
    source.name.ends_with(".json")
        || !format!("{:?}", parse_file(source).0).contains(char::REPLACEMENT_CHARACTER)
}

/// Appends `path` to `dir`, and removes each `.` and `..` that the text alone allows.
pub(crate) fn join(dir: &str, path: &str) -> String {
    let is_absolute = dir.starts_with('/');
    let mut names = Vec::new();
    for name in dir.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => _ = names.pop(),
            ".." if is_absolute => {}
            _ => names.push(name),
        }
    }
    match (is_absolute, names.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".to_owned(),
        (false, joined) => joined,
    }
}
