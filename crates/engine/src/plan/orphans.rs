//! Finds the stored objects that the configuration no longer asks for, and plans their removal.

use std::sync::Arc;

use purlin_config::Repetition;
use purlin_eval::{After, Evaluation, Failed, NodeId, Presence, ResourceBlock};
use purlin_model::{
    Action, Change, InstanceKey, Object, ObjectAddr, PlanMode, ProviderInstanceAddr, Reason,
    ResourceAddr, ResourceMode,
};
use purlin_syntax::Diagnostic;

use super::Planner;
use super::managed::protected;
use crate::moves::removed_block;
use crate::providers::{Hold, not_present};
use crate::site::Site;
use crate::stored::{Live, objects_of};

/// The search for orphans among one resource's stored objects.
pub(super) struct Sweep {
    addr: ResourceAddr,
    node: Option<NodeId>,
    pub(super) provider_node: Option<NodeId>,
    _hold: Option<Hold>,
}

/// A stored object with no instance to look after it.
#[derive(Clone, Copy)]
pub(super) struct Leftover<'a> {
    pub(super) run: &'a Evaluation,
    pub(super) addr: &'a ObjectAddr,
    pub(super) object: &'a Object,
    pub(super) block: Option<&'a ResourceBlock>,
}

impl Planner {
    /// One for each stored resource of which something is selected.
    pub(super) fn sweeps(&self) -> Vec<Sweep> {
        let (mut sweeps, program) = (Vec::<Sweep>::new(), &self.session.program);
        for (stored, object) in &self.state.objects {
            let addr = &stored.instance;
            if sweeps.last().is_some_and(|last| {
                last.addr.resource == addr.resource && last.addr.module == addr.module
            }) {
                continue;
            }
            let block = program.find_resource(&addr.block());
            let node = block.map(|block| block.node);
            if self.selection.includes_object(program, node, stored) {
                let provider_node = self.provider_node(addr.resource.mode, block, object);
                self.ledger.sweeps(node).inspect(|sweeps| sweeps.add(1));
                sweeps.push(Sweep {
                    addr: addr.resource_addr(),
                    node,
                    provider_node,
                    _hold: self.session.providers.hold(provider_node),
                });
            }
        }
        sweeps
    }

    pub(super) fn start_sweep(self: &Arc<Self>, run: &Evaluation, sweep: Sweep) {
        let (planner, reader) = (self.clone(), run.clone());
        self.session.spawn_reader(run, async move {
            let _ = reader.track(planner.sweep(&reader, &sweep).await);
            planner.ledger.sweeps(sweep.node).inspect(|sweeps| sweeps.finish_one());
            drop(sweep);
        });
    }

    async fn sweep(self: &Arc<Self>, run: &Evaluation, sweep: &Sweep) -> Result<(), Failed> {
        if run.defers() && Box::pin(self.defers_sweep(run, &sweep.addr)).await? {
            return Ok(());
        }
        let presence = match sweep.node {
            // Only deposed objects are selected without their block.
            Some(node) if !self.selection.nodes().contains(node) => Presence::NoBlock,
            _ => run.presence(&sweep.addr).await?,
        };
        let block = sweep.node.and_then(|node| run.program().resource(node));
        let mut removals = tokio::task::JoinSet::new();
        for (addr, object) in objects_of(&self.state, &sweep.addr) {
            let declared = matches!(&presence, Presence::Declared(instances) if instances.contains(&addr.instance.key));
            if (declared && addr.deposed.is_none())
                || !self.selection.includes_object(run.program(), sweep.node, addr)
            {
                continue;
            }
            if addr.instance.resource.mode != ResourceMode::Managed {
                self.ledger.set_object(addr, None);
                continue;
            }
            let reason = addr.deposed.is_none().then(|| self.reason(addr, block, &presence));
            let (planner, run, addr, object, node) =
                (self.clone(), run.clone(), addr.clone(), object.clone(), sweep.node);
            removals.spawn(async move {
                let block = node.and_then(|node| run.program().resource(node));
                planner
                    .remove(
                        Leftover { run: &run, addr: &addr, object: &object, block },
                        reason,
                        planner.options().refresh,
                    )
                    .await
            });
        }
        removals.join_all().await.into_iter().collect()
    }

