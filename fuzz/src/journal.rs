//! Journals: what is read can be written again, and a torn end loses only its own commit.
//!
//! An input is the records of one commit. Its frame is added here, or no change would get past it.

use purlin_backend::rewrite_journal;

use crate::samples::files;

const START: &[u8] = b"purlin journal\n\x01\0\0\0";
const CHECKSUM_LEN: usize = 16;

pub(crate) fn check(input: &[u8]) {
    _ = rewrite_journal(&[START, input].concat());

    let Ok(journal) = rewrite_journal(&framed(input)) else { return };
    assert_eq!(rewrite_journal(&journal).as_ref(), Ok(&journal), "a journal changed");

    let frame = &journal[START.len()..];
    let torn = &frame[..usize::from(blake3::hash(input).as_bytes()[0]) * frame.len() / 256];
    let read = rewrite_journal(&[&journal, torn].concat());
    assert_eq!(read.as_ref(), Ok(&journal), "a torn commit spoiled the one before");
}

fn framed(records: &[u8]) -> Vec<u8> {
    let (len, hash) = (records.len() as u32, blake3::hash(records));
    let checksum = &hash.as_bytes()[..CHECKSUM_LEN];
    [START, &len.to_le_bytes(), &(!len).to_le_bytes(), checksum, records].concat()
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = Vec::new();
    for file in files("crates/backend/tests/fixtures", ".journal") {
        let mut rest = &file[START.len()..];
        while let Some((len, _)) = rest.split_first_chunk() {
            let records;
            (records, rest) = rest[8 + CHECKSUM_LEN..].split_at(u32::from_le_bytes(*len) as usize);
            assert_eq!(rewrite_journal(&framed(records)), Ok(framed(records)), "frames differ");
            samples.push(records.to_vec());
        }
    }
    samples
}
