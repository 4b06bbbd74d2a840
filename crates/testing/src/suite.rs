//! Takes files one after another, and each file's runs in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use purlin_config::{Inputs, TestFile, TestRun};
use purlin_engine::Context;
use purlin_model::{ObjectAddr, Silent, State};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Str, Value};
use tokio_util::sync::CancellationToken;

use crate::mock::RealProviders;
use crate::run::{Prepared, Run};
use crate::{FileReport, Keep, Reporter, RunReport, Status};

/// How long the engine gets to wind down after an abort.
const GRACE: Duration = Duration::from_secs(5);

pub struct Suite {
    /// Holds the module under test. Cancelling it lets the current run end, and then cleans up.
    pub context: Context,
    /// Cuts the current run or cleanup short. What exists then is saved, and not destroyed.
    pub abort: CancellationToken,
    pub files: Vec<TestFile>,
    /// Variables from outside the test files.
    pub inputs: Inputs,
    /// Whether reports hold each run's plan or state.
    pub verbose: bool,
    pub keep: Keep,
}

/// The objects of the module under test, or of one helper module, in one file.
pub(crate) struct Sandbox {
    /// The helper's identity; `None` for the module under test.
    module: Option<Str>,
    pub(crate) state: State,
    /// Objects whose creation was cut off.
    pub(crate) uncertain: Vec<ObjectAddr>,
    /// The last run that applied, whose configuration and variables also serve to destroy.
    pub(crate) last_run: Str,
    pub(crate) prepared: Prepared,
}

/// What a file's runs pass on to each other.
#[derive(Default)]
pub(crate) struct History {
    /// In the order in which they were last changed.
    pub(crate) sandboxes: Vec<Sandbox>,
    pub(crate) outputs: BTreeMap<Str, Value>,
}

impl Suite {
    pub async fn run(&self, reporter: &dyn Reporter) -> Vec<FileReport> {
        let real = Arc::new(RealProviders::new(&self.context));
        let mut reports = Vec::new();
        for file in &self.files {
            reports.push(self.file(file, &real, reporter).await);
        }
        real.close().await;
        reports
    }

    async fn file(
        &self,
        file: &TestFile,
        real: &Arc<RealProviders>,
        reporter: &dyn Reporter,
    ) -> FileReport {
        let mut report =
            FileReport { name: file.name.clone(), runs: Vec::new(), cleanups: Vec::new() };
        let mut history = History::default();
        for block in &file.runs {
            let started = Instant::now();
            let mut run =
                Run { suite: self, file, block, problems: Diagnostics::new(), verbose: None };
            let skipped = self.context.cancel.is_cancelled() || report.status() == Status::Error;
            let status = match skipped {
                true => Status::Skip,
                false => run.carry_out(real, &mut history).await.unwrap_or(Status::Error),
            };
            let (name, diagnostics, verbose) = (block.name.clone(), run.problems, run.verbose);
            report.runs.push(RunReport {
                name,
                status,
                diagnostics,
                elapsed: started.elapsed(),
                verbose,
            });
        }
        reporter.file(&report);
        report.runs.iter_mut().for_each(|run| run.verbose = None);
        for sandbox in history.sandboxes.into_iter().rev() {
            let cleanup = self.clean_up(sandbox).await;
            reporter.cleanup(&file.name, &cleanup);
            report.cleanups.push(cleanup);
        }
        report
    }

    /// What the engine gets: a first interrupt does not reach it.
    pub(crate) fn engine_context(&self) -> Context {
        Context { observer: Arc::new(Silent), cancel: self.abort.clone(), ..self.context.clone() }
    }

    /// Gives up on work that is still going a while after an abort.
    pub(crate) async fn bounded<T>(&self, work: impl Future<Output = T>) -> Result<T, Diagnostic> {
        let patience = async {
            self.abort.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            result = Box::pin(work) => Ok(result),
            () = patience => Err(Diagnostic::error("Test interrupted").detail("An operation was cut off before it ended.")),
        }
    }
}

impl History {
    pub(crate) fn state_of(&self, run: &TestRun) -> State {
        let module = module_of(run);
        let found = self.sandboxes.iter().find(|sandbox| sandbox.module == module);
        found.map(|sandbox| sandbox.state.clone()).unwrap_or_default()
    }

    pub(crate) fn record(
        &mut self,
        run: &TestRun,
        prepared: Prepared,
        state: State,
        uncertain: Vec<ObjectAddr>,
    ) {
        let (module, last_run) = (module_of(run), run.name.clone());
        self.sandboxes.retain(|sandbox| sandbox.module != module);
        self.sandboxes.push(Sandbox { module, state, uncertain, last_run, prepared });
    }
}

/// Runs that name the same helper share its state. Each installs its own copy of a remote one.
fn module_of(run: &TestRun) -> Option<Str> {
    run.helper.as_ref().map(|helper| match &helper.config {
        Some(config) if helper.source.starts_with('.') => config.root.dir.as_str().into(),
        _ => helper.source.clone(),
    })
}
