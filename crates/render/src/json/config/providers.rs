//! The `provider_config` member: each provider configuration, under a key that resources cite.

use std::collections::BTreeMap;

use purlin_config::{Module, ModuleNode, ProviderBlock};
use purlin_model::{ModulePath, ProviderAddr};

/// Every name by which a module knows a provider configuration, by key.
#[derive(Default)]
pub(super) struct ProviderTable<'a>(BTreeMap<String, Entry<'a>>);

pub(super) struct Entry<'a> {
    pub name: String,
    pub provider: ProviderAddr,
    pub module: ModulePath,
    pub constraints: String,
    pub block: Option<&'a ProviderBlock>,
    /// The key of the configuration in an outer module that this name stands for.
    origin: Option<String>,
}

impl<'a> ProviderTable<'a> {
    pub(super) fn add_tree(&mut self, node: &'a ModuleNode) {
        self.add_module(&node.path, &node.module);
        for (name, child) in &node.children {
            for (inner, outer) in
                node.module.calls.get(name).iter().flat_map(|call| &call.providers)
            {
                let provider = child.module.provider_for(&inner.name);
                let origin = self.origin(&key(&node.path, &outer.provider), &provider);
                let entry = Entry { origin, ..Entry::new(inner, provider, &child.path) };
                self.0.insert(key(&child.path, inner), entry);
            }
            self.add_tree(child);
        }
    }

    /// Blocks come first, then what the caller passed, then `required_providers`, then what is implied.
    pub(super) fn add_module(&mut self, path: &ModulePath, module: &'a Module) {
        let requirements = module.provider_requirements();
        let constrained = |name: &str, provider: ProviderAddr| Entry {
            constraints: requirements.get(&provider).map(ToString::to_string).unwrap_or_default(),
            ..Entry::new(name, provider, path)
        };
        for (name, block) in &module.providers {
            let entry = constrained(&name.name, module.provider_for(&name.name));
            self.0.insert(key(path, name), Entry { block: Some(block), ..entry });
        }
        for (name, required) in &module.required_providers {
            for alias in &required.aliases {
                let entry = self.0.entry(key(path, format_args!("{name}.{alias}")));
                entry.or_insert_with(|| constrained(name, required.provider.clone()));
            }
            self.add_inheriting(constrained(name, required.provider.clone()));
        }
        for provider in requirements.keys() {
            self.add_inheriting(Entry::new(&provider.name, provider.clone(), path));
        }
    }

    fn add_inheriting(&mut self, entry: Entry<'a>) {
        let parent = entry.module.parent();
        let origin =
            parent.and_then(|parent| self.origin(&key(&parent, &entry.name), &entry.provider));
        self.0.entry(key(&entry.module, &entry.name)).or_insert(Entry { origin, ..entry });
    }

    fn origin(&self, key: &str, provider: &ProviderAddr) -> Option<String> {
        let entry = self.0.get(key).filter(|entry| entry.provider == *provider)?;
        Some(entry.origin.as_deref().unwrap_or(key).to_owned())
    }

    /// The key of the configuration that a module means by `name`.
    pub(super) fn resolve(&self, module: &ModulePath, name: impl std::fmt::Display) -> String {
        let key = key(module, name);
        self.0.get(&key).and_then(|entry| entry.origin.clone()).unwrap_or(key)
    }

    /// The entries that stand for no other.
    pub(super) fn originals(&self) -> impl Iterator<Item = (&String, &Entry<'a>)> {
        self.0.iter().filter(|(_, entry)| entry.origin.is_none())
    }
}

impl Entry<'_> {
    fn new(name: impl ToString, provider: ProviderAddr, module: &ModulePath) -> Self {
        let (name, module) = (name.to_string(), module.clone());
        Self { name, provider, module, constraints: String::new(), block: None, origin: None }
    }
}

fn key(module: &ModulePath, name: impl std::fmt::Display) -> String {
    if module.is_root() { name.to_string() } else { format!("{module}:{name}") }
}
