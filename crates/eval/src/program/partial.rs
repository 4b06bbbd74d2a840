//! Which root outputs an apply with `-target` or `-exclude` sets.

use super::*;

impl Program {
    /// The root outputs that an apply of the `named` nodes and their needs sets: as in OpenTofu,
    /// those that rest on such a resource and on no other, among the nodes that it keeps in view.
    pub fn outputs_of_partial_apply(&self, changing: &NodeSet, named: &NodeSet) -> Vec<NodeId> {
        let in_view = self.in_view_of_apply(changing);
        let mut selected = named.clone();
        for &node in self.order.iter().rev().filter(|node| in_view.contains(**node)) {
            if selected.contains(node) {
                selected.extend(self.needs(node));
            }
        }
        let (mut on_selected, mut on_others) = (self.no_nodes(), self.no_nodes());
        for &node in self.order.iter().filter(|node| in_view.contains(**node)) {
            for (set, is_selected) in [(&mut on_selected, true), (&mut on_others, false)] {
                if self.needs(node).any(|need| set.contains(need))
                    || (self.resource(node).is_some() && selected.contains(node) == is_selected)
                {
                    set.insert(node);
                }
            }
        }
        let outputs = self.root_outputs().map(|(_, node)| node);
        outputs.filter(|node| on_selected.contains(*node) && !on_others.contains(*node)).collect()
    }

    /// What changes or is a root output, and what those need. An output alone keeps only values.
    fn in_view_of_apply(&self, changing: &NodeSet) -> NodeSet {
        let mut kept = changing.clone();
        kept.extend(self.root_outputs().map(|(_, node)| node));
        for &node in self.order.iter().rev() {
            if !kept.contains(node) {
                continue;
            }
            let is_root = self.layout.module_of(node) == ModuleId::ROOT;
            let keeps = |need: &NodeId| match (self.layout.decl(node), self.layout.decl(*need)) {
                (Decl::Output(_), Decl::Resource(..)) => !is_root,
                (Decl::CallEnd(..), inner) => matches!(inner, Decl::Output(_)),
                _ => true,
            };
            kept.extend(self.stored_needs(node).filter(keeps));
        }
        kept.extend(self.nodes().filter(|node| self.is_call_end(node)));
        kept
    }
}
