//! Templates: spans lie on the text, plain text stays as it is, and any text can be quoted.

use purlin_lang::{evaluate_constant, to_source};
use purlin_syntax::{parse_expression, parse_template};
use purlin_value::Value;

use crate::print::{Printer, source};
use crate::samples::{bytes, expressions, syntax_cases, texts};

pub(crate) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let file = source(text);
    let (template, mut diagnostics) = parse_template(&file);
    Printer(&file).expr(&template);
    if Printer(&file).diagnostics(&diagnostics).is_empty() {
        crate::evaluation::check(&template);
    }
    if !text.contains(['{', '\r']) && !text.starts_with('\u{feff}') {
        let rendered = evaluate_constant(&template, &mut diagnostics);
        assert_eq!(rendered, Value::string(text), "plain text changed");
    }
    let quoted = to_source(&Value::string(text));
    let (literal, mut diagnostics) = parse_expression(&source(&quoted));
    let unquoted = evaluate_constant(&literal, &mut diagnostics);
    assert_eq!(unquoted, Value::string(text), "{quoted} reads back wrongly");
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let wrapped = expressions().into_iter().map(|text| format!("${{{text}}}"));
    let files = [syntax_cases("templates.txt"), texts("crates/lang/tests", ".tftpl")];
    bytes(wrapped.chain(files.concat()))
}
