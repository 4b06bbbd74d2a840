//! Expressions with the answers of `tofu console`, as `tests/record.py` writes them.

use std::fs;

use crate::world::{EPHEMERAL, SENSITIVE, World};

pub(crate) struct Case {
    pub(crate) expr: String,
    /// `None` is an error.
    pub(crate) result: Option<String>,
}

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let text = |name: &str| case[name].as_str().map(str::to_owned);
            cases.push(Case { expr: text("expr").unwrap(), result: text("result") });
        }
    }
    cases
}

#[test]
fn answers_equal_those_of_opentofu_and_errors_keep_secrets() {
    let world = World::new();
    let mut failures = Vec::new();
    for Case { expr, result } in cases() {
        let answer = world.console(&expr);
        let message = format!("{:?}", answer.as_ref().err());
        let leaks = !expr.contains("nonsensitive")
            && (message.contains(SENSITIVE) || message.contains(EPHEMERAL));
        let unplaced = answer.as_ref().is_err_and(|all| all.iter().any(|it| it.span.is_none()));
        if answer.as_ref().ok() != result.as_ref() || leaks || unplaced {
            let answer =
                answer.map_err(|all| all.iter().map(|it| it.detail.clone()).collect::<String>());
            failures.push(format!("{expr}\n    want {result:?}\n    got  {answer:?}"));
        }
    }
    assert!(failures.is_empty(), "{}\n{} cases differ", failures.join("\n"), failures.len());
}

#[test]
fn every_function_has_a_case() {
    let cases = cases();
    let is_called = |name: &str| cases.iter().any(|case| case.expr.contains(&format!("{name}(")));
    let untested: Vec<_> =
        purlin_functions::all().map(|it| it.name).filter(|it| !is_called(it)).collect();
    assert_eq!(untested, [""; 0]);
    assert_eq!(purlin_functions::all().count(), 121);
}
