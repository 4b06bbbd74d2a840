//! The stored form of a schema: an index, then each entry as the provider encoded it.
//!
//! Layout: magic, the index's length and checksum, the index, the entries. Opening reads only the
//! index; an entry is read and checked when it is asked for.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use purlin_model::ResourceMode;
use purlin_value::Str;

use crate::proto::{Protocol, ServerCapabilities};

/// Ends with the version of this format.
pub(super) const MAGIC: &[u8; 16] = b"purlin-schema-1\n";
const HEADER_LEN: usize = MAGIC.len() + 16;

/// The kinds of entry. The letter starts an entry's key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum Section {
    Config = b'c',
    Data = b'd',
    Ephemeral = b'e',
    Function = b'f',
    Identity = b'i',
    Meta = b'm',
    Managed = b'r',
}

impl From<ResourceMode> for Section {
    fn from(mode: ResourceMode) -> Self {
        match mode {
            ResourceMode::Managed => Self::Managed,
            ResourceMode::Data => Self::Data,
            ResourceMode::Ephemeral => Self::Ephemeral,
        }
    }
}

/// Held by column and sorted by key, so that thousands of entries decode with four allocations.
#[derive(Message)]
#[prost(skip_debug)]
struct Index {
    #[prost(uint64, tag = 1)]
    protocol: u64,
    #[prost(message, required, tag = 2)]
    capabilities: ServerCapabilities,
    #[prost(bytes, tag = 3)]
    keys: Vec<u8>,
    #[prost(fixed64, repeated, tag = 4)]
    key_ends: Vec<u64>,
    #[prost(fixed64, repeated, tag = 5)]
    entry_ends: Vec<u64>,
    #[prost(fixed64, repeated, tag = 6)]
    checksums: Vec<u64>,
}

pub(crate) struct Archive {
    storage: Storage,
    index: Index,
    protocol: Protocol,
    entries_start: u64,
}

enum Storage {
    Memory(Bytes),
    File(File),
}

impl Archive {
    pub(super) fn build(
        protocol: Protocol,
        capabilities: ServerCapabilities,
        entries: &BTreeMap<(Section, String), Bytes>,
    ) -> Self {
        let mut index = Index { protocol: protocol as u64, capabilities, ..Index::default() };
        for ((section, name), entry) in entries {
            index.keys.push(*section as u8);
            index.keys.extend(name.as_bytes());
            index.key_ends.push(index.keys.len() as u64);
            index.entry_ends.push(index.entry_ends.last().unwrap_or(&0) + entry.len() as u64);
            index.checksums.push(checksum(entry));
        }
        let encoded_index = index.encode_to_vec();
        let mut bytes = MAGIC.to_vec();
        bytes.put_u64_le(encoded_index.len() as u64);
        bytes.put_u64_le(checksum(&encoded_index));
        bytes.extend(encoded_index);
        let entries_start = bytes.len() as u64;
        entries.values().for_each(|entry| bytes.extend_from_slice(entry));
        Self { storage: Storage::Memory(bytes.into()), index, protocol, entries_start }
    }

    /// `None` if the file is damaged or in another format.
    pub(super) fn open(file: File) -> Option<Self> {
        let file_len = file.metadata().ok()?.len();
        let storage = Storage::File(file);
        let header = storage.read(0..HEADER_LEN as u64)?;
        let mut numbers = header.strip_prefix(MAGIC)?;
        let entries_start = numbers
            .get_u64_le()
            .checked_add(HEADER_LEN as u64)
            .filter(|&start| start <= file_len)?;
        let encoded = storage.read(HEADER_LEN as u64..entries_start)?;
        if checksum(&encoded) != numbers.get_u64_le() {
            return None;
        }
        let index = Index::decode(encoded)
            .ok()
            .filter(|index| index.describes(file_len - entries_start))?;
        Some(Self {
            protocol: Protocol::from_version(index.protocol)?,
            storage,
            index,
            entries_start,
        })
    }

    /// What to write to a file, for an archive that was just built.
    pub(super) fn bytes(&self) -> Option<&Bytes> {
        match &self.storage {
            Storage::Memory(bytes) => Some(bytes),
            Storage::File(_) => None,
        }
    }

    pub(super) fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(super) fn capabilities(&self) -> &ServerCapabilities {
        &self.index.capabilities
    }

    pub(super) fn len(&self) -> usize {
        self.index.key_ends.len()
    }

    /// The position of an entry.
    pub(super) fn find(&self, section: Section, name: &str) -> Option<usize> {
        let wanted = Some((&(section as u8), name.as_bytes()));
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.key(middle).split_first().cmp(&wanted) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// In order.
    pub(super) fn names(&self, section: Section) -> Vec<Str> {
        let names = (0..self.len())
            .filter_map(|position| self.key(position).strip_prefix(&[section as u8]));
        names.map(|name| String::from_utf8_lossy(name).into()).collect()
    }

    /// `None` if the entry is damaged.
    pub(super) fn read(&self, position: usize) -> Option<Bytes> {
        let Range { start, end } = span(&self.index.entry_ends, position);
        let entry = self.storage.read(self.entries_start + start..self.entries_start + end)?;
        (checksum(&entry) == self.index.checksums[position]).then_some(entry)
    }

    fn key(&self, position: usize) -> &[u8] {
        let Range { start, end } = span(&self.index.key_ends, position);
        &self.index.keys[start as usize..end as usize]
    }
}

impl Index {
    /// Whether every position leads to a key and an entry that exist.
    fn describes(&self, entries_len: u64) -> bool {
        let covers = |ends: &[u64], len| {
            ends.len() == self.checksums.len()
                && ends.is_sorted()
                && ends.last().copied().unwrap_or(0) == len
        };
        covers(&self.key_ends, self.keys.len() as u64) && covers(&self.entry_ends, entries_len)
    }
}

impl Storage {
    fn read(&self, Range { start, end }: Range<u64>) -> Option<Bytes> {
        match self {
            Self::Memory(bytes) => Some(bytes.slice(start as usize..end as usize)),
            Self::File(file) => {
                let mut bytes = vec![0; usize::try_from(end - start).ok()?];
                file.read_exact_at(&mut bytes, start).ok()?;
                Some(bytes.into())
            }
        }
    }
}

fn span(ends: &[u64], position: usize) -> Range<u64> {
    position.checked_sub(1).map_or(0, |before| ends[before])..ends[position]
}

fn checksum(bytes: &[u8]) -> u64 {
    blake3::hash(bytes).as_bytes().as_slice().get_u64_le()
}
