//! Stored resources whose block is gone from a module that is still there.
//!
//! Whatever depends on the module as a whole depends on them too, until they have been removed.

use std::sync::Arc;

use purlin_eval::{NodeId, Program, ResourceBlock};
use purlin_model::{BlockAddr, InstanceAddr, ResourceMode};
use rustc_hash::FxHashMap;

/// By the node that ends their module's call.
pub(crate) struct Strays(FxHashMap<NodeId, Vec<BlockAddr>>);

impl Strays {
    pub(crate) fn among<'a>(
        program: &Program,
        instances: impl Iterator<Item = &'a InstanceAddr>,
    ) -> Self {
        let mut strays: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut last: Option<&InstanceAddr> = None;
        for addr in instances.filter(|addr| !addr.module.is_root()) {
            let previous = last.replace(addr);
            if previous.is_some_and(|it| it.resource == addr.resource && it.module == addr.module) {
                continue;
            }
            let block = addr.block();
            if program.find_resource(&block).is_none()
                && let Some(call) = program.find_call(&block.module)
            {
                let blocks = strays.entry(call.end).or_default();
                if !blocks.contains(&block) {
                    blocks.push(block);
                }
            }
        }
        Self(strays)
    }

    /// What state lists as the dependencies of the block's objects.
    pub(crate) fn dependencies(
        &self,
        program: &Program,
        block: &ResourceBlock,
    ) -> Arc<[BlockAddr]> {
        let configured = program.dependencies(block);
        if self.0.is_empty() {
            return configured.clone();
        }
        let mut all = Vec::from_iter(self.within(program.needed_calls(block)).cloned());
        if all.is_empty() {
            return configured.clone();
        }
        all.extend(configured.iter().cloned());
        all.sort_by_cached_key(ToString::to_string);
        all.into()
    }

    /// Whether the removal of one puts off reading the block.
    pub(crate) fn gate(&self, program: &Program, block: &ResourceBlock) -> bool {
        !self.0.is_empty()
            && self
                .within(program.gating_calls(block))
                .any(|stray| stray.resource.mode == ResourceMode::Managed)
    }

    fn within<'a>(&'a self, ends: &'a [NodeId]) -> impl Iterator<Item = &'a BlockAddr> {
        ends.iter().filter_map(|end| self.0.get(end)).flatten()
    }
}
