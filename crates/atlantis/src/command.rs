//! What a comment asks for, and who may ask for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::paths::{ROOT, is_pattern, path_glob};
use crate::{DEFAULT_WORKSPACE, ProjectConfig};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Command {
    pub verb: Verb,
    pub target: Target,
    /// The address and the ID to import, or the addresses to remove.
    pub operands: Vec<String>,
    /// The words after `--`.
    pub extra_args: Vec<String>,
    pub verbose: bool,
    pub auto_merge_disabled: bool,
    pub merge_method: Option<MergeMethod>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    #[default]
    Plan,
    Apply,
    Unlock,
    Cancel,
    Version,
    Import,
    StateRm,
}

/// The flags `-p`, `-d` and `-w`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Target {
    pub project: Option<String>,
    /// In its shortest form. It may be a pattern.
    pub dir: Option<String>,
    pub workspace: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    Merge,
    Rebase,
    Squash,
}

impl Command {
    pub fn new(verb: Verb) -> Self {
        Self { verb, ..Self::default() }
    }

    pub fn is_destroy(&self) -> bool {
        let mut flags = self.extra_args.iter().rev().filter_map(|word| flag(word));
        let last = flags.find(|(name, _)| *name == "destroy");
        last.is_some_and(|(_, value)| value.is_none_or(|text| boolean(text) == Some(true)))
    }
}

/// As it could be typed after the trigger.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Target { project, dir, workspace } = &self.target;
        let method = MergeMethod::CHOICES.iter().find(|(_, it)| Some(*it) == self.merge_method);
        let valued = [
            ("-p", project.as_deref()),
            ("-d", dir.as_deref()),
            ("-w", workspace.as_deref()),
            ("--auto-merge-method", method.map(|(name, _)| *name)),
        ];
        let mut words = vec![self.verb.name()];
        words.extend((self.verb == Verb::StateRm).then_some("rm"));
        words.extend(valued.into_iter().filter_map(|(flag, it)| Some([flag, it?])).flatten());
        words.extend(self.verbose.then_some("--verbose"));
        words.extend(self.auto_merge_disabled.then_some("--auto-merge-disabled"));
        words.extend(self.operands.iter().map(String::as_str));
        words.extend((!self.extra_args.is_empty()).then_some("--"));
        words.extend(self.extra_args.iter().map(String::as_str));
        let quoted = words.into_iter().map(|word| shlex::try_quote(word).unwrap_or(word.into()));
        f.write_str(&Vec::from_iter(quoted).join(" "))
    }
}

/// The name and the value of `-name=value`, with any number of dashes.
pub(crate) fn flag(word: &str) -> Option<(&str, Option<&str>)> {
    let bare = word.strip_prefix('-')?.trim_start_matches('-');
    Some(bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value))))
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "t" | "1" | "yes" | "y" | "on" => Some(true),
        "false" | "f" | "0" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

impl Verb {
    pub(crate) const ALL: [Self; 7] = [
        Self::Plan,
        Self::Apply,
        Self::Unlock,
        Self::Cancel,
        Self::Version,
        Self::Import,
        Self::StateRm,
    ];

    /// As `-allow-commands`, hooks and statuses have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Unlock => "unlock",
            Self::Cancel => "cancel",
            Self::Version => "version",
            Self::Import => "import",
            Self::StateRm => "state",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verb| verb.name().eq_ignore_ascii_case(name))
    }
}

impl MergeMethod {
    pub(crate) const CHOICES: [(&str, Self); 3] =
        [("merge", Self::Merge), ("rebase", Self::Rebase), ("squash", Self::Squash)];
}

impl Target {
    pub fn is_all(&self) -> bool {
        *self == Self::default()
    }

    pub fn matches(&self, project: &ProjectConfig) -> bool {
        self.matches_place(&project.name, &project.dir, &project.workspace)
    }

    /// One of `-d` and `-w` implies the other's default, but a pattern takes every workspace.
    pub fn matches_place(&self, name: &str, dir: &str, workspace: &str) -> bool {
        let wanted = self.workspace.as_deref();
        match (&self.project, self.dir.as_deref().unwrap_or(ROOT)) {
            _ if self.is_all() => true,
            (Some(project), _) => project == name,
            (None, pattern) if is_pattern(pattern) && pattern != dir => {
                wanted.is_none_or(|it| it == workspace)
                    && path_glob(pattern).is_ok_and(|glob| glob.is_match(dir))
            }
            (None, folder) => folder == dir && wanted.unwrap_or(DEFAULT_WORKSPACE) == workspace,
        }
    }
}

/// Pairs such as `ops:apply` and `*:plan`. Without any, no team is needed.
#[derive(Clone, Debug, Default)]
pub struct TeamAllowlist(Vec<(String, String)>);

impl TeamAllowlist {
    pub(crate) fn parse(pairs: &[String]) -> Option<Self> {
        let pair = |text: &String| {
            let (team, command) = text.rsplit_once(':')?;
            Some((team.trim().to_owned(), command.trim().to_owned()))
        };
        pairs.iter().map(pair).collect::<Option<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The teams whose members matter.
    pub fn teams(&self) -> impl Iterator<Item = &str> {
        let teams = self.0.iter().map(|(team, _)| &**team).filter(|team| *team != "*");
        std::collections::BTreeSet::from_iter(teams).into_iter()
    }

    pub fn allows(&self, teams: &[String], verb: Verb) -> bool {
        let admits = |(team, command): &(String, String)| {
            (team == "*" || teams.iter().any(|it| it.eq_ignore_ascii_case(team)))
                && (command == "*" || Verb::named(command) == Some(verb))
        };
        self.is_empty() || self.0.iter().any(admits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn teams_are_allowed_their_commands() {
        let list =
            TeamAllowlist::parse(&["*:plan", "Ops: apply", "root:*"].map(Into::into)).unwrap();
        assert_eq!(Vec::from_iter(list.teams()), ["Ops", "root"]);
        assert!(list.allows(&[], Verb::Plan) && !list.allows(&[], Verb::Apply));
        assert!(
            list.allows(&["ops".into()], Verb::Apply)
                && !list.allows(&["ops".into()], Verb::Unlock)
        );
        assert!(list.allows(&["root".into()], Verb::Unlock));
        assert!(TeamAllowlist::parse(&["ops".into()]).is_none());
    }

    #[test]
    fn the_last_destroy_flag_decides() {
        let is_destroy = |words: &str| {
            let extra_args = words.split(' ').map(Into::into).collect();
            Command { extra_args, ..Command::default() }.is_destroy()
        };
        assert!(is_destroy("-destroy") && is_destroy("-lock=false --destroy=true"));
        assert!(!is_destroy("-destroy -destroy=false") && !is_destroy("destroy"));
    }
}
