//! `console`.

use std::io::{self, IsTerminal};

use purlin_render::printable;
use purlin_syntax::Diagnostic;
use purlin_workdir::{Console, Outcome};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::Exit;
use crate::app::App;
use crate::args::RunFlags;
use crate::terminal;

const HELP: &str = "\
Type an expression to see its value. It can refer to anything in the root module and the state.
An open bracket continues on the next line. Leave with \"exit\" or Ctrl-D.
";

pub(super) async fn run(app: &App, flags: &RunFlags) -> Exit {
    let workdir = app.open_with(&flags.variables, false, flags.parallelism.limit);
    let (console, errors) = workdir.console(flags.state.options()).await?;
    app.report(&errors);
    let result = if io::stdin().is_terminal() {
        interactive(app, &console).await
    } else {
        piped(&console).await
    };
    console.close().await;
    result.map(|()| 0)
}

async fn piped(console: &Console) -> Outcome<()> {
    let mut entry = Entry::default();
    for line in io::stdin().lines() {
        if let Some(text) = entry.add(&line.map_err(unreadable)?)
            && !answer(console, &text).await?
        {
            return Ok(());
        }
    }
    if !entry.text.is_empty() {
        answer(console, &entry.text).await?;
    }
    Ok(())
}

/// History stays in memory, since what is typed can be secret.
async fn interactive(app: &App, console: &Console) -> Outcome<()> {
    let mut editor = DefaultEditor::new().map_err(unreadable)?;
    let mut entry = Entry::default();
    loop {
        let line = match editor.readline(if entry.text.is_empty() { "> " } else { ". " }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) if !entry.text.is_empty() => {
                entry = Entry::default();
                continue;
            }
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(unreadable(cause).into()),
        };
        let Some(text) = entry.add(&line).filter(|text| !text.is_empty()) else { continue };
        editor.add_history_entry(&text).map_err(unreadable)?;
        match answer(console, &text).await {
            Ok(false) => return Ok(()),
            result => app.report(&result.err().unwrap_or_default()),
        }
    }
}

/// Returns whether to go on.
async fn answer(console: &Console, text: &str) -> Outcome<bool> {
    match text {
        "exit" => return Ok(false),
        "help" => terminal::out(HELP),
        "" => terminal::out("\n"),
        _ => terminal::out(format!(
            "{}\n",
            printable(&purlin_lang::console_text(&console.evaluate(text).await?))
        )),
    }
    Ok(true)
}

fn unreadable(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Cannot read standard input").detail(format!("{cause}."))
}

/// The lines of one expression so far.
#[derive(Default)]
struct Entry {
    text: String,
    open_brackets: isize,
}

impl Entry {
    /// Gives the whole text once no bracket is open and no backslash asks for another line.
    fn add(&mut self, line: &str) -> Option<String> {
        let continued = line.trim_end().strip_suffix('\\');
        let line = continued.unwrap_or(line);
        self.open_brackets += brackets_opened(line);
        self.text.push_str(line);
        if continued.is_some() {
            self.text.push(' ');
        } else if self.open_brackets > 0 {
            self.text.push('\n');
        } else {
            return Some(std::mem::take(self).text.trim().to_owned());
        }
        None
    }
}

/// How many more brackets the line opens than it closes, outside strings and comments.
fn brackets_opened(line: &str) -> isize {
    // For each string that is open, the braces that are open in it.
    let mut strings: Vec<usize> = Vec::new();
    let (mut rest, mut opened) = (line.as_bytes(), 0);
    while !rest.is_empty() {
        let mut width = 1;
        match (strings.last_mut(), rest) {
            (Some(0), [b'"', ..]) => drop(strings.pop()),
            (Some(0), [b'\\', _, ..] | [b'$', b'$', ..] | [b'%', b'%', ..]) => width = 2,
            (Some(braces @ 0), [b'$' | b'%', b'{', ..]) => (*braces, width) = (1, 2),
            (Some(0), _) => {}
            (_, [b'"', ..]) => strings.push(0),
            (_, [b'#', ..] | [b'/', b'/', ..]) => break,
            (_, [b'/', b'*', ..]) => {
                width =
                    rest.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |end| end + 2)
            }
            (Some(braces), [b'{', ..]) => *braces += 1,
            (Some(braces), [b'}', ..]) => *braces -= 1,
            (None, [b'(' | b'[' | b'{', ..]) => opened += 1,
            (None, [b')' | b']' | b'}', ..]) => opened -= 1,
            _ => {}
        }
        rest = &rest[width..];
    }
    opened
}
