//! Whose pending changes put off reading a data source, or opening an ephemeral resource.

use purlin_model::ResourceMode;

use super::*;

pub(super) struct Gating {
    blocks: Vec<NodeId>,
    calls: Vec<NodeId>,
}

impl Program {
    /// The blocks whose pending changes put off reading this data source or opening this ephemeral resource.
    pub fn gating<'a>(&self, block: &'a ResourceBlock) -> &'a [NodeId] {
        &self.gates(block).blocks
    }

    /// The ends of the calls in which any pending change does so.
    pub fn gating_calls<'a>(&self, block: &'a ResourceBlock) -> &'a [NodeId] {
        &self.gates(block).calls
    }

    fn gates<'a>(&self, block: &'a ResourceBlock) -> &'a Gating {
        block.gating.get_or_init(|| {
            let (mut blocks, mut deep) = (Vec::new(), Vec::new());
            let has_conditions =
                !block.config.preconditions.is_empty() || !block.config.postconditions.is_empty();
            for need in &self.nodes[block.node.index()].needs {
                match self.resource(need.node) {
                    _ if has_conditions => deep.push(need.node),
                    Some(other) if other.addr.resource.mode == ResourceMode::Managed => {
                        blocks.push(need.node)
                    }
                    Some(_) if need.kind == NeedKind::DependsOn => blocks.push(need.node),
                    None if need.kind == NeedKind::DependsOn => deep.push(need.node),
                    _ => {}
                }
            }
            let call_of = |node: &NodeId| self.layout.module(self.layout.module_of(*node)).call;
            for call in std::iter::successors(call_of(&block.node), call_of) {
                let needs = self.nodes[call.index()].needs.iter();
                deep.extend(
                    needs.filter(|need| need.kind == NeedKind::DependsOn).map(|need| need.node),
                );
            }
            blocks.extend(self.behind(deep));
            let calls = blocks.iter().copied().filter(|node| self.is_call_end(node)).collect();
            blocks.retain(|node| {
                self.resource(*node)
                    .is_some_and(|b| b.addr.resource.mode != block.addr.resource.mode)
            });
            blocks.sort();
            blocks.dedup();
            Gating { blocks, calls }
        })
    }
}
