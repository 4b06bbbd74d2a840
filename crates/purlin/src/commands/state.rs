//! `state`, and the other commands that edit the state directly.

use std::path::Path;

use purlin_model::{ProviderAddr, State, Target};
use purlin_render::Ink;
use purlin_syntax::Diagnostic;
use purlin_workdir::{Operator, StateOptions, edit};

use super::{Exit, read_stdin, secrets};
use crate::app::App;
use crate::args::{
    self, EditFlags, ForceUnlockArgs, ImportArgs, MoveArgs, StateCommand, TaintArgs,
};
use crate::terminal;

pub(super) async fn run(app: &App, command: StateCommand) -> Exit {
    match command {
        StateCommand::List { id, state, variables, addresses } => {
            let state = app.open(&variables).read_state(&state.options())?;
            let id = id.as_deref().filter(|id| !id.is_empty());
            let listed = edit::list(existing(&state)?, &targets(&addresses)?, id)?;
            let text: String = listed.iter().map(|addr| format!("{addr}\n")).collect();
            terminal::out(&*purlin_render::printable(&text));
        }
        StateCommand::Show { sensitive, state, variables, address } => {
            let addr = edit::parse_instance(&address)?.current();
            let shown = app.open(&variables).show_state(state.options()).await?;
            let shown = shown.ok_or_else(no_state)?;
            let state = &shown.subject;
            let object =
                state.objects.get(&addr).ok_or_else(|| edit::not_in_state(state, &addr))?;
            terminal::out(purlin_render::state_object(
                &addr,
                object,
                &shown.schemas,
                secrets(sensitive.is_shown),
                app.view.style,
            )?);
        }
        StateCommand::Pull { variables } => {
            terminal::out(app.open(&variables).pull_state()?.unwrap_or_default())
        }
        StateCommand::Push { force, lock, variables, file } => {
            let workdir = app.open(&variables);
            let state = match file == Path::new("-") {
                true => workdir.parse_state(&read_stdin()?, "<stdin>")?,
                false => workdir.read_state_file(&file)?,
            };
            let options = StateOptions { locking: lock.locking(), ..StateOptions::default() };
            workdir.open_state(options, "state-push").await?.replace(&state, force)?;
        }
        StateCommand::Mv(args) => return relocate(app, args).await,
        StateCommand::Rm { dry_run, edit, addresses } => {
            return forget(app, &edit, &addresses, dry_run).await;
        }
        StateCommand::ReplaceProvider { auto_approve, edit, from, to } => {
            return replace_provider(app, &edit, &provider(&from)?, &provider(&to)?, auto_approve)
                .await;
        }
    }
    Ok(0)
}

async fn relocate(app: &App, args: MoveArgs) -> Exit {
    let (from, to) = (edit::parse_target(&args.source)?, edit::parse_target(&args.destination)?);
    let (workdir, options) = (app.open(&args.edit.variables), args.edit.options());
    let mut source = workdir.open_state(options.clone(), "state-mv").await?;
    existing(&source.state)?;
    let source_path = workdir.state_path(&options)?;
    let mut destination = match args::path(&args.state_out).filter(|path| {
        source_path.as_ref().is_none_or(|source| !workdir.is_same_file(path, source))
    }) {
        Some(path) => {
            let options = StateOptions {
                path: Some(path),
                backup: args::forced_backup(&args.backup_out),
                ..options
            };
            Some(workdir.open_state(options, "state-mv").await?)
        }
        None => None,
    };
    let moves = edit::relocate(
        &mut source.state,
        destination.as_mut().map(|open| &mut open.state),
        &from,
        &to,
    )?;
    if !args.dry_run {
        // If the second write fails, the objects are in both states rather than in neither.
        destination.iter().chain([&source]).try_for_each(|open| open.save())?;
    }
    let verb = if args.dry_run { "Would move" } else { "Move" };
    say_lines(
        app,
        moves.iter().map(|moved| {
            format!("{verb} {:?} to {:?}", moved.from.to_string(), moved.to.to_string())
        }),
    );
    if !args.dry_run {
        app.view.say(&format!("Successfully moved {} object(s).", moves.len()));
    }
    Ok(0)
}

