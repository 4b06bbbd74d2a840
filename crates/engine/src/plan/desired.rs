//! The evaluator's host while planning: passes each declared instance to the code for its mode.

use std::sync::Arc;

use async_trait::async_trait;
use purlin_eval::{
    Evaluation, Failed, FunctionSource, Host, Instance, Instances, Outcome, ResourceBlock,
};
use purlin_model::{InstanceKey, ModuleAddr, ObjectAddr, PlanMode, Provider, ResourceMode};
use purlin_value::Value;

use super::Planner;
use crate::stored::{stored_value, undeclared};

#[async_trait]
impl Host for Planner {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        match self.plan_instance(instance).await {
            Err(Failed) if instance.run().defers() => {
                Box::pin(self.defer_for_provider(instance)).await
            }
            outcome => outcome,
        }
    }

    async fn leftovers(
        &self,
        block: &ResourceBlock,
        module: &ModuleAddr,
        declared: &Instances,
    ) -> Vec<(InstanceKey, Value)> {
        let only_refreshes = self.options().mode == PlanMode::RefreshOnly;
        if (self.selection.is_everything() || self.selection.is_precise()) && !only_refreshes {
            return Vec::new();
        }
        if let Some(sweeps) = self.ledger.sweeps(Some(block.node)).filter(|_| only_refreshes) {
            sweeps.wait().await;
        }
        let value = |addr: &ObjectAddr| match self.selection.includes(block.node, &addr.instance) {
            true => self.ledger.kept_orphan(addr),
            false => stored_value(&self.state, addr, &block.schema),
        };
        let orphans = undeclared(&self.state, block, module, declared).into_iter();
        orphans.filter_map(|addr| value(&addr).map(|value| (addr.instance.key, value))).collect()
    }

    fn includes_whole(&self, block: &ResourceBlock, module: &ModuleAddr) -> bool {
        self.selection.includes_whole(block, module)
    }

    async fn function_provider(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.session.providers.for_function(run, source).await
    }
}

impl Planner {
    async fn plan_instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        let (block, addr) = (instance.block(), instance.addr().current());
        if !self.selection.is_precise()
            && !self.selection.includes(block.node, &addr.instance)
            && !instance.is_placeholder()
        {
            return Ok(stored_value(&self.state, &addr, &block.schema).into());
        }
        let stored = self.state.objects.get(&addr);
        let refreshed = match stored {
            Some(object) if self.refreshes_early(block) => {
                Some(Box::pin(self.refresh_early(instance, &addr, object)).await?)
            }
            _ => None,
        };
        let ready = instance.ready().await?;
        if instance.run().defers()
            && let Some(reason) = Box::pin(self.deferral(&addr, &ready)).await?
        {
            return Box::pin(self.defer(instance, &addr, ready, reason, refreshed)).await;
        }
        // Boxed only now, so that instances which are still waiting take little memory.
        match block.addr.resource.mode {
            ResourceMode::Managed => {
                Box::pin(self.managed(instance, &addr, ready, stored, refreshed)).await
            }
            ResourceMode::Data => Box::pin(self.data(&addr, ready)).await,
            ResourceMode::Ephemeral => Box::pin(self.ephemeral(&addr, ready)).await,
        }
    }
}
