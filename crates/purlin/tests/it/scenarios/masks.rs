//! Puts placeholders where values differ from run to run, or from machine to machine.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::facts::Facts;

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let time = r"(?-u:\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))";
    Regex::new(&format!("(?<uuid>{uuid})|(?<hash>h1:[A-Za-z0-9+/]{{43}}=)|{time}")).unwrap()
});

/// Numbers each UUID and package hash as a case first meets it, so that a recording shows which are
/// the same and which are new.
pub(super) struct Masks {
    folder: String,
    labels: HashMap<String, String>,
    started: Timestamp,
}

impl Masks {
    pub(super) fn new(folder: &Path) -> Self {
        let folder = folder.display().to_string();
        Self { folder, labels: HashMap::new(), started: Timestamp::now() }
    }

    pub(super) fn apply(&mut self, mut facts: Facts) -> Facts {
        // Objects' own ids come first, since a set of copies would be in no fixed order.
        for id in facts.values().filter_map(|fact| fact["attributes"]["id"].as_str()) {
            self.text(id);
        }
        facts.values_mut().for_each(|fact| self.json(fact));
        facts
    }

    fn json(&mut self, value: &mut Json) {
        match value {
            Json::String(text) => *text = self.text(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Json::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    fn text(&mut self, text: &str) -> String {
        let text = text.replace(&self.folder, "<folder>");
        VARYING.replace_all(&text, |found: &Captures<'_>| self.label(found)).into_owned()
    }

    fn label(&mut self, found: &Captures<'_>) -> String {
        let Some(kind) = ["uuid", "hash"].into_iter().find(|kind| found.name(kind).is_some())
        else {
            let run = self.started - SignedDuration::from_secs(2)..=Timestamp::now();
            let is_now = found[0].parse().is_ok_and(|time: Timestamp| run.contains(&time));
            return if is_now { "<now>" } else { &found[0] }.to_owned();
        };
        let number = self.labels.values().filter(|label| label.contains(kind)).count() + 1;
        let label = self.labels.entry(found[0].to_owned());
        label.or_insert_with(|| format!("<{kind} {number}>")).clone()
    }
}

/// What two runs have in common. Where they differ, any value of the same kind will do.
pub(super) fn generalise(first: &Json, second: &Json) -> Json {
    match (first, second) {
        _ if first == second => first.clone(),
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).map(|(a, b)| generalise(a, b)).collect()
        }
        (Json::Object(a), Json::Object(b)) if a.keys().eq(b.keys()) => {
            a.iter().map(|(key, a)| (key.clone(), generalise(a, &b[key]))).collect()
        }
        _ => wildcard(first).into(),
    }
}

/// Adds a line for each place at which `got` does not fit `want`.
pub(super) fn compare(path: &str, want: Option<&Json>, got: Option<&Json>, into: &mut Vec<String>) {
    match (want, got) {
        _ if want == got => {}
        (Some(want), Some(got)) if want == wildcard(got) => {}
        (Some(Json::Array(want)), Some(Json::Array(got))) if want.len() == got.len() => {
            for (index, (want, got)) in want.iter().zip(got).enumerate() {
                compare(&format!("{path} > {index}"), Some(want), Some(got), into);
            }
        }
        (Some(Json::Object(want)), Some(Json::Object(got))) => {
            for key in want.keys().chain(got.keys().filter(|key| !want.contains_key(*key))) {
                compare(&format!("{path} > {key}"), want.get(key), got.get(key), into);
            }
        }
        _ => {
            let [want, got] =
                [want, got].map(|side| side.map_or("nothing".into(), Json::to_string));
            into.push(format!("{path}: want {want:.300}, got {got:.300}"));
        }
    }
}

fn wildcard(value: &Json) -> &'static str {
    match value {
        Json::Null => "<any null>",
        Json::Bool(_) => "<any bool>",
        Json::Number(_) => "<any number>",
        Json::String(_) => "<any string>",
        Json::Array(_) => "<any list>",
        Json::Object(_) => "<any object>",
    }
}

#[test]
fn a_wildcard_excuses_only_its_own_place_and_kind() {
    use serde_json::json;

    let want = generalise(&json!({ "id": "a1", "n": [1, 2] }), &json!({ "id": "b2", "n": [1, 2] }));
    let faults = |got: Json| {
        let mut faults = Vec::new();
        compare("x", Some(&want), Some(&got), &mut faults);
        faults
    };
    assert_eq!(faults(json!({ "id": "c3", "n": [1, 2] })), [""; 0]);
    assert_eq!(
        faults(json!({ "id": 3, "n": [1, 3], "more": null })),
        [
            r#"x > id: want "<any string>", got 3"#,
            "x > n > 1: want 2, got 3",
            "x > more: want nothing, got null"
        ]
    );
}
