//! One project's part in a command: its root module, and the way from its events to the watcher.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use purlin_model::{Event, ObjectId, Observer, Project, Silent, Stage, Status, Stint};
use purlin_syntax::{Diagnostic, Diagnostics, Sources};
use purlin_workdir::{
    BackendOptions, Environment, InitOptions, Notice, Operator, Outcome, Planned, Question,
    Unattended, Upstream, VarArgument, Workdir,
};

use crate::secrets::Secrets;
use crate::{Checkout, Member, ProjectEvent, Setup, Watcher};

/// Variables that hold one path for all projects, which would otherwise start at each one's folder.
const SHARED_PATHS: [&str; 3] = ["PURLIN_CACHE_DIR", "TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR"];
const TEST_DIR: &str = "tests";

pub(crate) struct Run {
    pub(crate) workdir: Workdir,
    pub(crate) relay: Arc<Relay>,
}

/// Passes a project's events on, without the secrets of the projects that it reads.
pub(crate) struct Relay {
    project: Project,
    watcher: Arc<dyn Watcher>,
    pub(crate) secrets: Arc<Secrets>,
}

impl Checkout {
    /// The root module, for looking at it without telling anyone.
    pub(crate) fn scout(&self, member: &Member) -> Workdir {
        self.workdir(member, Arc::new(Unattended), Arc::new(Silent), None)
    }

    pub(crate) fn run(
        &self,
        member: &Member,
        secrets: Arc<Secrets>,
        upstream: Option<Arc<dyn Upstream>>,
    ) -> Run {
        let (project, watcher) = (member.project.clone(), self.settings.watcher.clone());
        let relay = Arc::new(Relay { project, watcher, secrets });
        Run { workdir: self.workdir(member, relay.clone(), relay.clone(), upstream), relay }
    }

    /// Gives a project a turn, and tells the watcher how it ended.
    pub(crate) fn turn(
        &self,
        member: &Member,
        run: &Run,
        work: impl AsyncFnOnce() -> Outcome<Status>,
    ) -> Status {
        let outcome = match &member.project.workflow {
            Some(name) => Err(custom_workflow(name).into()),
            None => self.settings.runtime.block_on(async {
                let outcome = work().await;
                run.workdir.close().await;
                outcome
            }),
        };
        let status = run.conclude(outcome).unwrap_or_else(|failed| failed);
        run.relay.send(ProjectEvent::Ended(&status));
        status
    }

    /// Runs `init` if the folder lacks anything that it would set up.
    pub(crate) async fn init_if_needed(
        &self,
        member: &Member,
        run: &Run,
        uses_state: bool,
    ) -> Outcome<()> {
        let turn = self.init_turn(member);
        let _turn = turn.lock().await;
        let scout = self.scout(member);
        if !scout.needs_init(uses_state) {
            return Ok(());
        }
        run.relay.send(ProjectEvent::Started(Stage::Init));
        let options = InitOptions {
            from_module: None,
            backend: uses_state.then(BackendOptions::default),
            get_modules: true,
            test_dir: TEST_DIR.to_owned(),
            upgrade: false,
            read_only_lock: false,
            plugin_dirs: None,
        };
        let scout = self.scout(member);
        let outcome = scout.init(options).await;
        // Those with a place are about the configuration, and the command itself will give them.
        let mut problems = scout.take_warnings();
        problems.retain(|warning| warning.span.is_none());
        run.relay.problems(&problems, self.sources());
        outcome?;
        // It may have had nothing to put there. Without the folder, init only runs again.
        let _ = std::fs::create_dir_all(scout.path(scout.data_dir()));
        Ok(())
    }

    /// A failure is left for the project's own turn to meet and report.
    pub(crate) fn install_modules(&self, member: &Member) {
        let (turn, workdir) = (self.init_turn(member), self.scout(member));
        let _turn = turn.blocking_lock();
        let _ = self.settings.runtime.block_on(workdir.get_modules(TEST_DIR.to_owned(), false));
    }

