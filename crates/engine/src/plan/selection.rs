//! What `-target` and `-exclude` leave to plan.

use purlin_eval::{NodeId, NodeSet, Program};
use purlin_model::{BlockAddr, InstanceAddr, Target};

pub(crate) struct Selection {
    targets: Vec<Target>,
    excludes: Vec<Target>,
    nodes: NodeSet,
    /// The blocks that a target names. Those that they need are planned whole.
    named: NodeSet,
}

impl Selection {
    pub(crate) fn new(program: &Program, targets: &[Target], excludes: &[Target]) -> Self {
        let touched_by = |addresses: &[Target]| {
            let mut set = program.no_nodes();
            let touched = program
                .resources()
                .filter(|block| addresses.iter().any(|address| address.touches(&block.addr)));
            set.extend(touched.map(|block| block.node));
            set
        };
        let named = touched_by(targets);
        let nodes = match (targets, excludes) {
            ([], []) => program.all_nodes(),
            ([], _) => with_needs_and_outputs(
                program,
                unaffected(program, &touched_by(excludes), excludes),
            ),
            _ => with_needs_and_outputs(program, named.clone()),
        };
        Self { targets: targets.to_vec(), excludes: excludes.to_vec(), nodes, named }
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.targets.is_empty() && self.excludes.is_empty()
    }

    pub(crate) fn nodes(&self) -> &NodeSet {
        &self.nodes
    }

    /// Whether to plan an instance, whose block is `node` if it has one.
    pub(crate) fn includes(&self, node: Option<NodeId>, addr: &InstanceAddr) -> bool {
        match node {
            Some(node) if !self.nodes.contains(node) => false,
            Some(node) if !self.targets.is_empty() && !self.named.contains(node) => true,
            _ => self.names(addr),
        }
    }

    /// Whether the options ask for the instance itself.
    pub(crate) fn names(&self, addr: &InstanceAddr) -> bool {
        let covers = |address: &Target| address.contains(addr);
        (self.targets.is_empty() || self.targets.iter().any(covers))
            && !self.excludes.iter().any(covers)
    }
}

/// The resources that are not wholly excluded, and need nothing that is even partly excluded.
fn unaffected(program: &Program, touched: &NodeSet, excludes: &[Target]) -> NodeSet {
    let mut affected = program.no_nodes();
    affected.extend(touched.iter().flat_map(|node| program.dependents(node)));
    program.add_dependents(&mut affected);
    let is_left = |node, addr| {
        !affected.contains(node) && !excludes.iter().any(|exclude| covers_block(exclude, addr))
    };
    let mut left = program.no_nodes();
    left.extend(
        program
            .resources()
            .filter(|block| is_left(block.node, &block.addr))
            .map(|block| block.node),
    );
    left
}

fn covers_block(address: &Target, block: &BlockAddr) -> bool {
    let has_keys = matches!(address, Target::Instance(_))
        || address.module().0.iter().any(|step| !step.key.is_none());
    !has_keys && address.touches(block)
}

/// Adds what the resources need, and the root outputs that rest on them and on no other.
fn with_needs_and_outputs(program: &Program, mut set: NodeSet) -> NodeSet {
    program.add_needs(&mut set);
    let (mut on_selected, mut on_others) = (program.no_nodes(), program.no_nodes());
    for block in program.resources() {
        if set.contains(block.node) { &mut on_selected } else { &mut on_others }.insert(block.node);
    }
    program.add_dependents(&mut on_selected);
    program.add_dependents(&mut on_others);
    let outputs = program.root_outputs().map(|(_, node)| node);
    set.extend(outputs.filter(|node| on_selected.contains(*node) && !on_others.contains(*node)));
    program.add_needs(&mut set);
    set
}
