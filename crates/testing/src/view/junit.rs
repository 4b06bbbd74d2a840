//! The JUnit XML report that CI systems read.

use std::fmt::Write;
use std::time::Duration;

use purlin_render::{DiagnosticOptions, Quotable, Style};
use purlin_syntax::Diagnostic;

use super::text::leftovers;
use crate::{FileReport, RunReport, Status, Summary};

/// A `testsuite` for each file, and a `testcase` for each run.
pub fn junit_xml(files: &[FileReport], quotable: Quotable<'_>) -> String {
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    let _ = writeln!(out, "<testsuites {}>", totals(files));
    for file in files {
        let name = escaped(&file.name);
        let _ =
            writeln!(out, "  <testsuite name=\"{name}\" {}>", totals(std::slice::from_ref(file)));
        file.runs.iter().for_each(|run| case(&mut out, &name, run, quotable));
        let cleanups = file
            .cleanups
            .iter()
            .map(|cleanup| plain(&cleanup.diagnostics, quotable) + &leftovers(&file.name, cleanup));
        let cleanups: String = cleanups.collect();
        if !cleanups.is_empty() {
            let _ = writeln!(out, "    <system-err>{}</system-err>", escaped(cleanups.trim()));
        }
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}

fn totals(files: &[FileReport]) -> String {
    let Summary { passed, failed, errored, skipped } = Summary::of(files);
    let time: Duration = files.iter().flat_map(|file| &file.runs).map(|run| run.elapsed).sum();
    format!(
        "tests=\"{}\" failures=\"{failed}\" errors=\"{errored}\" skipped=\"{skipped}\" time=\"{:.3}\"",
        passed + failed + errored + skipped,
        time.as_secs_f64()
    )
}

fn case(out: &mut String, file: &str, run: &RunReport, quotable: Quotable<'_>) {
    let text = escaped(plain(&run.diagnostics, quotable).trim());
    let first = run.diagnostics.iter().find(|problem| problem.is_error());
    let message =
        first.map(|it| format!("{}: {}", it.summary, it.detail.lines().next().unwrap_or_default()));
    let message = escaped(&message.unwrap_or_default());
    let inner = match run.status {
        Status::Skip => "<skipped/>".to_owned(),
        Status::Pass if text.is_empty() => String::new(),
        Status::Pass => format!("<system-err>{text}</system-err>"),
        Status::Fail => format!("<failure message=\"{message}\">{text}</failure>"),
        Status::Error => format!("<error message=\"{message}\">{text}</error>"),
    };
    let (name, time) = (escaped(&run.name), run.elapsed.as_secs_f64());
    let _ = writeln!(
        out,
        "    <testcase name=\"{name}\" classname=\"{file}\" time=\"{time:.3}\">{inner}</testcase>"
    );
}

fn plain(problems: &[Diagnostic], quotable: Quotable<'_>) -> String {
    let text =
        purlin_render::diagnostics(problems, quotable, DiagnosticOptions::default(), Style::PLAIN);
    text.warnings + &text.errors
}

fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            '\t' | '\n' => out.push(c),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(c),
        }
    }
    out
}
