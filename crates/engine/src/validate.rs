//! Checks a configuration for any values of its variables, with no state and no configured provider.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use purlin_eval::{
    Evaluation, Failed, FunctionSource, Host, Instance, NodeId, Outcome, Phase, Ready,
    ResourceBlock,
};
use purlin_model::{
    InstanceAddr, Problem, Provider, ProviderConfigAddr, Recall, ResourceMode, ResourceType, State,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Marks, Value};

use crate::context::{Compiled, compile};
use crate::session::{Session, tidy};
use crate::unconfigured::Unconfigured;
use crate::{Context, Inputs, object, providers};

pub async fn validate(context: &Context) -> Diagnostics {
    let mut problems = Diagnostics::new();
    crate::plan::rollout_settings(context, None, &mut problems);
    if let Some(compiled) = compile(context, &State::default(), &mut problems).await {
        let unconfigured = Unconfigured::new(context);
        problems.extend(check(context, &compiled, &unconfigured, ProviderBlocks::Validate).await);
        unconfigured.close().await;
    }
    tidy(problems)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProviderBlocks {
    Validate,
    /// Each is validated with its real values when it is configured.
    Skip,
}

pub(crate) async fn check(
    context: &Context,
    compiled: &Compiled,
    unconfigured: &Arc<Unconfigured>,
    blocks: ProviderBlocks,
) -> Diagnostics {
    let session = Session::new(context, compiled, unconfigured.clone());
    let settings = session.settings(Phase::Validate, session.program.all_nodes(), Inputs::new());
    let run = session.evaluate(Arc::new(Validator(session.clone())), settings);
    if blocks == ProviderBlocks::Validate {
        join_all(
            session
                .program
                .providers()
                .map(|(addr, node)| check_provider(&session, &run, addr, node)),
        )
        .await;
    }
    // A block that did not compile fails here without a word, so the run is not asked to account for it.
    run.finished().await;
    let mut problems = run.take_problems();
    if context.cancel.is_cancelled() {
        problems.push(crate::session::cancelled());
    }
    problems
}

async fn check_provider(
    session: &Session,
    run: &Evaluation,
    addr: &ProviderConfigAddr,
    node: NodeId,
) -> Result<(), Failed> {
    // An empty block may be waiting for its settings to come from the environment.
    if session.context.config.provider_block(addr).is_none_or(|block| block.body.is_empty()) {
        return Ok(());
    }
    for config in run.provider_settings(node).await?.instances.values() {
        let provider = session.providers.for_validation(run, &addr.provider).await?;
        providers::report(
            run,
            node,
            addr,
            provider.validate_config(config.unmark_deep().0, Recall::Never).await,
        )?;
    }
    Ok(())
}

struct Validator(Arc<Session>);

#[async_trait]
impl Host for Validator {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        let (mut ready, addr) = (instance.ready().await?, instance.addr());
        // Each part is checked whatever becomes of the others.
        let results = [
            self.arguments(&ready, &addr).await,
            ready.provider_meta().map(drop),
            ready.check_preconditions().await,
            ready.check_postconditions(&Value::dynamic()).await,
            check_provisioners(&mut ready, &addr),
        ];
        results.into_iter().collect::<Result<(), _>>().map(|()| Some(Value::dynamic()).into())
    }

    async fn function_provider(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.0.providers.for_function(run, source).await
    }
}

impl Validator {
    async fn arguments(&self, ready: &Ready<'_>, addr: &InstanceAddr) -> Result<(), Failed> {
        let (run, block, config) = (ready.run(), ready.block, ready.config().await?);
        run.report(misplaced_ephemerals(block, &config))?;
        let provider =
            self.0.providers.for_validation(run, &block.provider.config.provider).await?;
        let _permit = self.0.permit().await?;
        let ty = ResourceType { name: &addr.resource.type_name, schema: &block.schema };
        let reply =
            provider.validate_resource(addr.resource.mode, ty, config.unmark_deep().0).await;
        let place = |problem: Problem| {
            let span = block.span_of(problem.path.as_ref());
            run.without_secrets(problem.diagnostic).at(span).about(addr)
        };
        run.report(reply.problems.into_iter().map(place).collect::<Diagnostics>())
    }
}

fn check_provisioners(ready: &mut Ready<'_>, addr: &InstanceAddr) -> Result<(), Failed> {
    let mut result = Ok(());
    for expr in &ready.block.provisioners {
        let checked = ready.provisioner(expr, addr, &Value::dynamic()).and_then(|input| {
            let place =
                |problem: Problem| problem.diagnostic.at(expr.span_of(problem.path.as_ref()));
            ready.run().report(
                expr.provisioner
                    .validate(&input.config.unmark_deep().0)
                    .into_iter()
                    .map(place)
                    .collect::<Diagnostics>(),
            )
        });
        result = result.and(checked);
    }
    result
}

/// An ephemeral value may go only where it will not be stored.
pub(crate) fn misplaced_ephemerals(block: &ResourceBlock, config: &Value) -> Diagnostics {
    if block.addr.resource.mode == ResourceMode::Ephemeral
        || !config.deep_marks().contains(Marks::EPHEMERAL)
    {
        return Diagnostics::new();
    }
    let problem = |path| {
        Diagnostic::error("Ephemeral value used in non-ephemeral context")
            .at(block.span_of(Some(&path)))
            .detail("This argument is stored in the plan and the state, so it cannot take an ephemeral value.")
            .hint("Only a write-only argument can.")
    };
    object::misplaced_ephemeral(&block.schema.block, config).into_iter().map(problem).collect()
}
