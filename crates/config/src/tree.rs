//! The tree of modules.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use purlin_model::{BlockAddr, Constraints, ModulePath};
use purlin_syntax::Sources;
use purlin_value::Str;

use crate::{Module, ModuleCall, Purpose, Resource};

/// A root module and every module that it calls.
#[derive(Clone)]
pub struct Config {
    pub root: Arc<ModuleNode>,
    pub sources: Sources,
    pub purpose: Purpose,
}

/// A module at one place in the tree.
#[derive(Clone, Debug)]
pub struct ModuleNode {
    pub path: ModulePath,
    /// The value of `path.module`.
    pub dir: String,
    /// Parsed once per folder, and shared by all of its calls.
    pub module: Arc<Module>,
    pub children: BTreeMap<Str, Arc<ModuleNode>>,
    /// The value of the call's `source`; empty for the root.
    pub source: Str,
    /// The value of the call's `version`.
    pub version: Option<Constraints>,
}

impl Config {
    pub fn module(&self, path: &ModulePath) -> Option<&Arc<ModuleNode>> {
        path.0.iter().try_fold(&self.root, |node, name| node.children.get(name))
    }

    /// Every module, each before its children, in the order of their paths.
    pub fn modules(&self) -> impl Iterator<Item = &Arc<ModuleNode>> {
        let mut pending = vec![&self.root];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.children.values().rev());
            Some(node)
        })
    }

    pub fn resource(&self, addr: &BlockAddr) -> Option<&Arc<Resource>> {
        self.module(&addr.module)?.module.resources.get(&addr.resource)
    }

    /// The call that made the module at `path`, which the root does not have.
    pub fn call(&self, path: &ModulePath) -> Option<&Arc<ModuleCall>> {
        let (name, parent) = path.0.split_last()?;
        parent
            .iter()
            .try_fold(&self.root, |node, name| node.children.get(name))?
            .module
            .calls
            .get(name)
    }

    /// Each folder's module once, however often it is called.
    pub(crate) fn distinct_modules(&self) -> impl Iterator<Item = &Module> {
        let mut seen = HashSet::new();
        self.modules()
            .filter(move |node| seen.insert(Arc::as_ptr(&node.module)))
            .map(|node| &*node.module)
    }
}
