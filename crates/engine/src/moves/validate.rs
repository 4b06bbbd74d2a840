//! Checks `moved` blocks against what the configuration expanded to.

use purlin_config::Config;
use purlin_model::{InstanceAddr, ModuleAddr, ModulePath};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use rustc_hash::FxHashMap;

use super::statement::{End, Name, written};

/// The instances that evaluation found. What it did not reach counts as absent.
pub(crate) trait Declared {
    /// Every instance of a module; for the root, the one.
    fn module_instances(&self, path: &ModulePath) -> Vec<ModuleAddr>;
    fn has_module_instance(&self, addr: &ModuleAddr) -> bool;
    fn has_resource_instance(&self, addr: &InstanceAddr) -> bool;
}

/// Reports moves that go nowhere, contradict each other or start at something still declared.
pub(crate) fn validate_moves(config: &Config, declared: &dyn Declared) -> Diagnostics {
    let mut checker =
        Checker { config, declared, leaving: <_>::default(), arriving: <_>::default() };
    let mut problems = Diagnostics::new();
    for statements in written(config).chunk_by(|a, b| a.scope == b.scope) {
        let scopes = declared.module_instances(&statements[0].scope);
        for statement in statements {
            // One mistake is reported once, however many instances its module has.
            problems.take(scopes.iter().try_for_each(|scope| {
                checker.check(
                    statement.from.within(scope),
                    statement.to.within(scope),
                    statement.span,
                )
            }));
        }
    }
    problems
}

struct Checker<'a> {
    config: &'a Config,
    declared: &'a dyn Declared,
    /// The other end and the block of the first move from, and to, each address.
    leaving: FxHashMap<End, (End, Span)>,
    arriving: FxHashMap<End, (End, Span)>,
}

impl Checker<'_> {
    fn check(&mut self, from: End, to: End, span: Span) -> Result<(), Diagnostic> {
        let error =
            |summary: &str, detail: String| Diagnostic::error(summary).at(span).detail(detail);
        if from == to {
            return Err(error("Redundant move", format!("This moves {from} to its own address.")));
        }
        if let Some(declaration) = self.declaration(&from) {
            let detail = format!("This moves {from}, but that {} is still declared.", from.noun());
            return Err(error("Moved object still exists", detail)
                .related(declaration, "declared here")
                .hint(format!("Declare it as {to} instead.")));
        }
        let (other, first) = self.leaving.entry(from.clone()).or_insert_with(|| (to.clone(), span));
        if *other != to {
            let detail = format!("{from} cannot move both to {other} and to {to}.");
            return Err(error("Ambiguous moves", detail).related(*first, "the other move"));
        }
        let (other, first) =
            self.arriving.entry(to.clone()).or_insert_with(|| (from.clone(), span));
        if *other != from {
            let detail = format!("{other} and {from} cannot both move to {to}.");
            return Err(error("Ambiguous moves", detail).related(*first, "the other move"));
        }
        Ok(())
    }

    fn declaration(&self, end: &End) -> Option<Span> {
        let module = &self.config.module(&end.parent.path())?.module;
        let span = match &end.name {
            Name::Call(name) => module.calls.get(name)?.span,
            Name::Resource(name) => module.resources.get(name)?.span,
        };
        let exists = match (end.name.clone(), end.key.clone()) {
            (_, None) => end.parent.is_root() || self.declared.has_module_instance(&end.parent),
            (Name::Call(name), Some(key)) => {
                self.declared.has_module_instance(&end.parent.child(name, key))
            }
            (Name::Resource(resource), Some(key)) => {
                let module = end.parent.clone();
                self.declared.has_resource_instance(&InstanceAddr { module, resource, key })
            }
        };
        exists.then_some(span)
    }
}
