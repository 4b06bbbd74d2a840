//! The `.expected` file beside each case: the facts of each command, as OpenTofu ran it.

use std::fs;
use std::path::PathBuf;

use super::case::{Action, Case};
use super::facts::Facts;
use super::{Fault, RECORD};

/// JSON escapes tabs, so the last one on a line is this.
const SEPARATOR: char = '\t';

pub(super) fn write(case: &Case, commands: &[Facts]) {
    let mut text = header(case);
    let steps = case.steps.iter().filter(|step| matches!(step.action, Action::Command(_)));
    for (step, facts) in steps.zip(commands) {
        text += &format!("\n$ {}\n", step.line);
        text.extend(facts.iter().map(|(key, value)| format!("{key}{SEPARATOR}{value}\n")));
    }
    fs::write(path(case), text).unwrap();
}

pub(super) fn read(case: &Case) -> Result<Vec<Facts>, Fault> {
    let text = fs::read_to_string(path(case)).unwrap_or_default();
    let Some(body) = text.strip_prefix(&header(case)) else {
        return Err(format!("the case is new or has changed; record it with {RECORD}=1"));
    };
    let fact = |line: &str| {
        let (key, value) = line.rsplit_once(SEPARATOR)?;
        Some((key.to_owned(), super::facts::parse(value)?))
    };
    let command = |section: &str| section.lines().skip(1).map(fact).collect::<Option<Facts>>();
    let commands: Option<_> = body.split("\n$ ").skip(1).map(command).collect();
    commands.ok_or_else(|| format!("cannot read {}", path(case).display()))
}

fn header(case: &Case) -> String {
    let (version, digest) = (purlin_model::OPENTOFU_VERSION, case.digest());
    format!("# Recorded from OpenTofu {version}, for the case with digest {digest}.\n")
}

fn path(case: &Case) -> PathBuf {
    case.path.with_extension("expected")
}
