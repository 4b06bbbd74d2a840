//! Starts each provider instance at its first use, and stops it after its last.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use parking_lot::Mutex;
use purlin_eval::{Countdown, Evaluation, Failed, FunctionSource, NodeId, Phase, Program};
use purlin_model::{
    InstanceKey, Observer, Provider, ProviderAddr, ProviderInstanceAddr, Recall, Reply, Stint,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashMap;
use tokio::sync::SetOnce;

use crate::Context;
use crate::unconfigured::{Cell, Unconfigured, running};

pub(crate) struct Providers {
    unconfigured: Arc<Unconfigured>,
    configs: FxHashMap<NodeId, Managed>,
    cancel: tokio_util::sync::CancellationToken,
    observer: Arc<dyn Observer>,
    may_defer: AtomicBool,
}

/// The instances of one provider block.
#[derive(Default)]
struct Managed {
    instances: Mutex<BTreeMap<InstanceKey, Cell>>,
    /// Users that are not nodes: objects to remove, and open ephemeral resources.
    holds: Arc<Countdown>,
    stopped: SetOnce<()>,
}

/// Keeps a provider running until dropped.
pub(crate) struct Hold(Arc<Countdown>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.finish_one();
    }
}

impl Providers {
    pub(crate) fn new(
        context: &Context,
        program: &Program,
        unconfigured: Arc<Unconfigured>,
    ) -> Self {
        let configs = program.providers().map(|(_, node)| (node, Managed::default())).collect();
        Self {
            unconfigured,
            configs,
            cancel: context.cancel.clone(),
            observer: context.observer.clone(),
            may_defer: false.into(),
        }
    }

    /// Whether the instances that start from now on may answer a call by deferring it.
    pub(crate) fn allow_deferral(&self, is_allowed: bool) {
        self.may_defer.store(is_allowed, Ordering::Relaxed);
    }

    /// A configured instance.
    pub(crate) async fn get(
        &self,
        run: &Evaluation,
        addr: &ProviderInstanceAddr,
    ) -> Result<Arc<dyn Provider>, Failed> {
        if addr.config.provider.is_builtin() && !addr.config.provider.is_remote_builtin() {
            return Ok(self.unconfigured.builtin.clone());
        }
        let found = run
            .program()
            .find_provider(&addr.config)
            .and_then(|node| Some((node, self.configs.get(&node)?)));
        let (node, managed) =
            found.ok_or_else(|| run.fail(not_present(addr, &"an object in state")))?;
        let cell = managed.instances.lock().entry(addr.key.clone()).or_default().clone();
        cell.get_or_init(|| Box::pin(self.start(run, addr, node))).await.clone()
    }

    async fn start(
        &self,
        run: &Evaluation,
        addr: &ProviderInstanceAddr,
        node: NodeId,
    ) -> Result<Arc<dyn Provider>, Failed> {
        let settings = run.provider_settings(node).await?;
        run.report(settings.missing.clone())?;
        let config = settings
            .instances
            .get(&addr.key)
            .ok_or_else(|| run.fail(not_present(addr, &"an object in state")))?
            .unmark_deep()
            .0;
        if self.cancel.is_cancelled() {
            return Err(Failed);
        }
        let provider = self.unconfigured.take(run, &addr.config.provider).await?;
        if self.may_defer.load(Ordering::Relaxed) {
            provider.allow_deferral();
        }
        let configure = async {
            report(
                run,
                node,
                addr,
                provider.validate_config(config.clone(), Recall::Allowed).await,
            )?;
            report(run, node, addr, provider.configure(config).await)
        };
        let configure = Stint::Configure(addr).time_async(&*self.observer, configure);
        match self.cancel.run_until_cancelled(configure).await {
            Some(Ok(())) => Ok(provider),
            _ => {
                provider.close().await;
                Err(Failed)
            }
        }
    }

    pub(crate) async fn for_function(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        match source {
            FunctionSource::Configured(addr) => {
                match self.unconfigured.factory.stand_in(&addr.config, None) {
                    Some(provider) => Ok(provider),
                    None => self.get(run, addr).await,
                }
            }
            FunctionSource::Unconfigured(addr) => self.unconfigured.borrow(run, addr, true).await,
        }
    }

    /// An instance that is good only for validating.
    pub(crate) async fn for_validation(
        &self,
        run: &Evaluation,
        addr: &ProviderAddr,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.unconfigured.borrow(run, addr, false).await
    }

    pub(crate) fn hold(&self, node: Option<NodeId>) -> Option<Hold> {
        let holds = self.configs.get(&node?)?.holds.clone();
        holds.add(1);
        Some(Hold(holds))
    }

    pub(crate) async fn stop_when_idle(&self, run: &Evaluation, node: NodeId) {
        let Some(managed) = self.configs.get(&node) else { return };
        for user in run.program().dependents(node) {
            run.completed(user).await;
        }
        managed.holds.wait().await;
        if managed.instances.lock().is_empty() {
            let _ = self.validate_idle(run, node).await;
        }
        managed.stop().await;
        let _ = managed.stopped.set(());
    }

    /// A plan checks a provider block even if nothing turns out to need it.
    async fn validate_idle(&self, run: &Evaluation, node: NodeId) -> Result<(), Failed> {
        let program = run.program();
        let has_arguments = |addr| {
            program.config().provider_block(addr).is_some_and(|block| !block.body.is_empty())
        };
        let found = program.providers().find(|(addr, other)| *other == node && has_arguments(addr));
        let is_due = run.phase() == Phase::Plan
            && run.wants(node)
            && !run.is_on_demand()
            && !self.cancel.is_cancelled();
        let Some((addr, _)) = found.filter(|_| is_due) else { return Ok(()) };
        for config in run.provider_settings(node).await?.instances.values() {
            let provider = self.unconfigured.borrow(run, &addr.provider, true).await?;
            report(
                run,
                node,
                addr,
                provider.validate_config(config.unmark_deep().0, Recall::Allowed).await,
            )?;
        }
        Ok(())
    }

    /// Returns at once if the node is not a provider.
    pub(crate) async fn stopped(&self, node: NodeId) {
        if let Some(managed) = self.configs.get(&node) {
            managed.stopped.wait().await;
        }
    }

    pub(crate) async fn interrupt(&self) {
        let running: Vec<_> = self
            .configs
            .values()
            .flat_map(|managed| running(managed.instances.lock().values()))
            .collect();
        join_all(running.iter().map(|provider| provider.interrupt())).await;
    }

    pub(crate) async fn stop_all(&self) {
        join_all(self.configs.values().map(Managed::stop)).await;
    }
}

impl Managed {
    async fn stop(&self) {
        let instances = std::mem::take(&mut *self.instances.lock());
        join_all(running(instances.values()).iter().map(|provider| provider.close())).await;
    }
}

/// Reports what a provider said of its configuration, at the arguments concerned.
pub(crate) fn report(
    run: &Evaluation,
    node: NodeId,
    addr: &impl ToString,
    reply: Reply<()>,
) -> Result<(), Failed> {
    let place = |problem: purlin_model::Problem| {
        run.without_secrets(problem.diagnostic)
            .at(run.program().provider_span(node, problem.path.as_ref()))
            .about(addr.to_string())
    };
    run.report(reply.problems.into_iter().map(place).collect::<Diagnostics>())
}

pub(crate) fn not_present(addr: &ProviderInstanceAddr, object: &dyn Display) -> Diagnostic {
    Diagnostic::error("Provider configuration not present")
        .detail(format!("The configuration no longer has {addr}, to which {object} belongs."))
        .hint("Restore that provider configuration until its objects have been destroyed, and remove it afterwards.")
}
