//! The command line's reference, as Markdown.

use super::{exit_codes, variables};
use crate::args::help::{Description, Row};

const GENERATED: &str = "<!-- Generated: `UPDATE_EXPECT=1 scripts/test reference` rewrites it. -->";

pub(super) fn commands(commands: &[(Vec<String>, Description)]) -> String {
    let [(_, program), commands @ ..] = commands else { unreachable!("the program comes first") };
    let mut page = format!(
        "# Commands\n\n{GENERATED}\n\n```text\n{}\n```\n\n\
         A flag takes one dash or two. `-help` after a command prints its part of this page.\n",
        program.usage
    );
    page += &links(&[], &program.commands);
    page += &rows("Before the command", &program.options);
    page += &rows("With any command", &program.display_options);
    for (path, it) in commands {
        let level = "#".repeat(path.len() + 1);
        let (name, about) = (path.join(" "), escaped(&it.about));
        page += &format!("\n{level} {name}\n\n```text\n{}\n```\n\n{about}\n", it.usage);
        page += &links(path, &it.commands);
        page += &rows("Argument", &it.arguments);
        page += &rows("Option", &it.options);
    }
    page
}

pub(super) fn variables() -> String {
    let mut page = format!("# Environment variables\n\n{GENERATED}\n\n{}\n", variables::OTHERS);
    for group in variables::GROUPS {
        let lines = group.variables.iter().map(|(name, effect)| format!("`{name}` | {effect}"));
        page += &format!("\n## {}\n{}", group.title, table(&["Variable", "Effect"], lines));
    }
    page
}

pub(super) fn exit_codes() -> String {
    let lines =
        exit_codes::ALL.iter().map(|(code, from, means)| format!("{code} | {from} | {means}"));
    format!("# Exit codes\n\n{GENERATED}\n{}", table(&["Code", "Command", "Meaning"], lines))
}

fn links(path: &[String], commands: &[Row]) -> String {
    let outer = String::from_iter(path.iter().map(|name| format!("{name}-")));
    let link = |(name, help): &Row| format!("[`{name}`](#{outer}{name}) | {}", escaped(help));
    table(&["Command", "Does"], commands.iter().map(link))
}

fn rows(title: &str, rows: &[Row]) -> String {
    let lines = rows.iter().map(|(label, help)| format!("`{label}` | {}", escaped(help)));
    table(&[title, "Meaning"], lines)
}

/// Empty if there are no lines.
fn table(titles: &[&str], lines: impl Iterator<Item = String>) -> String {
    match String::from_iter(lines.map(|line| format!("| {line} |\n"))) {
        body if body.is_empty() => body,
        body => format!("\n| {} |\n|{}\n{body}", titles.join(" | "), "---|".repeat(titles.len())),
    }
}

/// Help is plain text.
fn escaped(text: &str) -> String {
    ['\\', '|', '*', '<']
        .iter()
        .fold(text.to_owned(), |text, c| text.replace(*c, &format!("\\{c}")))
}
