//! JSON: the reader of configuration, the reader of values and `serde_json` agree.

use purlin_lang::evaluate_constant;
use purlin_syntax::{Body, MAX_NESTING, Member, Shape, parse_json_file};
use purlin_value::json::{Reader, decode, decode_implied, encode, encode_plain};
use purlin_value::{Type, Value};
use serde::de::IgnoredAny;

use crate::print::{Printer, source};
use crate::samples::{bytes, syntax_cases, texts, values};

pub(crate) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let file = source(text);
    let (body, diagnostics) = parse_json_file(&file);
    Printer(&file).diagnostics(&diagnostics);
    check_body(&body, &Printer(&file));

    let is_valid = serde_json::from_str::<IgnoredAny>(text).is_ok();
    if text.matches(['[', '{']).count() < MAX_NESTING - 1 {
        let mut reader = Reader::new(text);
        let is_read = reader.raw_value().is_ok() && reader.peek().is_none();
        assert_eq!(is_read, is_valid, "serde_json judges the syntax otherwise");
    }
    if let Ok(value) = decode_implied(text) {
        assert!(is_valid, "invalid JSON gave a value");
        let encoded = encode_plain(&value).expect("what JSON gave has a form in JSON");
        assert_eq!(decode_implied(&encoded).ok().as_ref(), Some(&value), "a value changed");
        assert!(as_variable(text).is_none_or(|it| it == value), "the two readers differ");
    }
    if let Ok(value) = decode(text, &Type::Dynamic)
        && let Ok(encoded) = encode(&value, &Type::Dynamic)
    {
        assert_eq!(decode(&encoded, &Type::Dynamic).ok(), Some(value), "a typed value changed");
    }
}

fn check_body(body: &Body, printer: &Printer) {
    let (content, diagnostics) = body.content(&ByLength);
    printer.diagnostics(&diagnostics);
    for attribute in content.attributes {
        for expr in [&attribute.expr, &attribute.bare(), &attribute.literal()] {
            printer.expr(expr);
        }
        crate::evaluation::check(&attribute.expr);
    }
    for block in content.blocks {
        printer.text(block.header);
        check_body(&block.body, printer);
    }
}

/// The value that a `.tfvars.json` file gives for this text.
fn as_variable(text: &str) -> Option<Value> {
    let (body, mut diagnostics) = parse_json_file(&source(&format!(r#"{{"a":{text}}}"#)));
    let value = evaluate_constant(&body.attributes().0.first()?.literal(), &mut diagnostics);
    diagnostics.is_empty().then_some(value)
}

/// Lets the input choose what each name stands for.
struct ByLength;

impl Shape for ByLength {
    fn member(&self, name: &str) -> Option<Member> {
        match name.len() % 8 {
            0 => Some(Member::Block { labels: 2 }),
            2 => Some(Member::Either),
            3 => None,
            5 => Some(Member::Block { labels: 0 }),
            6 => Some(Member::Block { labels: 1 }),
            _ => Some(Member::Argument),
        }
    }

    fn names(&self) -> Vec<&str> {
        vec!["name"]
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let typed = values().into_iter().flat_map(|value| encode(&value, &Type::Dynamic));
    let cases = [syntax_cases("json.txt"), syntax_cases("json_readings.txt")].concat();
    bytes(typed.chain(cases).chain(texts("crates/purlin/tests", ".tf.json")))
}
