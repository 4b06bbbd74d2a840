//! Workflows and hooks: the steps that a command runs.

use serde::{Deserialize, Serialize};

use crate::Verb;
use crate::yaml::{Case, regex};

pub(crate) const DEFAULT_WORKFLOW: &str = "default";

/// A step that fails ends its stage.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Workflow {
    pub name: String,
    pub plan: Vec<Step>,
    pub apply: Vec<Step>,
    pub import: Vec<Step>,
    pub state_rm: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Step {
    /// Each extra argument is one word, for [`crate::expand`].
    BuiltIn {
        action: Action,
        extra_args: Vec<String>,
    },
    Run {
        script: Script,
        output: Vec<OutputRule>,
    },
    /// Sets a variable for the later steps of its stage.
    Env {
        name: String,
        value: EnvValue,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Action {
    Init,
    Plan,
    Apply,
    Show,
    Import,
    StateRm,
}

/// Runs as `shell shell_args... command`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Script {
    pub command: String,
    pub shell: String,
    pub shell_args: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum EnvValue {
    Text(String),
    /// What it prints, without the last line's end.
    Script(Script),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum OutputRule {
    Hide,
    StripRefreshing,
    /// Each match is redacted, but for its first two groups.
    Filter(String),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Hook {
    pub script: Script,
    pub description: String,
    /// Empty for every command.
    pub commands: Vec<String>,
}

impl Default for Workflow {
    fn default() -> Self {
        let steps = |actions: &[Action]| {
            actions.iter().map(|&action| Step::BuiltIn { action, extra_args: Vec::new() }).collect()
        };
        Self {
            name: DEFAULT_WORKFLOW.to_owned(),
            plan: steps(&[Action::Init, Action::Plan]),
            apply: steps(&[Action::Apply]),
            import: steps(&[Action::Init, Action::Import]),
            state_rm: steps(&[Action::Init, Action::StateRm]),
        }
    }
}

impl Workflow {
    /// Whether every stage has just its default steps.
    pub fn is_built_in(&self) -> bool {
        *self == Self { name: self.name.clone(), ..Self::default() }
    }
}

impl Hook {
    pub fn runs_for(&self, verb: Verb) -> bool {
        self.commands.is_empty() || self.commands.iter().any(|name| name == verb.name())
    }
}

/// What a comment may show of a `run` step's output.
pub fn shown_output(text: &str, rules: &[OutputRule]) -> String {
    rules.iter().fold(text.to_owned(), |text, rule| match rule {
        OutputRule::Hide => String::new(),
        OutputRule::StripRefreshing => match text.rsplit_once("Refreshing state...") {
            Some((_, rest)) => rest.split_once('\n').map_or("", |(_, rest)| rest).to_owned(),
            None => text,
        },
        // A filter that cannot be used lets nothing through.
        OutputRule::Filter(pattern) => regex(pattern, Case::Matters)
            .map(|regex| regex.replace_all(&text, "${1}<redacted>${2}").into_owned())
            .unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_rules_apply_in_turn() {
        let text = "a: Refreshing state... [id=1]\nb: Refreshing state...\nkey = \"s3cret\"\n";
        let filter = OutputRule::Filter(r#"(key = ")[^"]*(")"#.into());
        assert_eq!(shown_output(text, &[]), text);
        assert_eq!(shown_output(text, &[OutputRule::Hide]), "");
        assert_eq!(
            shown_output(text, &[OutputRule::StripRefreshing, filter]),
            "key = \"<redacted>\"\n"
        );
    }
}
