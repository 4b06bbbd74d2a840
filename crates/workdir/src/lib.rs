//! Wires the other crates into the commands of one root module.
//!
//! Invariant: never prints, and never reads the process's folder or environment.

mod apply;
mod backend;
pub mod cache;
mod cipher;
mod commons;
mod data_dir;
mod drift;
pub mod edit;
mod environment;
mod format;
mod git;
mod history;
mod hosted;
mod hosts;
mod import;
mod init;
mod inspect;
mod load;
mod login;
mod machines;
mod operator;
mod plan;
mod provider_prompts;
mod providers;
mod publish;
mod resume;
mod rounds;
mod run;
mod saved;
mod state;
mod steward;
mod survey;
mod targets;
mod testing;
mod validate;
mod workspace;
mod writer;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use purlin_encryption::Encryption;
use purlin_model::Observer;
use purlin_plugin::Plugins;
use purlin_syntax::{Diagnostic, Diagnostics, Sources};
use tokio_util::sync::CancellationToken;

pub use apply::Applied;
pub use backend::{BackendChange, BackendOptions};
pub use commons::{Commons, Upstream};
pub use drift::DriftRequest;
pub use environment::Environment;
pub use format::Formatted;
pub use init::{InitOptions, Initialized};
pub use inspect::{Console, Requirements, Shown, ShownFile};
pub use operator::{Notice, Operator, Question, Unattended};
pub use plan::{PlanRequest, Planned};
pub use purlin_backend::{DEFAULT_WORKSPACE, StateId, StoredHistory, abandon_remote_states};
pub use purlin_config::VarArgument;
pub use purlin_engine::Ordering;
pub use purlin_install::{LockSource, platform};
pub use resume::Resumed;
pub use state::{Backup, Locking, OpenState, StateOptions};
pub use steward::Steward;
pub use survey::{Reads, Survey, lexical};
pub use testing::TestOptions;

/// A result, or at least one error. Warnings collect in the [`Workdir`].
pub type Outcome<T> = Result<T, Diagnostics>;

/// All that a command may know of the world outside its root module.
#[derive(Clone)]
pub struct Settings {
    /// The root module's folder, which must be absolute. Relative paths start here.
    pub dir: PathBuf,
    /// The value of `path.cwd`.
    pub cwd: PathBuf,
    pub env: Environment,
    /// What others are told of who holds a lock: `user@host`.
    pub who: String,
    pub variables: Vec<VarArgument>,
    /// Whether the operator may be asked for what is missing.
    pub input: bool,
    pub parallelism: usize,
    pub operator: Arc<dyn Operator>,
    pub observer: Arc<dyn Observer>,
    pub cancel: CancellationToken,
}

/// One command's use of a root module. Clones share everything.
#[derive(Clone)]
pub struct Workdir {
    settings: Arc<Settings>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    sources: Sources,
    warnings: Diagnostics,
    plugins: Vec<Arc<Plugins>>,
    fleet: Option<Arc<purlin_fleet::Fleet>>,
    encryption: Arc<OnceLock<Outcome<Arc<Encryption>>>>,
    /// What the operator gave for each variable, so that none is asked for twice.
    answers: Arc<Mutex<HashMap<String, String>>>,
    repositories: git::Repositories,
    custodian: Option<Arc<dyn purlin_backend::Custodian>>,
    steward: Option<Arc<dyn Steward>>,
    /// These three are for a root module that runs among others.
    parsed: Option<purlin_config::ParseCache>,
    pool: Option<purlin_plugin::Pool>,
    upstream: Option<Arc<dyn Upstream>>,
}

impl Workdir {
    /// Touches no file.
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), shared: Arc::default() }
    }

    /// The files that diagnostics point into.
    pub fn sources(&self) -> Sources {
        self.shared.lock().sources.clone()
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Diagnostics {
        std::mem::take(&mut self.shared.lock().warnings)
    }

    /// Ends every provider process and login.
    pub async fn close(&self) {
        self.leave_machines().await;
        let all = std::mem::take(&mut self.shared.lock().plugins);
        for plugins in all {
            plugins.shutdown().await;
        }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.settings.dir.join(path)
    }

    pub fn read_file(&self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        std::fs::read(self.path(path)).map_err(|cause| io_error("read a file", path, &cause))
    }

    fn warn(&self, warning: Diagnostic) {
        self.shared.lock().warnings.push(warning);
    }

    /// Keeps the warnings, and fails with the errors if there are any.
    fn check(&self, problems: Diagnostics) -> Outcome<()> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            problems.into_iter().partition(Diagnostic::is_error);
        self.shared.lock().warnings.extend(warnings);
        if errors.is_empty() { Ok(()) } else { Err(errors.into_iter().collect()) }
    }

    /// For results that are absent only after an error.
    fn checked<T>(&self, value: Option<T>, problems: Diagnostics) -> Outcome<T> {
        self.check(problems)?;
        value.ok_or_else(|| interrupted().into())
    }

    /// Starts work that reads files or asks questions on a thread of its own, at once.
    fn blocking<T, F>(&self, work: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Workdir) -> T + Send + 'static,
    {
        let workdir = self.clone();
        let task = tokio::task::spawn_blocking(move || work(&workdir));
        async { task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
    }
}

fn io_error(action: &str, path: &Path, cause: &std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("Cannot {action}")).detail(format!("{}: {cause}.", path.display()))
}

fn interrupted() -> Diagnostic {
    Diagnostic::error("Interrupted").detail("The run was stopped before it changed anything.")
}
