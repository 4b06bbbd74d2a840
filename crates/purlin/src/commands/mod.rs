//! Each command: from its arguments to calls on the root module, and from the results to output.

mod about;
mod all;
mod apply;
mod console;
mod convert;
mod drift;
mod env;
pub(crate) mod exit_code;
mod fmt;
mod graph;
mod history;
mod init;
mod output;
mod plan;
mod registry;
mod request;
mod server;
mod show;
mod state;
mod test;
mod timing;
mod validate;
mod why;
mod workspace;

use std::mem::ManuallyDrop;

use purlin_explain::Evidence;
use purlin_model::PlanMode;
use purlin_render::Secrets;
use purlin_syntax::Diagnostic;
use purlin_workdir::Outcome;

use crate::app::App;
use crate::args::{
    Command, MetadataCommand, ProvidersArgs, ProvidersCommand, StateCommand, WorkspaceCommand,
};
use crate::view::Audience;
pub(crate) use about::complete;

/// The exit code, or the errors to report before exiting with 1.
type Exit = Outcome<u8>;

pub(crate) async fn run(app: &App, command: Command) -> Exit {
    crate::open_files::raise_limit();
    if locks_outside_a_run(&command) {
        crate::signals::watch_locks().map_err(|cause| crate::cannot_start(&cause))?;
    }
    if let Some(exit) = all::run(app, &command).await {
        return exit;
    }
    let timing = timing::Timing::start(app, &command)?;
    let exit = dispatch(app, command).await;
    match timing {
        Some(timing) => timing.finish(app, exit),
        None => exit,
    }
}

/// Whether it may take a state's lock, and is no run, which minds interrupts itself.
fn locks_outside_a_run(command: &Command) -> bool {
    use Command::{Init, State, Taint, Untaint, Workspace};
    matches!(command, Init(_) | State(_) | Taint(_) | Untaint(_) | Workspace(_))
}

async fn dispatch(app: &App, command: Command) -> Exit {
    match command {
        Command::Projects(args) => all::list(app, args).await,
        Command::Init(args) => init::init(app, args).await,
        Command::Get(args) => init::get(app, args).await,
        Command::Validate(args) => validate::run(app, args).await,
        Command::Plan(args) => plan::plan(app, args).await,
        Command::Apply(args) => apply::apply(app, args, PlanMode::Normal).await,
        Command::Destroy(args) => apply::destroy(app, args).await,
        Command::Refresh(flags) => apply::refresh(app, flags).await,
        Command::Test(args) => test::run(app, args).await,
        Command::Import(args) => state::import(app, args).await,
        Command::Taint(args) => state::taint(app, args, true).await,
        Command::Untaint(args) => state::taint(app, args, false).await,
        Command::ForceUnlock(args) => state::force_unlock(app, &args),
        Command::State(command) => state::run(app, command).await,
        Command::Workspace(command) => workspace::run(app, command).await,
        Command::Server(args) => server::serve(app, args).await,
        Command::Worker(args) => server::work(app, args).await,
        Command::Env(command) => env::run(app, command).await,
        Command::Token(command) => env::token(app, command).await,
        Command::Policy(command) => env::policy(app, command).await,
        Command::Show(args) => show::show(app, args).await,
        Command::Providers(args) => match args.command {
            Some(ProvidersCommand::Lock(args)) => registry::lock(app, args).await,
            Some(ProvidersCommand::Mirror(args)) => registry::mirror(app, args).await,
            Some(ProvidersCommand::Schema { json, variables }) => {
                show::schemas(app, json, &variables).await
            }
            None => show::requirements(app, &args.variables),
        },
        Command::Login(args) => registry::login(app, args.host).await,
        Command::Logout(args) => registry::logout(app, &args.host),
        Command::Output(args) => output::run(app, &args),
        Command::Console(flags) => console::run(app, &flags).await,
        Command::Graph(args) => graph::run(app, args).await,
        Command::Why(args) => why::run(app, args).await,
        Command::Drift(args) => drift::run(app, args).await,
        Command::History(args) => history::run(app, &args),
        Command::Convert(args) => Ok(convert::run(app, &args)),
        Command::Fmt(args) => fmt::run(app, &args),
        Command::Metadata(MetadataCommand::Functions { json }) => about::functions(json),
        Command::Version(args) => about::version(app, &args),
        Command::Cache(command) => about::cache(app, &command),
        Command::Completions { shell } => about::completions(app, shell),
    }
}

pub(crate) fn audience(command: &Command) -> Audience {
    let events_if = |json| if json { Audience::Events } else { Audience::Person };
    match command {
        _ if all::prints_markdown(command) => Audience::Script,
        Command::Init(args) => events_if(args.json),
        Command::Get(args) => events_if(args.json),
        Command::Plan(args) => events_if(args.planning.json),
        Command::Apply(args) | Command::Destroy(args) => events_if(args.planning.json),
        Command::Test(args) => events_if(args.json),
        Command::Refresh(flags) => events_if(flags.json),
        Command::Drift(args) if !args.json => Audience::Person,
        Command::Validate(args) if !args.json => Audience::Person,
        Command::State(
            StateCommand::Mv(_) | StateCommand::Rm { .. } | StateCommand::ReplaceProvider { .. },
        )
        | Command::Workspace(WorkspaceCommand::New { .. } | WorkspaceCommand::Delete { .. })
        | Command::Providers(ProvidersArgs {
            command: Some(ProvidersCommand::Lock(_) | ProvidersCommand::Mirror(_)),
            ..
        })
        | Command::Login(_)
        | Command::Logout(_)
        | Command::Import(_)
        | Command::Taint(_)
        | Command::Untaint(_)
        | Command::ForceUnlock(_) => Audience::Person,
        _ => Audience::Script,
    }
}

/// For a large structure: the process is about to end, which frees it sooner than dropping would.
fn keep<T>(large: T) -> ManuallyDrop<T> {
    ManuallyDrop::new(large)
}

fn secrets(show_sensitive: bool) -> Secrets {
    if show_sensitive { Secrets::Show } else { Secrets::Hide }
}

/// A plan for people, with its digest if it is large.
fn plan_text(app: &App, evidence: Evidence<'_>, show_sensitive: bool) -> String {
    let style = app.view.style;
    purlin_render::plan(evidence.plan, evidence.schemas, secrets(show_sensitive), style)
        + &purlin_explain::digest(evidence, style)
}

/// Fails if more than one of these flags was given.
fn at_most_one(flags: &[(&str, bool)]) -> Result<(), Diagnostic> {
    match flags.iter().filter(|(_, given)| *given).map(|(name, _)| name).collect::<Vec<_>>()[..] {
        [first, second, ..] => {
            Err(Diagnostic::error(format!("{first} and {second} cannot be used together")))
        }
        _ => Ok(()),
    }
}

fn needs_json(json: bool, what: &str) -> Result<(), Diagnostic> {
    json.then_some(()).ok_or_else(|| {
        Diagnostic::error(format!("{what} needs -json")).detail("It has no other format.")
    })
}

fn read_stdin() -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    let read = std::io::Read::read_to_end(&mut std::io::stdin(), &mut bytes);
    read.map(|_| bytes).map_err(|cause| {
        Diagnostic::error("Cannot read standard input").detail(format!("{cause}."))
    })
}
