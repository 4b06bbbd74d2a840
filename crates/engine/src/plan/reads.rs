//! Reads a data source or opens an ephemeral resource while planning, or puts that off.

use purlin_eval::{After, Failed, Outcome, Ready};
use purlin_model::{Action, Change, ObjectAddr, PlanMode, Reason};
use purlin_value::Value;

use super::Planner;
use crate::data::unread;
use crate::site::Site;
use crate::stored::Live;

impl Planner {
    pub(super) async fn data(
        &self,
        addr: &ObjectAddr,
        mut ready: Ready<'_>,
    ) -> Result<Outcome, Failed> {
        ready.check_preconditions().await?;
        let (block, config) = (ready.block, ready.config().await?);
        let gated = self.is_gated(&ready, addr).await;
        let (mut object, mut value) = (None, unread(&block.schema, &config));
        let reason = if !config.is_wholly_known() {
            Some(Reason::ReadBecauseConfigUnknown)
        } else if gated {
            Some(Reason::ReadBecauseDependencyPending)
        } else {
            let site = Site::of(&self.session, addr, &ready).await?;
            if let Some(live) = site.read_data(&ready, &config).await? {
                value = site.mark(&live.value);
                object = site.encode(&Live { value: live.value.unknown_as_null(), ..live })?;
            }
            block.config.check.as_ref().map(|_| Reason::ReadBecauseCheckNested)
        };
        let was_read = object.is_some();
        self.ledger.set_object(addr, object);
        let after = match reason {
            Some(_) if self.options().mode == PlanMode::RefreshOnly => After::NOTHING,
            Some(_) => {
                let before = Value::null(block.schema.block.ty().clone());
                let change = Change {
                    reason,
                    ..self.change(addr, &ready.provider, Action::Read, before, value.clone())
                };
                ready.converge(self.ledger.add(Some(block.node), change, After::NOTHING))
            }
            None => ready.pass_through(),
        };
        ready.check_postconditions(&value).await?;
        Ok(Outcome {
            value: Some(value).filter(|_| was_read || self.options().mode != PlanMode::RefreshOnly),
            after,
        })
    }

    pub(super) async fn ephemeral(
        &self,
        addr: &ObjectAddr,
        ready: Ready<'_>,
    ) -> Result<Outcome, Failed> {
        let put_off = self.is_gated(&ready, addr).await;
        if self.options().mode != PlanMode::RefreshOnly {
            let nothing = Value::null(ready.block.schema.block.ty().clone());
            let change = self.change(addr, &ready.provider, Action::Open, nothing.clone(), nothing);
            self.ledger.add(Some(ready.block.node), change, After::NOTHING);
        }
        self.session.ephemeral(addr, ready, put_off).await
    }

    async fn is_gated(&self, ready: &Ready<'_>, addr: &ObjectAddr) -> bool {
        let (run, block, module) = (ready.run(), ready.block, &addr.instance.module);
        if self.options().mode != PlanMode::RefreshOnly && self.strays.gate(run.program(), block) {
            return true;
        }
        match self.options().precise {
            true => ready.awaits_gate() || self.ledger.is_gated_without_edge(ready, module).await,
            false => self.ledger.is_gated(run, block, module).await,
        }
    }
}
