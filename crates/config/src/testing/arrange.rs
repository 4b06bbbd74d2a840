//! Makes the configuration that one run block sees.

use std::sync::Arc;

use purlin_syntax::ast::{Expr, ExprKind, Step, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Str;

use crate::providers::check_providers;
use crate::reference::references;
use crate::{
    Config, MockValues, Module, ModuleNode, Output, Overrides, ProviderBlock, Purpose, TestFile,
    TestNames, TestRun, Variable,
};

impl TestFile {
    /// The file's overrides, with the run's laid on them.
    pub fn overrides_for(&self, run: &TestRun) -> Overrides {
        let mut all = self.overrides.clone();
        all.resources.extend(run.overrides.resources.clone());
        all.modules.extend(run.overrides.modules.clone());
        all
    }
}

impl Config {
    /// This configuration with the test file's providers, and with overridden modules hollowed out.
    pub fn for_run(
        &self,
        file: &TestFile,
        run: &TestRun,
        names: Arc<TestNames>,
        problems: &mut Diagnostics,
    ) -> Option<Config> {
        let overrides = file.overrides_for(run);
        let mut found = Diagnostics::new();
        self.check_targets(&overrides, &mut found);
        let mut root = hollowed(&self.root, &overrides);
        let module = Arc::make_mut(&mut Arc::make_mut(&mut root).module);
        module.imports.retain(|import| {
            !overrides.modules.keys().any(|path| path.contains(&import.block.module))
        });
        for block in chosen_providers(file, run, &mut found) {
            let block = ProviderBlock { test_names: Some(names.clone()), ..block };
            module.providers.insert(block.provider.clone(), Arc::new(block));
        }
        let config = Config { root, sources: self.sources.clone(), purpose: Purpose::Run };
        if !found.has_errors() {
            let mut again = Diagnostics::new();
            check_providers(&config, &mut again);
            // Loading has given the warnings.
            found.extend(again.into_iter().filter(Diagnostic::is_error));
        }
        let failed = found.has_errors();
        problems.append(&mut found);
        (!failed).then_some(config)
    }

    fn check_targets(&self, overrides: &Overrides, problems: &mut Diagnostics) {
        let undeclared = |target: String, values: &MockValues| {
            let detail = format!("The configuration under test does not declare {target}.");
            Diagnostic::error("Nothing to override").at(values.span).detail(detail)
        };
        for (addr, values) in &overrides.resources {
            if self.resource(addr).is_none() {
                problems.push(undeclared(addr.to_string(), values));
            }
        }
        for (path, values) in &overrides.modules {
            let Some(node) = self.module(path) else {
                problems.push(undeclared(path.to_string(), values));
                continue;
            };
            let (outputs, given) = (&node.module.outputs, values.values.fields());
            for name in given.iter().flat_map(|given| given.keys()) {
                if !outputs.contains_key(name) {
                    let problem =
                        Diagnostic::warning("Overridden output not found").at(values.span);
                    let detail = format!("{path} has no output \"{name}\".");
                    problems.push(problem.detail(detail).suggest(name, outputs.keys()));
                }
            }
        }
    }
}

fn chosen_providers(
    file: &TestFile,
    run: &TestRun,
    problems: &mut Diagnostics,
) -> Vec<ProviderBlock> {
    if run.providers.is_empty() {
        return file.providers.values().map(|block| (**block).clone()).collect();
    }
    let chosen = run.providers.iter().filter_map(|(in_module, chosen)| {
        let block = problems.take(file.providers.get(&chosen.provider).ok_or_else(|| {
            Diagnostic::error("Provider not in the test file").at(chosen.span).detail(format!(
                "{} has no \"provider\" or \"mock_provider\" block for {}.",
                file.name, chosen.provider
            ))
        }))?;
        Some(ProviderBlock { provider: in_module.clone(), ..(**block).clone() })
    });
    chosen.collect()
}

fn hollowed(node: &Arc<ModuleNode>, overrides: &Overrides) -> Arc<ModuleNode> {
    let mut node = node.clone();
    if let Some(values) = overrides.modules.get(&node.path) {
        let node = Arc::make_mut(&mut node);
        node.module = Arc::new(shell(&node.module, values));
        node.children.clear();
    } else if overrides.modules.keys().any(|path| node.path.contains(path)) {
        for child in Arc::make_mut(&mut node).children.values_mut() {
            *child = hollowed(child, overrides);
        }
    }
    node
}

/// A module that takes the same arguments, makes nothing and returns the given outputs.
fn shell(module: &Module, given: &MockValues) -> Module {
    let variables = module.variables.iter().map(|(name, variable)| {
        let mut variable = Variable::clone(variable);
        variable.validations.retain(|validation| {
            let exprs = [&validation.condition, &validation.error_message];
            exprs.into_iter().flat_map(references).all(|reference| reference.root == "var")
        });
        (name.clone(), Arc::new(variable))
    });
    let outputs = module.outputs.iter().map(|(name, output)| {
        let (expr, depends_on, preconditions) = (given.expr_of(name), Vec::new(), Vec::new());
        (
            name.clone(),
            Arc::new(Output { expr, depends_on, preconditions, ..Output::clone(output) }),
        )
    });
    // An empty block can be what declares a configuration that the caller passes.
    let mut providers = module.providers.clone();
    providers.retain(|_, block| block.body.is_empty() && block.for_each.is_none());
    Module {
        variables: variables.collect(),
        outputs: outputs.collect(),
        providers,
        required_providers: module.required_providers.clone(),
        files: module.files.clone(),
        ..Module::default()
    }
}

impl MockValues {
    fn expr_of(&self, name: &Str) -> Expr {
        let span = self.span;
        let kind = match self.expr.clone().filter(|_| self.values.get(name).is_some()) {
            Some(all) => ExprKind::Access {
                base: Box::new(Expr { kind: ExprKind::Parens(Box::new(all)), span }),
                steps: vec![Step { kind: StepKind::Attr(name.clone()), span }],
            },
            None => ExprKind::Null,
        };
        Expr { kind, span }
    }
}
