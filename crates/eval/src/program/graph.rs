//! The block-level graph: its order, its cycles, and who needs whom.

use purlin_model::{InstanceKey, dependency_order};
use purlin_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashSet;

use super::*;

pub(super) fn order(layout: &Layout, nodes: &[Node]) -> Result<Vec<NodeId>, Diagnostic> {
    match dependency_order(nodes.len(), |index| {
        nodes[index].needs.iter().map(|need| need.node.index())
    }) {
        Ok(order) => Ok(order.into_iter().map(|index| NodeId(index as u32)).collect()),
        Err(cycle) => Err(cycle_error(layout, nodes, &cycle)),
    }
}

fn cycle_error(layout: &Layout, nodes: &[Node], cycle: &[usize]) -> Diagnostic {
    let mut problem =
        Diagnostic::error("Cycle").detail("Each of these needs the next, so none can go first:\n");
    for (place, &from) in cycle.iter().enumerate() {
        let to = cycle[(place + 1) % cycle.len()];
        let Some(need) = nodes[from].needs.iter().find(|need| need.node.index() == to) else {
            continue;
        };
        let verb = match (need.kind, layout.decl(NodeId(from as u32))) {
            (NeedKind::Module, Decl::CallEnd(..)) => "includes",
            (NeedKind::Module, _) => "is inside",
            (NeedKind::Provider, _) => "uses",
            (NeedKind::DependsOn, _) => "depends on",
            (NeedKind::Import, _) => "waits for the",
            (NeedKind::Reference | NeedKind::LiteralKey, _) => "refers to",
        };
        let (from, to) = (layout.describe(NodeId(from as u32)), layout.describe(need.node));
        problem.detail +=
            &format!("\n  {from} {verb} {to} ({})", layout.config.sources.place(need.span));
        problem.span = problem.span.or(Some(need.span));
    }
    problem
}

impl Program {
    /// Everything that a `create_before_destroy` resource among these needs is replaced in the same way.
    pub fn create_before_destroy_among(&self, nodes: &NodeSet) -> NodeSet {
        let mut set = self.no_nodes();
        let asking = self.resources().filter(|it| it.config.create_before_destroy == Some(true));
        set.extend(asking.map(|block| block.node).filter(|node| nodes.contains(*node)));
        self.add_needs(&mut set);
        set
    }

    /// Every node, after all that it needs.
    pub fn order(&self) -> &[NodeId] {
        &self.order
    }

    pub fn needs(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes[node.index()].needs.iter().map(|need| need.node)
    }

    /// What the node needs as a whole: OpenTofu's own edges, apart from those to a literal key.
    pub fn whole_needs(&self, node: NodeId) -> impl Iterator<Item = (NodeId, purlin_syntax::Span)> {
        self.nodes[node.index()]
            .needs
            .iter()
            .filter(|need| need.kind.is_whole())
            .map(|need| (need.node, need.span))
    }

    /// The resource instances that the node refers to by a literal key.
    pub fn keyed_needs(&self, node: NodeId) -> impl Iterator<Item = (NodeId, InstanceKey)> {
        let Node { code, references, .. } = &self.nodes[node.index()];
        references.list().iter().chain(code.references()).filter_map(|reference| {
            let Subject::Resource { node, key } = &reference.subject else { return None };
            let key = key.as_ref().filter(|key| is_literal(key))?;
            let key = purlin_lang::evaluate_constant(key, &mut Diagnostics::new());
            Some((*node, InstanceKey::from_value(&key)?))
        })
    }

