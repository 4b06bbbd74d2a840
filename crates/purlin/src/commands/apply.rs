//! `apply`, `destroy` and `refresh`.

use std::mem::ManuallyDrop;

use purlin_model::PlanMode;
use purlin_syntax::Diagnostic;
use purlin_workdir::{Applied, DEFAULT_WORKSPACE, Operator, Outcome, Planned, Workdir};

use super::plan::show;
use super::request::{request, warn_of_ignored_flags};
use super::{Exit, at_most_one, keep, secrets};
use crate::app::App;
use crate::args::{ApplyArgs, PlanningFlags};

pub(super) const WAY_AROUND: &str = "Use -auto-approve to go ahead without being asked.";

/// `mode` chooses the summary line, which scripts expect to follow the command and not the plan.
pub(super) async fn apply(app: &App, args: ApplyArgs, mode: PlanMode) -> Exit {
    let flags = &args.planning;
    if flags.json && !args.auto_approve && args.plan.is_none() {
        let error = Diagnostic::error("-json needs -auto-approve or a saved plan");
        return Err(error.detail("A stream of events has no way to ask for approval.").into());
    }
    let workdir = app.open_for_run(&flags.run)?;
    let request = request(workdir, flags)?;
    let mut planned = keep(match &args.plan {
        Some(path) => {
            warn_of_ignored_flags(app, &request);
            workdir.open_plan(path, request.state).await?
        }
        None => workdir.plan(request).await?,
    });
    app.report_doubts(&planned);
    let applied = apply_rounds(app, workdir, &mut planned, &args).await;
    planned.unlock();
    if let Some(warning) = planned.owed_replacements() {
        app.report(&[warning]);
    }
    let Some(applied) = applied? else {
        app.view.say(if flags.destroy { "Destroy cancelled." } else { "Apply cancelled." });
        if planned.round() > 1 {
            app.view.say("The earlier rounds stay applied.");
        }
        return Ok(1);
    };
    app.report(&[]);
    match app.view.stream() {
        Some(stream) => stream.applied(applied.tally, mode),
        None => app.view.print(&purlin_render::applied(applied.tally, mode, app.view.style)),
    }
    if mode != PlanMode::Destroy {
        show_outputs(app, &applied, flags);
    }
    show_remaining(app, &planned);
    Ok(0)
}

pub(super) async fn destroy(app: &App, mut args: ApplyArgs) -> Exit {
    if args.plan.is_some() {
        let error = Diagnostic::error("\"destroy\" takes no saved plan");
        return Err(error
            .hint("Save one with \"plan -destroy -out=FILE\", and give it to \"apply\".")
            .into());
    }
    args.planning.destroy = true;
    apply(app, args, PlanMode::Destroy).await
}

pub(super) async fn refresh(app: &App, flags: PlanningFlags) -> Exit {
    at_most_one(&[("refresh", true), ("-destroy", flags.destroy)])?;
    let flags = PlanningFlags { refresh_only: true, ..flags };
    let workdir = app.open_for_run(&flags.run)?;
    let planned = workdir.plan(request(workdir, &flags)?).await?;
    app.report_doubts(&planned);
    if !planned.errors.is_empty() {
        return Err(planned.errors);
    }
    let mut planned = keep(planned);
    planned.keep_unknown_outputs();
    let applied = carry_out(workdir, &mut planned).await;
    planned.unlock();
    let applied = applied?;
    app.report(&[]);
    show_outputs(app, &applied, &flags);
    show_remaining(app, &planned);
    Ok(0)
}

/// Shows and applies one plan after another until none defers anything. `None` if one is declined.
async fn apply_rounds(
    app: &App,
    workdir: &Workdir,
    planned: &mut Planned,
    args: &ApplyArgs,
) -> Outcome<Option<ManuallyDrop<Applied>>> {
    loop {
        if args.plan.is_some() {
            app.view.stream().into_iter().for_each(|stream| stream.planned_changes(&planned.plan));
        } else {
            show(app, planned, &args.planning)?;
            planned.check_progress()?;
            if planned.plan.is_applyable()
                && !args.auto_approve
                && !approves(app, workdir, planned.plan.mode)?
            {
                return Ok(None);
            }
        }
        let applied = carry_out(workdir, planned).await?;
        if !planned.has_next_round() {
            return Ok(Some(applied));
        }
        app.report(&[]);
        let done = purlin_render::round_applied(planned.round(), applied.tally);
        announce(
            app,
            &format!("{done}\nPlanning round {}, for what was deferred.", planned.round() + 1),
        );
        workdir.next_round(planned, &ManuallyDrop::into_inner(applied)).await?;
    }
}

fn approves(app: &App, workdir: &Workdir, mode: PlanMode) -> Outcome<bool> {
    app.report(&[]);
    let (action, detail) = match mode {
        PlanMode::Normal => ("want to perform these actions", ""),
        PlanMode::Destroy => ("really want to destroy all resources", "There is no undo."),
        PlanMode::RefreshOnly => ("want to record these changes", "Only the state will change."),
    };
    let title = match &*workdir.workspace()? {
        DEFAULT_WORKSPACE => format!("Do you {action}?"),
        name => format!("Do you {action} in workspace \"{name}\"?"),
    };
    Ok((&*app.view as &dyn Operator).confirm(&title, detail, WAY_AROUND)?)
}

async fn carry_out(workdir: &Workdir, planned: &mut Planned) -> Outcome<ManuallyDrop<Applied>> {
    let mut applied = keep(workdir.apply(planned).await?);
    if applied.errors.is_empty() { Ok(applied) } else { Err(std::mem::take(&mut applied.errors)) }
}

fn show_outputs(app: &App, applied: &Applied, flags: &PlanningFlags) {
    let outputs = &applied.state.outputs;
    match app.view.stream() {
        Some(stream) => stream.outputs(outputs),
        None => app.view.print(&purlin_render::outputs_section(
            outputs,
            secrets(flags.sensitive.is_shown),
            app.view.style,
        )),
    }
}

fn show_remaining(app: &App, planned: &Planned) {
    if !planned.plan.is_complete() {
        announce(app, &purlin_render::remaining(&planned.plan.deferred));
    }
}

fn announce(app: &App, text: &str) {
    match app.view.stream() {
        Some(stream) => stream.log(text),
        None => app.view.print(&format!("\n{text}\n")),
    }
}
