//! Test files: `*.tftest.hcl`, `*.tofutest.hcl` and their JSON forms.

mod arrange;
mod load;

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_model::{
    BlockAddr, CheckSubject, Constraints, InstanceAddr, InstanceKey, ModulePath, PlanMode,
    ProviderAddr, ResourceMode, Target,
};
use purlin_syntax::Span;
use purlin_syntax::ast::{Expr, Step, StepKind};
use purlin_value::{Str, Value};

use crate::{Condition, Config, PassedProvider, ProviderBlock, ProviderRef};

#[derive(Clone, Default)]
pub struct TestFile {
    /// The path from the root module.
    pub name: String,
    pub variables: BTreeMap<Str, Expr>,
    /// `provider` and `mock_provider` blocks.
    pub providers: BTreeMap<ProviderRef, Arc<ProviderBlock>>,
    pub overrides: Overrides,
    pub runs: Vec<TestRun>,
}

#[derive(Clone)]
pub struct TestRun {
    pub name: Str,
    pub command: TestCommand,
    pub options: RunOptions,
    pub variables: BTreeMap<Str, Expr>,
    /// When empty, the run gets all of the file's providers.
    pub providers: Vec<PassedProvider>,
    /// What runs in place of the root module.
    pub helper: Option<Helper>,
    pub overrides: Overrides,
    pub asserts: Vec<Condition>,
    pub expect_failures: Vec<ExpectedFailure>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestCommand {
    Plan,
    Apply,
}

/// A `plan_options` block.
#[derive(Clone, Debug)]
pub struct RunOptions {
    pub mode: PlanMode,
    pub refresh: bool,
    pub targets: Vec<Target>,
    pub replace: Vec<InstanceAddr>,
}

/// A run's `module` block.
#[derive(Clone)]
pub struct Helper {
    pub source: Str,
    pub version: Option<Constraints>,
    /// The path under which `init` records it, such as `test.tests.main.setup`.
    pub path: ModulePath,
    /// Present once its file has been loaded without errors.
    pub config: Option<Config>,
    pub source_span: Span,
    pub span: Span,
}

impl Helper {
    /// The path under which `init` records one of the helper's own modules.
    pub fn path_of(&self, inner: &ModulePath) -> ModulePath {
        ModulePath(self.path.0.iter().chain(&*inner.0).cloned().collect())
    }
}

#[derive(Clone, Debug)]
pub struct ExpectedFailure {
    pub subject: CheckSubject,
    /// One instance of a resource; without it, any.
    pub key: Option<InstanceKey>,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub resources: BTreeMap<BlockAddr, MockValues>,
    pub modules: BTreeMap<ModulePath, MockValues>,
}

/// The contents of a `mock_provider` block.
#[derive(Clone, Debug, Default)]
pub struct Mock {
    /// By mode and resource type.
    pub defaults: BTreeMap<(ResourceMode, Str), MockValues>,
    pub overrides: BTreeMap<BlockAddr, MockValues>,
}

/// The `values`, `defaults` or `outputs` of one block.
#[derive(Clone, Debug)]
pub struct MockValues {
    /// An object.
    pub values: Value,
    pub(crate) expr: Option<Expr>,
    pub span: Span,
}

/// What a test file's expressions can name beside the declarations of the module under test.
#[derive(Clone, Debug, Default)]
pub struct TestNames {
    /// `var.*`, for the variables that the module does not declare.
    pub variables: BTreeMap<Str, Value>,
    /// Names that are objects, such as `run`.
    pub objects: BTreeMap<Str, Value>,
}

impl TestNames {
    /// The value that a reference starts with, and how many of its steps that takes.
    pub fn lookup(&self, root: &str, steps: &[Step]) -> Option<(Value, usize)> {
        match (root, steps.first().map(|step| &step.kind)) {
            ("var", Some(StepKind::Attr(name))) => Some((self.variables.get(name)?.clone(), 1)),
            _ => Some((self.objects.get(root)?.clone(), 0)),
        }
    }
}

impl TestFile {
    /// The helper modules, each with the path under which it is installed.
    pub fn helpers(&self) -> impl Iterator<Item = (&Helper, &Config)> {
        let helpers = self.runs.iter().filter_map(|run| run.helper.as_ref());
        helpers.filter_map(|helper| Some((helper, helper.config.as_ref()?)))
    }
}

impl Config {
    /// [`Self::required_providers`], with those of test files and their helper modules.
    pub fn required_providers_with(
        &self,
        tests: &[TestFile],
    ) -> BTreeMap<ProviderAddr, Constraints> {
        let mut all = self.required_providers();
        for file in tests {
            let blocks =
                file.providers.values().filter(|block| block.mock.is_none()).map(|block| {
                    let provider = self.root.module.provider_for(&block.provider.name);
                    (provider, block.version.clone().unwrap_or_default())
                });
            let helpers = file.helpers().flat_map(|(_, config)| config.required_providers());
            for (provider, constraints) in blocks.chain(helpers) {
                all.entry(provider).or_default().merge(&constraints);
            }
        }
        all
    }
}
