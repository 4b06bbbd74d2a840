//! Keeps the command line's pages in `docs/reference` up to date. `UPDATE_EXPECT=1` rewrites them.

mod exit_codes;
mod man;
mod markdown;
mod variables;

use clap::{Command, CommandFactory};
use expect_test::expect_file;

use super::{Description, describe};
use crate::args::Cli;

/// The program itself and then each command that its help lists, with the words that lead to it.
fn commands() -> Vec<(Vec<String>, Description)> {
    let root = Cli::command();
    let (mut found, mut pending) = (Vec::new(), vec![(Vec::new(), &root)]);
    while let Some((path, command)) = pending.pop() {
        let inner: Vec<&Command> =
            command.get_subcommands().filter(|it| !it.is_hide_set()).collect();
        let below = |it: &Command| [&path[..], &[it.get_name().to_owned()]].concat();
        pending.extend(inner.into_iter().rev().map(|it| (below(it), it)));
        let description = describe("purlin", &path, &root, command);
        found.push((path, description));
    }
    found
}

#[track_caller]
fn check(name: &str, text: &str) {
    let path = format!("{}/../../docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
    expect_file![path].assert_eq(text);
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    check("commands.md", &markdown::commands(&commands()));
}

#[test]
fn the_page_of_variables_is_up_to_date() {
    check("variables.md", &markdown::variables());
}

#[test]
fn the_page_of_exit_codes_is_up_to_date() {
    check("exit-codes.md", &markdown::exit_codes());
}

#[test]
fn the_man_page_is_up_to_date() {
    check("purlin.1", &man::page(&commands()));
}

#[test]
fn every_command_flag_and_argument_is_explained() {
    for (path, it) in commands() {
        for (label, help) in [it.commands, it.arguments, it.options, it.display_options].concat() {
            assert!(!help.is_empty(), "{label} of {path:?} has no help");
        }
    }
}
