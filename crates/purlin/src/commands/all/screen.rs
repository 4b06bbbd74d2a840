//! Shows what many projects do at once, with each one's output kept together.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use purlin_explain::Evidence;
use purlin_model::{Observer, PlanMode, Project, Stage, Status, Stint};
use purlin_projects::{ProjectEvent, Report, Watcher};
use purlin_render::projects::{self as render, Board, Tagged};
use purlin_render::{ProgressMode, Quotable, Secrets, Stream, Style, printable};
use purlin_syntax::{Diagnostic, Sources};
use purlin_workdir::{Notice, Operator};

use super::trace::Trace;
use crate::commands::apply::WAY_AROUND;
use crate::terminal::{self, Stdout};
use crate::view::View;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    Events,
    /// One summary at the end.
    Markdown,
    /// One document of diagnostics at the end.
    Validation,
    /// Only diagnostics, on standard error.
    Silent,
}

pub(super) struct Screen {
    view: Arc<View>,
    form: Form,
    style: Style,
    secrets: OnceLock<Secrets>,
    summary_mode: OnceLock<PlanMode>,
    pub(super) trace: OnceLock<Trace>,
    board: Board,
    /// Held by whoever prints a project's output or asks a question.
    terminal: Mutex<()>,
    /// These are by project. Each running project has a stream.
    streams: Mutex<BTreeMap<String, Arc<Stream>>>,
    errors: Mutex<BTreeMap<String, String>>,
    kept: Mutex<BTreeMap<String, String>>,
    validations: Mutex<Vec<(Option<String>, String)>>,
}

impl Screen {
    pub(super) fn new(view: Arc<View>, form: Form) -> Self {
        let (mode, style) = match form {
            Form::Text => (view.progress_mode, view.style),
            _ => (ProgressMode::Concise, Style::PLAIN),
        };
        Self {
            view,
            form,
            style,
            secrets: OnceLock::new(),
            summary_mode: OnceLock::new(),
            trace: OnceLock::new(),
            board: Board::new(Stdout, mode, style),
            terminal: Mutex::default(),
            streams: Mutex::default(),
            errors: Mutex::default(),
            kept: Mutex::default(),
            validations: Mutex::default(),
        }
    }

    pub(super) fn treat_secrets(&self, secrets: Secrets) {
        let _ = self.secrets.set(secrets);
    }

    /// Chooses the summary line, which scripts expect to follow the command and not the plan.
    pub(super) fn summarize_as(&self, mode: PlanMode) {
        let _ = self.summary_mode.set(mode);
    }

    /// Says something to a person, if one is reading.
    pub(super) fn say(&self, text: &str) {
        if self.form == Form::Text {
            self.board.aside(|| self.view.say(text));
        }
    }

    pub(super) fn tell(&self, notice: Notice<'_>) {
        if self.form != Form::Markdown {
            self.view.tell(notice);
        }
    }

    /// Shows problems that belong to no one project.
    pub(super) fn general_problems(&self, problems: &[Diagnostic], sources: &Sources) {
        match self.form {
            Form::Validation => self.keep_validation(None, problems, sources),
            _ => self.board.aside(|| self.view.diagnostics(problems, sources)),
        }
        self.view.flush();
    }

    pub(super) fn ask_again(&self, project: &Project) -> Result<bool, Diagnostic> {
        let title = format!("Do you want to perform these actions in {}?", project.name);
        self.with_output(project, || (&*self.view as &dyn Operator).confirm(&title, "", WAY_AROUND))
    }

    pub(super) fn conclude(&self, report: &Report, stage: Stage) {
        match self.form {
            Form::Text => {
                self.board.aside(|| terminal::out(render::table(report, stage, self.style)))
            }
            Form::Markdown => terminal::out(render::markdown(report, stage, &self.kept.lock())),
            Form::Events => {
                for (project, status) in report {
                    render::ended_event(
                        &Stream::new(Tagged::new(Stdout, &project.name)),
                        project,
                        status,
                        stage,
                    );
                }
            }
            Form::Validation | Form::Silent => {}
        }
    }

    pub(super) fn finish(&self, is_success: bool) {
        if self.form == Form::Validation {
            let mut all = self.validations.lock();
            all.sort_by(|a, b| a.0.cmp(&b.0));
            let documents = all.iter().map(|(project, document)| (project.as_deref(), &**document));
            terminal::out(render::validations_json(documents, is_success));
        }
    }

