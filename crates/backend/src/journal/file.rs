//! A journal on disk: a signature, a version, and then one frame for each commit.
//!
//! A frame is its length, that length inverted, a checksum and the records. Each is durable before
//! the next is written, so a crash can tear only the last.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use purlin_syntax::Diagnostic;

use super::Record;
use crate::custodian::clause;
use crate::durable::Durable;
use crate::{Cipher, Custodian, wire};

const SIGNATURE: &[u8] = b"purlin journal\n";
const PLAIN_VERSION: u32 = 1;
/// The same frames, each holding what a [`Cipher`] made of its records.
const SEALED_VERSION: u32 = 2;
const DAMAGED: &str = "it is damaged";
const CHECKSUM_LEN: usize = 16;

/// An open journal. It stays locked, which tells others that its run is alive.
pub(crate) struct JournalFile {
    path: PathBuf,
    file: File,
    len: u64,
    is_sealed: bool,
    /// After a failed write or sync, nothing says what the file holds.
    broken: bool,
    /// Has a copy of every commit that succeeded.
    custodian: Option<Arc<dyn Custodian>>,
}

pub(crate) enum Reopened {
    Abandoned(JournalFile, Vec<Record>),
    /// A run that does not lock the state is still writing it.
    InUse,
    /// It is encrypted, and the cipher cannot open it.
    Sealed(Diagnostic),
}

impl JournalFile {
    pub(super) fn create(path: PathBuf, custodian: Option<Arc<dyn Custodian>>) -> io::Result<Self> {
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        // Without locks a live journal looks abandoned, which only runs that share no lock can see.
        let _ = file.try_lock();
        Ok(Self { path, file, len: 0, is_sealed: false, broken: false, custodian })
    }

    pub(super) fn reopen(
        path: &Path,
        cipher: &dyn Cipher,
        custodian: Option<Arc<dyn Custodian>>,
    ) -> io::Result<Reopened> {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Ok(Reopened::InUse);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let Frames { payloads, is_sealed, len } = parse(&bytes).map_err(io::Error::other)?;
        let mut records = Vec::new();
        for payload in payloads {
            let opened = match is_sealed.then(|| cipher.open_records(payload)).transpose() {
                Ok(opened) => opened,
                Err(error) => return Ok(Reopened::Sealed(error)),
            };
            let decoded = wire::decode::<Vec<Record>>(opened.as_deref().unwrap_or(payload));
            records.extend(decoded.ok_or_else(|| io::Error::other(DAMAGED))?);
        }
        let (path, len) = (path.to_owned(), len as u64);
        let journal = Self { path, file, len, is_sealed, broken: false, custodian };
        Ok(Reopened::Abandoned(journal, records))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.broken
    }

    /// Returns once the records are durable, all of them or none.
    pub(crate) fn commit(&mut self, records: &Vec<Record>, cipher: &dyn Cipher) -> io::Result<()> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(io::Error::other("an earlier write to it failed"));
        }
        let payload = self.seal(wire::encode(records), cipher)?;
        let mut bytes = if self.len == 0 { start(self.is_sealed) } else { Vec::new() };
        push_frame(&payload, &mut bytes)?;
        self.file.write_all_at(&bytes, self.len)?;
        self.len += bytes.len() as u64;
        match &self.custodian {
            Some(custodian) => (custodian.append_journal(&self.name(), bytes.into()))
                .map_err(|sentence| io::Error::other(clause(sentence)))?,
            None => self.file.persist_data()?,
        }
        self.broken = false;
        Ok(())
    }

    /// The first commit decides whether the journal is sealed.
    fn seal(&mut self, records: Vec<u8>, cipher: &dyn Cipher) -> io::Result<Vec<u8>> {
        if self.len > 0 && !self.is_sealed {
            return Ok(records);
        }
        match cipher
            .seal_records(&records)
            .map_err(|error| io::Error::other(error.summary.clone()))?
        {
            Some(sealed) => {
                self.is_sealed = true;
                Ok(sealed)
            }
            None if self.is_sealed => Err(io::Error::other("it is encrypted, and this run is not")),
            None => Ok(records),
        }
    }

    /// A journal that outlives this matches the stored state, so the next run removes it.
    pub(crate) fn remove(self) {
        let _ = self.custodian.as_ref().map(|custodian| custodian.remove_journal(&self.name()));
        let _ = fs::remove_file(&self.path);
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Drop for JournalFile {
    /// Closing is not enough while a child process between fork and exec shares the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn start(is_sealed: bool) -> Vec<u8> {
    let version = if is_sealed { SEALED_VERSION } else { PLAIN_VERSION };
    [SIGNATURE, &version.to_le_bytes()].concat()
}

fn push_frame(payload: &[u8], bytes: &mut Vec<u8>) -> io::Result<()> {
    let len = u32::try_from(payload.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
    for part in [&len.to_le_bytes()[..], &(!len).to_le_bytes(), &checksum(payload), payload] {
        bytes.extend_from_slice(part);
    }
    Ok(())
}

fn checksum(payload: &[u8]) -> [u8; CHECKSUM_LEN] {
    let mut checksum = [0; CHECKSUM_LEN];
    checksum.copy_from_slice(&blake3::hash(payload).as_bytes()[..CHECKSUM_LEN]);
    checksum
}

/// The whole frames of a journal.
struct Frames<'a> {
    payloads: Vec<&'a [u8]>,
    is_sealed: bool,
    /// Where the last one ends.
    len: usize,
}

fn parse(bytes: &[u8]) -> Result<Frames<'_>, String> {
    let (mut payloads, mut is_sealed) = (Vec::new(), false);
    let mut rest = bytes;
    if let Some((version, frames)) =
        bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk)
    {
        let version = u32::from_le_bytes(*version);
        is_sealed = version == SEALED_VERSION;
        if version != PLAIN_VERSION && !is_sealed {
            return Err(format!(
                "it has format version {version}, and this Purlin reads up to {SEALED_VERSION}"
            ));
        }
        rest = frames;
        while let Some((payload, after)) = split_frame(rest) {
            payloads.push(payload);
            rest = after;
        }
    }
    // A whole frame after a broken one shows that no crash broke it.
    if (0..rest.len()).any(|start| split_frame(&rest[start..]).is_some()) {
        return Err(DAMAGED.into());
    }
    Ok(Frames { payloads, is_sealed, len: bytes.len() - rest.len() })
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (inverted, rest) = rest.split_first_chunk()?;
    let len = Some(u32::from_le_bytes(*len)).filter(|len| !len == u32::from_le_bytes(*inverted))?;
    let (expected, rest) = rest.split_first_chunk()?;
    rest.split_at_checked(len as usize).filter(|(payload, _)| checksum(payload) == *expected)
}

/// Reads the whole commits of a plain journal and writes them again, for the fuzzer.
#[doc(hidden)]
pub fn rewrite_journal(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut rewritten = start(false);
    for payload in parse(bytes)?.payloads {
        let records = wire::decode::<Vec<Record>>(payload).ok_or(DAMAGED)?;
        push_frame(&wire::encode(&records), &mut rewritten).map_err(|cause| cause.to_string())?;
    }
    Ok(rewritten)
}
