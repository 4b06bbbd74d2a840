//! The command line: what can be typed, and how it is read.

mod atlantis;
mod commands;
pub(crate) mod completion;
mod duration;
mod env;
mod flags;
mod help;
mod history;
mod projects;
mod server;
mod words;

use std::num::{IntErrorKind, ParseIntError};

use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};
use purlin_syntax::Diagnostic;
use purlin_workdir::Environment;

pub(crate) use commands::*;
pub(crate) use env::*;
pub(crate) use flags::*;
pub(crate) use history::*;
pub(crate) use projects::*;
pub(crate) use server::*;
use words::Line;

pub(crate) enum Invocation {
    Run(Box<Cli>),
    /// A help page, and the exit code: not zero when it stands in for a missing command.
    Help(String, u8),
}

/// Reads the words after the program's name, with those that `TF_CLI_ARGS*` add.
pub(crate) fn parse(
    program: &str,
    words: Vec<String>,
    env: &Environment,
) -> Result<Invocation, Diagnostic> {
    let root = Cli::command();
    let line =
        Line::read(&root, words, env).map_err(|error| with_help_hint(error, program, &[]))?;
    let command = line.command(&root);
    if line.wants_help {
        return Ok(Invocation::Help(help::page(program, &line.path, &root, command), 0));
    }
    if command.is_subcommand_required_set() && line.unknown_flag.is_none() {
        let code = if line.path.is_empty() { 127 } else { 1 };
        return Ok(Invocation::Help(help::page(program, &line.path, &root, command), code));
    }
    let path = line.path.clone();
    let cli = line.into_clap_words().and_then(|words| {
        let matches =
            with_valued_switches(root, &path).no_binary_name(true).try_get_matches_from(words);
        matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|error| explain(&error))
    });
    cli.map(|cli| Invocation::Run(Box::new(cli)))
        .map_err(|error| with_help_hint(error, program, &path))
}

/// Lets every switch along `path` take `=false`, and the last of a repeated flag win.
fn with_valued_switches(command: clap::Command, path: &[String]) -> clap::Command {
    let command = command.args_override_self(true).mut_args(|arg| {
        if !is_switch(&arg) {
            return arg;
        }
        let default = if is_on_by_default(&arg) { "true" } else { "false" };
        arg.action(ArgAction::Set).value_parser(BoolishValueParser::new()).default_value(default)
    });
    match path.split_first() {
        Some((name, rest)) => {
            command.mut_subcommand(name, |inner| with_valued_switches(inner, rest))
        }
        None => command,
    }
}

fn is_switch(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::SetTrue)
}

fn is_on_by_default(arg: &Arg) -> bool {
    arg.get_default_values().iter().any(|value| value == "true")
}

/// The flags that `command` accepts: its own, then the global ones.
fn flags_of<'a>(
    root: &'a clap::Command,
    command: &'a clap::Command,
) -> impl Iterator<Item = (&'a str, &'a Arg)> {
    let global =
        root.get_arguments().filter(move |arg| arg.is_global_set() && !std::ptr::eq(root, command));
    command.get_arguments().chain(global).filter_map(|arg| Some((arg.get_long()?, arg)))
}

fn explain(error: &clap::Error) -> Diagnostic {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = context(ContextKind::InvalidArg);
    match error.kind() {
        // The extra word is not repeated: it may be the tail of a badly quoted secret.
        ErrorKind::UnknownArgument | ErrorKind::TooManyValues => {
            Diagnostic::error("Too many command line arguments")
                .detail("To run in another folder, put -chdir=DIR before the command.")
        }
        ErrorKind::MissingRequiredArgument => Diagnostic::error("Missing command line argument")
            .detail(format!("This command needs {argument}.")),
        _ => {
            let flag = argument.trim_start_matches('-').split(' ').next().unwrap_or_default();
            let expected = match std::error::Error::source(error) {
                Some(cause) => match cause.downcast_ref().map(ParseIntError::kind) {
                    Some(IntErrorKind::Zero) => "expected 1 or more".to_owned(),
                    Some(IntErrorKind::InvalidDigit) => "expected digits only".to_owned(),
                    _ => cause.to_string(),
                },
                None => format!("expected one of {}", context(ContextKind::ValidValue)),
            };
            let dash = if argument.starts_with('-') { "-" } else { "" };
            Diagnostic::error(format!("Invalid value for {dash}{flag}")).detail(format!(
                "\"{}\" cannot be used: {expected}.",
                context(ContextKind::InvalidValue)
            ))
        }
    }
}

fn with_help_hint(error: Diagnostic, program: &str, path: &[String]) -> Diagnostic {
    if error.hint.is_some() {
        return error;
    }
    error.hint(format!("Run \"{} -help\" for usage.", help::typed_as(program, path)))
}
