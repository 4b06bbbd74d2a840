//! What running tests gives.

use std::sync::Arc;
use std::time::Duration;

use purlin_config::Config;
use purlin_model::{ObjectAddr, Plan, Schemas, State};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Str;

/// Hears of results as they come.
pub trait Reporter: Send + Sync {
    /// Every run of a file has ended, and its cleanup comes next.
    fn file(&self, file: &FileReport);

    fn cleanup(&self, file: &str, cleanup: &Cleanup);
}

/// Stores the state of objects that could not be destroyed, and says where.
pub type Keep = Box<dyn Fn(&State) -> Result<String, Diagnostic> + Send + Sync>;

/// Ordered so that the greatest of several is their summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Skip,
    Pass,
    /// An assertion does not hold. The file goes on.
    Fail,
    /// The run could not be carried out, so the rest of the file is skipped.
    Error,
}

pub struct FileReport {
    pub name: String,
    pub runs: Vec<RunReport>,
    pub cleanups: Vec<Cleanup>,
}

impl FileReport {
    pub fn status(&self) -> Status {
        self.runs.iter().map(|run| run.status).max().unwrap_or(Status::Pass)
    }
}

pub struct RunReport {
    pub name: Str,
    pub status: Status,
    pub diagnostics: Diagnostics,
    pub elapsed: Duration,
    pub verbose: Option<Verbose>,
}

/// What a run planned or made.
pub struct Verbose {
    pub config: Arc<Config>,
    pub schemas: Schemas,
    pub subject: Subject,
}

pub enum Subject {
    Plan(Arc<Plan>),
    State(State),
}

/// The outcome of destroying one of a file's states.
pub struct Cleanup {
    /// The last run that changed the state.
    pub run: Str,
    pub diagnostics: Diagnostics,
    /// The objects that still exist.
    pub left: Vec<ObjectAddr>,
    /// The file that holds their state.
    pub saved_to: Option<String>,
    /// Objects whose creation was cut off, and which no state records.
    pub uncertain: Vec<ObjectAddr>,
}

/// How many runs ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub passed: usize,
    pub failed: usize,
    pub errored: usize,
    pub skipped: usize,
}

impl Summary {
    pub fn of(files: &[FileReport]) -> Self {
        let runs = || files.iter().flat_map(|file| &file.runs);
        let count = |status| runs().filter(|run| run.status == status).count();
        Self {
            passed: count(Status::Pass),
            failed: count(Status::Fail),
            errored: count(Status::Error),
            skipped: count(Status::Skip),
        }
    }

    pub fn status(self) -> Status {
        match self {
            Self { errored: 1.., .. } => Status::Error,
            Self { failed: 1.., .. } => Status::Fail,
            Self { passed: 0, skipped: 1.., .. } => Status::Skip,
            _ => Status::Pass,
        }
    }
}
