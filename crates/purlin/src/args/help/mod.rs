//! Help pages, with flags in the single-dash form that users know.

#[cfg(test)]
mod reference;

use clap::{Arg, ArgAction, Command};

use super::{flags_of, is_on_by_default, is_switch};

const WIDTH: usize = 100;

/// What to type, and what it does.
type Row = (String, String);

/// All that is said of one command: in its help, the reference and the man page.
struct Description {
    usage: String,
    /// Each line is a paragraph, or empty.
    about: String,
    commands: Vec<Row>,
    arguments: Vec<Row>,
    options: Vec<Row>,
    display_options: Vec<Row>,
}

pub(super) fn page(program: &str, path: &[String], root: &Command, command: &Command) -> String {
    let it = describe(program, path, root, command);
    let about: Vec<_> = it.about.lines().map(|text| wrap(text, WIDTH).join("\n")).collect();
    [
        format!("Usage: {}\n\n{}\n", it.usage, about.join("\n")),
        section("Commands", &it.commands),
        section("Arguments", &it.arguments),
        section("Options", &it.options),
        section("Display options", &it.display_options),
    ]
    .concat()
}

fn describe(program: &str, path: &[String], root: &Command, command: &Command) -> Description {
    let mut usage = typed_as(&format!("{program} [-chdir=DIR]"), path);
    if command.has_subcommands() {
        usage += if command.is_subcommand_required_set() { " <command>" } else { " [command]" };
    }
    usage += " [options]";
    usage.extend(command.get_positionals().map(|arg| format!(" {}", positional_label(arg))));

    let commands = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    let commands = commands.map(|inner| (inner.get_name().to_owned(), text(inner.get_about())));
    let arguments =
        command.get_positionals().map(|arg| (positional_label(arg), text(arg.get_help())));
    let flags = |global| {
        flags_of(root, command)
            .filter(move |(_, arg)| !arg.is_hide_set() && arg.is_global_set() == global)
            .map(|(name, arg)| (flag_label(name, arg), flag_help(arg)))
    };
    Description {
        usage,
        about: text(command.get_long_about().or(command.get_about())),
        commands: commands.collect(),
        arguments: arguments.collect(),
        options: flags(false).collect(),
        display_options: flags(true).collect(),
    }
}

pub(super) fn typed_as(program: &str, path: &[String]) -> String {
    path.iter().fold(program.to_owned(), |line, name| line + " " + name)
}

fn text(help: Option<&clap::builder::StyledStr>) -> String {
    help.map(ToString::to_string).unwrap_or_default()
}

fn value_name(arg: &Arg) -> &str {
    arg.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name.as_str())
}

fn positional_label(arg: &Arg) -> String {
    let repeat = if matches!(arg.get_action(), ArgAction::Append) { "..." } else { "" };
    let label = format!("{}{repeat}", value_name(arg));
    if arg.is_required_set() { label } else { format!("[{label}]") }
}

fn flag_label(name: &str, arg: &Arg) -> String {
    match (is_switch(arg), is_on_by_default(arg)) {
        (true, true) => format!("-{name}=false"),
        (true, false) => format!("-{name}"),
        (false, _) => format!("-{name}={}", value_name(arg)),
    }
}

fn flag_help(arg: &Arg) -> String {
    let help = text(arg.get_help());
    match arg.get_default_values() {
        [value] if !is_switch(arg) => format!("{help} (default {})", value.display()),
        _ => help,
    }
}

fn section(title: &str, rows: &[Row]) -> String {
    let Some(column) = rows.iter().map(|(label, _)| label.len()).max() else {
        return String::new();
    };
    let line_break = format!("\n{:1$}", "", column + 4);
    let rows = rows.iter().map(|(label, help)| {
        format!("  {label:column$}  {}\n", wrap(help, WIDTH - column - 4).join(&line_break))
    });
    format!("\n{title}:\n{}", rows.collect::<String>())
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
