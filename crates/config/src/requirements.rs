//! The versions that a configuration needs, of OpenTofu and of providers.

use std::collections::BTreeMap;

use purlin_model::{Constraints, OPENTOFU_VERSION, ProviderAddr, Version};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Type, Value, convert};

use crate::decode::implied_provider;
use crate::{Config, Module};

/// What to do about a `required_version` that the matched OpenTofu release does not meet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VersionPolicy {
    #[default]
    Error,
    Warn,
}

impl Config {
    /// Every provider that any module names or implies, the built-in one included.
    pub fn required_providers(&self) -> BTreeMap<ProviderAddr, Constraints> {
        let mut all = BTreeMap::<_, Constraints>::new();
        for (provider, constraints) in
            self.distinct_modules().flat_map(Module::provider_requirements)
        {
            all.entry(provider).or_default().merge(&constraints);
        }
        all
    }
}

impl Module {
    /// The providers that this module names or implies, without those of its children.
    pub fn provider_requirements(&self) -> BTreeMap<ProviderAddr, Constraints> {
        let declared = self
            .required_providers
            .iter()
            .map(|(name, required)| (&**name, Some(&required.version)));
        let configured =
            self.providers.values().map(|block| (&*block.provider.name, block.version.as_ref()));
        let used = self.resources.values().map(|resource| &*resource.provider.provider.name);
        let imported = self.imports.iter().map(|import| match &import.provider {
            Some(chosen) => &*chosen.provider.name,
            None => implied_provider(&import.block.resource.type_name),
        });
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (name, constraints) in
            declared.chain(configured).chain(used.chain(imported).map(|name| (name, None)))
        {
            by_name.entry(name).or_default().extend(constraints);
        }
        let mut all = BTreeMap::<_, Constraints>::new();
        for (name, constraints) in by_name {
            let merged = all.entry(self.provider_for(name)).or_default();
            constraints.into_iter().for_each(|constraints| merged.merge(constraints));
        }
        all
    }
}

pub(crate) fn check_required_version(module: &Module, policy: VersionPolicy) -> Diagnostics {
    let version: Version = OPENTOFU_VERSION.parse().expect("the constant is a version");
    let problems = module.required_versions.iter().filter_map(|required| {
        let wanted = required.constraints.as_written();
        let mismatch = format!("This module needs version {wanted}, and Purlin matches OpenTofu {version}.");
        let problem = if required.constraints.mentions_prerelease() {
            Diagnostic::error("Invalid required_version constraint").detail("It cannot name a prerelease.")
        } else if required.constraints.allows(&version) {
            return None;
        } else if policy == VersionPolicy::Warn {
            Diagnostic::warning("Unmet required_version").detail(mismatch)
        } else {
            let hint = "If the constraint is meant for Terraform, set PURLIN_REQUIRED_VERSION=warn to go on with a warning.";
            Diagnostic::error("Unmet required_version").detail(mismatch).hint(hint)
        };
        Some(problem.at(required.span))
    });
    problems.collect()
}

/// Null stands for no constraint.
pub(crate) fn constraints_from(value: &Value, span: Span) -> Result<Constraints, Diagnostic> {
    let invalid =
        |detail: String| Diagnostic::error("Invalid version constraint").at(span).detail(detail);
    let text =
        convert(value, &Type::String).map_err(|_| invalid("It must be a string.".to_owned()))?;
    match text.as_str() {
        Some(text) => text.parse::<Constraints>().map_err(|error| invalid(error.to_string())),
        None => Ok(Constraints::default()),
    }
}
