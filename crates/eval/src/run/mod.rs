//! One run of a program: a task for each node of each module instance, waiting on cells.

mod assertion;
mod call;
mod checks;
mod conditions;
mod countdown;
mod deferral;
mod demand;
mod frame;
mod function;
mod health;
mod host;
mod import;
mod instance;
mod provider;
mod provisioner;
mod repetition;
mod resolve;
mod resource;
mod scope;
mod secrets;
mod steps;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use purlin_config::InputValue;
use purlin_lang::Functions;
use purlin_model::{CheckResults, InstanceAddr, Step, Target};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Str, Value};
use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;

use self::checks::Checks;
pub use self::conditions::is_unmet_condition;
pub use self::countdown::Countdown;
pub use self::deferral::Standing;
use self::deferral::Unknowns;
use self::demand::Demand;
pub use self::demand::{Asker, Focus, Interest};
use self::frame::{Frame, Slot};
pub use self::host::{Failed, FunctionSource, Host, Outcome};
pub use self::import::ImportRequest;
pub use self::instance::{Instance, Ready, Trigger};
pub use self::provider::ProviderSettings;
pub use self::provisioner::ProvisionerInput;
pub use self::resource::{Instances, Presence};
use self::scope::{Bound, Repeat};
pub use self::secrets::Secrets;
pub use self::steps::After;
use self::steps::{Steps, Waits};
use self::values::Conversions;
use crate::program::{Collector, Extra, ModuleId, Names};
use crate::{NodeId, NodeSet, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Variables and resources are unknown, and every block has one instance.
    Validate,
    Plan,
    Apply,
    /// Reads what exists: what is not known yet is no error.
    Inspect,
}

pub struct Settings {
    pub phase: Phase,
    /// The nodes to evaluate. Must hold all that they need.
    pub wanted: NodeSet,
    pub inputs: BTreeMap<Str, InputValue>,
    pub functions: Functions,
    /// Whether a reference with a computed key waits for that instance alone.
    pub narrow: bool,
    /// Whether that holds for data sources and ephemeral resources too.
    pub precise: bool,
    /// Narrows `wanted` to some instances, and what those turn out to read.
    pub focus: Option<Arc<dyn Focus>>,
    /// A failed precondition or postcondition is only a warning.
    pub lenient_conditions: bool,
    /// A resource for which the host fixes no keys is unknown, instead of empty.
    pub absent_is_unknown: bool,
    /// An unknown `count`, `for_each` or `enabled` gives a deferred value instead of an error.
    pub allow_deferral: bool,
    /// The resources and calls that the plan could not expand, and that stay unknown.
    pub unknown_expansions: BTreeSet<Target>,
    /// Root outputs whose values were settled by the plan.
    pub settled_outputs: BTreeMap<Str, Value>,
}

/// A running or finished evaluation. Clones share it.
#[derive(Clone)]
pub struct Evaluation(Arc<Run>);

struct Run {
    program: Arc<Program>,
    host: Arc<dyn Host>,
    settings: Settings,
    root: Arc<Frame>,
    demand: Option<Arc<Demand>>,
    /// By node: the tasks at work on it, in all instances of its module.
    unfinished: Box<[Countdown]>,
    providers: FxHashMap<NodeId, OnceLock<Result<ProviderSettings, Failed>>>,
    imports: Mutex<BTreeMap<InstanceAddr, ImportRequest>>,
    instances: AtomicUsize,
    incomplete: AtomicBool,
    conversions: Conversions,
    turns: Semaphore,
    steps: Steps,
    unknowns: Unknowns,
    checks: Checks,
    secrets: Secrets,
    problems: Mutex<Diagnostics>,
}

/// Of resources and modules together.
const MAX_INSTANCES: usize = 1_000_000;

/// Of tasks that evaluate at once. It is far below the 512 threads that Tokio lets block.
const MAX_EVALUATING: usize = 128;

impl Evaluation {
    /// Starts evaluating in the background. Needs a multi-threaded Tokio runtime.
    pub fn start(program: Arc<Program>, host: Arc<dyn Host>, settings: Settings) -> Self {
        let evaluation = Self(Arc::new(Run {
            root: Frame::root(&program, settings.focus.is_some()),
            demand: settings.focus.clone().map(Demand::new),
            unfinished: program.nodes().map(|_| Countdown::default()).collect(),
            providers: program.providers().map(|(_, node)| (node, OnceLock::new())).collect(),
            imports: Mutex::default(),
            instances: AtomicUsize::new(0),
            incomplete: AtomicBool::new(false),
            conversions: Conversions::default(),
            turns: Semaphore::new(MAX_EVALUATING),
            steps: Steps::default(),
            unknowns: Unknowns::default(),
            checks: Checks::default(),
            secrets: Secrets::default(),
            problems: Mutex::default(),
            program,
            host,
            settings,
        }));
        evaluation.enter(&evaluation.0.root);
        evaluation
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.0.program
    }

