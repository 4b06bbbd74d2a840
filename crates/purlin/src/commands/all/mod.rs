//! `projects`, and the commands with `-all`.

mod drift;
mod plan;
mod screen;
mod trace;

use std::num::NonZeroUsize;
use std::sync::Arc;

use purlin_model::Stage;
use purlin_projects::{Checkout, Report, Selection, Settings, StateUse};
use purlin_render::projects as render;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_workdir::Outcome;

use self::screen::{Form, Screen};
use super::{Exit, at_most_one, keep, secrets};
use crate::app::App;
use crate::args::{
    AllFlags, Command, DriftArgs, InitArgs, ListFormat, OutputArgs, PreviewFlags, ProjectsArgs,
    RunFlags, SummaryFormat, ValidateArgs, VariableFlags,
};
use crate::terminal;

/// As many as Atlantis runs.
const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(15).expect("it is not zero");

/// Runs a command if it has `-all`, and otherwise gives `None`.
pub(super) async fn run(app: &App, command: &Command) -> Option<Exit> {
    let (flags, format) = flags(command)?;
    if !flags.all {
        let given = [
            ("-project", !flags.select.project.is_empty()),
            ("-changed", flags.select.changed.is_some()),
            ("-jobs", flags.jobs.is_some()),
            ("-format", format.is_some()),
        ];
        let (name, _) = given.into_iter().find(|(_, is_given)| *is_given)?;
        return Some(Err(Diagnostic::error(format!("{name} needs -all")).into()));
    }
    Some(match command {
        Command::Init(args) => init(app, args).await,
        Command::Validate(args) => validate(app, args).await,
        Command::Output(args) => output(app, args).await,
        Command::Drift(args) => drift::run(app, args).await,
        Command::Plan(args) => plan::plan(app, args).await,
        Command::Apply(args) => plan::apply(app, args, false).await,
        Command::Destroy(args) => plan::apply(app, args, true).await,
        _ => return None,
    })
}

fn flags(command: &Command) -> Option<(&AllFlags, Option<SummaryFormat>)> {
    let PreviewFlags { projects, format } = match command {
        Command::Init(InitArgs { projects, .. })
        | Command::Validate(ValidateArgs { projects, .. })
        | Command::Drift(DriftArgs { projects, .. })
        | Command::Output(OutputArgs { projects, .. }) => return Some((projects, None)),
        Command::Plan(args) => &args.preview,
        Command::Apply(args) | Command::Destroy(args) => &args.preview,
        _ => return None,
    };
    Some((projects, *format))
}

/// Whether standard output is to hold only the summary.
pub(super) fn prints_markdown(command: &Command) -> bool {
    matches!(flags(command), Some((_, Some(SummaryFormat::Markdown))))
}

pub(super) async fn list(app: &App, args: ProjectsArgs) -> Exit {
    at_most_one(&[("-json", args.json), ("-format=mermaid", args.format == ListFormat::Mermaid)])?;
    let flags = AllFlags { select: args.select, ..AllFlags::default() };
    let session =
        Session::new(app, &flags, &args.variables, RunFlags::DEFAULT_PARALLELISM, Form::Silent);
    let list = |session: &mut Session| {
        session.find(false)?;
        session.report(&Vec::from_iter(session.checkout.doubts().cloned()));
        let projects: Vec<_> = session.checkout.projects().collect();
        terminal::out(match args.format {
            ListFormat::Mermaid => render::mermaid(&projects),
            ListFormat::Text if !args.json => render::listing(&projects, app.view.style),
            _ => render::listing_json(&projects),
        });
        Ok(0)
    };
    session.run(list).await
}

async fn init(app: &App, args: &InitArgs) -> Exit {
    let options = super::init::options(args)?;
    at_most_one(&[("-all", true), ("-from-module", options.from_module.is_some())])?;
    let form = if args.json { Form::Events } else { Form::Text };
    let init = |session: &mut Session| {
        let states = options.backend.as_ref().map_or(StateUse::None, StateUse::AfterInit);
        session.find_for(false, states)?;
        Ok(session.conclude(&session.checkout.init(&options), Stage::Init))
    };
    Session::new(app, &args.projects, &args.variables, RunFlags::DEFAULT_PARALLELISM, form)
        .run(init)
        .await
}

