mod codecs;
mod conversions;
mod numbers;
mod round_trips;
mod unknowns;
mod values;

use purlin_value::{Type, Value, json};

fn ty(text: &str) -> Type {
    Type::from_json(text).unwrap()
}

fn value(text: &str) -> Value {
    json::decode_implied(text).unwrap()
}

/// Checks each `input => output` line of a recording, and reports all that differ.
fn replay(recording: &str, run: impl Fn(&str) -> Option<String>) {
    let cases = recording.lines().filter(|line| !line.starts_with('#'));
    let wrong: Vec<_> = cases
        .filter_map(|line| {
            let (input, expected) = line.split_once(" => ").unwrap();
            let actual = run(input).unwrap_or_else(|| "error".to_owned());
            (actual != expected).then(|| format!("{input}\n  want {expected}\n  got  {actual}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
}
