//! What holds for every input. The seed is fixed; `PROPTEST_CASES` asks for a longer search.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use purlin_syntax::*;

use crate::print::{Printer, source};

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Pieces of both syntaxes, in any order.
fn noise() -> impl Strategy<Value = String> {
    let pieces = r#"a b é 漢 1 1.5 1e e+ for in if else endif endfor null = => == : :: , . ... ? !
        - * / < && ( ) [ ] { } " "a": \ \u00e9 \ud83d \n $ % ${ %{ ${~ ~} $${ ~ # // /* */ ' <<"#;
    let more =
        [" ", "\t", "\n", "\r", "\r\n", "\0", "\u{feff}", "\u{a0}", "<<E\n", "<<-E\n", "\nE\n"];
    let pieces: Vec<_> = pieces.split_whitespace().chain(more).collect();
    vec(select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

/// Fills the `@` in a form with the operands.
fn filled(form: &str, operands: &[String]) -> String {
    form.split('@')
        .zip(operands)
        .enumerate()
        .map(|(at, (text, operand))| if at == 0 { text.to_owned() } else { operand.clone() + text })
        .collect()
}

/// An expression in which `_` stands for optional space, and `^` for that or line breaks.
fn expression() -> impl Strategy<Value = String> {
    let leaves = &["a", "b-c", "é", "1", "2.5e3", "null", "\"\"", "\" $${a}\\n\"", "a.0", "a_.*.b"];
    let forms = &[
        "(^@^)",
        "[^@^,^@^]",
        "[^@,^]",
        "{_}",
        "{_k_=_@_,_\"l\"_:_@_}",
        "{\n_k_=_@\n_(@)_=_@\n_}",
        "f_(^@^,^@ ...^)",
        "p::q::f()",
        "a_[^@^]_._b",
        "(@)_[*]_.b",
        "-_@",
        "!_@",
        "@ -_@",
        "@_*_@",
        "@_<=_@",
        "@_&&_@",
        "@_?_@_: @",
        "[^for k,_v in @^: @ if @^]",
        "{^for v in @ : @_=>_@ ...^}",
        "\"${^@^}\"",
        "\" ${~_@_~} ${@}\"",
        "\"%{_if @_} a %{~_else_}%{_endif_}\"",
        "(<<-E\n    a ${_@_}\n      b\n  E\n_)",
    ];
    select(leaves).prop_map(String::from).prop_recursive(4, 24, 3, move |inner| {
        (select(forms), vec(inner, 4)).prop_map(|(form, operands)| filled(form, &operands))
    })
}

/// A valid file with untidy spacing.
fn file() -> impl Strategy<Value = String> {
    let forms = &[
        "_x_=_@_\n_longer_=_@_# note\n\n_y_=_@",
        "_block label_\"é\"_{_\n_x_=_@\n_inner_{_y_=_@_}_// note\n_}_\n",
    ];
    let spacing = vec(0..7usize, 1..40);
    (select(forms), vec(expression(), 4), spacing, any::<bool>()).prop_map(
        |(form, parts, spacing, crlf)| {
            const GAPS: [&str; 7] = ["", " ", "   ", "\t", " /* c */", "\n", " # c\n  "];
            let mut spacing = spacing.into_iter().cycle();
            let text: String = filled(form, &parts)
                .chars()
                .map(|character| match character {
                    '_' => GAPS[spacing.next().unwrap() % 5].to_owned(),
                    '^' => GAPS[spacing.next().unwrap()].to_owned(),
                    other => other.to_string(),
                })
                .collect();
            if crlf { text.replace('\n', "\r\n") } else { text }
        },
    )
}

/// Valid text with noise in the place of a part.
fn damaged(valid: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (valid, noise(), any::<prop::sample::Index>(), 0..8usize).prop_map(|(text, noise, at, len)| {
        let start = text.floor_char_boundary(at.index(text.len()));
        [&text[..start], &noise, &text[text.ceil_char_boundary(start + len)..]].concat()
    })
}

fn json() -> impl Strategy<Value = String> {
    noise().prop_map(|text| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('é', "\\u00e9");
        let text = text.replace(|character| character < ' ', "\\n");
        format!(r#"{{"a": [{{"{text}": "{text}"}}, -1.5e3, null]}}"#)
    })
}

fn meaning(text: &str) -> Option<String> {
    let file = source(text);
    let (body, diagnostics) = parse_file(&file);
    diagnostics.is_empty().then(|| Printer(&file).body(&body))
}

/// The printer checks each span.
fn read_in_every_way(text: &str) {
    let file = source(text);
    let printer = Printer(&file);
    for (expr, diagnostics) in [parse_expression(&file), parse_template(&file)] {
        assert_eq!(
            printer.expr(&expr) == "<invalid>",
            !printer.diagnostics(&diagnostics).is_empty()
        );
    }
    for (body, diagnostics) in [parse_file(&file), parse_json_file(&file)] {
        let (tree, errors) = (printer.body(&body), printer.diagnostics(&diagnostics));
        assert!(!tree.contains("<invalid>") || !errors.is_empty());
        for attribute in body.attributes().0 {
            printer.expr(&attribute.bare());
        }
    }
    assert_eq!(format(&file).ok().and_then(|text| meaning(&text)), meaning(text));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn noise_gives_spans_in_bounds_and_no_panic(texts in vec(noise(), 8), any in any::<String>()) {
        for text in texts.iter().chain([&any]) {
            read_in_every_way(text);
            read_in_every_way(&format!("a = \"{text}\"\n"));
            read_in_every_way(&format!("a = <<-E\n{text}\nE\n"));
        }
    }

    #[test]
    fn damage_gives_spans_in_bounds_and_no_panic(
        native in damaged(file()),
        whole_json in json(),
        damaged_json in damaged(json()),
    ) {
        for text in [native, whole_json, damaged_json] {
            read_in_every_way(&text);
        }
    }

    #[test]
    fn formatting_keeps_the_meaning_and_is_stable(text in file()) {
        let once = format(&source(&text)).unwrap();
        prop_assert_eq!(meaning(&once), meaning(&text));
        let twice = format(&source(&once)).unwrap();
        // As in OpenTofu, each run takes one layer off "${"${a}"}".
        if twice.matches("${").count() == once.matches("${").count() {
            prop_assert_eq!(twice, once);
        }
    }
}
