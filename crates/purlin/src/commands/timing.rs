//! `-trace`, and the critical path that ends a slow run.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use purlin_explain::{Detail, Timeline};
use purlin_syntax::Diagnostic;

use super::Exit;
use crate::app::App;
use crate::args::{self, Command};
use crate::view::Audience;

/// A slip of the shell's completion must not cost users one of these.
const PRECIOUS_ENDINGS: [&str; 10] = [
    ".tf",
    ".tofu",
    ".purlin",
    ".hcl",
    ".tf.json",
    ".tofu.json",
    ".tfvars",
    ".tfvars.json",
    ".tfstate",
    ".backup",
];

pub(super) struct Timing {
    timeline: Arc<Timeline>,
    command: &'static str,
    /// Where to write the trace, as typed.
    trace: Option<PathBuf>,
}

impl Timing {
    /// `None` for a command that neither plans nor applies. Fails before the run if the trace
    /// could not be written after it.
    pub(super) fn start(app: &App, command: &Command) -> Result<Option<Self>, Diagnostic> {
        let (command, flags, plan) = match command {
            Command::Plan(args) => ("purlin plan", &args.planning, args::path(&args.out)),
            Command::Apply(args) => ("purlin apply", &args.planning, args.plan.clone()),
            Command::Destroy(args) => ("purlin destroy", &args.planning, None),
            Command::Refresh(flags) => ("purlin refresh", flags, None),
            Command::Why(args) => {
                ("purlin why", &args.planning, args.plan.clone().or(args::path(&args.out)))
            }
            _ => return Ok(None),
        };
        let trace = args::path(&flags.trace);
        if let Some(path) = &trace {
            let state = flags.run.state.options();
            check(app, path, [plan, state.path, state.out_path].into_iter().flatten())?;
        }
        let detail = if trace.is_some() { Detail::Full } else { Detail::Coarse };
        let timeline = Arc::new(Timeline::new(app.view.observer(), detail));
        app.observe_with(timeline.clone());
        Ok(Some(Self { timeline, command, trace }))
    }

    pub(super) fn finish(self, app: &App, exit: Exit) -> Exit {
        if let Some(path) = &self.trace {
            write(app, path, &self.timeline.trace(self.command, exit.is_err()));
        }
        if app.view.audience == Audience::Person
            && let Some(text) = self.timeline.critical_path(app.view.style)
        {
            app.report(&[]);
            app.view.print(&text);
        }
        exit
    }
}

const CANNOT_WRITE: &str = "Cannot write the trace";

/// What the run did stands, so a failure here is only a warning.
pub(super) fn write(app: &App, path: &Path, trace: &str) {
    if let Err(cause) = std::fs::write(app.path(path), trace) {
        let detail = format!("{}: {cause}.", path.display());
        app.report(&[Diagnostic::warning(CANNOT_WRITE).detail(detail)]);
    }
}

pub(super) fn check(
    app: &App,
    path: &Path,
    mut in_use: impl Iterator<Item = PathBuf>,
) -> Result<(), Diagnostic> {
    let refusal = |why: &dyn std::fmt::Display| {
        Diagnostic::error(CANNOT_WRITE).detail(format!("{}: {why}.", path.display()))
    };
    let real = |path: &Path| app.path(path).canonicalize().unwrap_or_else(|_| app.path(path));
    let target = real(path);
    if PRECIOUS_ENDINGS.iter().any(|ending| target.to_string_lossy().ends_with(ending))
        || in_use.any(|other| real(&other) == target)
        || holds_plan(&target)
    {
        return Err(refusal(&"that names a configuration, a state or a plan")
            .hint("Give -trace a name such as trace.json."));
    }
    // Opening a pipe would wait for its reader, and closing it would end that reader.
    if target.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
        return Ok(());
    }
    std::fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(&target)
        .map(drop)
        .map_err(|cause| refusal(&cause))
}

/// In `apply -trace saved.plan`, the flag takes the plan for its value.
fn holds_plan(path: &Path) -> bool {
    const SIGNATURE_START: &[u8] = b"purlin ";
    let mut start = [0; SIGNATURE_START.len()];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE_START
}