    fn reason(
        &self,
        addr: &ObjectAddr,
        block: Option<&ResourceBlock>,
        presence: &Presence,
    ) -> Reason {
        match (block.map(|block| &block.config.repetition), &addr.instance.key) {
            (None, _) if self.origin(&addr.instance).is_some() => Reason::DeleteBecauseNoMoveTarget,
            (None, _) => Reason::DeleteBecauseNoResourceConfig,
            _ if matches!(presence, Presence::NoModule) => Reason::DeleteBecauseNoModule,
            (Some(Repetition::Enabled(_)), InstanceKey::None) => Reason::DeleteBecauseEnabledFalse,
            (Some(Repetition::Count(_)), InstanceKey::Int(_)) => Reason::DeleteBecauseCountIndex,
            (Some(Repetition::ForEach(_)), InstanceKey::String(_)) => Reason::DeleteBecauseEachKey,
            _ => Reason::DeleteBecauseWrongRepetition,
        }
    }

    /// Plans the delete of a managed object, or its removal from state alone.
    pub(super) async fn remove(
        &self,
        leftover: Leftover<'_>,
        reason: Option<Reason>,
        refresh: bool,
    ) -> Result<(), Failed> {
        let is_stale =
            || self.is_second_pass && self.job.hindsight.lock().unrefreshed.contains(leftover.addr);
        let planned = self.plan_removal(leftover, reason, refresh || is_stale()).await;
        planned.or_else(|Failed| self.defer_removal(leftover))
    }

    async fn plan_removal(
        &self,
        leftover: Leftover<'_>,
        reason: Option<Reason>,
        refresh: bool,
    ) -> Result<(), Failed> {
        let Leftover { run, addr, object, block } = leftover;
        let provider = self
            .provider_of(block, object)
            .ok_or_else(|| run.fail(not_present(&object.provider, addr)))?;
        if !self.is_second_pass {
            crate::machines::await_hosts(run, &provider.config.provider, block).await;
        }
        let site = Site::open(&self.session, run, addr, block, provider).await?;
        let live = self.bring_up_to_date(&site, object, refresh).await?;
        self.ledger.set_object(addr, site.encode(&live)?);
        if live.value.is_null() {
            return Ok(());
        }
        if self.options().mode == PlanMode::RefreshOnly {
            self.ledger.keep_orphan(addr, site.mark(&live.value));
            return Ok(());
        }
        let forget = self.forgets(&site);
        let change = Change { reason, ..self.removal(&site, &live, forget).await? };
        let provider_after =
            match self.provider_node(ResourceMode::Managed, block, object).filter(|_| !forget) {
                Some(node) => run.provider_settings(node).await?.after,
                None => After::NOTHING,
            };
        self.ledger.add(block.map(|block| block.node), change, provider_after);
        match block.filter(|_| !forget && addr.deposed.is_none()) {
            Some(block) if run.prevents_destroy(block, &addr.instance.module).await? => {
                Err(run.fail(protected(block, addr)))
            }
            _ => Ok(()),
        }
    }

    fn forgets(&self, site: &Site<'_>) -> bool {
        let removed = removed_block(&self.session.context.config, &site.addr.instance);
        match (site.block, removed) {
            (Some(block), _) => !block.config.destroy,
            (None, Some(removed))
                if !removed.destroy && self.options().mode != PlanMode::Destroy =>
            {
                let detail = format!(
                    "{} will go on existing, but no longer be managed. To manage it again, import it.",
                    site.addr
                );
                let _ = site.run.report(
                    Diagnostic::warning("Resource going to be removed from the state")
                        .at(removed.span)
                        .detail(detail),
                );
                true
            }
            (None, _) => false,
        }
    }

    async fn removal(&self, site: &Site<'_>, live: &Live, forget: bool) -> Result<Change, Failed> {
        let (action, private) = if forget {
            (Action::Forget, live.private.clone())
        } else {
            (Action::Delete, site.plan_delete(live).await?)
        };
        Ok(Change {
            private,
            ..self.change(
                site.addr,
                &site.provider_addr,
                action,
                site.mark(&live.value),
                site.null(),
            )
        })
    }

    /// While the block exists it names the configuration, and state names the instance of that.
    pub(super) fn provider_of(
        &self,
        block: Option<&ResourceBlock>,
        object: &Object,
    ) -> Option<Arc<ProviderInstanceAddr>> {
        let stored = &object.provider;
        let config = match block {
            Some(block) if !block.has_provider_key() => return Some(block.provider.clone()),
            Some(block) => block.provider.config.clone(),
            None => self.session.context.config.resolve_stored_provider(&stored.config)?,
        };
        Some(if config == stored.config {
            stored.clone()
        } else {
            Arc::new(ProviderInstanceAddr { config, key: stored.key.clone() })
        })
    }

    pub(super) fn provider_node(
        &self,
        mode: ResourceMode,
        block: Option<&ResourceBlock>,
        object: &Object,
    ) -> Option<NodeId> {
        let provider = self.provider_of(block, object).filter(|_| mode == ResourceMode::Managed)?;
        self.session.program.find_provider(&provider.config)
    }
}
