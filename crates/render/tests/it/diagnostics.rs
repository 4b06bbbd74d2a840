//! Errors and warnings.

use expect_test::expect;
use purlin_render::{DiagnosticOptions, Quotable, Style};
use purlin_syntax::{Diagnostic, FileId, Sources, Span};

const SOURCE: &str = "resource \"demo_thing\" \"a\" {\n  size = var.n + 1\n\tname = \"日本\x1b\" + bad\n}\n\n\
                      locals {\n  token = \"hunter1\"\n}\n";

fn sources() -> Sources {
    let sources = Sources::default();
    sources.add("main.tf", SOURCE);
    sources
}

fn span(text: &str) -> Span {
    let start = SOURCE.find(text).unwrap() as u32;
    Span { file: FileId(0), start, end: start + text.len() as u32 }
}

fn shown_with(diagnostics: &[Diagnostic], options: DiagnosticOptions, style: Style) -> String {
    let quotable = Quotable { sources: &sources(), withheld: &[span("hunter1")] };
    let text = purlin_render::diagnostics(diagnostics, quotable, options, style);
    text.warnings + &text.errors
}

fn shown(diagnostics: &[Diagnostic]) -> String {
    shown_with(diagnostics, DiagnosticOptions::default(), Style::PLAIN)
}

fn detailed() -> Diagnostic {
    let mut diagnostic = Diagnostic::error("Invalid operand")
        .at(span("var.n"))
        .about("demo_thing.a")
        .detail("The left side of + must be a number.")
        .related(span("locals"), "it is set here")
        .hint("Convert it with tonumber.");
    diagnostic.values.push(("var.n".into(), "is \"three\"".into()));
    diagnostic
}

#[test]
fn every_part() {
    expect![[r#"

        Error: Invalid operand
           --> main.tf:2, in demo_thing.a
          2 |   size = var.n + 1
            |          ^^^^^
            = var.n is "three"
           --> main.tf:6: it is set here
          6 | locals {
            | ^^^^^^

        The left side of + must be a number.

        Hint: Convert it with tonumber.
    "#]]
    .assert_eq(&shown(&[detailed()]));
}

#[test]
fn order_wide_characters_controls_and_withheld_lines() {
    let text = shown(&[
        Diagnostic::error("On a secret's line").at(span("token")),
        Diagnostic::error("After wide text").at(span("bad")).detail("It said \x1b[2J\rhello."),
        Diagnostic::error("Two lines").at(span("{\n  size")),
        Diagnostic::warning("Nowhere \x07"),
    ]);
    expect![[r#"

        Warning: Nowhere \x07

        Error: Two lines
           --> main.tf:1
          1 | resource "demo_thing" "a" {
          2 |   size = var.n + 1

        Error: After wide text
           --> main.tf:3
          3 |     name = "日本\x1b" + bad
            |                         ^^^

        It said \x1b[2J\rhello.

        Error: On a secret's line
           --> main.tf:7
    "#]]
    .assert_eq(&text);
}

#[test]
fn repeats_are_folded() {
    let error =
        |n| Diagnostic::error("Too small").at(span("size")).about(format!("demo_thing.a[{n}]"));
    let warning = |at| Diagnostic::warning("Deprecated").at(span(at)).detail(format!("Drop {at}."));
    let warnings = ["size", "name"].map(warning);
    let all: Vec<_> = (0..12).rev().map(error).chain(warnings.clone()).collect();
    expect![[r#"

        Warning: Deprecated
           --> main.tf:2
          2 |   size = var.n + 1
            |   ^^^^

        Drop size.

        And 1 similar warning:
          main.tf:3: Drop name.

        Error: Too small
           --> main.tf:2, in demo_thing.a[0]
          2 |   size = var.n + 1
            |   ^^^^

        The same problem occurs 11 more times: demo_thing.a[1], demo_thing.a[2], demo_thing.a[3], ...
    "#]].assert_eq(&shown(&all));
    let compact = DiagnosticOptions { compact_warnings: true, ..DiagnosticOptions::default() };
    expect![[r#"

        Warnings:

        - Deprecated
          main.tf:2 (and 1 more)

        Run without -compact-warnings to read them in full.
    "#]]
    .assert_eq(&shown_with(&warnings, compact, Style::PLAIN));
}

#[test]
fn the_order_in_which_instances_failed_does_not_show() {
    let [a, b] = ["a", "b"].map(|key| Diagnostic::error("No key").at(span("size")).detail(key));
    assert_eq!(shown(&[a.clone(), b.clone()]), shown(&[b, a]));
}

#[test]
fn prose_wraps_on_a_terminal_and_code_does_not() {
    let long = Diagnostic::error("Long")
        .detail("One two three four five six.\n  one two three four five six");
    let narrow = Style { colour: false, width: Some(16) };
    expect![[r#"

        Error: Long

        One two three
        four five six.
          one two three four five six
    "#]]
    .assert_eq(&shown_with(&[long], DiagnosticOptions::default(), narrow));
}

#[test]
fn any_span_can_be_shown() {
    let length = SOURCE.len() as u32;
    for (start, width) in
        (0..length + 2).flat_map(|start| [0, 1, 2, 30].map(|width| (start, width)))
    {
        let diagnostics =
            [Diagnostic::error("x").at(Span { file: FileId(0), start, end: start + width })];
        let quotable = Quotable { sources: &sources(), withheld: &[span("hunter1")] };
        let text = shown(&diagnostics) + &purlin_render::validation_json(&diagnostics, quotable);
        assert!(
            text.contains("main.tf:") && !text.contains("hunter") && !text.contains('\x1b'),
            "{text}"
        );
    }
}

#[test]
fn validation_document() {
    let quotable = Quotable { sources: &sources(), withheld: &[] };
    let text =
        purlin_render::validation_json(&[detailed(), Diagnostic::warning("Nowhere")], quotable);
    expect![[r#"
        {
          "format_version": "1.0",
          "valid": false,
          "error_count": 1,
          "warning_count": 1,
          "diagnostics": [
            {
              "severity": "warning",
              "summary": "Nowhere",
              "detail": ""
            },
            {
              "severity": "error",
              "summary": "Invalid operand",
              "detail": "The left side of + must be a number.\n\nmain.tf:6: it is set here\n\nConvert it with tonumber.",
              "address": "demo_thing.a",
              "range": {
                "filename": "main.tf",
                "start": {
                  "line": 2,
                  "column": 10,
                  "byte": 37
                },
                "end": {
                  "line": 2,
                  "column": 15,
                  "byte": 42
                }
              },
              "snippet": {
                "context": "resource \"demo_thing\" \"a\"",
                "code": "  size = var.n + 1",
                "start_line": 2,
                "highlight_start_offset": 9,
                "highlight_end_offset": 14,
                "values": [
                  {
                    "traversal": "var.n",
                    "statement": "is \"three\""
                  }
                ]
              }
            }
          ]
        }
    "#]].assert_eq(&text);
}
