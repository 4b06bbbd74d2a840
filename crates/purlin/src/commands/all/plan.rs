//! `plan`, `apply` and `destroy` with `-all`.

use std::path::PathBuf;

use purlin_model::{PlanMode, Project, Stage, Status};
use purlin_projects::Preview;
use purlin_syntax::Diagnostic;
use purlin_workdir::{Backup, Notice, Operator, Outcome, PlanRequest};

use super::Session;
use super::screen::Form;
use super::trace::Trace;
use crate::app::App;
use crate::args::{self, ApplyArgs, PlanArgs, PlanningFlags, PreviewFlags, SummaryFormat};
use crate::commands::apply::WAY_AROUND;
use crate::commands::exit_code::HAS_CHANGES;
use crate::commands::request::{request, warn_of_ignored_flags};
use crate::commands::{Exit, at_most_one, keep, secrets};

pub(super) async fn plan(app: &App, args: &PlanArgs) -> Exit {
    at_most_one(&[
        ("-all", true),
        ("-generate-config-out", args::path(&args.generate_config_out).is_some()),
    ])?;
    let (session, request) = open(app, &args.planning, &args.preview)?;
    let plan = |session: &mut Session| {
        session.find(true)?;
        let preview = keep(session.checkout.preview(PlanRequest { will_apply: false, ..request }));
        let out = args::path(&args.out);
        let saved = out.as_ref().map(|path| session.checkout.save_preview(&preview, path));
        let code = session.conclude(preview.report(), Stage::Plan);
        saved.transpose()?;
        if let Some(path) =
            out.filter(|_| code == 0 && preview.has_changes() && !app.in_automation())
        {
            let path = path.to_string_lossy();
            let word = shlex::try_quote(&path).unwrap_or_default();
            let program = &app.program;
            session.screen.say(&format!(
                "\nSaved the preview to: {path}\nTo apply it, run: {program} apply -all {word}"
            ));
        }
        Ok(if code == 0 && preview.has_changes() && args.detailed_exitcode {
            HAS_CHANGES
        } else {
            code
        })
    };
    let trace = args::path(&args.planning.trace);
    run_traced(app, session, "purlin plan -all", [trace, args::path(&args.out)], plan).await
}

pub(super) async fn apply(app: &App, args: &ApplyArgs, is_destroy: bool) -> Exit {
    let (select, is_saved) = (&args.preview.projects.select, args.plan.is_some());
    at_most_one(&[("destroy", is_destroy), ("a saved preview", is_saved)])?;
    at_most_one(&[("a saved preview", is_saved), ("-project", !select.project.is_empty())])?;
    at_most_one(&[("a saved preview", is_saved), ("-changed", select.changed.is_some())])?;
    let flags =
        PlanningFlags { destroy: is_destroy || args.planning.destroy, ..args.planning.clone() };
    let is_markdown = args.preview.format == Some(SummaryFormat::Markdown);
    if (flags.json || is_markdown) && !args.auto_approve && !is_saved {
        let flag = if flags.json { "-json" } else { "-format=markdown" };
        let error = Diagnostic::error(format!("{flag} needs -auto-approve or a saved preview"));
        return Err(error.detail("It leaves no way to ask for approval.").into());
    }
    let (session, request) = open(app, &flags, &args.preview)?;
    session.screen.summarize_as(if is_destroy { PlanMode::Destroy } else { PlanMode::Normal });
    let apply = |session: &mut Session| {
        let waiting = || session.screen.tell(Notice::WaitingForLock);
        let _guard = session.checkout.guard(request.state.locking, waiting)?;
        let preview = match &args.plan {
            Some(path) => {
                warn_of_ignored_flags(app, &request);
                session.checkout.open_preview(path, request)?
            }
            None => {
                session.find(true)?;
                session.checkout.preview(request)
            }
        };
        if preview.has_changes()
            && !args.auto_approve
            && !is_saved
            && !approves(app, session, &preview)?
        {
            session.screen.say(if flags.destroy {
                "Destroy cancelled."
            } else {
                "Apply cancelled."
            });
            return Ok(1);
        }
        let approval = |project: &Project| match args.auto_approve {
            true => Ok(true),
            false => session.screen.ask_again(project),
        };
        Ok(session.conclude(&session.checkout.apply(preview, &approval), Stage::Apply))
    };
    let command = if is_destroy { "purlin destroy -all" } else { "purlin apply -all" };
    run_traced(app, session, command, [args::path(&flags.trace), args.plan.clone()], apply).await
}

async fn run_traced<'a>(
    app: &App,
    session: Session<'a>,
    command: &'static str,
    [trace, preview]: [Option<PathBuf>; 2],
    work: impl FnOnce(&mut Session<'a>) -> Exit,
) -> Exit {
    let Some(path) = trace else { return session.run(work).await };
    let (screen, trace) = (session.screen.clone(), Trace::start(app, path, preview)?);
    let trace = screen.trace.get_or_init(|| trace);
    let exit = session.run(work).await;
    trace.finish(app, command, &exit);
    exit
}

fn open<'a>(
    app: &App,
    flags: &PlanningFlags,
    preview: &'a PreviewFlags,
) -> Outcome<(Session<'a>, PlanRequest)> {
    let is_markdown = preview.format == Some(SummaryFormat::Markdown);
    at_most_one(&[("-json", flags.json), ("-format=markdown", is_markdown)])?;
    let request = request(app.open_for_run(&flags.run)?, flags)?;
    let files = [
        ("-state", request.state.path.is_some()),
        ("-state-out", request.state.out_path.is_some()),
        ("-backup", matches!(request.state.backup, Backup::At(_))),
    ];
    files.into_iter().try_for_each(|flag| at_most_one(&[("-all", true), flag]))?;
    let form = match () {
        () if flags.json => Form::Events,
        () if is_markdown => Form::Markdown,
        () => Form::Text,
    };
    let session = Session::new(
        app,
        &preview.projects,
        &flags.run.variables,
        flags.run.parallelism.limit,
        form,
    );
    session.screen.treat_secrets(secrets(flags.sensitive.is_shown));
    Ok((session, request))
}

fn approves(app: &App, session: &Session, preview: &Preview) -> Outcome<bool> {
    let has_failures = session.conclude(preview.report(), Stage::Plan) != 0;
    let count = preview
        .report()
        .iter()
        .filter(|(_, status)| matches!(status, Status::Changed { .. }))
        .count();
    let projects = if count == 1 { "1 project".to_owned() } else { format!("{count} projects") };
    let (action, detail) = match preview.mode() {
        PlanMode::Normal => ("want to perform these actions", ""),
        PlanMode::Destroy => ("really want to destroy all resources", "There is no undo. "),
        PlanMode::RefreshOnly => ("want to record these changes", "Only the states will change. "),
    };
    let rest = if has_failures {
        "The projects that failed or were skipped stay as they are."
    } else {
        ""
    };
    let (title, detail) = (format!("Do you {action} in {projects}?"), format!("{detail}{rest}"));
    Ok((&*app.view as &dyn Operator).confirm(&title, detail.trim_end(), WAY_AROUND)?)
}
