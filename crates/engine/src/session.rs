//! One evaluation's providers, ephemeral resources and permits, from its start to its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_eval::{Countdown, Evaluation, Failed, Host, NodeSet, Phase, Program, Settings};
use purlin_lang::Functions;
use purlin_model::Schemas;
use purlin_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashSet;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::context::Compiled;
use crate::ephemeral::Leases;
use crate::postponed::Postponed;
use crate::providers::Providers;
use crate::unconfigured::Unconfigured;
use crate::{Context, Inputs};

pub(crate) struct Session {
    pub(crate) context: Context,
    pub(crate) program: Arc<Program>,
    pub(crate) schemas: Schemas,
    pub(crate) providers: Providers,
    pub(crate) leases: Leases,
    pub(crate) postponed: Postponed,
    permits: Semaphore,
    background: Countdown,
}

impl Session {
    pub(crate) fn new(
        context: &Context,
        compiled: &Compiled,
        unconfigured: Arc<Unconfigured>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            program: compiled.program.clone(),
            schemas: compiled.schemas.clone(),
            providers: Providers::new(context, &compiled.program, unconfigured),
            leases: Leases::new(&compiled.program),
            postponed: Postponed::default(),
            permits: Semaphore::new(context.parallelism.clamp(1, Semaphore::MAX_PERMITS)),
            background: Countdown::default(),
        })
    }

    pub(crate) fn settings(&self, phase: Phase, wanted: NodeSet, inputs: Inputs) -> Settings {
        let mut functions =
            Functions::new(self.context.host.clone(), self.context.config.sources.clone());
        functions.max_template_depth =
            self.context.max_template_depth.unwrap_or(functions.max_template_depth);
        Settings {
            phase,
            wanted,
            inputs,
            functions,
            narrow: false,
            precise: false,
            focus: None,
            lenient_conditions: false,
            absent_is_unknown: false,
            allow_deferral: false,
            unknown_expansions: Default::default(),
            settled_outputs: BTreeMap::new(),
        }
    }

    pub(crate) fn evaluate(&self, host: Arc<dyn Host>, settings: Settings) -> Evaluation {
        Evaluation::start(self.program.clone(), host, settings)
    }

    /// Runs work that [`Session::finish`] waits for.
    pub(crate) fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        self.background.add(1);
        let session = self.clone();
        tokio::spawn(async move {
            work.await;
            session.background.finish_one();
        });
    }

    /// Like [`Session::spawn`], for work that reads values from the run.
    pub(crate) fn spawn_reader(
        self: &Arc<Self>,
        run: &Evaluation,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let asker = run.asker();
        self.spawn(async move {
            work.await;
            drop(asker);
        });
    }

    /// Waits for all work, stopping each provider after its last user. Every hold on a provider
    /// that does not come from a node must have been taken by now.
    pub(crate) async fn finish(self: &Arc<Self>, run: &Evaluation) -> Diagnostics {
        for (_, node) in self.program.providers() {
            let (session, run) = (self.clone(), run.clone());
            self.spawn(async move { session.providers.stop_when_idle(&run, node).await });
        }
        let done = async {
            run.finished().await;
            self.background.wait().await;
        };
        tokio::pin!(done);
        if self.context.cancel.run_until_cancelled(&mut done).await.is_none() {
            tokio::join!(done, self.providers.interrupt());
        }
        self.providers.stop_all().await;
        self.conclude(run)
    }

    /// An incomplete run must never pass for a complete one.
    fn conclude(&self, run: &Evaluation) -> Diagnostics {
        let mut problems = run.take_problems();
        problems.extend(self.postponed.unclaimed());
        if run.is_incomplete() && self.context.cancel.is_cancelled() {
            problems.push(cancelled());
        } else if run.is_incomplete() && !run.is_on_demand() && !problems.has_errors() {
            let detail = "Some of the configuration could not be evaluated, and no cause was reported. This is a bug in Purlin.";
            problems.push(Diagnostic::error("Incomplete evaluation").detail(detail));
        }
        problems
    }

    pub(crate) fn proceed(&self) -> Result<(), Failed> {
        if self.context.cancel.is_cancelled() { Err(Failed) } else { Ok(()) }
    }

    /// One of the `-parallelism` places.
    pub(crate) async fn permit(&self) -> Result<SemaphorePermit<'_>, Failed> {
        let permit = self.permits.acquire().await.map_err(|_| Failed)?;
        self.proceed().map(|()| permit)
    }
}

pub(crate) fn cancelled() -> Diagnostic {
    Diagnostic::error("Operation cancelled")
        .detail("The run was interrupted before it had done everything.")
}

/// Puts problems in the order of the source, and drops repeats. Tasks find them in any order, and
/// validation finds warnings that planning finds again.
pub(crate) fn tidy(mut problems: Diagnostics) -> Diagnostics {
    problems.sort_by_cached_key(|problem| {
        (problem.span, problem.address.clone(), problem.summary.clone())
    });
    let mut seen = FxHashSet::default();
    problems.retain(|problem| {
        let particulars =
            problem.is_error().then(|| (problem.address.clone(), problem.values.clone()));
        seen.insert((problem.span, problem.summary.clone(), problem.detail.clone(), particulars))
    });
    problems
}
