//! The rules for declaring provider configurations and passing them to modules.

use std::collections::BTreeMap;

use purlin_model::{ProviderAddr, ProviderConfigAddr, ResourceMode};
use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Diagnostic, Diagnostics, Sources, Span};

use super::not_present;
use crate::reference::references;
use crate::{
    Config, Module, ModuleCall, ModuleNode, ProviderBlock, ProviderRef, ProviderUse, Purpose,
    Repetition,
};

pub(crate) fn check_providers(config: &Config, problems: &mut Diagnostics) {
    let mut checker = Checker { config, problems };
    for module in config.distinct_modules() {
        checker.local_names(module);
        checker.instance_keys(module);
    }
    checker.children(&config.root, None);
    if matches!(config.purpose, Purpose::Validate | Purpose::Run) && !checker.problems.has_errors()
    {
        config.modules().for_each(|node| checker.presence(node));
    }
}

struct Checker<'a> {
    config: &'a Config,
    problems: &'a mut Diagnostics,
}

impl Checker<'_> {
    fn error(&mut self, span: Span, summary: &str, detail: impl Into<String>) {
        self.problems.push(Diagnostic::error(summary).at(span).detail(detail));
    }

    fn warn(&mut self, span: Span, summary: &str, detail: String) {
        self.problems.push(Diagnostic::warning(summary).at(span).detail(detail));
    }

    /// Warns when one provider goes by two names in a module.
    fn local_names(&mut self, module: &Module) {
        let declared =
            module.required_providers.iter().map(|(name, required)| (name, required.span));
        let configured = module.providers.values().map(|block| (&block.provider.name, block.span));
        let implied = module.resources.values().filter(|resource| !resource.names_provider());
        let mut spans = BTreeMap::new();
        let mut names = BTreeMap::new();
        for (name, span) in declared
            .chain(configured)
            .chain(implied.map(|resource| (&resource.provider.provider.name, resource.span)))
        {
            if spans.insert(name, span).is_none()
                && let provider = module.provider_for(name)
                && let Some(other) = names.insert(provider.clone(), name)
            {
                let detail = format!(
                    "Both \"{other}\" and \"{name}\" stand for {} in this module. Use one name.",
                    provider.short()
                );
                self.warn(span, "Duplicate required provider", detail);
            }
        }
    }

    fn instance_keys(&mut self, module: &Module) {
        for resource in module.resources.values().filter(|resource| resource.names_provider()) {
            let in_state =
                (resource.name.mode == ResourceMode::Managed).then_some(&resource.repetition);
            self.instance_key(module, &resource.provider, in_state);
        }
        for call in module.calls.values() {
            call.providers
                .iter()
                .for_each(|(_, chosen)| self.instance_key(module, chosen, Some(&call.repetition)));
        }
    }

    fn instance_key(
        &mut self,
        module: &Module,
        chosen: &ProviderUse,
        repetition: Option<&Repetition>,
    ) {
        let provider = &chosen.provider;
        let for_each = module.providers.get(provider).and_then(|block| block.for_each.as_ref());
        match (&chosen.key, for_each, repetition) {
            (Some(_), None, _) => {
                let detail = format!(
                    "{provider} takes a key only if this module declares it with for_each."
                );
                self.error(chosen.span, "Unexpected provider instance key", detail);
            }
            (None, Some(_), _) => {
                let detail = format!(
                    "{provider} uses for_each, so choose one of its instances: {provider}[key]."
                );
                self.error(chosen.span, "Missing provider instance key", detail);
            }
            (Some(_), Some(theirs), Some(Repetition::ForEach(ours)))
                if !references(ours).is_empty()
                    && same_text(ours, theirs, &self.config.sources) =>
            {
                let detail = format!(
                    "{provider} has the same for_each. Removing an element would remove the provider instance \
                     that is needed to destroy its objects, so the provider's collection must be able to outlast this one."
                );
                self.warn(ours.span, "Provider for_each matches its user's", detail);
            }
            _ => {}
        }
    }

    /// `restriction` is a `count`, `for_each`, `enabled` or `depends_on` on the way to `parent`.
    fn children(&mut self, parent: &ModuleNode, restriction: Option<Span>) {
        for (name, child) in &parent.children {
            let call = &parent.module.calls[name];
            let restriction = call
                .repetition
                .expr()
                .or(call.depends_on.first())
                .map(|expr| expr.span)
                .or(restriction);
            self.own_blocks(child, restriction);
            self.expected_aliases(call, child);
            for (in_child, chosen) in &call.providers {
                self.passed(parent, child, in_child, chosen);
            }
            self.children(child, restriction);
        }
    }

    fn own_blocks(&mut self, child: &ModuleNode, restriction: Option<Span>) {
        let (configured, empty): (Vec<_>, Vec<_>) =
            child.module.providers.values().partition(|block| has_settings(block));
        if let (Some(block), Some(span)) = (configured.first(), restriction) {
            self.problems.push(
                Diagnostic::error("Module with its own provider configuration")
                    .at(span)
                    .detail(format!("{} configures a provider itself, so no call on the way to it can use count, for_each, enabled or depends_on.", child.path))
                    .related(block.span, "configured here")
                    .hint("Move the provider block to the root module."),
            );
        }
        for block in empty {
            let detail = format!(
                "Name {} in \"required_providers\" instead, with any alias in configuration_aliases.",
                block.provider.name
            );
            self.warn(block.span, "Redundant empty provider block", detail);
        }
    }

    fn expected_aliases(&mut self, call: &ModuleCall, child: &ModuleNode) {
        for (name, required) in &child.module.required_providers {
            for alias in &required.aliases {
                let wanted = ProviderRef { name: name.clone(), alias: Some(alias.clone()) };
                if !configures(&child.module, &wanted)
                    && !call.providers.iter().any(|(in_child, _)| *in_child == wanted)
                {
                    let detail =
                        format!("The module expects {wanted} in its \"providers\" argument.");
                    self.error(call.span, "Missing required provider configuration", detail);
                }
            }
        }
    }

    fn passed(
        &mut self,
        parent: &ModuleNode,
        child: &ModuleNode,
        in_child: &ProviderRef,
        chosen: &ProviderUse,
    ) {
        let (module, span) = (&child.module, chosen.span);
        let (wanted, given) = (
            module.provider_for(&in_child.name),
            parent.module.provider_for(&chosen.provider.name),
        );
        if configures(module, in_child) {
            let detail = format!(
                "The module has its own settings for {in_child}, so it cannot receive others."
            );
            self.error(span, "Cannot override provider configuration", detail);
        } else if !declares(module, in_child) {
            let detail =
                format!("The module does not declare {in_child} in its \"required_providers\".");
            let is_default =
                &*wanted.host == ProviderAddr::DEFAULT_HOST && &*wanted.namespace == "hashicorp";
            if is_default || wanted.is_builtin() {
                self.warn(span, "Reference to undefined provider", detail);
            } else {
                self.error(span, "Reference to undefined provider", detail);
            }
        }
        // OpenTofu looks the child's name up in the parent first.
        let namesake = parent
            .module
            .required_providers
            .get(&in_child.name)
            .filter(|_| in_child.alias.is_none());
        if wanted != given && namesake.is_none_or(|required| required.provider != wanted) {
            let detail = format!(
                "{} is {} here, but the module's {in_child} is {}.",
                chosen.provider,
                given.short(),
                wanted.short()
            );
            self.error(span, "Provider type mismatch", detail);
        }
    }

    /// A module can pass on only what it declares or receives by name, and not what it inherits.
    fn presence(&mut self, node: &ModuleNode) {
        for (name, child) in &node.children {
            for (in_child, chosen) in &node.module.calls[name].providers {
                let (provider, alias) =
                    (child.module.provider_for(&in_child.name), chosen.provider.alias.clone());
                if self
                    .config
                    .provider_in_module(&ProviderConfigAddr {
                        module: node.path.clone(),
                        provider,
                        alias,
                    })
                    .is_none()
                {
                    self.problems.push(not_present(&node.path, chosen));
                }
            }
        }
        for resource in node
            .module
            .resources
            .values()
            .filter(|resource| resource.provider.provider.alias.is_some())
        {
            self.problems.take(self.config.resolve_provider(&node.path, &resource.provider));
        }
    }
}

/// A block without settings only stands in for a configuration that the caller passes.
fn has_settings(block: &ProviderBlock) -> bool {
    !block.body.is_empty() || block.version.is_some()
}

fn configures(module: &Module, provider: &ProviderRef) -> bool {
    module.providers.get(provider).is_some_and(|block| has_settings(block))
}

fn declares(module: &Module, provider: &ProviderRef) -> bool {
    let required = module.required_providers.get(&provider.name);
    module.providers.contains_key(provider)
        || required.is_some_and(|required| {
            provider.alias.as_ref().is_none_or(|alias| required.aliases.contains(alias))
        })
}

/// Compares two expressions as written, apart from spacing and outer parentheses.
fn same_text(a: &Expr, b: &Expr, sources: &Sources) -> bool {
    let text = |mut expr: &Expr| {
        while let ExprKind::Parens(inner) | ExprKind::Wrapped(inner) = &expr.kind {
            expr = inner;
        }
        let file = sources.get(expr.span.file)?;
        Some(
            file.text
                .get(expr.span.start as usize..expr.span.end as usize)?
                .split_whitespace()
                .collect::<String>(),
        )
    };
    text(a) == text(b)
}
