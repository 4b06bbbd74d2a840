//! `fmt`.

use std::path::{Path, PathBuf};

use purlin_render::printable;
use purlin_syntax::Diagnostics;
use purlin_workdir::{Formatted, Outcome, Workdir};

use super::exit_code::{CANNOT_FORMAT, UNFORMATTED};
use super::{Exit, read_stdin};
use crate::app::App;
use crate::args::{FmtArgs, VariableFlags};
use crate::terminal;

pub(super) fn run(app: &App, args: &FmtArgs) -> Exit {
    let workdir = app.open(&VariableFlags::default());
    let (mut errors, mut any_differs) = (Diagnostics::new(), false);
    if args.targets.first().is_some_and(|target| target == Path::new("-")) {
        any_differs = errors.take(format_input(workdir, args)) == Some(true);
    } else {
        let here = [PathBuf::new()];
        for target in if args.targets.is_empty() { &here[..] } else { &args.targets } {
            for path in workdir.formattable_files(target, args.recursive, &mut errors) {
                any_differs |= errors.take(format_file(workdir, &path, args)) == Some(true);
            }
        }
    }
    app.report(&errors);
    Ok(match (errors.has_errors(), args.check && any_differs) {
        (true, _) => CANNOT_FORMAT,
        (false, true) => UNFORMATTED,
        (false, false) => 0,
    })
}

/// Returns whether the text needed formatting.
fn format_input(workdir: &Workdir, args: &FmtArgs) -> Outcome<bool> {
    let formatted = workdir.format("<stdin>", read_stdin()?)?;
    match args {
        FmtArgs { check: true, .. } => {}
        FmtArgs { diff: true, .. } => terminal::out(diff(&formatted)),
        _ => terminal::out(&formatted.after),
    }
    Ok(formatted.before != formatted.after)
}

fn format_file(workdir: &Workdir, path: &Path, args: &FmtArgs) -> Outcome<bool> {
    let formatted = workdir.format(&path.to_string_lossy(), workdir.read_file(path)?)?;
    let differs = formatted.before != formatted.after;
    if differs && args.write && !args.check {
        workdir.rewrite(path, &formatted)?;
    }
    if differs && args.list {
        terminal::out(format!("{}\n", printable(&formatted.name)));
    }
    if differs && args.diff {
        terminal::out(diff(&formatted));
    }
    if !(args.list || args.write || args.diff || args.check) {
        terminal::out(&formatted.after);
    }
    Ok(differs)
}

fn diff(formatted: &Formatted) -> String {
    let Formatted { name, before, after } = formatted;
    similar::TextDiff::from_lines(before, after)
        .unified_diff()
        .header(&format!("old/{name}"), &format!("new/{name}"))
        .to_string()
}
