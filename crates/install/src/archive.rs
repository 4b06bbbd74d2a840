//! Unpacks archives from strangers: only inside a folder, and only up to a size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use crate::files::create_parent;
use crate::zstd;

const MAX_ENTRIES: usize = 200_000;
/// For the headers of a tar archive, of which long names are held in memory.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_XZ_MEMORY_KIB: u32 = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Zip,
    Tar,
    TarGzip,
    TarBzip2,
    TarXz,
    TarZstd,
}

impl Format {
    /// Tells the formats that a registry may serve by their first bytes.
    pub(crate) fn of(archive: &File) -> Option<Self> {
        let mut start = [0; 4];
        archive.read_exact_at(&mut start, 0).ok()?;
        match start {
            [b'P', b'K', ..] => Some(Self::Zip),
            [0x1f, 0x8b, ..] => Some(Self::TarGzip),
            [b'B', b'Z', ..] => Some(Self::TarBzip2),
            [0xfd, b'7', b'z', b'X'] => Some(Self::TarXz),
            _ => None,
        }
    }
}

/// Unpacks into `folder`, which it creates and which the caller discards after an error.
pub(crate) fn unpack(
    mut archive: &File,
    format: Format,
    folder: &Path,
    max_bytes: u64,
) -> io::Result<()> {
    archive.rewind()?;
    fs::create_dir(folder)?;
    let mut tree = Tree { folder, format, max_bytes, room: max_bytes, entries: 0 };
    let source = BufReader::with_capacity(1 << 16, archive);
    match format {
        Format::Zip => tree.add_zip(source),
        Format::Tar => tree.add_tar(&mut { source }),
        Format::TarGzip => tree.add_tar(&mut flate2::bufread::MultiGzDecoder::new(source)),
        Format::TarBzip2 => tree.add_tar(&mut bzip2::bufread::MultiBzDecoder::new(source)),
        Format::TarXz => {
            tree.add_tar(&mut lzma_rust2::XzReader::new_mem_limit(source, true, MAX_XZ_MEMORY_KIB))
        }
        Format::TarZstd => tree.add_tar(&mut zstd::Frames::new(source)),
    }?;
    // As a module, it would plan the removal of everything that the real one made.
    if tree.entries == 0 { Err(io::Error::other("it is empty")) } else { Ok(()) }
}

struct Tree<'a> {
    folder: &'a Path,
    format: Format,
    max_bytes: u64,
    room: u64,
    entries: usize,
}

impl Tree<'_> {
    /// A link becomes a file that holds its target, as in OpenTofu, whose checksums we must match.
    fn add_zip(&mut self, source: BufReader<&File>) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(source)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let path = self.admit(Path::new(entry.name()))?;
            if entry.is_dir() {
                fs::create_dir_all(path)?;
            } else {
                self.add_file(&path, entry.unix_mode().unwrap_or(0o755), &mut entry)?;
            }
        }
        Ok(())
    }

    fn add_tar(&mut self, source: &mut dyn Read) -> io::Result<()> {
        let mut archive =
            tar::Archive::new(source.take(self.max_bytes.saturating_add(MAX_HEADER_BYTES)));
        // Links are made last, so that nothing is written through one.
        let mut links = Vec::new();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let mode = entry.header().mode().unwrap_or(0o644);
            match entry.header().entry_type() {
                EntryType::XGlobalHeader => {}
                EntryType::Directory => fs::create_dir_all(self.admit(&name)?)?,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let path = self.admit(&name)?;
                    self.add_file(&path, mode, &mut entry)?;
                }
                EntryType::Link => {
                    let (path, original) = (self.admit(&name)?, self.admit(&target)?);
                    if path != original {
                        self.add_file(&path, mode, &mut File::open(original)?)?;
                    }
                }
                EntryType::Symlink => links.push((self.admit(&name)?, name, target)),
                _ => {
                    return Err(io::Error::other(format!(
                        "{name:?} is not a file, a folder or a link"
                    )));
                }
            }
        }
        // The compression's checksum comes after the last entry. So do two empty blocks, of which
        // one has been read: nothing else shows that a plain archive is whole.
        let rest = io::copy(&mut archive.into_inner(), &mut io::sink())?;
        if rest == 0 && self.format == Format::Tar {
            return Err(io::Error::other("it is cut short"));
        }
        links.iter().try_for_each(|(path, name, target)| self.add_link(path, name, target))
    }

    /// Where an entry goes.
    fn admit(&mut self, name: &Path) -> io::Result<PathBuf> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "it holds more than the limit of {MAX_ENTRIES} files"
            )));
        }
        if !name.components().all(descends) {
            return Err(leads_out(name));
        }
        Ok(self.folder.join(name))
    }

    fn add_file(&mut self, path: &Path, mode: u32, content: &mut dyn Read) -> io::Result<()> {
        create_parent(path)?;
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(mode & 0o777 | 0o600)
            .open(path)?;
        let mut file = io::BufWriter::with_capacity(1 << 18, file);
        let size = io::copy(&mut content.take(self.room.saturating_add(1)), &mut file)?;
        file.into_inner()?;
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            let limit = match self.max_bytes {
                bytes if bytes.is_multiple_of(1 << 30) => format!("{} GiB", bytes >> 30),
                bytes if bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
                bytes => format!("{bytes} bytes"),
            };
            io::Error::other(format!("it unpacks to more than the limit of {limit}"))
        })?;
        Ok(())
    }

    /// A link may climb real folders and then descend, so no chain of links can lead out.
    fn add_link(&self, path: &Path, name: &Path, target: &Path) -> io::Result<()> {
        let depth = name.components().filter(|it| matches!(it, Component::Normal(_))).count();
        let parts: Vec<_> = target.components().filter(|it| *it != Component::CurDir).collect();
        let climbs = parts.iter().take_while(|it| **it == Component::ParentDir).count();
        let is_below_link =
            path.ancestors().skip(1).take(depth.saturating_sub(1)).any(Path::is_symlink);
        if climbs >= depth || is_below_link || !parts[climbs..].iter().copied().all(descends) {
            return Err(leads_out(name));
        }
        create_parent(path)?;
        symlink(target, path)
            .map_err(|error| io::Error::other(format!("the link {name:?} cannot be made: {error}")))
    }
}

