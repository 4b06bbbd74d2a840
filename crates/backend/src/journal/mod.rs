//! The record of a run's progress, from which the next run recovers after a crash.
//!
//! A journal is a list of entries and checkpoints. A checkpoint names a version of the state that
//! holds every entry before it, and is durable *before* that version replaces the stored one. So
//! wherever a run stops, the stored state matches some checkpoint, and the entries after that one
//! are what it lacks. If it matches none, something else has written it since.

mod file;
mod folder;

use std::collections::BTreeMap;

pub use file::rewrite_journal;
pub(crate) use file::{JournalFile, Reopened};
pub(crate) use folder::JournalFolder;
use purlin_model::{JournalEntry, ObjectAddr, Operation, Stamp, State};

use crate::wire::{wire_enums, wire_structs};

/// One version of a state. The digest tells it from another writer's version of the same serial.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Revision {
    pub stamp: Stamp,
    pub digest: [u8; 32],
}

pub(crate) enum Record {
    /// `None` stands for no state at all.
    Checkpoint(Option<Revision>),
    Entry(JournalEntry),
}

wire_structs! { Revision { stamp, digest } }
wire_enums! { Record { 0 => Checkpoint(revision), 1 => Entry(entry) } }

/// The records that `stored` lacks, or `None` if the journal does not belong to it.
pub(crate) fn records_after<'a>(
    records: &'a [Record],
    stored: Option<&Revision>,
) -> Option<&'a [Record]> {
    let is_stored =
        |record: &Record| matches!(record, Record::Checkpoint(it) if it.as_ref() == stored);
    // As after another program has pushed errored.tfstate, under a serial of its own.
    let has_result = || matches!((records.last(), stored), (Some(Record::Checkpoint(Some(last))), Some(stored)) if last.digest == stored.digest);
    let after = records.iter().rposition(is_stored).map(|checkpoint| &records[checkpoint + 1..]);
    after.or_else(|| has_result().then_some(&[]))
}

pub(crate) fn last_stamp(records: &[Record]) -> Option<&Stamp> {
    records.iter().rev().find_map(|record| match record {
        Record::Checkpoint(revision) => revision.as_ref().map(|it| &it.stamp),
        Record::Entry(_) => None,
    })
}

pub(crate) fn entries(records: &[Record]) -> impl Iterator<Item = &JournalEntry> {
    records.iter().filter_map(|record| match record {
        Record::Entry(entry) => Some(entry),
        Record::Checkpoint(_) => None,
    })
}

/// Applies the entries that change an object, and counts them.
pub(crate) fn replay(records: &[Record], state: &mut State) -> usize {
    let mut changes = 0;
    for entry in entries(records) {
        match entry {
            JournalEntry::Put(addr, object) => state.objects.insert(addr.clone(), object.clone()),
            JournalEntry::Remove(addr) => state.objects.remove(addr),
            JournalEntry::Intent(..) | JournalEntry::Outcome(_) => continue,
        };
        changes += 1;
    }
    changes
}

/// The operations that have begun and have no outcome.
#[derive(Default)]
pub(crate) struct Unfinished(pub BTreeMap<ObjectAddr, Operation>);

impl Unfinished {
    pub(crate) fn track(&mut self, records: &[Record]) {
        for entry in entries(records) {
            match entry {
                JournalEntry::Intent(addr, operation) => self.0.insert(addr.clone(), *operation),
                JournalEntry::Outcome(addr) => self.0.remove(addr),
                JournalEntry::Put(..) | JournalEntry::Remove(_) => None,
            };
        }
    }
}