async fn forget(app: &App, flags: &EditFlags, addresses: &[String], dry_run: bool) -> Exit {
    let targets = targets(addresses)?;
    let mut open = app.open(&flags.variables).open_state(flags.options(), "state-rm").await?;
    existing(&open.state)?;
    let forgotten = edit::forget(&mut open.state, &targets);
    if dry_run {
        match forgotten.is_empty() {
            true => app.view.say("Would have removed nothing."),
            false => say_lines(app, forgotten.iter().map(|addr| format!("Would remove {addr}"))),
        }
        return Ok(0);
    }
    if forgotten.is_empty() {
        return Err(edit::not_in_state(&open.state, &addresses.join(", ")).into());
    }
    open.save()?;
    say_lines(app, forgotten.iter().map(|addr| format!("Removed {addr}")));
    app.view.say(&format!("Successfully removed {} resource instance(s).", forgotten.len()));
    Ok(0)
}

async fn replace_provider(
    app: &App,
    flags: &EditFlags,
    from: &ProviderAddr,
    to: &ProviderAddr,
    approved: bool,
) -> Exit {
    let mut open =
        app.open(&flags.variables).open_state(flags.options(), "state-replace-provider").await?;
    existing(&open.state)?;
    let resources = edit::replace_provider(&mut open.state, from, to);
    if resources.is_empty() {
        app.view.say("No matching resources found.");
        return Ok(0);
    }
    app.view.say(&format!("These resources will pass from {from} to {to}:"));
    say_lines(app, resources.iter().map(|addr| format!("  {addr}")));
    let operator: &dyn Operator = &*app.view;
    if !approved
        && !operator.confirm("Make these changes?", "", "Use -auto-approve not to be asked.")?
    {
        app.view.say("Cancelled replacing providers.");
        return Ok(0);
    }
    open.save()?;
    app.view.say(&format!("Successfully replaced provider for {} resources.", resources.len()));
    Ok(0)
}

pub(super) async fn taint(app: &App, args: TaintArgs, tainted: bool) -> Exit {
    let addr = edit::parse_instance(&args.address)?;
    let mut open = app
        .open(&args.variables)
        .open_state(args.state.options(), if tainted { "taint" } else { "untaint" })
        .await?;
    if !edit::set_tainted(&mut open.state, &addr, tainted)? {
        if !args.allow_missing {
            return Err(edit::not_in_state(&open.state, &addr).into());
        }
        app.report(&[Diagnostic::warning(format!("The state has nothing at {addr}"))]);
        return Ok(0);
    }
    open.save()?;
    app.view.say(&format!(
        "Resource instance {addr} has been {}.",
        if tainted { "marked as tainted" } else { "successfully untainted" }
    ));
    Ok(0)
}

pub(super) async fn import(app: &App, args: ImportArgs) -> Exit {
    let addr = edit::parse_instance(&args.address)?;
    app.open_for_run(&args.run)?
        .import(addr.clone(), &args.id, args.config, args.run.state.options())
        .await?;
    app.report(&[]);
    app.view.say_in(Ink::Green, &format!("\nImport successful! {addr} now manages the object."));
    Ok(0)
}

pub(super) fn force_unlock(app: &App, args: &ForceUnlockArgs) -> Exit {
    app.open(&args.variables).force_unlock(&args.lock_id, args.force)?;
    app.view.say_in(Ink::Green, "The state has been successfully unlocked!");
    Ok(0)
}

fn existing(state: &State) -> Result<&State, Diagnostic> {
    state.stamp.as_ref().map(|_| state).ok_or_else(no_state)
}

fn no_state() -> Diagnostic {
    Diagnostic::error("No state file was found").detail("A state appears with the first apply.")
}

fn targets(addresses: &[String]) -> Result<Vec<Target>, Diagnostic> {
    addresses.iter().map(|text| edit::parse_target(text)).collect()
}

fn provider(source: &str) -> Result<ProviderAddr, Diagnostic> {
    source.parse().map_err(|error| {
        Diagnostic::error(format!("Invalid provider \"{source}\"")).detail(format!("{error}"))
    })
}

fn say_lines(app: &App, lines: impl Iterator<Item = String>) {
    app.view.say(&lines.collect::<Vec<_>>().join("\n"));
}
