//! Saved plans: one that opens can be saved and opened again.
//!
//! An input is a version and a payload. The checksum is added here, or no change would get past it.

use purlin_backend::{decode_plan, encode_plan, state_digest};

use crate::samples::files;

const SIGNATURE: &[u8] = b"purlin plan\n";

pub(crate) fn check(input: &[u8]) {
    let Some((version, payload)) = input.split_first_chunk::<4>() else { return };
    let file = [SIGNATURE, version, blake3::hash(payload).as_bytes(), payload].concat();
    let Ok(saved) = decode_plan(&file, "plan") else { return };
    state_digest(&saved.plan.prior_state);
    let read = decode_plan(&encode_plan(&saved), "plan").expect("a saved plan opens");
    assert!(read == saved, "a plan changed when it was saved");
}

/// Each fixture, and the same without its long state.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = Vec::new();
    for file in files("crates/backend/tests/fixtures", ".plan") {
        let mut saved = decode_plan(&file, "fixture").expect("the fixtures open");
        (saved.plan.prior_state, saved.plan.checks) = Default::default();
        for file in [file, encode_plan(&saved)] {
            let (version, rest) = file[SIGNATURE.len()..].split_at(4);
            samples.push([version, &rest[blake3::OUT_LEN..]].concat());
        }
    }
    samples
}