    pub(crate) fn init_turn(&self, member: &Member) -> Arc<tokio::sync::Mutex<()>> {
        self.init_turns.lock().entry(member.project.dir.clone()).or_default().clone()
    }

    pub(crate) fn check_environment(&self) -> Result<(), Diagnostic> {
        match self.settings.env.path("TF_DATA_DIR") {
            Some(path) if path.is_absolute() || path.starts_with("..") => {
                Err(Diagnostic::error("Projects cannot share a data folder")
                    .detail("TF_DATA_DIR leads out of their folders, so they would overwrite each other's backend settings.")
                    .hint("Unset it, or make it a path inside each project."))
            }
            _ => Ok(()),
        }
    }

    /// A `-var` that no project declares is a mistake.
    pub(crate) fn check_variables(&self) -> Outcome<()> {
        let names = self.settings.variables.iter().filter_map(assigned_name);
        let unknown =
            names.filter(|name| !self.members.iter().any(|member| member.may_declare(name)));
        let problems: Diagnostics = unknown
            .map(|name| {
                Diagnostic::error("Value for undeclared variable")
                    .detail(format!("-var sets \"{name}\", which no project declares."))
                    .suggest(
                        name,
                        self.members.iter().flat_map(|it| it.survey.variables.iter().flatten()),
                    )
            })
            .collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn workdir(
        &self,
        member: &Member,
        operator: Arc<dyn Operator>,
        observer: Arc<dyn Observer>,
        upstream: Option<Arc<dyn Upstream>>,
    ) -> Workdir {
        let dir = purlin_workdir::lexical(&self.settings.root.join(&member.project.dir));
        let Setup { env, variables, parallelism, steward, .. } = member.setup.lock().clone();
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into()));
        let settings = purlin_workdir::Settings {
            env: self.environment(&member.project, &dir).to_vec().into_iter().chain(env).collect(),
            variables: [self.variables(member, &dir), variables].concat(),
            cwd: dir.clone(),
            dir,
            who: self.settings.who.clone(),
            input: false,
            parallelism: parallelism.unwrap_or(self.settings.parallelism),
            operator,
            observer,
            cancel: self.settings.cancel.clone(),
        };
        Workdir::among(settings, self.commons.clone(), upstream).served_by(steward)
    }

    /// As if the command had been typed in the project's folder and workspace.
    fn environment(&self, project: &Project, dir: &Path) -> Environment {
        let env = &self.settings.env;
        let shared = SHARED_PATHS
            .into_iter()
            .filter_map(|name| Some((name, self.settings.cwd.join(env.path(name)?))));
        let own =
            shared.chain([("PWD", dir.into()), ("TF_WORKSPACE", (&project.workspace).into())]);
        env.to_vec()
            .into_iter()
            .chain(own.map(|(name, value)| (name.into(), value.into())))
            .collect()
    }

    /// A path that was typed is looked for at the root, and otherwise in each project.
    pub(crate) fn given_path(&self, path: &str) -> String {
        let at_root =
            Some(self.settings.root.join(path)).filter(|it| !path.is_empty() && it.exists());
        at_root.map_or_else(|| path.to_owned(), |it| it.to_string_lossy().into_owned())
    }

    fn variables(&self, member: &Member, dir: &Path) -> Vec<VarArgument> {
        let own = Some(member.workspace_variables())
            .filter(|path| self.reads_workspace_variables && dir.join(path).is_file());
        let given = self.settings.variables.iter();
        let given =
            given.filter(|it| assigned_name(it).is_none_or(|name| member.may_declare(name)));
        let given = given.map(|argument| match argument {
            VarArgument::File(path) => VarArgument::File(self.given_path(path)),
            _ => argument.clone(),
        });
        own.map(VarArgument::File).into_iter().chain(given).collect()
    }
}

impl Member {
    /// The file that is read if it exists, from the project's folder.
    pub(crate) fn workspace_variables(&self) -> String {
        format!("env/{}.tfvars", self.project.workspace)
    }

