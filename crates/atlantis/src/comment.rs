//! Reads a comment as a command.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use purlin_syntax::nearest_name;

use crate::command::{boolean, flag};
use crate::paths::{checked_glob, is_pattern};
use crate::tree::{WORKSPACE_RULE, is_workspace_name};
use crate::{Command, MergeMethod, Verb, code, inside, prose};

pub(crate) const DEFAULT_NAME: &str = "atlantis";

#[derive(Clone, Debug)]
pub struct CommandRules {
    pub executable_name: String,
    pub allowed: Vec<Verb>,
    pub blocked_extra_args: Vec<String>,
    pub disable_apply_all: bool,
    /// The folders outside the repository that `-var-file` may name.
    pub var_file_allowlist: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parsed {
    /// It is not meant for the server.
    Ignored,
    /// Markdown that is safe to post: help, a hint or a refusal.
    Reply(String),
    Command(Command),
}

impl Default for CommandRules {
    fn default() -> Self {
        Self {
            executable_name: DEFAULT_NAME.to_owned(),
            allowed: vec![Verb::Plan, Verb::Apply, Verb::Unlock, Verb::Cancel, Verb::Version],
            blocked_extra_args: vec!["-chdir".into(), "-plugin-dir".into()],
            disable_apply_all: false,
            var_file_allowlist: Vec::new(),
        }
    }
}

impl CommandRules {
    /// `bot` is the name of the server's user at the forge.
    pub fn parse(&self, comment: &str, bot: &str) -> Parsed {
        let line = comment.trim().trim_matches('`').trim();
        if line.contains(['\n', '\r']) {
            return Parsed::Ignored;
        }
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (first, name) = (first.to_lowercase(), self.executable_name.to_lowercase());
        // Servers that share a repository are told apart by their names, so only one is "purlin".
        let names = if name == DEFAULT_NAME { vec![&*name, "purlin"] } else { vec![&*name] };
        let is_addressed = names.contains(&&*first)
            || first
                .strip_prefix('@')
                .is_some_and(|user| !bot.is_empty() && user == bot.to_lowercase());
        let verb = rest.split_whitespace().next().and_then(Verb::named);
        if is_addressed || (first == "run" && (verb.is_some() || asks_help(rest.trim()))) {
            return self.read(rest).unwrap_or_else(|reason| {
                Parsed::Reply(format!("{reason}\n\n{} lists the commands.", self.typed("help")))
            });
        }
        let is_near = matches!(&*first, "terraform" | "tofu")
            || (name == DEFAULT_NAME && nearest_name(&first, names).is_some());
        match verb {
            Some(verb) if is_near => {
                Parsed::Reply(format!("Did you mean {}?", self.typed(verb.name())))
            }
            _ => Parsed::Ignored,
        }
    }

    /// Fails with Markdown.
    fn read(&self, text: &str) -> Result<Parsed, String> {
        if text.contains('\0') {
            return Err("A command cannot hold a NUL character.".into());
        }
        // A space that does not break is what a copy from a web page gives.
        let words = shlex::split(&text.replace('\u{a0}', " ")).ok_or("A quote is never closed.")?;
        let mut words = VecDeque::from(words);
        let Some(name) = words.pop_front().filter(|word| !asks_help(word)) else {
            return Ok(Parsed::Reply(self.help()));
        };
        let verb = match Verb::named(&name) {
            Some(verb) if self.allowed.contains(&verb) => verb,
            Some(verb) => {
                return Err(format!(
                    "{} is not among the server's `-allow-commands`.",
                    code(verb.name())
                ));
            }
            None if name.eq_ignore_ascii_case("approve_policies") => {
                return Err("`approve_policies` is not supported.".into());
            }
            None if name.eq_ignore_ascii_case("destroy") => {
                return Err(format!(
                    "To plan a destroy, comment {}.",
                    self.typed("plan -- -destroy")
                ));
            }
            None => {
                let near = nearest_name(&name, self.allowed.iter().map(|verb| verb.name()));
                let hint =
                    near.map(|it| format!(" Did you mean {}?", code(it))).unwrap_or_default();
                return Err(format!("There is no command named {}.{hint}", code(&name)));
            }
        };
        let mut command = Command::new(verb);
        while let Some(word) = words.pop_front() {
            match &*word {
                "--" => command.extra_args.extend(words.drain(..)),
                "-h" | "--help" => return Ok(Parsed::Reply(self.help())),
                _ if word.starts_with('-') => read_flag(&mut command, &word, &mut words)?,
                _ => command.operands.push(word),
            }
        }
        check_operands(&mut command)?;
        self.check(&command)?;
        Ok(Parsed::Command(command))
    }

    fn check(&self, Command { verb, target, extra_args, .. }: &Command) -> Result<(), String> {
        if target.project.is_some() && (target.dir.is_some() || target.workspace.is_some()) {
            return Err("`-p` cannot be used with `-d` or `-w`.".into());
        }
        if *verb == Verb::Apply && target.is_all() && self.disable_apply_all {
            return Err("This server applies only what is named with `-p`, `-d` or `-w`.".into());
        }
        if matches!(verb, Verb::Unlock | Verb::Cancel | Verb::Version) && !extra_args.is_empty() {
            return Err(format!("{} takes nothing after `--`.", code(verb.name())));
        }
        for (at, word) in extra_args.iter().enumerate() {
            let Some((name, value)) = flag(word) else { continue };
            if self.blocked_extra_args.iter().any(|it| it.trim_start_matches('-') == name) {
                return Err(format!("{} is not allowed in a comment.", code(&format!("-{name}"))));
            }
            let value = value.or(extra_args.get(at + 1).map(|next| &**next));
            if let ("var-file", Some(path)) = (name, value)
                && !self.allows_var_file(path)
            {
                return Err(format!(
                    "{} is neither below the project's folder nor in the server's `-var-file-allowlist`.",
                    code(path)
                ));
            }
        }
        Ok(())
    }