    fn keep_validation(&self, project: Option<&str>, problems: &[Diagnostic], sources: &Sources) {
        let document =
            purlin_render::validation_json(problems, Quotable { sources, withheld: &[] });
        self.validations.lock().push((project.map(str::to_owned), document));
    }

    /// Prints what the project has to show so far, and then lets `next` have the terminal.
    fn with_output<T>(&self, project: &Project, next: impl FnOnce() -> T) -> T {
        let (text, errors) =
            (self.board.take(&project.name), self.errors.lock().remove(&project.name));
        let _turn = self.terminal.lock();
        self.board.aside(|| {
            let heading = render::heading(project, self.style);
            match self.form {
                Form::Markdown => {
                    let text = text + errors.as_deref().unwrap_or_default();
                    *self.kept.lock().entry(project.name.clone()).or_default() += &text;
                }
                Form::Text if !text.is_empty() => terminal::out(heading + &text),
                Form::Silent if !text.is_empty() => terminal::err(&(heading + &text)),
                _ => {}
            }
            if let Some(errors) = errors {
                terminal::err(&format!("\nIn project {}:\n{errors}", printable(&project.name)));
            }
            next()
        })
    }

    fn send(&self, project: &Project, event: ProjectEvent<'_>) {
        let open = || Arc::new(Stream::new(Tagged::new(Stdout, &project.name)));
        let stream = self.streams.lock().entry(project.name.clone()).or_insert_with(open).clone();
        match event {
            ProjectEvent::Started(stage) => render::started_event(&stream, project, stage),
            ProjectEvent::Progress(event) => stream.event(event),
            ProjectEvent::Note(text) => stream.output(text),
            ProjectEvent::Problems(problems, sources) => {
                stream.diagnostics(
                    &self.view.wanted(problems, sources),
                    Quotable { sources, withheld: &[] },
                );
            }
            ProjectEvent::Planned(plan, ..) => stream.plan(plan),
            ProjectEvent::Departed(departures) => {
                render::departed_event(&stream, project, departures)
            }
            ProjectEvent::Applied(tally, outputs) => {
                stream.applied(tally, self.mode());
                if self.mode() != PlanMode::Destroy {
                    stream.outputs(outputs);
                }
            }
            ProjectEvent::Ended(_) => {
                stream.flush();
                self.streams.lock().remove(&project.name);
            }
        }
    }

    fn mode(&self) -> PlanMode {
        self.summary_mode.get().copied().unwrap_or_default()
    }
}

impl Watcher for Screen {
    fn event(&self, project: &Project, event: ProjectEvent<'_>) {
        let (name, style) = (&*project.name, self.style);
        let secrets = self.secrets.get().copied().unwrap_or(Secrets::Hide);
        let append = |text: &str| self.board.append(name, text);
        if let (Some(trace), ProjectEvent::Progress(event)) = (self.trace.get(), event) {
            trace.of(project).event(event);
        }
        match event {
            _ if self.form == Form::Events => self.send(project, event),
            ProjectEvent::Started(stage) => self.board.start(name, stage),
            ProjectEvent::Progress(event) => self.board.event(name, event),
            ProjectEvent::Note(text) => append(&format!("{}\n", printable(text))),
            ProjectEvent::Problems(problems, sources) if self.form == Form::Validation => {
                self.keep_validation(Some(name), problems, sources);
            }
            ProjectEvent::Problems(problems, sources) => {
                let text = self.view.diagnostic_text(problems, sources, style);
                append(&text.warnings);
                if !text.errors.is_empty() {
                    *self.errors.lock().entry(name.to_owned()).or_default() += &text.errors;
                }
            }
            ProjectEvent::Planned(plan, config, schemas) => {
                append(&purlin_render::plan(plan, schemas, secrets, style));
                append(&purlin_explain::digest(Evidence { plan, config, schemas }, style));
            }
            ProjectEvent::Departed(departures) => append(&render::departures(departures, style)),
            ProjectEvent::Applied(tally, outputs) => {
                append(&purlin_render::applied(tally, self.mode(), style));
                if self.mode() != PlanMode::Destroy {
                    append(&purlin_render::outputs_section(outputs, secrets, style));
                }
            }
            ProjectEvent::Ended(Status::Skipped(_)) => self.board.end(name),
            ProjectEvent::Ended(_) => self.with_output(project, || self.board.end(name)),
        }
    }

    fn spent(&self, project: &Project, stint: Stint<'_>, since: Instant) {
        if let Some(trace) = self.trace.get() {
            trace.of(project).spent(stint, since);
        }
    }
}
