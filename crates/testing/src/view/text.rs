//! Results as people read them. The status lines are OpenTofu's, since scripts look for them.

use std::fmt::Write;

use purlin_render::{Ink, Secrets, Style, printable};
use purlin_syntax::Diagnostic;

use crate::{Cleanup, FileReport, RunReport, Status, Subject, Summary, Verbose};

pub fn file_line(file: &FileReport, style: Style) -> String {
    format!("{}... {}", printable(&file.name), word(file.status(), style))
}

pub fn run_line(run: &RunReport, style: Style) -> String {
    format!("  run \"{}\"... {}", run.name, word(run.status, style))
}

pub(super) fn word(status: Status, style: Style) -> String {
    match status {
        Status::Skip => style.painted(Ink::Faint, "skip"),
        Status::Pass => style.painted(Ink::Green, "pass"),
        Status::Fail | Status::Error => style.painted(Ink::Red, "fail"),
    }
}

pub fn summary_line(summary: Summary, style: Style) -> String {
    let counts = format!("{} passed, {} failed", summary.passed, summary.failed + summary.errored);
    let start = match summary.status() {
        Status::Skip => "Executed 0 tests".to_owned(),
        Status::Pass => format!("{} {counts}", style.painted(Ink::Green, "Success!")),
        Status::Fail | Status::Error => format!("{} {counts}", style.painted(Ink::Red, "Failure!")),
    };
    match summary.skipped {
        0 => format!("{start}."),
        skipped => format!("{start}, {skipped} skipped."),
    }
}

pub fn verbose_text(verbose: &Verbose, style: Style) -> Result<String, Diagnostic> {
    match &verbose.subject {
        Subject::Plan(plan) => {
            Ok(purlin_render::plan(plan, &verbose.schemas, Secrets::Hide, style))
        }
        Subject::State(state) => {
            purlin_render::state(state, &verbose.schemas, Secrets::Hide, style)
        }
    }
}

/// What a cleanup left behind; empty if nothing.
pub fn leftovers(file: &str, cleanup: &Cleanup) -> String {
    let mut out = String::new();
    for (heading, objects) in [
        (left_heading(file, cleanup), &cleanup.left),
        (uncertain_heading(file, cleanup), &cleanup.uncertain),
    ] {
        if !objects.is_empty() {
            let _ = writeln!(out, "\n{heading}");
            objects.iter().for_each(|addr| _ = writeln!(out, "  - {addr}"));
        }
    }
    out
}

pub(super) fn left_heading(file: &str, cleanup: &Cleanup) -> String {
    let place = cleanup.saved_to.as_ref().map(|path| format!(" Their state is in {path}."));
    let (file, place) = (printable(file), place.unwrap_or_default());
    format!(
        "These objects of {file}/{} still exist, and must be destroyed by hand.{place}",
        cleanup.run
    )
}

pub(super) fn uncertain_heading(file: &str, cleanup: &Cleanup) -> String {
    format!(
        "{}/{} was cut off while creating these objects, which may exist.",
        printable(file),
        cleanup.run
    )
}
