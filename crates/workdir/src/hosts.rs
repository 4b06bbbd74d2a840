//! The two-way door to Terraform, whose default providers live under another registry's host.
//!
//! Inside Purlin they have OpenTofu's host. A state that came from Terraform gets its own back when
//! it is written. OpenTofu reads either.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use purlin_config::Config;
use purlin_model::{Object, ProviderAddr, State};

use crate::edit::{providers, rename_provider};

/// The providers, by their addresses in the configuration, that are stored under Terraform's host.
#[derive(Clone, Default)]
pub(crate) struct Hosts(BTreeSet<ProviderAddr>);

impl Hosts {
    /// Gives `state` the addresses that `config` uses. Where the state has no provider to tell whose
    /// it is, `locked`, the lock file's providers, decides.
    pub(crate) fn adopt(state: &mut State, config: &Config, locked: &[ProviderAddr]) -> Self {
        let required = config.required_providers();
        // A source that spells out Terraform's host means that very provider.
        let is_terraforms = |provider: &ProviderAddr| {
            &*provider.host == ProviderAddr::TERRAFORM_HOST && !required.contains_key(provider)
        };
        let stored: BTreeSet<_> = providers(state).into_iter().cloned().collect();
        let is_from_terraform = stored.iter().any(is_terraforms)
            || (!stored.iter().any(has_default_host) && locked.iter().any(is_terraforms));
        if !is_from_terraform {
            return Self::default();
        }
        let inward = |provider: &ProviderAddr| {
            is_terraforms(provider).then(|| provider.with_host(ProviderAddr::DEFAULT_HOST))
        };
        state.objects.values_mut().for_each(|object| rename_provider(object, &inward));
        let newcomers = required.keys().filter(|provider| {
            has_default_host(provider)
                && !stored.contains(provider)
                && !required.contains_key(&provider.with_host(ProviderAddr::TERRAFORM_HOST))
        });
        Self(stored.iter().filter_map(inward).chain(newcomers.cloned()).collect())
    }

    pub(crate) fn restore(&self, object: &mut Arc<Object>) {
        rename_provider(object, &|provider| {
            self.0.contains(provider).then(|| provider.with_host(ProviderAddr::TERRAFORM_HOST))
        });
    }

    pub(crate) fn restored<'a>(&self, state: &'a State) -> Cow<'a, State> {
        let mut state = Cow::Borrowed(state);
        if !self.0.is_empty() {
            state.to_mut().objects.values_mut().for_each(|object| self.restore(object));
        }
        state
    }
}

fn has_default_host(provider: &ProviderAddr) -> bool {
    &*provider.host == ProviderAddr::DEFAULT_HOST
}
