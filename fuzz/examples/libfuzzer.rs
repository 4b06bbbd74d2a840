//! The program that `scripts/fuzz` builds and runs.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use purlin_fuzz::search;

fuzz_target!(init: search::start(), |input: &[u8]| -> Corpus {
    if search::passes(input) { Corpus::Keep } else { Corpus::Reject }
});
