//! A case's file: steps, and then the files that they work on.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Fault;

pub(super) struct Case {
    pub(super) path: PathBuf,
    pub(super) steps: Vec<Step>,
    files: Vec<(String, String)>,
}

pub(super) struct Step {
    pub(super) line: String,
    pub(super) action: Action,
}

pub(super) enum Action {
    Command(Command),
    Use(String),
    Shell(String),
    Env(String, String),
    Shows(String),
    Hides(String),
}

pub(super) struct Command {
    pub(super) verb: Verb,
    pub(super) args: Vec<String>,
    pub(super) fails: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    /// The implied `init`.
    Init,
    Plan,
    FullPlan,
    Apply,
    Destroy,
    Run,
    Text,
    Json,
}

impl Case {
    pub(super) fn read(path: &Path) -> Result<Self, Fault> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
        let mut script = Vec::new();
        let mut files: Vec<(String, String)> = Vec::new();
        for line in text.split_inclusive('\n') {
            let name = line.strip_prefix("-- ").and_then(|line| line.strip_suffix(" --\n"));
            match (name, files.last_mut()) {
                (Some(name), _) => files.push((name.to_owned(), String::new())),
                (None, Some((_, content))) => content.push_str(line),
                (None, None) => script.push(line.trim()),
            }
        }
        script.retain(|line| !line.is_empty() && !line.starts_with('#'));
        Ok(Self { path: path.to_owned(), steps: steps(&script)?, files })
    }

    /// The files that a case starts with, or those of one `@version/`.
    pub(super) fn files(&self, version: Option<&str>) -> Vec<(&str, &str)> {
        let prefix = version.map(|version| format!("@{version}/")).unwrap_or_default();
        let files = self.files.iter();
        let files = files.filter_map(|(name, text)| Some((name.strip_prefix(&prefix)?, &**text)));
        files.filter(|(name, _)| !name.starts_with('@')).collect()
    }

    /// Changes with any step or file, so that a stale recording is noticed.
    pub(super) fn digest(&self) -> String {
        let steps = self.steps.iter().map(|step| &step.line);
        let mut hasher = Sha256::new();
        for part in steps.chain(self.files.iter().flat_map(|(name, text)| [name, text])) {
            hasher.update(part);
            hasher.update([0]);
        }
        format!("{:.12x}", hasher.finalize())
    }
}

fn steps(script: &[&str]) -> Result<Vec<Step>, Fault> {
    let (mut steps, mut needs_init, mut implies_init) = (Vec::new(), true, true);
    for &line in script {
        if line == "noinit" {
            implies_init = false;
            continue;
        }
        let action = action(line).ok_or_else(|| format!("cannot read the step `{line}`"))?;
        match action {
            Action::Command(_) if needs_init && implies_init => {
                let init = Command { verb: Verb::Init, args: Vec::new(), fails: false };
                steps.push(Step { line: "(init)".into(), action: Action::Command(init) });
                needs_init = false;
            }
            Action::Use(_) => needs_init = true,
            _ => {}
        }
        steps.push(Step { line: line.into(), action });
    }
    Ok(steps)
}

fn action(line: &str) -> Option<Action> {
    let words = line.trim_start_matches(['!', ' ']);
    let (word, rest) = words.split_once(' ').unwrap_or((words, ""));
    let verb = match word {
        "use" => return Some(Action::Use(rest.into())),
        "sh" => return Some(Action::Shell(rest.into())),
        "env" => return rest.split_once('=').map(|(k, v)| Action::Env(k.into(), v.into())),
        "shows" => return Some(Action::Shows(rest.into())),
        "hides" => return Some(Action::Hides(rest.into())),
        "plan" => Verb::Plan,
        "fullplan" => Verb::FullPlan,
        "apply" => Verb::Apply,
        "destroy" => Verb::Destroy,
        "run" => Verb::Run,
        "text" => Verb::Text,
        "json" => Verb::Json,
        _ => return None,
    };
    Some(Action::Command(Command { verb, args: shlex::split(rest)?, fails: line.starts_with('!') }))
}
