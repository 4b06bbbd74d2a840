//! Brings stored objects up to date for a plan, and notes their drift.

use purlin_eval::{Failed, Instance, ResourceBlock};
use purlin_model::{Action, Object, ObjectAddr, ResourceMode};

use super::Planner;
use crate::site::Site;
use crate::stored::Live;

/// With more configurations of one provider than this, each starts only when an instance is ready for it.
const MAX_EAGER_CONFIGURATIONS: usize = 3;

impl Planner {
    /// A refresh needs only the provider, so it need not wait for what the instance refers to.
    pub(super) fn refreshes_early(&self, block: &ResourceBlock) -> bool {
        let provider = &block.provider.config.provider;
        let configurations =
            || self.session.program.providers().filter(|(addr, _)| addr.provider == *provider);
        // It may yet turn out to read something that is excluded.
        let may_be_excluded = self.selection.is_precise() && !self.options().excludes.is_empty();
        block.addr.resource.mode == ResourceMode::Managed
            && !provider.is_builtin()
            && !may_be_excluded
            && block.has_fixed_provider()
            && configurations().nth(MAX_EAGER_CONFIGURATIONS).is_none()
    }

    pub(super) async fn refresh_early(
        &self,
        instance: &Instance,
        addr: &ObjectAddr,
        object: &Object,
    ) -> Result<Live, Failed> {
        let block = instance.block();
        let site =
            Site::open(&self.session, instance.run(), addr, Some(block), block.provider.clone())
                .await?;
        self.bring_up_to_date(&site, object, self.options().refresh).await
    }

    /// Upgrades and refreshes a stored object, and notes any drift.
    pub(super) async fn bring_up_to_date(
        &self,
        site: &Site<'_>,
        object: &Object,
        refresh: bool,
    ) -> Result<Live, Failed> {
        let addr = &site.addr.instance;
        let origin = self.origin(addr);
        let other_type = origin.filter(|from| from.resource.type_name != addr.resource.type_name);
        let stored = match other_type {
            Some(from) => site.convert(object, from).await?,
            None => site.upgrade(object).await?,
        };
        let live = if refresh { site.refresh(&stored).await? } else { stored.clone() };
        if site.addr.deposed.is_none()
            && other_type.is_none()
            && (origin.is_some() || live.value != stored.value)
        {
            let action = match () {
                () if live.value.is_null() => Action::Delete,
                () if live.value != stored.value => Action::Update,
                () => Action::NoOp,
            };
            self.ledger.add_drift(self.change(
                site.addr,
                &site.provider_addr,
                action,
                site.mark(&stored.value),
                site.mark(&live.value),
            ));
        }
        Ok(live)
    }
}
