//! Changes to files that an interruption never leaves half made.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// How the names of temporary folders start.
pub(crate) const SCRATCH_PREFIX: &str = ".tmp";

/// Replaces a file's content in one step.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(create_parent(path)?)?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}

/// A place beside `target` in which to build what will replace it. Dropping it discards the work.
pub(crate) struct Staging {
    folder: TempDir,
    target: PathBuf,
}

impl Staging {
    pub(crate) fn beside(target: &Path) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in(SCRATCH_PREFIX, create_parent(target)?)?;
        Ok(Self { folder, target: target.to_owned() })
    }

    /// For the holder of a lock on `target`. It clears what a run that was killed left behind.
    pub(crate) fn exclusively_beside(target: &Path) -> io::Result<Self> {
        let path = target.with_added_extension("partial");
        unless_missing(fs::remove_dir_all(&path))?;
        let name = path.file_name().unwrap_or_default();
        let folder = tempfile::Builder::new()
            .prefix(name)
            .rand_bytes(0)
            .tempdir_in(create_parent(target)?)?;
        Ok(Self { folder, target: target.to_owned() })
    }

    /// Commits to another place on the same file system.
    pub(crate) fn commit_as(self, target: &Path) -> io::Result<()> {
        Self { target: target.to_owned(), ..self }.commit()
    }

    /// Where to build. Nothing exists there at first.
    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join("new")
    }

    /// What was at the target is removed; if it was a link, only the link is.
    pub(crate) fn commit(self) -> io::Result<()> {
        unless_missing(fs::rename(&self.target, self.folder.path().join("old")))?;
        fs::rename(self.path(), &self.target)
    }
}

/// Makes `target` a link to the folder `original`.
pub(crate) fn link(original: &Path, target: &Path) -> io::Result<()> {
    // Replacing a folder by a link to itself would delete it.
    if target.canonicalize().is_ok_and(|real| original.canonicalize().is_ok_and(|it| it == real)) {
        return Ok(());
    }
    let staging = Staging::beside(target)?;
    symlink(original, staging.path())?;
    staging.commit()
}

/// Copies a folder with its links and permissions, but without git's data or that of a working folder.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if [".git", ".terraform", ".purlin"].iter().any(|name| entry.file_name() == *name) {
            continue;
        } else if kind.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// Turns "no such file" into `None`.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names in a folder that are text, in order. A missing folder has none.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        names.extend(entry?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}

pub(crate) fn create_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(parent)?;
    Ok(parent)
}

/// A file's text with one kind of line break. A lone CR would let a comment swallow all that follows.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}
