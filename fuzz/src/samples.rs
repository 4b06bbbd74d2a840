//! Finds the project's own fixtures and examples.

use std::fs;
use std::path::Path;

use purlin_value::Value;

use crate::evaluation::value_of;

/// The content of each file below a folder of the repository whose name has this ending.
pub(crate) fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)];
    while let Some(path) = pending.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            let paths = entries.flatten().map(|entry| entry.path());
            pending.extend(paths.filter(|path| !path.ends_with(".terraform")));
        } else if path.to_string_lossy().ends_with(ending) {
            found.extend(fs::read(path));
        }
    }
    found
}

pub(crate) fn texts(folder: &str, ending: &str) -> Vec<String> {
    files(folder, ending).into_iter().flat_map(String::from_utf8).collect()
}

pub(crate) fn bytes(texts: impl IntoIterator<Item = String>) -> Vec<Vec<u8>> {
    texts.into_iter().map(String::into_bytes).collect()
}

/// The inputs of the parser's tests, from the files whose names have this ending.
pub(crate) fn syntax_cases(ending: &str) -> Vec<String> {
    let files = texts("crates/syntax/tests/cases", ending);
    let cases = files.iter().flat_map(|text| text.split("===\n"));
    cases.filter_map(|case| Some(case.split_once("---\n")?.0.replace('␍', "\r"))).collect()
}

/// The expressions whose answers were recorded from OpenTofu.
pub(crate) fn expressions() -> Vec<String> {
    let expression = |line: &str| {
        let case: serde_json::Value = serde_json::from_str(line).ok()?;
        Some(case["expr"].as_str()?.to_owned())
    };
    let files = texts("crates/lang/tests/cases", ".jsonl");
    files.iter().flat_map(|text| text.lines()).filter_map(expression).collect()
}

/// What the short ones among those expressions give, without marks.
pub(crate) fn values() -> Vec<Value> {
    let short = expressions().into_iter().filter(|text| text.len() < 80);
    short.filter_map(|text| value_of(&text)).map(|value| value.unmark_deep().0).collect()
}

pub(crate) fn states() -> Vec<serde_json::Value> {
    let files = files("crates/backend/tests/fixtures", ".tfstate");
    files.iter().flat_map(|bytes| serde_json::from_slice(bytes)).collect()
}
