//! Evaluates a configuration over the objects that exist, whatever it now asks for.

use std::sync::Arc;

use async_trait::async_trait;
use purlin_eval::{Evaluation, Failed, FunctionSource, Host, Instance, Outcome, ResourceBlock};
use purlin_model::{InstanceKey, ModuleAddr, Provider, ResourceMode, State};

use crate::session::Session;
use crate::stored::{stored_keys, stored_value};

pub(crate) struct Existing {
    pub(crate) session: Arc<Session>,
    pub(crate) state: Arc<State>,
    /// Otherwise ephemeral resources stay closed, and what they would give is unknown.
    pub(crate) opens_ephemerals: bool,
}

#[async_trait]
impl Host for Existing {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        let (block, addr) = (instance.block(), instance.addr().current());
        if block.addr.resource.mode == ResourceMode::Ephemeral {
            return Box::pin(self.session.ephemeral(
                &addr,
                instance.ready().await?,
                !self.opens_ephemerals,
            ))
            .await;
        }
        Ok(stored_value(&self.state, &addr, &block.schema).into())
    }

    fn fixed_keys(&self, block: &ResourceBlock, module: &ModuleAddr) -> Option<Vec<InstanceKey>> {
        (block.addr.resource.mode != ResourceMode::Ephemeral)
            .then(|| stored_keys(&self.state, block, module))
    }

    async fn function_provider(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.session.providers.for_function(run, source).await
    }
}