    pub fn wants(&self, node: NodeId) -> bool {
        self.0.settings.wanted.contains(node)
    }

    /// Waits until the node is done, or has failed, in every instance of its module.
    pub async fn completed(&self, node: NodeId) {
        // A count of zero is final only once the calls above have made all their instances.
        for node in self.0.program.layout.path_to(node) {
            self.0.unfinished[node.index()].wait().await;
        }
    }

    pub async fn finished(&self) {
        self.wind_down().await;
        // Nodes are numbered outermost module first.
        for tasks in &self.0.unfinished {
            tasks.wait().await;
        }
    }

    /// The value of a root output, if it has been evaluated.
    pub fn output(&self, node: NodeId) -> Option<Value> {
        match self.0.root.slot(&self.0.program, node).get()? {
            Ok(Slot::Value(flow)) => Some(flow.value.clone()),
            _ => None,
        }
    }

    /// Evaluates an expression as if it were in the root module, where `extra` may define more names.
    pub async fn evaluate(
        &self,
        expr: &Expr,
        extra: Option<Extra<'_>>,
    ) -> (Option<Value>, Diagnostics) {
        let mut problems = Diagnostics::new();
        let references = {
            let mut collector =
                Collector::new(&self.0.program.layout, ModuleId::ROOT, Names::default());
            collector.extra = extra;
            collector.expr(expr);
            collector.finish(&mut problems)
        };
        let mut scope = Bound::new(self, &self.0.root, &references, Repeat::NONE);
        if problems.has_errors() {
            return (None, problems);
        }
        if scope.resolve(false, &mut Waits::default()).await.is_err() {
            let detail = "The expression refers to something that could not be evaluated.";
            problems.push(Diagnostic::error("Value not available").at(expr.span).detail(detail));
            return (None, problems);
        }
        let value = purlin_lang::evaluate(expr, &scope, &mut problems);
        (Some(value).filter(|_| !problems.has_errors()), problems)
    }

    /// If the run `is_complete`, a block with no instances passes.
    pub fn check_results(&self, is_complete: bool) -> CheckResults {
        self.0.checks.results(&self.0.program, |node| {
            is_complete && !self.is_on_demand() && self.wants(node)
        })
    }

    /// The steps that instances recorded, and the barriers between them.
    pub fn take_steps(&self) -> Vec<Step> {
        self.0.steps.take()
    }

    pub fn take_problems(&self) -> Diagnostics {
        std::mem::take(&mut self.0.problems.lock())
    }

    pub fn has_errors(&self) -> bool {
        self.0.problems.lock().has_errors()
    }

    /// Whether some work was left undone.
    pub fn is_incomplete(&self) -> bool {
        self.0.incomplete.load(Ordering::Relaxed)
    }

    /// Takes note of how a piece of work ended.
    pub fn track<T>(&self, result: Result<T, Failed>) -> Result<T, Failed> {
        result.inspect_err(|_| self.0.incomplete.store(true, Ordering::Relaxed))
    }

    /// Keeps the problems, and fails if any is an error.
    pub fn report(&self, problems: impl Into<Diagnostics>) -> Result<(), Failed> {
        let mut problems = problems.into();
        if problems.is_empty() {
            return Ok(());
        }
        let failed = problems.has_errors();
        self.0.problems.lock().append(&mut problems);
        if failed { Err(Failed) } else { Ok(()) }
    }

    pub fn fail(&self, error: Diagnostic) -> Failed {
        self.0.problems.lock().push(error);
        Failed
    }

    pub fn phase(&self) -> Phase {
        self.0.settings.phase
    }

    fn count_instances(&self, more: usize, span: purlin_syntax::Span) -> Result<(), Failed> {
        let within = |total: usize| total.checked_add(more).filter(|total| *total <= MAX_INSTANCES);
        self.0.instances.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).map(drop).map_err(|_| {
            let detail = format!("A configuration may have at most {MAX_INSTANCES} instances of resources and modules.");
            self.fail(Diagnostic::error("Too many instances").at(span).detail(detail))
        })
    }
}
