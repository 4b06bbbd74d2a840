//! The resources that state lists as an object's `dependencies`.

use std::sync::Arc;

use purlin_model::BlockAddr;
use rustc_hash::FxHashSet;

use super::*;

/// The resource blocks, in the order of their addresses' text.
pub(super) struct TextOrder {
    blocks: Vec<BlockAddr>,
    /// By node: its place among them.
    ranks: Vec<u32>,
}

pub(super) struct Dependencies {
    blocks: Arc<[BlockAddr]>,
    /// Their places in the [`TextOrder`].
    ranks: Vec<u32>,
}

impl Program {
    /// The resources that state lists for the block's objects, in the order of their addresses' text.
    pub fn dependencies<'a>(&self, block: &'a ResourceBlock) -> &'a Arc<[BlockAddr]> {
        let list = || {
            let (ranks, order) = (self.dependency_ranks(block), self.text_order());
            let blocks = ranks.iter().map(|rank| order.blocks[*rank as usize].clone()).collect();
            Dependencies { ranks, blocks }
        };
        &block.dependencies.get_or_init(list).blocks
    }

    /// Builds on the first finished list that it meets, which spares a chain from being walked
    /// again for each link. Building on every list could cost more than the walk.
    fn dependency_ranks(&self, block: &ResourceBlock) -> Vec<u32> {
        let mut pending = Vec::from_iter(self.stored_needs(block.node));
        let (mut seen, mut found, mut inherited) = (FxHashSet::default(), Vec::new(), &[][..]);
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            if let Some(other) = self.resource(node) {
                let rank = self.text_order().ranks[node.index()];
                if inherited.binary_search(&rank).is_ok() {
                    continue;
                }
                found.push(rank);
                if let Some(finished) = other.dependencies.get().filter(|_| inherited.is_empty()) {
                    inherited = &finished.ranks;
                    continue;
                }
            }
            pending.extend(self.stored_needs(node));
        }
        let mut ranks = [inherited, &found].concat();
        ranks.sort();
        ranks.dedup();
        ranks
    }

    fn text_order(&self) -> &TextOrder {
        self.text_order.get_or_init(|| {
            let mut blocks: Vec<_> = self.resources().collect();
            blocks.sort_by_cached_key(|block| block.addr.to_string());
            let mut ranks = vec![0; self.nodes.len()];
            blocks.iter().zip(0..).for_each(|(block, rank)| ranks[block.node.index()] = rank);
            TextOrder { ranks, blocks: blocks.iter().map(|block| block.addr.clone()).collect() }
        })
    }

    /// The ends of the calls that the block needs as wholes, directly or not.
    pub fn needed_calls<'a>(&self, block: &'a ResourceBlock) -> &'a [NodeId] {
        block.needed_calls.get_or_init(|| {
            let behind = self.behind(self.stored_needs(block.node));
            behind.into_iter().filter(|node| self.is_call_end(node)).collect()
        })
    }
}
