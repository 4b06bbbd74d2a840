//! A configuration compiled to a graph of nodes, with every reference resolved.

mod collector;
mod compile;
mod contributors;
mod dependencies;
mod gating;
mod graph;
mod layout;
mod partial;
mod provisioner;
mod reference;
mod resource;
mod traversal;

use std::sync::{Arc, OnceLock};

use fixedbitset::FixedBitSet;
use purlin_config::{Config, Removed};
use purlin_lang::BlockExpr;
use purlin_model::{BlockAddr, ModulePath, ProviderConfigAddr, Provisioners, Schemas};
use purlin_syntax::{Diagnostics, Span};
use purlin_value::Str;

pub use collector::Extra;
pub(crate) use collector::{Collector, Names};
pub(crate) use layout::{Decl, Layout, ModuleId};
pub use provisioner::ProvisionerExpr;
pub(crate) use reference::{Reference, References, Subject, is_literal, sole_output};
pub use resource::ResourceBlock;
pub(crate) use resource::{ProviderKey, TriggerExpr};

/// A variable, local, output, resource, module call, provider, check or import, at one place in
/// the module tree and before repetition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.index())
    }

    /// Returns whether the node is new.
    pub fn insert(&mut self, node: NodeId) -> bool {
        !self.0.put(node.index())
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(|index| NodeId(index as u32))
    }
}

impl Extend<NodeId> for NodeSet {
    fn extend<I: IntoIterator<Item = NodeId>>(&mut self, nodes: I) {
        self.0.extend(nodes.into_iter().map(NodeId::index));
    }
}

/// What compiling needs beside the configuration.
pub struct Environment<'a> {
    pub schemas: &'a Schemas,
    pub provisioners: &'a dyn Provisioners,
    /// Configurations that stored objects need, which no block may use any more.
    pub stored_providers: &'a [ProviderConfigAddr],
    pub workspace: Str,
    /// The value of `path.cwd`.
    pub cwd: Str,
}

pub struct Program {
    pub(crate) layout: Layout,
    pub(crate) nodes: Vec<Node>,
    /// Every node, after all that it needs.
    order: Vec<NodeId>,
    dependents: OnceLock<Vec<Vec<(NodeId, NeedKind)>>>,
    text_order: OnceLock<dependencies::TextOrder>,
    removed: Vec<(Arc<Removed>, Vec<ProvisionerExpr>)>,
}

pub(crate) struct Node {
    pub(crate) code: Code,
    /// What the node's own expressions refer to. For a resource or a call, only what expanding it needs.
    pub(crate) references: References,
    pub(crate) needs: Vec<Need>,
}

impl Node {
    pub(crate) fn shared(&self) -> &[Span] {
        match &self.code {
            Code::Shared(spans) => spans,
            _ => &[],
        }
    }
}

/// What a node evaluates beside the plain expressions of its declaration.
pub(crate) enum Code {
    Plain,
    /// A child module's variable: its argument is evaluated in the calling module.
    Argument(References),
    Resource(Box<ResourceBlock>),
    /// The parts of a call's arguments, a local or an output that need evaluating only once, sorted.
    Shared(Vec<Span>),
    /// `problems` are the missing arguments of an empty block, which matter only once it is configured.
    Provider {
        body: BlockExpr,
        for_each: References,
        problems: Diagnostics,
    },
    /// A provider that nothing uses.
    Unused,
}

impl Code {
    fn references(&self) -> &[Reference] {
        match self {
            Code::Argument(more) | Code::Provider { for_each: more, .. } => more.list(),
            Code::Resource(block) => block.references.list(),
            _ => &[],
        }
    }
}

/// Everything in a called module comes after `start` and before `end`.
#[derive(Clone, Copy)]
pub struct CallNodes {
    pub start: NodeId,
    pub end: NodeId,
}

/// An edge of the block-level graph.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) node: NodeId,
    pub(crate) kind: NeedKind,
    pub(crate) span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NeedKind {
    Reference,
    /// A reference to one resource instance by a literal key.
    LiteralKey,
    DependsOn,
    Provider,
    /// From a module's nodes to its call, and from the call's end to them.
    Module,
    Import,
}

impl Program {
    /// Gives a program despite most errors, so that validating it can report more of them.
    pub fn compile(
        config: Arc<Config>,
        environment: &Environment<'_>,
        problems: &mut Diagnostics,
    ) -> Option<Program> {
        let layout = Layout::new(config, environment, problems);
        let compile::Compiled { nodes, removed } = compile::compile(&layout, environment, problems);
        let order = problems.take(graph::order(&layout, &nodes))?;
        Some(Program {
            layout,
            nodes,
            order,
            dependents: OnceLock::new(),
            text_order: OnceLock::new(),
            removed,
        })
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.layout.config
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    pub fn no_nodes(&self) -> NodeSet {
        NodeSet(FixedBitSet::with_capacity(self.nodes.len()))
    }

    pub fn all_nodes(&self) -> NodeSet {
        let mut all = self.no_nodes();
        all.0.insert_range(..);
        all
    }

    pub fn resource(&self, node: NodeId) -> Option<&ResourceBlock> {
        match &self.nodes[node.index()].code {
            Code::Resource(block) => Some(block),
            _ => None,
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = &ResourceBlock> {
        self.nodes().filter_map(|node| self.resource(node))
    }

    pub fn find_resource(&self, addr: &BlockAddr) -> Option<&ResourceBlock> {
        let module = self.layout.find_module(addr.module.0.iter())?;
        self.resource(*self.layout.module(module).resources.get(&addr.resource)?)
    }

    pub fn find_call(&self, module: &ModulePath) -> Option<CallNodes> {
        let start = self.layout.module(self.layout.find_module(module.0.iter())?).call?;
        Some(CallNodes { start, end: Layout::end_of_call(start) })
    }

    /// The provider configurations in use.
    pub fn providers(&self) -> impl Iterator<Item = (&ProviderConfigAddr, NodeId)> {
        let used = |node: &NodeId| matches!(self.nodes[node.index()].code, Code::Provider { .. });
        self.layout
            .providers
            .iter()
            .filter(move |(_, node)| used(node))
            .map(|(addr, node)| (addr, *node))
    }

    pub fn find_provider(&self, addr: &ProviderConfigAddr) -> Option<NodeId> {
        self.layout.providers.get(addr).copied()
    }

    pub fn root_outputs(&self) -> impl Iterator<Item = (&Str, NodeId)> {
        self.layout.module(ModuleId::ROOT).outputs.iter().map(|(name, node)| (name, *node))
    }

    /// All that an expression in the root module can refer to.
    pub fn root_names(&self) -> impl Iterator<Item = NodeId> {
        let root = self.layout.module(ModuleId::ROOT);
        let ends = root.calls.values().map(|call| Layout::end_of_call(*call));
        root.variables
            .values()
            .chain(root.locals.values())
            .chain(root.resources.values())
            .copied()
            .chain(ends)
    }

    pub fn imports(&self) -> impl Iterator<Item = NodeId> {
        self.layout.imports.iter().copied()
    }

    /// The destroy provisioners of a `removed` block.
    pub fn removed_provisioners(&self, block: &Arc<Removed>) -> &[ProvisionerExpr] {
        let found = self.removed.iter().find(|(removed, _)| Arc::ptr_eq(removed, block));
        found.map_or(&[], |(_, provisioners)| provisioners)
    }

    /// The node as users would write it, such as `module.a.local.tags`.
    pub fn describe(&self, node: NodeId) -> String {
        self.layout.describe(node)
    }
}
