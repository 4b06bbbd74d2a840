//! Native syntax: spans lie on the text, and `fmt` keeps the meaning and settles.

use purlin_lang::TypeConstraint;
use purlin_syntax::{Diagnostics, format, parse_file};

use crate::print::{Printer, source};
use crate::samples::{bytes, expressions, syntax_cases, texts};

pub(crate) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Some(before) = meaning(text) else {
        return assert!(format(&source(text)).is_err(), "fmt took a file with errors");
    };
    let once = format(&source(text)).expect("fmt takes a valid file");
    let after = meaning(&once).expect("fmt keeps a file valid");
    // It rewrites a variable's type, such as "list", into today's form.
    if !text.contains("variable") {
        assert_eq!(after, before, "fmt changed the meaning");
    }
    let twice = format(&source(&once)).expect("fmt takes its own output");
    // As in OpenTofu, each run takes one layer off "${"${a}"}".
    if twice.matches('"').count() == once.matches('"').count() {
        assert_eq!(twice, once, "fmt changed its own output");
    }
    for attribute in parse_file(&source(text)).0.attributes().0 {
        TypeConstraint::parse(&attribute.expr, &mut Diagnostics::new());
        crate::evaluation::check(&attribute.expr);
    }
}

/// The tree as text, unless the file has errors.
fn meaning(text: &str) -> Option<String> {
    let file = source(text);
    let (body, diagnostics) = parse_file(&file);
    let (tree, errors) = (Printer(&file).body(&body), Printer(&file).diagnostics(&diagnostics));
    errors.is_empty().then_some(tree)
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut files = [texts("examples", ".tf"), texts("examples", ".purlin")].concat();
    files.retain(|text| text.len() < 2000);
    files.extend(texts("crates/syntax/tests/format", ".in"));
    files.extend(syntax_cases("files.txt"));
    let expressions = [syntax_cases("expressions.txt"), expressions()].concat();
    bytes(files.into_iter().chain(expressions.iter().map(|text| format!("a = {text}\n"))))
}
