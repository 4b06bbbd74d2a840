//! Checksums of provider packages.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::hash_cache::{Entry, has_settled};
use crate::remote::Download;

/// A folder's `h1:` checksum, and the files as they were when it was taken.
pub(super) struct Examined {
    pub folder: PathBuf,
    pub hash: String,
    files: Vec<(PathBuf, Metadata)>,
}

/// A folder's files, none of which has been read yet.
pub(super) struct Listing {
    pub folder: PathBuf,
    files: Vec<(PathBuf, Metadata)>,
    entry: Option<Entry>,
    remembered: Option<String>,
}

impl Listing {
    pub(super) fn of(folder: &Path, cache: Option<&Path>) -> io::Result<Self> {
        let (folder, files) = (folder.to_owned(), list(folder)?);
        let entry = cache.map(|cache| Entry::new(cache, &files));
        let remembered = entry.as_ref().and_then(Entry::read);
        Ok(Self { folder, files, entry, remembered })
    }

    /// Whether [`Self::hash`] would read none of the files.
    pub(super) fn is_remembered(&self) -> bool {
        self.remembered.is_some()
    }

    /// The `h1:` checksum.
    pub(super) fn hash(&self) -> io::Result<String> {
        let Self { folder, files, entry, remembered } = self;
        if let Some(hash) = remembered {
            return Ok(hash.clone());
        }
        let is_settled = files.iter().all(|(_, file)| has_settled(file.ctime(), file.ctime_nsec()));
        let sums = files.iter().map(|(name, _)| {
            Ok((name.as_os_str().as_bytes(), sha256(File::open(folder.join(name))?)?))
        });
        let hash = summarize(sums)?;
        // A write during the hashing gave the files a new stamp, so this entry would never be found.
        entry.as_ref().filter(|_| is_settled).inspect(|entry| entry.write(&hash));
        Ok(hash)
    }
}

impl Examined {
    pub(super) fn of(folder: &Path, cache: Option<&Path>) -> io::Result<Self> {
        let listing = Listing::of(folder, cache)?;
        Ok(Self { hash: listing.hash()?, folder: listing.folder, files: listing.files })
    }

    /// Carries the checksum over to the same files after they were renamed or linked, not written.
    pub(super) fn moved_to(&self, folder: &Path, cache: Option<&Path>) -> io::Result<Self> {
        let files = list(folder)?;
        let stamp = |(name, file): &(PathBuf, Metadata)| {
            (name.clone(), file.ino(), file.size(), file.mtime(), file.mtime_nsec())
        };
        if !files.iter().map(stamp).eq(self.files.iter().map(stamp)) {
            return Err(io::Error::other("it changed while it was being installed"));
        }
        let is_settled = files.iter().all(|(_, file)| has_settled(file.mtime(), file.mtime_nsec()));
        cache.filter(|_| is_settled).inspect(|cache| Entry::new(cache, &files).write(&self.hash));
        Ok(Self { folder: folder.to_owned(), hash: self.hash.clone(), files })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(name, _)| &**name)
    }
}

/// The `zh:` checksum of an archive.
pub(super) fn of_archive(archive: &Download) -> String {
    format!("zh:{}", archive.sha256)
}

/// The `h1:` checksum of a zip archive's entries, which is usually that of what it `unpacked` to.
pub(super) fn of_entries(archive: &File, unpacked: Option<&Examined>) -> io::Result<String> {
    let mut archive = zip::ZipArchive::new(BufReader::new(archive))?;
    let mut names: Vec<_> = archive.file_names().map(str::to_owned).collect();
    names.sort();
    if let Some(unpacked) = unpacked
        .filter(|it| it.names().map(Path::to_str).eq(names.iter().map(|name| Some(&**name))))
    {
        return Ok(unpacked.hash.clone());
    }
    summarize(names.iter().map(|name| Ok((name.as_bytes(), sha256(archive.by_name(name)?)?))))
}

/// SHA-256 over files' SHA-256 sums and names, which come sorted.
fn summarize<'a>(
    files: impl Iterator<Item = io::Result<(&'a [u8], String)>>,
) -> io::Result<String> {
    let mut summary = Sha256::new();
    for file in files {
        let (name, sum) = file?;
        summary.update([sum.as_bytes(), b"  ", name, b"\n"].concat());
    }
    Ok(format!("h1:{}", BASE64_STANDARD.encode(summary.finalize())))
}

/// In hexadecimal.
pub(super) fn sha256(content: impl Read) -> io::Result<String> {
    let mut digest = Sha256::new();
    io::copy(&mut BufReader::with_capacity(1 << 18, content), &mut digest)?;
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
