//! `moved`, `removed` and `import` blocks.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_model::{AddrError, InstanceKey, ResourceMode, ResourceName, Target};
use purlin_syntax::{Attribute, Block, Span, StaticShape};

use super::arguments::take;
use super::{Decoder, duplicate};
use crate::{Import, Moved, ProviderRef, Removed, When};

const MOVED: StaticShape = StaticShape::new(&["from", "to"], &[]);
const REMOVED: StaticShape =
    StaticShape::new(&["from"], &[("lifecycle", 0), ("provisioner", 1), ("connection", 0)]);
const REMOVED_LIFECYCLE: StaticShape = StaticShape::new(&["destroy"], &[]);
const IMPORT: StaticShape = StaticShape::new(&["to", "id", "for_each", "provider"], &[]);

impl Decoder {
    pub(super) fn moved(&mut self, block: &Block) {
        let mut content = self.content(&block.body, &MOVED);
        let [from, to] = ["from", "to"].map(|name| {
            let attribute = self.required(&mut content, name, block)?;
            self.address(Target::from_expr(&attribute.bare()), attribute.expr.span)
        });
        let (Some(from), Some(to)) = (from, to) else { return };
        let problem =
            match [&from, &to].map(|target| target.resource().map(|resource| resource.mode)) {
                [Some(ResourceMode::Ephemeral), _] | [_, Some(ResourceMode::Ephemeral)] => {
                    "An ephemeral resource is not in state, so it cannot be moved."
                }
                [None, Some(_)] | [Some(_), None] => {
                    "\"from\" and \"to\" must both name resources, or both name modules."
                }
                _ => return self.module.moved.push(Moved { from, to, span: block.header }),
            };
        self.error(block.header, "Invalid \"moved\" addresses", problem);
    }

    pub(super) fn address<T>(&mut self, parsed: Result<T, AddrError>, span: Span) -> Option<T> {
        parsed.map_err(|error| self.error(span, "Invalid address", error.to_string())).ok()
    }

    pub(super) fn removed(&mut self, block: &Block) {
        let mut content = self.content(&block.body, &REMOVED);
        let Some(from) =
            self.required(&mut content, "from", block).and_then(|from| self.removed_target(&from))
        else {
            return;
        };
        let lifecycle = self.lifecycle_content(&mut content, &REMOVED_LIFECYCLE);
        let destroy = self.bool(&lifecycle, "destroy");
        let (mut provisioners, mut connection) = (Vec::new(), None);
        self.provisioners(&mut content, &mut provisioners, &mut connection);
        for provisioner in
            provisioners.iter().filter(|provisioner| provisioner.when != When::Destroy)
        {
            self.error(
                provisioner.span,
                "Invalid provisioner",
                "In a \"removed\" block, a provisioner needs when = destroy.",
            );
        }
        if !provisioners.is_empty() && from.resource().is_none() {
            self.error(
                block.header,
                "Invalid provisioner",
                "Only a \"removed\" block for a resource can have provisioners.",
            );
        } else if lifecycle.get("destroy").is_none() {
            let detail = "The objects will be forgotten and left in existence. Say what you intend with lifecycle { destroy = false } or true.";
            self.warn(block.header, "Missing lifecycle in \"removed\" block", detail);
        } else if destroy == Some(false) && !provisioners.is_empty() {
            self.warn(
                block.header,
                "Provisioners will not run",
                "With destroy = false, the objects are only forgotten.",
            );
        }
        let removed = Removed {
            from,
            destroy: destroy.unwrap_or(false),
            provisioners,
            connection,
            span: block.header,
        };
        self.module.removed.push(Arc::new(removed));
    }

    fn removed_target(&mut self, attribute: &Attribute) -> Option<Target> {
        let target = self.address(Target::from_expr(&attribute.bare()), attribute.expr.span)?;
        let problem = if has_keys(&target) {
            "A \"removed\" block applies to every instance, so its address takes no keys."
        } else if target.resource().is_some_and(|resource| resource.mode != ResourceMode::Managed) {
            "Data sources and ephemeral resources need no \"removed\" block: just delete their own blocks."
        } else {
            return Some(target);
        };
        self.error(attribute.expr.span, "Invalid address", problem);
        None
    }

    pub(super) fn import(&mut self, block: &Block) {
        let mut content = self.content(&block.body, &IMPORT);
        let (id, to) =
            (self.required(&mut content, "id", block), self.required(&mut content, "to", block));
        let (Some(id), Some(to)) = (id, to.as_ref().map(Attribute::bare)) else { return };
        let target = Target::from_expr_with(&to, &mut |_| Some(InstanceKey::Int(0)))
            .and_then(Target::into_instance);
        let Some(target) = self.address(target, to.span) else { return };
        let provider =
            content.get("provider").and_then(|attribute| self.provider_argument(attribute));
        if let Some(provider) = provider.as_ref().filter(|_| !target.module.is_root()) {
            let detail = "A resource in another module gets its provider from that module's \"providers\" argument.";
            self.error(provider.span, "Invalid import provider argument", detail);
        }
        let for_each = take(&mut content, "for_each").map(|attribute| attribute.expr);
        let import = Import {
            to,
            block: target.block(),
            id: id.expr,
            for_each,
            provider,
            span: block.header,
        };
        self.module.imports.push(Arc::new(import));
    }

    /// Runs once all files are read.
    pub(super) fn check_imports(&mut self) {
        let mut seen = BTreeMap::new();
        for import in self.module.imports.clone() {
            if let Ok(target) = Target::from_expr(&import.to)
                && let Some(first) = seen.insert(target.clone(), import.span)
            {
                self.problems.push(duplicate(format!("import to {target}"), import.span, first));
            }
            if let Some(chosen) = &import.provider
                && self.uses_another_provider(&import.block.resource, &chosen.provider)
            {
                let detail = format!(
                    "The block of {} must have the same \"provider\" argument.",
                    import.block
                );
                self.error(chosen.span, "Invalid import provider argument", detail);
            }
        }
    }

    fn uses_another_provider(&self, name: &ResourceName, provider: &ProviderRef) -> bool {
        let resource = self.module.resources.get(name);
        resource.is_some_and(|resource| {
            !resource.names_provider() || resource.provider.provider != *provider
        })
    }
}

pub(super) fn has_keys(target: &Target) -> bool {
    matches!(target, Target::Instance(_))
        || target.module().0.iter().any(|step| !step.key.is_none())
}
