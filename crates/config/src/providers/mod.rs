//! Finds the provider configuration that a block uses.

mod check;

use std::sync::Arc;

use purlin_model::{ModulePath, ProviderAddr, ProviderConfigAddr};
use purlin_syntax::Diagnostic;
use purlin_syntax::ast::Expr;
use purlin_value::Str;

pub(crate) use self::check::check_providers;
use crate::{Config, Module, ProviderBlock, ProviderUse, Purpose};

/// The configuration that a [`ProviderUse`] leads to.
#[derive(Clone, Debug)]
pub struct ResolvedProvider {
    pub config: ProviderConfigAddr,
    /// What picks the instance: the module that holds the expression, its place there, and the expression.
    pub key: Option<(ModulePath, KeySite, Expr)>,
}

/// Where a provider's instance key is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySite {
    Resource,
    /// The `providers` map of this module call.
    Call(Str),
}

impl Config {
    /// Follows `providers` maps and inheritance from a block in the module at `path`.
    pub fn resolve_provider(
        &self,
        path: &ModulePath,
        chosen: &ProviderUse,
    ) -> Result<ResolvedProvider, Diagnostic> {
        let name = &chosen.provider.name;
        let provider = self
            .module(path)
            .map_or_else(|| ProviderAddr::implied(name), |node| node.module.provider_for(name));
        let addr = ProviderConfigAddr {
            module: path.clone(),
            provider,
            alias: chosen.provider.alias.clone(),
        };
        let mut resolved = self.inherit_provider(addr).ok_or_else(|| not_present(path, chosen))?;
        if let Some(key) = &chosen.key {
            resolved.key = Some((path.clone(), KeySite::Resource, key.clone()));
        }
        Ok(resolved)
    }

    /// The configuration that an address from state now stands for, or `None` if it has been removed.
    pub fn resolve_stored_provider(&self, addr: &ProviderConfigAddr) -> Option<ProviderConfigAddr> {
        if addr.module.is_root() && addr.alias.is_none() {
            return Some(addr.clone());
        }
        self.provider_in_module(addr).map(|resolved| resolved.config)
    }

    /// `None` for the empty configuration that the root module implies.
    pub fn provider_block(&self, addr: &ProviderConfigAddr) -> Option<&Arc<ProviderBlock>> {
        self.module(&addr.module)?.module.provider_block(addr)
    }

    /// Only a default configuration is inherited, and the root module always has one.
    fn inherit_provider(&self, mut addr: ProviderConfigAddr) -> Option<ResolvedProvider> {
        loop {
            let found = self.provider_in_module(&addr);
            if found.is_some() || addr.alias.is_some() {
                return found;
            }
            match addr.module.parent() {
                Some(parent) => addr.module = parent,
                None => return Some(ResolvedProvider { config: addr, key: None }),
            }
        }
    }

    /// The configuration that exactly this module declares or receives.
    fn provider_in_module(&self, addr: &ProviderConfigAddr) -> Option<ResolvedProvider> {
        let module = &self.module(&addr.module)?.module;
        let block = module.provider_block(addr);
        if let Some(call) =
            self.call(&addr.module).filter(|_| block.is_none_or(|block| block.body.is_empty()))
            && let Some((_, chosen)) = call.providers.iter().find(|(in_child, _)| {
                in_child.alias == addr.alias && module.provider_for(&in_child.name) == addr.provider
            })
        {
            let (parent, alias) = (addr.module.parent()?, chosen.provider.alias.clone());
            let in_parent = ProviderConfigAddr {
                module: parent.clone(),
                provider: addr.provider.clone(),
                alias,
            };
            let mut resolved = self.provider_in_module(&in_parent)?;
            if let Some(key) = &chosen.key {
                resolved.key = Some((parent, KeySite::Call(call.name.clone()), key.clone()));
            }
            return Some(resolved);
        }
        (block.is_some() || self.is_implied_by_requirement(addr))
            .then(|| ResolvedProvider { config: addr.clone(), key: None })
    }

    /// Validating a module on its own also takes its `configuration_aliases` as given.
    fn is_implied_by_requirement(&self, addr: &ProviderConfigAddr) -> bool {
        let mut requirements = self
            .root
            .module
            .required_providers
            .values()
            .filter(|required| required.provider == addr.provider);
        addr.module.is_root()
            && requirements.any(|required| {
                addr.alias.as_ref().is_none_or(|alias| {
                    self.purpose == Purpose::Validate && required.aliases.contains(alias)
                })
            })
    }
}

impl Module {
    fn provider_block(&self, addr: &ProviderConfigAddr) -> Option<&Arc<ProviderBlock>> {
        let mut blocks = self.providers.values();
        blocks.find(|block| {
            block.provider.alias == addr.alias
                && self.provider_for(&block.provider.name) == addr.provider
        })
    }
}

fn not_present(path: &ModulePath, chosen: &ProviderUse) -> Diagnostic {
    let provider = &chosen.provider;
    let problem = Diagnostic::error("Provider configuration not present").at(chosen.span);
    if path.is_root() {
        let hint = "Add a \"provider\" block for it.";
        return problem
            .detail(format!("The root module has no provider configuration {provider}."))
            .hint(hint);
    }
    problem
        .detail(format!(
            "{path} neither declares nor receives the provider configuration {provider}."
        ))
        .hint("Pass it in the \"providers\" argument of the module's call.")
}