    /// The reverse of [`Program::whole_needs`].
    pub fn whole_dependents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.dependent_edges(node).iter().filter(|(_, kind)| kind.is_whole()).map(|(node, _)| *node)
    }

    pub fn dependents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.dependent_edges(node).iter().map(|(node, _)| *node)
    }

    fn dependent_edges(&self, node: NodeId) -> &[(NodeId, NeedKind)] {
        let reverse = || {
            let mut dependents = vec![Vec::new(); self.nodes.len()];
            for id in self.nodes() {
                for need in &self.nodes[id.index()].needs {
                    dependents[need.node.index()].push((id, need.kind));
                }
            }
            dependents
        };
        &self.dependents.get_or_init(reverse)[node.index()]
    }

    /// Adds all that the set's nodes need, directly or not.
    pub fn add_needs(&self, set: &mut NodeSet) {
        self.add_needs_as_far_as(set, |_| false);
    }

    /// Like [`Program::add_needs`], but a node that `is_given` needs only its module.
    pub fn add_needs_as_far_as(&self, set: &mut NodeSet, is_given: impl Fn(NodeId) -> bool) {
        for &node in self.order.iter().rev() {
            if set.contains(node) {
                let (needs, is_given) = (self.nodes[node.index()].needs.iter(), is_given(node));
                set.extend(
                    needs
                        .filter(|need| !is_given || need.kind == NeedKind::Module)
                        .map(|need| need.node),
                );
            }
        }
    }

    /// Adds every node that needs one of the set's, directly or not.
    pub fn add_dependents(&self, set: &mut NodeSet) {
        for &node in &self.order {
            if self.needs(node).any(|need| set.contains(need)) {
                set.insert(node);
            }
        }
    }

    pub(super) fn stored_needs(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes[node.index()]
            .needs
            .iter()
            .filter(|need| need.kind != NeedKind::Import)
            .map(|need| need.node)
    }

    /// `starts` and all that those need.
    pub(super) fn behind(&self, starts: impl IntoIterator<Item = NodeId>) -> FxHashSet<NodeId> {
        let (mut pending, mut seen) = (Vec::from_iter(starts), FxHashSet::default());
        while let Some(node) = pending.pop() {
            if seen.insert(node) {
                pending.extend(self.stored_needs(node));
            }
        }
        seen
    }

    pub(super) fn is_call_end(&self, node: &NodeId) -> bool {
        matches!(self.layout.decl(*node), Decl::CallEnd(..))
    }

    /// The resources that the node needs directly, or through values and providers.
    pub fn nearest_resources(&self, node: NodeId) -> impl Iterator<Item = &ResourceBlock> {
        let (mut pending, mut seen) = (Vec::from_iter(self.needs(node)), FxHashSet::default());
        while let Some(next) = pending.pop() {
            if seen.insert(next) && self.resource(next).is_none() {
                pending.extend(self.needs(next));
            }
        }
        seen.into_iter().filter_map(|node| self.resource(node))
    }

    /// The variables of a called module that one of its nodes, or the call's end, needs.
    pub(crate) fn variables_behind(&self, start: NodeId, call: NodeId) -> Vec<NodeId> {
        let child = self.layout.call(call).1;
        let (mut pending, mut seen, mut variables) =
            (vec![start], FxHashSet::from_iter([call]), Vec::new());
        while let Some(node) = pending.pop() {
            match self.layout.decl(node) {
                _ if !seen.insert(node) => {}
                Decl::Variable(_) if self.layout.module_of(node) == child => variables.push(node),
                Decl::Provider(..) => {}
                _ => pending.extend(self.needs(node)),
            }
        }
        variables
    }

    /// The resources and providers that receive the node's value, directly or through other values.
    pub fn consumers(&self, node: NodeId) -> Vec<NodeId> {
        let (mut pending, mut seen) = (Vec::from_iter(self.dependents(node)), FxHashSet::default());
        while let Some(next) = pending.pop() {
            let passes_on =
                !matches!(self.layout.decl(next), Decl::Resource(..) | Decl::Provider(..));
            if seen.insert(next) && passes_on {
                pending.extend(self.dependents(next));
            }
        }
        seen.into_iter().collect()
    }
}

impl NeedKind {
    fn is_whole(self) -> bool {
        !matches!(self, Self::LiteralKey | Self::Import)
    }
}