fn descends(part: Component) -> bool {
    matches!(part, Component::Normal(_) | Component::CurDir)
}

fn leads_out(name: &Path) -> io::Error {
    io::Error::other(format!("{name:?} leads out of the archive's folder"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Entries are `name`, which holds its own name, `name -> target` or, for a hard link, `name = target`.
    fn unpacked(entries: &[&str], max_bytes: u64) -> io::Result<tempfile::TempDir> {
        let mut builder = tar::Builder::new(Vec::new());
        for entry in entries {
            let (kind, name, target, content) =
                match (entry.split_once(" -> "), entry.split_once(" = ")) {
                    (Some((name, target)), _) => (EntryType::Symlink, name, target, ""),
                    (_, Some((name, target))) => (EntryType::Link, name, target, ""),
                    _ => (EntryType::Regular, *entry, "", *entry),
                };
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_bytes())?;
        }
        let (mut file, scratch) = (tempfile::tempfile()?, tempfile::tempdir()?);
        file.write_all(&builder.into_inner()?)?;
        let outcome = unpack(&file, Format::Tar, &scratch.path().join("out"), max_bytes);
        assert_eq!(crate::files::names_in(scratch.path())?, ["out"]);
        outcome.map(|()| scratch)
    }

    #[test]
    fn links_within_the_folder_work() {
        let scratch = unpacked(&["./a/b", "c/d -> ../a/b", "e = a/b"], 10).unwrap();
        for name in ["out/c/d", "out/e"] {
            assert_eq!(fs::read_to_string(scratch.path().join(name)).unwrap(), "./a/b");
        }
    }

    #[test]
    fn nothing_leads_out() {
        let cases: [&[&str]; 8] = [
            &["../a"],
            &["a/../../b"],
            &["a -> .."],
            &["a -> /"],
            &["a -> ..", "a/b"],
            &["a -> .", "a/b -> .."],
            &["a -> .", "b -> a/.."],
            &["a = ../b"],
        ];
        for entries in cases {
            assert!(
                unpacked(entries, 100).unwrap_err().to_string().contains("leads out"),
                "{entries:?}"
            );
        }
    }

    #[test]
    fn the_limit_covers_all_files_together() {
        assert!(unpacked(&["aaaa", "bbbb"], 8).is_ok());
        let error = unpacked(&["aaaa", "bbbb", "c = aaaa"], 11).unwrap_err();
        assert_eq!(error.to_string(), "it unpacks to more than the limit of 11 bytes");
    }
}
