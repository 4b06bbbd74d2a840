//! Evaluating whatever parses: errors keep secrets, and values survive being written out.

use std::sync::{Arc, LazyLock};

use purlin_functions::NoHost;
use purlin_lang::{
    Functions, Scope, SourceWriter, calls, console_text, evaluate, evaluate_constant,
};
use purlin_syntax::ast::{Expr, Step};
use purlin_syntax::{Diagnostic, Diagnostics, Sources, Span, parse_expression};
use purlin_value::{Marks, Value, json};

use crate::print::source;

/// Too long for a search to hit upon, which would look like a leak.
const SECRET: &str =
    "hunter2-b7c1e95fd04a38-6e2f71c9ab50d4-83f6a1e7c2b9d0-5a4e8f13c7d6b2-90e1f4a7c3d8b6";

/// The functions that take a mark off, or can call one that does.
const REVEALING: [&str; 2] = ["nonsensitive", "templatestring"];

/// As in OpenTofu, its result keeps every bit, where a number that is read is rounded to 512.
const UNROUNDED: [&str; 1] = ["parseint"];

/// Writing out a larger value costs time and reaches no more code.
const MAX_WRITTEN_SIZE: usize = 16 << 10;

static VARIABLES: LazyLock<Value> = LazyLock::new(|| variables(SECRET));

/// The names that the recorded expressions use.
fn variables(secret: &str) -> Value {
    let of = |text| World::new(Value::dynamic()).value(text).expect("it is valid");
    Value::object([
        ("zones", of(r#"tolist(["a", "b", "c"])"#)),
        ("tags", of(r#"tomap({ Name = "web", Env = "prod" })"#)),
        ("nothing", of("true ? null : tolist([\"\"])")),
        ("servers", of(r#"tolist([{ name = "web", port = 80, roles = toset(["app"]) }])"#)),
        ("secret", Value::string(secret).with_marks(Marks::SENSITIVE)),
        ("token", Value::string(secret).with_marks(Marks::EPHEMERAL)),
    ])
}

pub(crate) fn check(expr: &Expr) {
    let mut diagnostics = Diagnostics::new();
    let value = evaluate(expr, &World::new(VARIABLES.clone()), &mut diagnostics);
    if !calls_any(expr, &REVEALING) {
        let shown = format!("{diagnostics:?}");
        assert!(!shown.contains(SECRET), "an error shows a secret: {shown}");
        if value.expanded_size() <= MAX_WRITTEN_SIZE {
            assert!(!console_text(&value).contains(SECRET), "a secret lost its mark");
        }
    }
    if diagnostics.has_errors()
        || value.expanded_size() > MAX_WRITTEN_SIZE
        || calls_any(expr, &UNROUNDED)
    {
        return;
    }
    let value = value.unmark_deep().0;
    crate::msgpack::check_round_trip(&value, value.ty());
    if let Ok(encoded) = json::encode_plain(&value) {
        let mut writer = SourceWriter::default();
        writer.value(&value);
        let written = writer.finish();
        let (expr, mut problems) = parse_expression(&source(&written));
        let read = evaluate_constant(&expr, &mut problems);
        assert!(problems.is_empty(), "{written} does not read back: {problems:?}");
        assert_eq!(json::encode_plain(&read).ok(), Some(encoded), "{written} reads back wrongly");
    }
}

fn calls_any(expr: &Expr, functions: &[&str]) -> bool {
    let mut found = false;
    calls(expr, &mut |name, _| found |= functions.iter().any(|it| name.name.ends_with(it)));
    found
}

/// For seeds, which must not teach the search [`SECRET`].
pub(crate) fn value_of(text: &str) -> Option<Value> {
    static HARMLESS: LazyLock<Value> = LazyLock::new(|| variables("hush"));
    World::new(HARMLESS.clone()).value(text)
}

/// `var` has a value, and every other name is unknown. There are no files.
struct World {
    var: Value,
    functions: Functions,
}

impl World {
    fn new(var: Value) -> Self {
        Self { var, functions: Functions::new(Arc::new(NoHost), Sources::default()) }
    }

    fn value(&self, text: &str) -> Option<Value> {
        let (expr, mut diagnostics) = parse_expression(&source(text));
        let value = evaluate(&expr, self, &mut diagnostics);
        (!diagnostics.has_errors()).then_some(value)
    }
}

impl Scope for World {
    fn lookup(&self, root: &str, _: Span, _: &[Step]) -> Result<(Value, usize), Diagnostic> {
        Ok((if root == "var" { self.var.clone() } else { Value::dynamic() }, 0))
    }

    fn functions(&self) -> Option<&Functions> {
        Some(&self.functions)
    }
}
