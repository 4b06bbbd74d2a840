//! States: one that opens is written as valid JSON, which opens again with nothing lost.

use purlin_backend::{decode_state, encode_state};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::samples::{bytes, states};

pub(crate) fn check(input: &[u8]) {
    let Ok(state) = decode_state(input, "state") else { return };
    let Ok(written) = encode_state(&state) else { return };
    serde_json::from_str::<IgnoredAny>(&written).expect("a written state is JSON");
    let read = decode_state(written.as_bytes(), "state").expect("a written state opens");
    assert!(read.objects.keys().eq(state.objects.keys()), "the addresses changed");
    assert_eq!(read.outputs, state.outputs, "the outputs changed");
    assert_eq!(encode_state(&read).ok(), Some(written), "a state changes each time it is written");
}

/// A small state for each resource, output and check of the fixtures.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = Vec::new();
    for state in states() {
        let mut add = |field: &str, part| {
            samples.push(json!({ "version": 4, "serial": 1, "lineage": "a", field: part }));
        };
        for field in ["resources", "check_results"] {
            state[field].as_array().into_iter().flatten().for_each(|it| add(field, json!([it])));
        }
        for (name, output) in state["outputs"].as_object().into_iter().flatten() {
            add("outputs", json!({ name: output }));
        }
    }
    bytes(samples.iter().map(ToString::to_string))
}
