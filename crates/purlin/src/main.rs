//! The command line: arguments and the terminal.
//!
//! Invariant: holds no logic that another face of Purlin would need.

mod app;
mod args;
mod commands;
mod logging;
mod open_files;
mod signals;
mod terminal;
mod view;

use std::path::Path;

use purlin_syntax::{Diagnostic, Sources};
use purlin_workdir::Environment;

use app::App;
use args::{DisplayFlags, Invocation};
use view::{Audience, View};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsing and evaluation recurse as deep as their limits allow. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;

/// The code with which OpenTofu too reports a crash, since 2 means that a plan has changes.
const CRASHED: u8 = 11;

fn main() {
    std::panic::set_hook(Box::new(|panic| {
        let trace = std::backtrace::Backtrace::capture();
        terminal::err(&format!(
            "\nPurlin {} crashed, which is a bug. Whatever it reported as complete is safe.\n{panic}\n",
            env!("CARGO_PKG_VERSION")
        ));
        if trace.status() == std::backtrace::BacktraceStatus::Captured {
            terminal::err(&trace.to_string());
        }
        exit(CRASHED);
    }));
    if purlin_runner::is_child() {
        // SAFETY: no thread has been started, and no file opened.
        exit(unsafe { purlin_runner::child_main() });
    }
    match std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(|| exit(run().unwrap_or_else(report)))
    {
        Ok(thread) => drop(thread.join()),
        Err(cause) => exit(report(cannot_start(&cause))),
    }
}

fn run() -> Result<u8, Diagnostic> {
    let env: Environment = std::env::vars_os().collect();
    let mut words = std::env::args_os();
    let program =
        words.next().and_then(|path| Some(Path::new(&path).file_name()?.to_str()?.to_owned()));
    let program = program.unwrap_or_else(|| "purlin".to_owned());
    let words = words.map(std::ffi::OsString::into_string).collect::<Result<Vec<_>, _>>();
    let words = words.map_err(|_| Diagnostic::error("An argument is not UTF-8"))?;

    // A shell that wants completions passes the program's name first.
    if let Some(line) =
        env.get("COMP_LINE").filter(|_| words.first().is_none_or(|word| word.ends_with(&program)))
    {
        let app = App::new(program, env.clone(), None, &DisplayFlags::default(), Audience::Script)?;
        commands::complete(&app, line);
        return Ok(0);
    }
    let cli = match args::parse(&program, words, &env)? {
        Invocation::Run(cli) => cli,
        Invocation::Help(page, code) => {
            if code == 0 {
                terminal::out(page)
            } else {
                terminal::err(&page)
            }
            return Ok(code);
        }
    };
    if !matches!(cli.command, args::Command::Server(_) | args::Command::Worker(_)) {
        logging::start(&env);
    }
    tracing::info!(
        "Purlin {}, matching OpenTofu {}",
        env!("CARGO_PKG_VERSION"),
        purlin_model::OPENTOFU_VERSION
    );
    let app = App::new(
        program,
        env,
        cli.chdir.as_deref(),
        &cli.display,
        commands::audience(&cli.command),
    )?;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .map_err(|cause| cannot_start(&cause))?;
    let code = runtime.block_on(async { app.finish(commands::run(&app, cli.command).await).await });
    // Waiting for idle threads would only delay the exit.
    std::mem::forget(runtime);
    Ok(code)
}

/// Reports an error that comes before any command has started.
fn report(error: Diagnostic) -> u8 {
    let view = View::new(
        &DisplayFlags { no_color: true, ..DisplayFlags::default() },
        Audience::Script,
        Default::default(),
    );
    view.diagnostics(&[error], &Sources::default());
    1
}

fn cannot_start(cause: &std::io::Error) -> Diagnostic {
    Diagnostic::error("Cannot start").detail(format!("{cause}."))
}

/// Ends the process at once, without freeing anything.
fn exit(code: u8) -> ! {
    terminal::restore();
    let code = if code == 0 && terminal::output_was_lost() { 1 } else { code.into() };
    // Every write has been flushed, and `exit` would have the allocator hand back its pages.
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
