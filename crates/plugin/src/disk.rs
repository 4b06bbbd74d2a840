//! Private cache folders that many processes share. Every failure here costs only speed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

/// How exactly the time of last use is kept; most reads then write nothing.
const USE_RESOLUTION: Duration = Duration::from_secs(3600);
/// What a file costs at the least, which bounds the number of tiny ones.
const BLOCK: u64 = 4096;

/// Writes a file atomically, then evicts the least recently used others until the folder fits `budget` bytes.
pub(crate) fn store(path: &Path, content: &[u8], budget: u64) {
    let stored = draft(path, content).and_then(|draft| Ok(draft.persist(path)?));
    if let Err(error) = stored.and_then(|_| evict(path, budget)) {
        tracing::debug!("cannot cache {}: {error}", path.display());
    }
}

/// A file beside `path` that only its owner can read, ready to be moved there.
pub(crate) fn draft(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft)
}

/// Opens a file and records that it was used.
pub(crate) fn open(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > USE_RESOLUTION) {
        let _ = file.set_modified(SystemTime::now());
    }
    Some(file)
}

fn evict(newest: &Path, budget: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (path, metadata) =
            entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(BLOCK), path))
    };
    let mut files: Vec<_> = fs::read_dir(newest.with_file_name(""))?.filter_map(describe).collect();
    let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
    files.sort();
    for (_, size, path) in files.iter().filter(|(_, _, path)| path != newest) {
        if total <= budget {
            break;
        }
        let _ = fs::remove_file(path);
        total -= size;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_file_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for (name, days) in [("a", 3), ("b", 2), ("c", 1)] {
            store(&path(name), b"", 3 * BLOCK);
            let then = SystemTime::now() - Duration::from_secs(days * 86_400);
            File::open(path(name)).unwrap().set_modified(then).unwrap();
        }
        open(&path("a")).unwrap();
        store(&path("d"), b"", 3 * BLOCK);
        assert_eq!(["a", "b", "c", "d"].map(|name| path(name).exists()), [true, false, true, true]);
    }
}
