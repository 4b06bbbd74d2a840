//! The tree of module instances in which states and planned values list their resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_model::{InstanceAddr, ModuleAddr, ProviderAddr, ResourceName, Schema, Schemas};
use purlin_syntax::Diagnostic;

use super::writer::Json;

pub(super) struct ModuleTree<T> {
    resources: Vec<T>,
    /// By full address: OpenTofu orders them as text, so `[10]` comes before `[2]`.
    children: BTreeMap<String, ModuleTree<T>>,
}

impl<T> ModuleTree<T> {
    /// `module_of` says where each resource belongs. They keep their order.
    pub(super) fn of(
        resources: impl IntoIterator<Item = T>,
        module_of: fn(&T) -> &ModuleAddr,
    ) -> Self {
        let (mut root, mut resources) = (Self::empty(), resources.into_iter().peekable());
        while let Some(first) = resources.peek() {
            let module = module_of(first).clone();
            let node = (1..=module.0.len()).fold(&mut root, |node, depth| {
                let address = ModuleAddr(module.0[..depth].into()).to_string();
                node.children.entry(address).or_insert_with(Self::empty)
            });
            node.resources
                .extend(std::iter::from_fn(|| resources.next_if(|it| *module_of(it) == module)));
        }
        root
    }

    fn empty() -> Self {
        Self { resources: Vec::new(), children: BTreeMap::new() }
    }

    /// `members` writes the members of one resource's object.
    pub(super) fn write(&self, json: &mut Json, address: &str, members: &dyn Fn(&mut Json, &T)) {
        json.object(|json| {
            json.list("resources", &self.resources, |json, it| {
                json.object(|json| members(json, it))
            });
            json.text("address", address);
            json.list("child_modules", &self.children, |json, (address, child)| {
                child.write(json, address, members)
            });
        });
    }
}

impl Json<'_> {
    pub(super) fn resource_name(&mut self, name: &ResourceName) {
        self.key("mode").string(name.mode.as_str());
        self.key("type").string(&name.type_name);
        self.key("name").string(&name.name);
    }

    pub(super) fn instance(&mut self, addr: &InstanceAddr, provider: &ProviderAddr) {
        self.resource_name(&addr.resource);
        self.instance_key("index", &addr.key);
        self.key("provider_name").shown(provider);
    }

    /// The resource's schema, or `None` after failing the document.
    pub(super) fn schema(
        &mut self,
        schemas: &Schemas,
        provider: &ProviderAddr,
        name: &ResourceName,
    ) -> Option<Arc<Schema>> {
        let schema = schemas.resource(provider, name.mode, &name.type_name);
        if schema.is_none() {
            let detail = format!(
                "The provider {provider} has no {} \"{}\".",
                name.mode.noun(),
                name.type_name
            );
            self.fail(Diagnostic::error("Missing resource schema").about(name).detail(detail));
        }
        schema
    }
}
