//! The run of one command of a pull request: its hooks, and its projects' workflows.

mod apply;
mod checkout;
mod command;
mod deleted;
mod flags;
mod hooks;
mod line;
mod results;
mod roster;
mod script;
mod select;
mod steward;
mod stored;
mod workflow;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use parking_lot::Mutex;
use purlin_atlantis::{LockMode, ProjectConfig, Verb};
use purlin_syntax::{Diagnostic, Sources};
use purlin_workdir::Environment;
use tokio_util::sync::CancellationToken;

pub(super) use self::checkout::checkout;
use self::line::Line;
use self::results::Results;
use self::steward::Pass;
pub use self::steward::steward;
use super::screen;
use crate::folders::CHECKOUT;
use crate::pull::wire::{Report, Run};
use crate::pull::{End, Hold, Reach, Work};

/// In the run's own folder, and first on its `PATH`.
const BIN: &str = "bin";

struct Session {
    task: Run,
    root: PathBuf,
    env: Environment,
    line: Arc<Line>,
    socket: PathBuf,
    cancel: CancellationToken,
    results: Arc<Results>,
    findings: Mutex<Findings>,
    /// Projects that share a folder take turns at running their scripts there.
    folders: Mutex<BTreeMap<String, Arc<Mutex<()>>>>,
}

/// What the outcome has besides the projects.
#[derive(Default)]
struct Findings {
    stored: Bytes,
    automerge: bool,
    reach: Option<Reach>,
    notes: Vec<String>,
    in_doubt: Vec<String>,
}

/// `parts` has the stored tree, unless one has been checked out.
pub(super) fn run(
    task: Run,
    parts: &[Bytes],
    env: &Environment,
    channel: UnixStream,
    cancel: CancellationToken,
) -> io::Result<()> {
    let session = Session::new(task, env, Line::new(channel), cancel)?;
    let end = session.carry_out(parts.first()).err().unwrap_or(End::Done);
    if let End::Busy(text) | End::Failed(text) = &end {
        screen::print(&format!("\n{text}\n"));
    }
    let has_errors = end != End::Done || session.results.has_failure();
    if !session.cancel.is_cancelled()
        && let Err(sentence) = session.run_hooks(Some(has_errors))
    {
        session.note(sentence);
    }
    let Findings { stored, automerge, reach, notes, in_doubt } = session.findings.into_inner();
    let sheets = session.results.sheets().into_iter();
    let (json, mut parts): (Vec<_>, Vec<_>) =
        sheets.filter_map(|(name, sheet)| Some((name, sheet.json.lock().take()?))).unzip();
    parts.insert(0, stored);
    session.line.end(Report { end, automerge, reach, notes, in_doubt, json }, &parts)
}

impl Session {
    fn new(
        task: Run,
        env: &Environment,
        line: Arc<Line>,
        cancel: CancellationToken,
    ) -> io::Result<Self> {
        let socket = env.path("TMPDIR").unwrap_or_else(|| task.own.clone()).join("run.sock");
        line.share(&socket)?;
        let mut path = task.own.join(BIN).into_os_string();
        fs::create_dir(&path)?;
        path.extend(env.path("PATH").iter().flat_map(|rest| [":".as_ref(), rest.as_os_str()]));
        let session = Self {
            root: task.own.join(CHECKOUT),
            env: env.to_vec().into_iter().chain([("PATH".into(), path)]).collect(),
            results: Results::new(line.clone(), task.brief.verb()),
            task,
            line,
            socket,
            cancel,
            findings: Mutex::default(),
            folders: Mutex::default(),
        };
        session.answer_to("");
        session.answer_to(purlin_model::OPENTOFU_VERSION);
        Ok(session)
    }

    fn carry_out(&self, stored: Option<&Bytes>) -> Result<(), End> {
        let manifest = self.lay_out(stored)?;
        match self.run_hooks(None) {
            Err(sentence) if self.task.brief.planning.fail_on_pre_workflow_hook_error => {
                return Err(End::Failed(sentence));
            }
            Err(sentence) => self.note(sentence),
            Ok(()) => {}
        }
        match (&self.task.brief.work, manifest, &self.task.checked_out) {
            (Work::Apply(names), Some(manifest), _) => self.apply(names, manifest),
            (Work::Recover(names), Some(manifest), _) => self.recover(names, manifest),
            (Work::Autoplan | Work::Command | Work::Replan(_), None, Some(tree)) => {
                self.command(tree)
            }
            _ => Err(End::Failed("This work cannot be done in this tree.".to_owned())),
        }
    }

    /// Makes this program `terraform` and `tofu`, with `version` after the name as Atlantis has it.
    fn answer_to(&self, version: &str) {
        for name in ["terraform", "tofu", "purlin"].iter().filter(|_| !version.contains('/')) {
            let link = self.task.own.join(BIN).join(format!("{name}{version}"));
            // It may be there already. If it is missing, the step that calls it will say so.
            let _ = std::os::unix::fs::symlink(&self.task.program, link);
        }
    }

    /// Without a project it is a hook's, which holds no state.
    fn pass(&self, project: Option<&ProjectConfig>) -> Pass {
        let brief = &self.task.brief;
        let is_recovery = matches!(brief.work, Work::Recover(_));
        let locks = project.map(|it| if is_recovery { LockMode::Disabled } else { it.locks });
        let hold = match (locks, brief.verb()) {
            (None, _) | (_, Verb::Version) => Hold::None,
            (Some(LockMode::OnApply | LockMode::Disabled), Verb::Plan) => Hold::None,
            (Some(LockMode::Disabled), _) => Hold::Run,
            (Some(LockMode::OnPlan | LockMode::OnApply), _) => Hold::Pull,
        };
        let names = project.map(|it| [&*it.name, &it.dir, &it.workspace]);
        let [project, dir, workspace] = names.unwrap_or(["", ".", "default"]).map(str::to_owned);
        let Run { own, who, .. } = &self.task;
        let (socket, own, who) = (self.socket.clone(), own.clone(), who.clone());
        Pass { socket, own, who, project, dir, workspace, hold, keeps_journals: false }
    }

    /// A warning for the summary.
    fn note(&self, sentence: String) {
        screen::print(&format!("Warning: {sentence}\n"));
        self.findings.lock().notes.push(sentence);
    }
}

fn failure(problems: &[Diagnostic], sources: &Sources) -> End {
    End::Failed(screen::describe(problems, sources).trim().to_owned())
}

fn cannot(action: &str) -> impl Fn(io::Error) -> End {
    move |cause| End::Failed(format!("Cannot {action}: {cause}."))
}
