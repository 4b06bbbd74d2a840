//! Each `tests/format/NAME.in` formats to `NAME.out`, which OpenTofu 1.11.5 wrote.

use std::fs;
use std::path::Path;

use purlin_syntax::format;

use crate::print::source;

#[test]
fn as_opentofu_does() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format");
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let inputs: Vec<_> = paths.filter(|path| path.extension().unwrap() == "in").collect();
    assert!(!inputs.is_empty());
    for input in inputs {
        let expected = fs::read_to_string(input.with_extension("out")).unwrap();
        for text in [fs::read_to_string(&input).unwrap(), expected.clone()] {
            assert_eq!(format(&source(&text)).unwrap(), expected, "{}", input.display());
        }
    }
}

#[test]
fn a_file_with_errors_is_refused() {
    assert!(format(&source("a = 1\nb = \n")).unwrap_err().has_errors());
}

/// OpenTofu removes the quotes here, and the file no longer parses.
#[test]
fn an_interpolation_stays_if_its_line_breaks_need_it() {
    let text = "a = \"${(1) +\n(2)}\"\n";
    assert_eq!(format(&source(text)).unwrap(), text);
}

/// OpenTofu takes the space away, and the steps become one number.
#[test]
fn a_step_after_a_number_keeps_its_distance_if_it_must() {
    let formatted = format(&source("a = [b.0 . 1, b.0 .e5, b.0 .e-1, b.0 .end]\n")).unwrap();
    assert_eq!(formatted, "a = [b.0 .1, b.0 .e5, b.0 .e-1, b.0.end]\n");
}

/// OpenTofu deletes such a label.
#[test]
fn a_label_with_an_escaped_sigil_stays() {
    let text = "a \"b$${c}\" {}\n";
    assert_eq!(format(&source(text)).unwrap(), text);
}

#[test]
fn one_layer_of_interpolation_goes_at_a_time() {
    assert_eq!(format(&source("a = \"${\"${b}\"}\"\n")).unwrap(), "a = \"${b}\"\n");
}
