//! What every command works with: the process's surroundings, the view and the root module.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use purlin_model::Observer;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_workdir::{Environment, Outcome, Planned, Settings, Steward, Workdir};
use tokio_util::sync::CancellationToken;

use crate::args::{DisplayFlags, RunFlags, TestArgs, VariableFlags};
use crate::view::{Audience, View};

pub(crate) struct App {
    /// The name that Purlin was started by, which can be `tofu` or `terraform`.
    pub(crate) program: String,
    pub(crate) env: Environment,
    pub(crate) cwd: PathBuf,
    pub(crate) view: Arc<View>,
    pub(crate) dir: PathBuf,
    pub(crate) cancel: CancellationToken,
    /// In a step of a pull request's run, it keeps the state.
    pub(crate) steward: Option<Arc<dyn Steward>>,
    workdir: OnceLock<Workdir>,
    /// Takes the place of the view's own.
    observer: OnceLock<Arc<dyn Observer>>,
}

impl App {
    pub(crate) fn new(
        program: String,
        env: Environment,
        chdir: Option<&Path>,
        display: &DisplayFlags,
        audience: Audience,
    ) -> Result<Self, Diagnostic> {
        let unusable = |path: &Path, cause: std::io::Error| {
            Diagnostic::error("Cannot work in this folder")
                .detail(format!("{}: {cause}.", path.display()))
        };
        let cwd = std::env::current_dir().map_err(|cause| unusable(Path::new("."), cause))?;
        let cwd = as_the_shell_names_it(cwd, &env);
        let dir = match chdir {
            // The final dot fails unless it is a folder.
            Some(path) => {
                cwd.join(path).join(".").canonicalize().map_err(|cause| unusable(path, cause))?
            }
            None => cwd.clone(),
        };
        let no_color =
            display.no_color || env.get("NO_COLOR").is_some() || env.get("TERM") == Some("dumb");
        let display = DisplayFlags { no_color, ..display.clone() };
        let cancel = CancellationToken::new();
        let view = Arc::new(View::new(&display, audience, cancel.clone()));
        Ok(Self {
            steward: purlin_runner::pull::steward(&env)?,
            program,
            env,
            cwd,
            view,
            dir,
            cancel,
            workdir: OnceLock::new(),
            observer: OnceLock::new(),
        })
    }

    /// Has effect only before the root module is opened.
    pub(crate) fn observe_with(&self, observer: Arc<dyn Observer>) {
        let _ = self.observer.set(observer);
    }

    /// A path from the command line, which starts in the root module's folder.
    pub(crate) fn path(&self, path: &Path) -> PathBuf {
        self.dir.join(path)
    }

    /// The root module, for a command that calls no provider in bulk.
    pub(crate) fn open(&self, variables: &VariableFlags) -> &Workdir {
        self.open_with(variables, true, RunFlags::DEFAULT_PARALLELISM)
    }

    /// The root module for a run, which from here on takes a first interrupt as a request to stop.
    pub(crate) fn open_for_run(&self, flags: &RunFlags) -> Result<&Workdir, Diagnostic> {
        self.watch_signals()?;
        Ok(self.open_with(&flags.variables, flags.input.is_allowed, flags.parallelism.limit))
    }

    pub(crate) fn watch_signals(&self) -> Result<(), Diagnostic> {
        let view = self.view.clone();
        crate::signals::watch(self.cancel.clone(), move |text| view.say(text))
            .map_err(|cause| crate::cannot_start(&cause))
    }

    /// The root module for `test`, and the token that a second interrupt cancels.
    pub(crate) fn open_for_tests(
        &self,
        args: &TestArgs,
    ) -> Result<(&Workdir, CancellationToken), Diagnostic> {
        let (view, abort) = (self.view.clone(), CancellationToken::new());
        crate::signals::watch_tests(self.cancel.clone(), abort.clone(), move |text| view.say(text))
            .map_err(|cause| crate::cannot_start(&cause))?;
        Ok((self.open_with(&args.variables, false, args.parallelism.limit), abort))
    }

    pub(crate) fn open_with(
        &self,
        variables: &VariableFlags,
        input: bool,
        parallelism: NonZeroUsize,
    ) -> &Workdir {
        let is_off =
            |word: &str| ["0", "f", "false"].iter().any(|off| word.eq_ignore_ascii_case(off));
        self.workdir.get_or_init(|| {
            Workdir::new(Settings {
                dir: self.dir.clone(),
                cwd: self.cwd.clone(),
                env: self.env.clone(),
                who: self.who(),
                variables: variables.0.clone(),
                input: input
                    && self.view.audience == Audience::Person
                    && !self.env.get("TF_INPUT").is_some_and(is_off),
                parallelism: parallelism.get(),
                operator: self.view.clone(),
                observer: self.observer.get_or_init(|| self.view.observer()).clone(),
                cancel: self.cancel.clone(),
            })
            .served_by(self.steward.clone())
        })
    }

    /// What others are told of who holds a lock, or has made a change.
    pub(crate) fn who(&self) -> String {
        let user = self.env.get("USER").or(self.env.get("LOGNAME"));
        format!("{}@{}", user.map_or_else(account_name, str::to_owned), host_name())
    }

    /// Whether to leave out advice on what to type next.
    pub(crate) fn in_automation(&self) -> bool {
        self.env.get("TF_IN_AUTOMATION").is_some()
    }

    /// Shows the warnings so far, and `errors`.
    pub(crate) fn report(&self, errors: &[Diagnostic]) {
        let mut all = self.workdir.get().map(Workdir::take_warnings).unwrap_or_default();
        all.extend_from_slice(errors);
        self.view.diagnostics(&all, &self.workdir.get().map(Workdir::sources).unwrap_or_default());
    }

    /// Call before the lock goes, or a kill could lose the warning about operations in doubt.
    pub(crate) fn report_doubts(&self, planned: &Planned) {
        if planned.inherits_doubts() {
            self.report(&[]);
            self.view.stream().into_iter().for_each(|stream| stream.flush());
        }
    }

    /// Reports what is left to report, ends the providers and gives the exit code.
    pub(crate) async fn finish(&self, result: Outcome<u8>) -> u8 {
        let (code, errors) =
            result.map_or_else(|errors| (1, errors), |code| (code, Diagnostics::new()));
        self.report(&errors);
        self.view.flush();
        if let Some(workdir) = self.workdir.get() {
            workdir.close().await;
        }
        code
    }
}

/// Like OpenTofu's, `path.cwd` keeps the links by which the user came to the folder.
fn as_the_shell_names_it(cwd: PathBuf, env: &Environment) -> PathBuf {
    let is_same = |named: &PathBuf| {
        named.is_absolute() && (*named == cwd || named.canonicalize().is_ok_and(|it| it == cwd))
    };
    env.path("PWD").filter(is_same).unwrap_or(cwd)
}

/// Containers and schedulers often set no variable for it. An account without a name has a number.
fn account_name() -> String {
    let (mut buffer, mut found) = ([0; 4096], std::ptr::null_mut());
    let mut account = std::mem::MaybeUninit::uninit();
    // SAFETY: at most the given length is written. The account is read only if it was found, and
    // its name is in the buffer.
    unsafe {
        let id = libc::geteuid();
        libc::getpwuid_r(id, account.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut found);
        let name = found.as_ref().map(|account| std::ffi::CStr::from_ptr(account.pw_name));
        name.map_or_else(|| id.to_string(), |name| name.to_string_lossy().into_owned())
    }
}

pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: at most the given length is written.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}
