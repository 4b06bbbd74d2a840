//! The evaluator's host while applying: holds each instance until the graph lets it go ahead.

use std::sync::Arc;

use async_trait::async_trait;
use purlin_eval::{
    After, Evaluation, Failed, FunctionSource, Host, Instance, Instances, Outcome, ResourceBlock,
};
use purlin_model::{Action, InstanceKey, ModuleAddr, Provider, ResourceMode};
use purlin_value::Value;

use super::Applier;
use crate::stored::{stored_keys, stored_value, undeclared, unknown_object};

#[async_trait]
impl Host for Applier {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        let (block, addr) = (instance.block(), instance.addr().current());
        if self.plan.deferred.change(&addr).is_some() {
            return Ok(Outcome::deferred(unknown_object(block), After::NOTHING));
        }
        if self.is_left_out(block.node) {
            return Ok(stored_value(&self.plan.prior_state, &addr, &block.schema).into());
        }
        let found = self.find_change(&addr).map(|index| (index, self.change(index)));
        if let Some((index, _)) = found.filter(|(_, change)| has_step(change.action))
            && !*self.gates[index as usize].wait().await
        {
            return Err(Failed);
        }
        let mut ready = instance.ready().await?;
        let value = match (block.addr.resource.mode, found.map(|(_, change)| change)) {
            (ResourceMode::Ephemeral, _) => {
                return Box::pin(self.session.ephemeral(&addr, ready, false)).await;
            }
            (_, Some(change)) if has_step(change.action) || change.action == Action::NoOp => {
                ready.check_preconditions().await?;
                match change.action {
                    Action::NoOp => change.after.clone(),
                    Action::Read => Box::pin(self.read(&addr, &ready)).await?,
                    _ => Box::pin(self.converge(change, &mut ready)).await?,
                }
            }
            _ => return Ok(stored_value(&self.plan.prior_state, &addr, &block.schema).into()),
        };
        ready.check_postconditions(&value).await?;
        Ok(Some(value).into())
    }

    fn fixed_keys(&self, block: &ResourceBlock, module: &ModuleAddr) -> Option<Vec<InstanceKey>> {
        self.is_left_out(block.node).then(|| stored_keys(&self.plan.prior_state, block, module))
    }

    async fn leftovers(
        &self,
        block: &ResourceBlock,
        module: &ModuleAddr,
        declared: &Instances,
    ) -> Vec<(InstanceKey, Value)> {
        if self.selection.is_everything() || self.selection.is_precise() {
            return Vec::new();
        }
        let state = &self.plan.prior_state;
        let unplanned = undeclared(state, block, module, declared)
            .into_iter()
            .filter(|addr| self.find_change(addr).is_none());
        unplanned
            .filter_map(|addr| {
                stored_value(state, &addr, &block.schema).map(|value| (addr.instance.key, value))
            })
            .collect()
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

fn has_step(action: Action) -> bool {
    !matches!(action, Action::NoOp | Action::Open | Action::Delete | Action::Forget)
}
