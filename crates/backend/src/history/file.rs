//! A history in `.purlin/`: one file of lines, and one for the head.

use std::cell::OnceCell;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use purlin_history::{Head, Link};

use super::{Log, LogResult};
use crate::durable::Durable;
use crate::journal::JournalFolder;
use crate::local::{or_absent, sync_parent};
use crate::store::JOURNAL_DIR;

const SECTOR: usize = 512;
const FIRST_WINDOW: u64 = 16 << 10;

pub(super) struct FileLog {
    folder: JournalFolder,
    /// Locked, and open for appending, from the first call that leads to that.
    lines: OnceCell<File>,
}

impl FileLog {
    pub(super) fn new(folder: JournalFolder) -> Self {
        Self { folder, lines: OnceCell::new() }
    }

    fn lines_path(&self) -> PathBuf {
        self.folder.path("history.jsonl")
    }

    fn head_path(&self) -> PathBuf {
        self.folder.path("history.head")
    }

    fn lines(&self) -> io::Result<&File> {
        if let Some(file) = self.lines.get() {
            return Ok(file);
        }
        self.folder.prepare()?;
        let file =
            OpenOptions::new().read(true).append(true).create(true).open(self.lines_path())?;
        let _ = file.lock();
        Ok(self.lines.get_or_init(|| file))
    }

    /// Reads from the end, until it meets entry `number` or an earlier one.
    fn tail(&self, number: u64) -> io::Result<Vec<Link>> {
        let file = self.lines()?;
        let (len, mut window) = (file.metadata()?.len(), FIRST_WINDOW);
        loop {
            let start = len.saturating_sub(window);
            let mut bytes = vec![0; (len - start) as usize];
            file.read_exact_at(&mut bytes, start)?;
            let lines: Vec<_> = split(&bytes).skip((start > 0).into()).collect();
            let (mut later, mut last) = (Vec::new(), None);
            for link in lines.iter().rev().filter_map(|line| Link::parse(line)) {
                if link.number <= number {
                    last = Some(link.number);
                    break;
                }
                later.push(link);
            }
            if last.is_none() && start > 0 {
                window *= 8;
                continue;
            }
            if let Some(end) = lines.last().filter(|line| !line.ends_with(b"\n")) {
                // A crash tore it if the head knows of nothing so late. Its entry is added again.
                match Link::parse(end).is_none() && last.unwrap_or(0) == number {
                    true => file.set_len(len - end.len() as u64)?,
                    false => (&mut &*file).write_all(b"\n")?,
                }
            }
            later.reverse();
            return Ok(later);
        }
    }
}

impl Log for FileLog {
    fn name(&self) -> String {
        let path = self.lines_path();
        Path::new(JOURNAL_DIR).join(path.file_name().unwrap_or_default()).display().to_string()
    }

    fn lock(&self) -> LogResult<()> {
        self.lines().map(drop).map_err(cause)
    }

    fn read_head(&self) -> LogResult<Option<Vec<u8>>> {
        or_absent(fs::read(self.head_path()).map(Some)).map_err(cause)
    }

    fn write_head(&self, head: &Head) -> LogResult<()> {
        self.lock()?;
        let (path, mut bytes) = (self.head_path(), head.to_bytes());
        if !head.keys.is_empty() {
            return replace(&path, &bytes).and_then(|()| sync_parent(&path)).map_err(cause);
        }
        // This needs no sync: a sector is written whole, and a head may fall behind.
        bytes.pop();
        bytes.resize(bytes.len().max(SECTOR - 1), b' ');
        bytes.push(b'\n');
        let fits = |file: &File| {
            bytes.len() == SECTOR && file.metadata().is_ok_and(|it| it.len() == SECTOR as u64)
        };
        match OpenOptions::new().write(true).open(&path).ok().filter(fits) {
            Some(file) => file.write_all_at(&bytes, 0).map_err(cause),
            None => replace(&path, &bytes).map_err(cause),
        }
    }

    fn read_all(&self, _: u64) -> LogResult<Vec<Vec<u8>>> {
        let bytes = or_absent(fs::read(self.lines_path())).map_err(cause)?;
        Ok(split(&bytes).filter(|line| !line.trim_ascii().is_empty()).map(Vec::from).collect())
    }

    fn read_after(&self, number: u64) -> LogResult<Vec<Link>> {
        self.tail(number).map_err(cause)
    }

    fn add(&self, _: u64, line: &[u8]) -> LogResult<()> {
        let mut file = self.lines().map_err(cause)?;
        let len = file.metadata().map_err(cause)?.len();
        let written = file.write_all(line).and_then(|()| file.persist_data());
        written.inspect_err(|_| drop(file.set_len(len))).map_err(cause)
    }
}

impl Drop for FileLog {
    /// Closing is not enough while a child process between fork and exec shares the descriptor.
    fn drop(&mut self) {
        let _ = self.lines.get().map(File::unlock);
    }
}

/// Replaces a file, so that a crash leaves all of the old one or all of the new.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        file.persist_data()?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn split(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

fn cause(error: io::Error) -> String {
    error.to_string()
}