    fn may_declare(&self, variable: &str) -> bool {
        self.survey.variables.as_ref().is_none_or(|names| names.contains(variable))
    }
}

fn assigned_name(argument: &VarArgument) -> Option<&str> {
    match argument {
        VarArgument::Assignment(text) => Some(text.split_once('=')?.0.trim_end()),
        VarArgument::File(_) => None,
    }
}

fn custom_workflow(name: &str) -> Diagnostic {
    Diagnostic::error(format!("The custom workflow \"{name}\" is not supported"))
        .detail("Its steps may set the backend, variables or credentials, so the project is not run without them.")
        .hint("Leave the project out with -project, and run it in its own folder.")
}

impl Run {
    /// Passes on the warnings so far, and `errors`.
    pub(crate) fn report(&self, errors: &[Diagnostic]) {
        let mut all = self.workdir.take_warnings();
        all.extend_from_slice(errors);
        self.relay.problems(&all, &self.workdir.sources());
    }

    /// Releases the lock of a plan. A warning that no later run would repeat comes first.
    pub(crate) fn unlock(&self, planned: &mut Planned) {
        if planned.inherits_doubts() {
            self.report(&[]);
        }
        planned.unlock();
    }

    /// Passes on all problems, and makes a status of the first error.
    pub(crate) fn conclude<T>(&self, outcome: Outcome<T>) -> Result<T, Status> {
        self.report(outcome.as_ref().err().map_or(&[], |errors| &errors[..]));
        outcome.map_err(|errors| {
            let first = errors.iter().find(|problem| problem.is_error());
            let headline = first.map(|it| self.relay.secrets.scrub(&it.summary).into_owned());
            Status::Failed(headline.unwrap_or_default())
        })
    }

    /// Shows as much as was planned, and fails if that is not all.
    pub(crate) fn show(&self, planned: &Planned) -> Outcome<()> {
        if !planned.plan.errored || planned.plan.has_changes() {
            let plan = self.relay.secrets.conceal(&planned.plan);
            self.relay.send(ProjectEvent::Planned(&plan, planned.config(), &planned.schemas));
        }
        if planned.errors.is_empty() { Ok(()) } else { Err(planned.errors.clone()) }
    }
}

impl Relay {
    pub(crate) fn send(&self, event: ProjectEvent<'_>) {
        self.watcher.event(&self.project, event);
    }

    fn problems(&self, problems: &[Diagnostic], sources: &Sources) {
        if !problems.is_empty() {
            let problems: Vec<_> =
                problems.iter().map(|it| self.secrets.scrub_problem(it)).collect();
            self.send(ProjectEvent::Problems(&problems, sources));
        }
    }
}

impl Observer for Relay {
    fn event(&self, event: Event<'_>) {
        let scrubbed;
        // A copy, which can borrow for a shorter time.
        let mut event = event;
        match &mut event {
            Event::Started { id, .. } | Event::Finished { id, .. } => {
                *id = id.filter(|ObjectId { value, .. }| !self.secrets.are_in(value));
            }
            Event::ProvisionerOutput { line, .. } => {
                scrubbed = self.secrets.scrub(line).into_owned();
                *line = &scrubbed;
            }
            _ => {}
        }
        self.send(ProjectEvent::Progress(event));
    }

    fn spent(&self, stint: Stint<'_>, since: Instant) {
        self.watcher.spent(&self.project, stint, since);
    }
}

impl Operator for Relay {
    fn tell(&self, notice: Notice<'_>) {
        match notice {
            Notice::Stage(text) | Notice::Step(text) => self.send(ProjectEvent::Note(text)),
            Notice::WaitingForLock => {
                self.send(ProjectEvent::Note(
                    "Another run holds the state lock. Waiting for it...",
                ));
            }
            Notice::Warning(warning) => {
                self.problems(std::slice::from_ref(warning), &Sources::default())
            }
        }
    }

    fn ask(&self, _: &Question<'_>) -> Option<String> {
        None
    }
}
