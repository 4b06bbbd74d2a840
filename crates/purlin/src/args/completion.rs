//! Shell completion. The shell runs Purlin with the line so far in `COMP_LINE`, and reads candidates.

use clap::CommandFactory;

use super::{Cli, Shell, flags_of, is_switch};

/// The words that could replace the last one of `line`. With none, the shell offers files.
pub(crate) fn candidates(line: &str, workspaces: impl FnOnce() -> Vec<String>) -> Vec<String> {
    let (before, partial) = line.rsplit_once(' ').unwrap_or((line, ""));
    let root = Cli::command();
    let command = before
        .split(' ')
        .skip(1)
        .fold(&root, |outer, word| outer.find_subcommand(word).unwrap_or(outer));
    let mut words: Vec<String> = if partial.starts_with('-') {
        let flags = flags_of(&root, command).filter(|(_, arg)| !arg.is_hide_set());
        flags
            .map(|(name, arg)| format!("-{name}{}", if is_switch(arg) { "" } else { "=" }))
            .collect()
    } else if command.get_positionals().any(|arg| arg.get_id() == "workspace") {
        workspaces()
    } else {
        command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
            .map(|inner| inner.get_name().into())
            .collect()
    };
    words.retain(|word| word.starts_with(partial));
    words
}

/// What a shell's start-up file needs so that it asks `program`, which must be safe as a shell word.
pub(crate) fn hook(shell: Shell, program: &str) -> String {
    let script = match shell {
        Shell::Bash => include_str!("../../completions/purlin.bash"),
        Shell::Zsh => include_str!("../../completions/purlin.zsh"),
        Shell::Fish => include_str!("../../completions/purlin.fish"),
    };
    script.replace("purlin", program)
}
