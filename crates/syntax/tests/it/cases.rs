//! Runs the files of cases.

use purlin_syntax::SourceFile;

use crate::print::source;

/// Checks the cases in `tests/cases/NAME.txt`. Each is an input after a line `===`, and the result
/// after a line `---`, which `UPDATE_EXPECT=1` rewrites. In an input, `␍` is a carriage return.
pub(crate) fn check_cases(name: &str, run: impl Fn(&SourceFile) -> String) {
    let path = format!("{}/tests/cases/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let cases = std::fs::read_to_string(&path).unwrap();
    let results = cases.split("===\n").skip(1).map(|case| {
        let input = case.split_once("---\n").map_or(case, |(input, _)| input);
        format!("===\n{input}---\n{}\n", run(&source(&input.replace('␍', "\r"))).trim_end())
    });
    expect_test::expect_file![path].assert_eq(&results.collect::<String>());
}
