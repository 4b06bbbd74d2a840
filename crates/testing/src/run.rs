//! Carries out one run block.

use std::sync::Arc;

use purlin_config::{ExpectedFailure, TestCommand, TestFile, TestNames, TestRun};
use purlin_engine::{Context, Inputs, Inspector, PlanOptions};
use purlin_lang::Functions;
use purlin_model::{CheckResults, CheckStatus, CheckSubject, Plan, State};
use purlin_syntax::Diagnostics;
use purlin_value::{Str, Value};

use crate::expected::Expectations;
use crate::journal::MemoryJournal;
use crate::mock::{RealProviders, StandIns};
use crate::suite::History;
use crate::variables::{Variables, as_declared};
use crate::{Status, Subject, Suite, Verbose};

pub(crate) struct Run<'a> {
    pub(crate) suite: &'a Suite,
    pub(crate) file: &'a TestFile,
    pub(crate) block: &'a TestRun,
    pub(crate) problems: Diagnostics,
    pub(crate) verbose: Option<Verbose>,
}

/// A run's configuration, providers and variables.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) context: Context,
    pub(crate) inputs: Inputs,
    names: Arc<TestNames>,
}

impl Run<'_> {
    /// `None` after an error, which is among the problems.
    pub(crate) async fn carry_out(
        &mut self,
        real: &Arc<RealProviders>,
        history: &mut History,
    ) -> Option<Status> {
        let prepared = self.prepare(real, history)?;
        let state = history.state_of(self.block);
        let options = &self.block.options;
        let options = PlanOptions {
            mode: options.mode,
            inputs: prepared.inputs.clone(),
            refresh: options.refresh,
            targets: options.targets.clone(),
            replace: options.replace.clone(),
            ..PlanOptions::default()
        };
        let planning = purlin_engine::plan(&prepared.context, state.clone(), options);
        let (plan, found) = self.problems.take(self.suite.bounded(planning).await)?;
        let inspector = match self.block.command {
            TestCommand::Plan => self.after_plan(&prepared, state, plan, found).await?,
            TestCommand::Apply => self.apply(&prepared, plan, found, history).await?,
        };
        let outputs = inspector.outputs();
        let status = self.assert(&inspector, &prepared, outputs.clone()).await;
        inspector.close().await;
        history.outputs.insert(self.block.name.clone(), outputs);
        Some(status)
    }

    fn prepare(&mut self, real: &Arc<RealProviders>, history: &History) -> Option<Prepared> {
        let (file, run, context) = (self.file, self.block, self.suite.engine_context());
        let base =
            run.helper.as_ref().map_or(Some(&*context.config), |helper| helper.config.as_ref())?;
        let mut functions = Functions::new(context.host.clone(), base.sources.clone());
        functions.impure_allowed = true;
        let runs = Value::object(history.outputs.clone());
        let variables = Variables {
            file,
            run,
            module: &base.root.module,
            outer: &self.suite.inputs,
            runs,
            functions: &functions,
        };
        let (inputs, names) = variables.resolve(&mut self.problems);
        let names = Arc::new(names);
        let config = Arc::new(base.for_run(file, run, names.clone(), &mut self.problems)?);
        let providers =
            Arc::new(StandIns::new(real.clone(), config.clone(), file.overrides_for(run)));
        self.proceed()?;
        Some(Prepared { context: Context { config, providers, ..context }, inputs, names })
    }

    async fn after_plan(
        &mut self,
        prepared: &Prepared,
        state: State,
        plan: Option<Plan>,
        found: Diagnostics,
    ) -> Option<Inspector> {
        let (context, inputs) = (&prepared.context, prepared.inputs.clone());
        let nothing = CheckResults::default();
        let checks = plan.as_ref().map_or(&nothing, |plan| &plan.checks);
        let found = self.expectations(prepared, checks).settle(found);
        self.problems.extend(found);
        self.proceed()?;
        let Some(plan) = plan.map(Arc::new) else {
            return purlin_engine::inspect_state(context, state, inputs).await;
        };
        self.describe(context, &plan.prior_state, || Subject::Plan(plan.clone())).await;
        purlin_engine::inspect_plan(context, &plan, inputs).await
    }

    async fn apply(
        &mut self,
        prepared: &Prepared,
        plan: Option<Plan>,
        found: Diagnostics,
        history: &mut History,
    ) -> Option<Inspector> {
        let nothing = CheckResults::default();
        let checks = plan.as_ref().map_or(&nothing, |plan| &plan.checks);
        let found = self.expectations(prepared, checks).before_apply(found);
        self.problems.extend(found);
        self.proceed()?;
        let (context, plan) = (&prepared.context, Arc::new(plan?));
        let journal = Arc::new(MemoryJournal::new(plan.prior_state.clone()));
        let applying = purlin_engine::apply_and_inspect(
            context,
            plan,
            prepared.inputs.clone(),
            journal.clone(),
        );
        let Some((outcome, inspector)) = self.problems.take(self.suite.bounded(applying).await)
        else {
            let (state, uncertain) = journal.progress();
            history.record(self.block, prepared.clone(), state, uncertain);
            return None;
        };
        history.record(self.block, prepared.clone(), outcome.state.clone(), Vec::new());
        let found = self.expectations(prepared, &outcome.state.checks).settle(outcome.diagnostics);
        self.problems.extend(found);
        if self.problems.has_errors() {
            inspector?.close().await;
            return None;
        }
        self.describe(context, &outcome.state, || Subject::State(outcome.state.clone())).await;
        inspector
    }

    async fn assert(
        &mut self,
        inspector: &Inspector,
        prepared: &Prepared,
        outputs: Value,
    ) -> Status {
        let mut names = TestNames::clone(&prepared.names);
        names.objects.insert("output".into(), outputs);
        names.variables.extend(
            self.block.expect_failures.iter().filter_map(|it| rejected_value(it, prepared)),
        );
        let mut status = Status::Pass;
        for condition in &self.block.asserts {
            let (verdict, problems) = inspector.assert(condition, &names).await;
            self.problems.extend(problems);
            status = status.max(match verdict {
                CheckStatus::Pass => Status::Pass,
                CheckStatus::Fail => Status::Fail,
                CheckStatus::Unknown | CheckStatus::Error => Status::Error,
            });
        }
        status
    }

    fn expectations<'a>(
        &'a self,
        prepared: &'a Prepared,
        checks: &'a CheckResults,
    ) -> Expectations<'a> {
        Expectations {
            expected: &self.block.expect_failures,
            config: &prepared.context.config,
            checks,
        }
    }

    async fn describe(
        &mut self,
        context: &Context,
        state: &State,
        subject: impl FnOnce() -> Subject,
    ) {
        if self.suite.verbose
            && let Ok(schemas) = purlin_engine::schemas(context, state).await
        {
            self.verbose =
                Some(Verbose { config: context.config.clone(), schemas, subject: subject() });
        }
    }

    fn proceed(&self) -> Option<()> {
        (!self.problems.has_errors()).then_some(())
    }
}

/// A variable that fails its validation has no value in the module, but an assertion can still see it.
fn rejected_value(expected: &ExpectedFailure, prepared: &Prepared) -> Option<(Str, Value)> {
    let CheckSubject::Variable(name) = &expected.subject else { return None };
    let variable = prepared.context.config.root.module.variables.get(name)?;
    let given =
        prepared.inputs.get(name).map(|input| &input.value).or(variable.default.as_ref())?;
    Some((name.clone(), as_declared(variable, given)))
}