async fn validate(app: &App, args: &ValidateArgs) -> Exit {
    at_most_one(&[("-all", true), ("a folder", args.dir.is_some())])?;
    let form = if args.json { Form::Validation } else { Form::Text };
    let validate = |session: &mut Session| {
        session.find_for(false, StateUse::None)?;
        let report =
            session.checkout.validate((!args.no_tests).then_some(&args.tests.test_directory));
        Ok(session.conclude(&report, Stage::Validate))
    };
    Session::new(app, &args.projects, &args.variables, RunFlags::DEFAULT_PARALLELISM, form)
        .run(validate)
        .await
}

async fn output(app: &App, args: &OutputArgs) -> Exit {
    at_most_one(&[("-all", true), ("-raw", args.raw)])?;
    at_most_one(&[("-all", true), ("-state", args.state.options().path.is_some())])?;
    // It may have to run init.
    crate::signals::watch_locks().map_err(|cause| crate::cannot_start(&cause))?;
    let output = |session: &mut Session| {
        session.find(false)?;
        let (report, mut outputs) = session.checkout.outputs();
        if let Some(name) = &args.name {
            outputs.values_mut().for_each(|outputs| outputs.retain(|other, _| **other == **name));
            outputs.retain(|_, outputs| !outputs.is_empty());
            if outputs.is_empty() {
                let error = Diagnostic::error(format!("Output \"{name}\" not found"));
                return Err(error.detail("No selected project's state has it.").into());
            }
        }
        if args.json {
            terminal::out(render::outputs_json(&outputs)?);
        } else {
            for (project, outputs) in
                report.iter().filter_map(|(it, _)| Some((it, outputs.get(&it.name)?)))
            {
                let text = purlin_render::outputs(outputs, secrets(args.sensitive.is_shown));
                terminal::out(render::heading(project, app.view.style) + &text);
            }
        }
        Ok(session.conclude(&report, Stage::Output))
    };
    Session::new(app, &args.projects, &args.variables, RunFlags::DEFAULT_PARALLELISM, Form::Silent)
        .run(output)
        .await
}

/// A checkout, and the screen that its projects report to.
struct Session<'a> {
    flags: &'a AllFlags,
    checkout: Checkout,
    screen: Arc<Screen>,
    is_in_step: bool,
}

impl<'a> Session<'a> {
    fn new(
        app: &App,
        flags: &'a AllFlags,
        variables: &VariableFlags,
        parallelism: NonZeroUsize,
        form: Form,
    ) -> Self {
        let screen = Arc::new(Screen::new(app.view.clone(), form));
        let checkout = Checkout::new(Settings {
            root: app.dir.clone(),
            cwd: app.cwd.clone(),
            env: app.env.clone(),
            who: app.who(),
            variables: variables.0.clone(),
            parallelism: parallelism.get(),
            jobs: flags.jobs.unwrap_or(DEFAULT_JOBS),
            watcher: screen.clone(),
            cancel: app.cancel.clone(),
            runtime: tokio::runtime::Handle::current(),
        });
        Self { flags, checkout, screen, is_in_step: app.steward.is_some() }
    }

    /// Reports the errors itself, since they point into the checkout's files.
    async fn run(self, work: impl FnOnce(&mut Self) -> Exit) -> Exit {
        if self.is_in_step {
            return Err(Diagnostic::error("A workflow's step cannot run many projects")
                .detail("They would not find the states that the server keeps.")
                .into());
        }
        let mut session = keep(self);
        let result = tokio::task::block_in_place(|| work(&mut session));
        let (code, errors) =
            result.map_or_else(|errors| (1, errors), |code| (code, Diagnostics::new()));
        session.report(&errors);
        session.screen.finish(code == 0);
        session.checkout.close().await;
        Ok(code)
    }

    fn find(&mut self, installs_modules: bool) -> Outcome<()> {
        self.find_for(installs_modules, StateUse::Present)
    }

    fn find_for(&mut self, installs_modules: bool, states: StateUse<'_>) -> Outcome<()> {
        let select = &self.flags.select;
        let (patterns, changed_since) = (select.project.clone(), select.changed.clone());
        self.checkout.find_for(&Selection { patterns, changed_since, installs_modules }, states)?;
        self.report(&[]);
        Ok(())
    }

    fn report(&mut self, errors: &[Diagnostic]) {
        let all = [&self.checkout.take_warnings()[..], errors].concat();
        self.screen.general_problems(&all, self.checkout.sources());
    }

    /// Shows the closing table, and gives the exit code.
    fn conclude(&self, report: &Report, stage: Stage) -> u8 {
        self.screen.conclude(report, stage);
        report.iter().any(|(_, status)| !status.is_success()).into()
    }
}
