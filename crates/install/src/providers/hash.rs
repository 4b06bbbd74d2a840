//! Checksums of provider packages.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::hash_cache::Entry;

/// The `h1:` checksum of a folder: SHA-256 over its sorted files' SHA-256 sums and names.
pub(super) fn of_folder(folder: &Path, cache: Option<&Path>) -> io::Result<String> {
    let folder = folder.canonicalize()?;
    let files = list(&folder)?;
    let entry = cache.and_then(|cache| Entry::new(cache, &folder, &files));
    if let Some(hash) = entry.as_ref().and_then(Entry::read) {
        return Ok(hash);
    }
    let mut summary = Sha256::new();
    for (name, _) in &files {
        summary.update(of_file(&folder.join(name))?);
        summary.update([b"  ", name.as_os_str().as_bytes(), b"\n"].concat());
    }
    let hash = format!("h1:{}", BASE64_STANDARD.encode(summary.finalize()));
    // A write during the hashing gave the files a new stamp, so this entry would never be found.
    entry.inspect(|entry| entry.write(&hash));
    Ok(hash)
}

/// The `zh:` checksum of an archive.
pub(super) fn of_archive(archive: &Path) -> io::Result<String> {
    Ok(format!("zh:{}", of_file(archive)?))
}

fn of_file(path: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    io::copy(&mut BufReader::with_capacity(1 << 18, File::open(path)?), &mut digest)?;
    Ok(hex::encode(digest.finalize()))
}

/// Every file's path inside `folder`, in byte order. A link stands for the file that it leads to.
fn list(folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(inner) = pending.pop() {
        for entry in fs::read_dir(folder.join(&inner))? {
            let entry = entry?;
            let name = inner.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                pending.push(name);
                continue;
            }
            let metadata = fs::metadata(entry.path())?;
            // A line break in a name would let one file pose as two.
            if !metadata.is_file() || name.as_os_str().as_bytes().contains(&b'\n') {
                return Err(io::Error::other(format!("{name:?} is not an ordinary file")));
            }
            files.push((name, metadata));
        }
    }
    files.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}