    fn allows_var_file(&self, text: &str) -> bool {
        let path = Path::new(text);
        // A variable could be expanded into any path.
        !text.starts_with('~')
            && !text.contains('$')
            && !path.components().any(|part| part == Component::ParentDir)
            && (path.is_relative() || self.var_file_allowlist.iter().any(|it| path.starts_with(it)))
    }

    /// Markdown that lists the commands which this server allows.
    pub fn help(&self) -> String {
        let mut out = "### Commands\n\n| Comment | Effect |\n| --- | --- |\n".to_owned();
        for verb in Verb::ALL.into_iter().filter(|verb| self.allowed.contains(verb)) {
            let (usage, effect) = match verb {
                Verb::Plan => ("plan", "Plans the projects that this pull request changes."),
                Verb::Apply => ("apply", "Applies the plans."),
                Verb::Unlock => ("unlock", "Discards the plans, and releases the locks."),
                Verb::Cancel => ("cancel", "Cancels the work that is under way or queued."),
                Verb::Version => ("version", "Shows the engine's version."),
                Verb::Import => ("import ADDRESS ID", "Imports an object, and discards the plan."),
                Verb::StateRm => ("state rm ADDRESS...", "Forgets objects, and discards the plan."),
            };
            out += &format!("| {} | {effect} |\n", self.typed(usage));
        }
        out + "\n| Flag | Effect |\n| --- | --- |\n\
            | `-p NAME` | Takes only this project. |\n\
            | `-d DIR`, `-w WORKSPACE` | Takes only this folder, which can be a pattern, in this workspace. |\n\
            | `--verbose` | Adds the end of the log to the comment. |\n\
            | `--auto-merge-disabled` | For `apply`: does not merge afterwards. |\n\
            | `--auto-merge-method METHOD` | For `apply`: `merge`, `rebase` or `squash`. |\n\
            | `-- FLAGS` | Gives these to the engine, as in `plan -- -target=ADDRESS`. |\n"
    }

    fn typed(&self, words: &str) -> String {
        code(&format!("{} {words}", self.executable_name))
    }
}

fn asks_help(word: &str) -> bool {
    matches!(&*word.to_lowercase(), "help" | "-h" | "--help")
}

fn read_flag(command: &mut Command, word: &str, rest: &mut VecDeque<String>) -> Result<(), String> {
    let (name, attached) = match flag(word).unwrap_or_default() {
        // By the rule below, this would be the folder "estroy".
        long @ (
            "destroy" | "detailed-exitcode" | "parallelism" | "dir" | "project" | "workspace",
            _,
        ) => long,
        (name, _)
            if name.len() > 1 && name.starts_with(['d', 'p', 'w']) && !word.starts_with("--") =>
        {
            (&word[1..2], Some(&word[2..]))
        }
        other => other,
    };
    let mut value = || {
        let value = attached.map(str::to_owned).or_else(|| rest.pop_front());
        value.filter(|it| !it.is_empty()).ok_or_else(|| format!("{} needs a value.", code(word)))
    };
    let switch =
        || attached.map_or(Some(true), boolean).ok_or(format!("{} is true or false.", code(name)));
    let target = &mut command.target;
    match (name, command.verb) {
        (_, Verb::Unlock | Verb::Cancel) => {
            let verb = code(command.verb.name());
            return Err(format!("{verb} takes no flags: it is for the whole pull request."));
        }
        ("p" | "project", _) => target.project = Some(value()?),
        ("d" | "dir", _) => target.dir = Some(folder(&value()?)?),
        ("w" | "workspace", _) => {
            target.workspace =
                Some(Some(value()?).filter(|it| is_workspace_name(it)).ok_or(WORKSPACE_RULE)?);
        }
        ("verbose", _) => command.verbose = switch()?,
        ("auto-merge-disabled", Verb::Apply) => command.auto_merge_disabled = switch()?,
        ("auto-merge-method", Verb::Apply) => {
            let given = value()?;
            let method = MergeMethod::CHOICES.into_iter().find(|(name, _)| *name == given);
            command.merge_method =
                Some(method.ok_or("A method is `merge`, `rebase` or `squash`.")?.1);
        }
        _ => {
            // The value is not repeated, since it may be a secret.
            let name = code(word.split('=').next().unwrap_or(word));
            return Err(format!("There is no flag {name}. Put the engine's flags after `--`."));
        }
    }
    Ok(())
}

fn folder(text: &str) -> Result<String, String> {
    let dir = inside(text).ok_or("`-d` takes a folder in the repository, without `..`.")?;
    if is_pattern(&dir) {
        checked_glob(&dir).map_err(|error| format!("Invalid pattern {}", prose(&error.detail)))?;
    }
    Ok(dir)
}

fn check_operands(command: &mut Command) -> Result<(), String> {
    match (command.verb, &command.operands[..]) {
        (Verb::Import, [_, _]) => {}
        (Verb::Import, _) => return Err("`import` takes an address and an ID.".into()),
        (Verb::StateRm, [first, _, ..]) if first == "rm" => drop(command.operands.remove(0)),
        (Verb::StateRm, _) => return Err("`state` takes `rm` and at least one address.".into()),
        (_, [first, ..]) => return Err(format!("The word {} is not expected here.", code(first))),
        (_, []) => {}
    }
    if command.auto_merge_disabled && command.merge_method.is_some() {
        return Err("`--auto-merge-method` cannot be used with `--auto-merge-disabled`.".into());
    }
    Ok(())
}
