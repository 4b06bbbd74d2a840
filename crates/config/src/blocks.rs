//! The blocks of a module, decoded and checked. Each `span` is the block's header.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_lang::TypeConstraint;
use purlin_model::{BlockAddr, Constraints, ProviderAddr, ResourceName, Target};
use purlin_syntax::ast::{Expr, Ident};
use purlin_syntax::{Attribute, Body, FileId, Span};
use purlin_value::{Marks, Path, Str, Value};

use crate::{Mock, RolloutBlock, TestNames};

/// The files of one folder, with overrides applied.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub variables: BTreeMap<Str, Arc<Variable>>,
    pub locals: BTreeMap<Str, Arc<Local>>,
    pub outputs: BTreeMap<Str, Arc<Output>>,
    /// Of every mode, with the data sources of `check` blocks.
    pub resources: BTreeMap<ResourceName, Arc<Resource>>,
    pub calls: BTreeMap<Str, Arc<ModuleCall>>,
    pub providers: BTreeMap<ProviderRef, Arc<ProviderBlock>>,
    pub checks: BTreeMap<Str, Arc<Check>>,
    pub imports: Vec<Arc<Import>>,
    pub moved: Vec<Moved>,
    pub removed: Vec<Arc<Removed>>,
    /// By local name.
    pub required_providers: BTreeMap<Str, RequiredProvider>,
    /// By local name.
    pub provider_metas: BTreeMap<Str, Body>,
    pub backend: Option<BackendBlock>,
    /// The bodies of `encryption` blocks, each overriding those before it.
    pub encryption: Vec<Body>,
    pub required_versions: Vec<RequiredVersion>,
    pub rollouts: BTreeMap<Str, Arc<RolloutBlock>>,
    /// Those that OpenTofu reads too.
    pub files: Vec<FileId>,
    pub purlin_files: Vec<FileId>,
}

impl Module {
    pub fn all_files(&self) -> impl Iterator<Item = &FileId> {
        self.files.iter().chain(&self.purlin_files)
    }

    /// The provider that a local name stands for here.
    pub fn provider_for(&self, local_name: &str) -> ProviderAddr {
        match self.required_providers.get(local_name) {
            Some(required) => required.provider.clone(),
            None => ProviderAddr::implied(local_name),
        }
    }

    /// The name by which this module knows a provider.
    pub fn local_name_for(&self, provider: &ProviderAddr) -> Str {
        let declared =
            self.required_providers.iter().find(|(_, required)| required.provider == *provider);
        declared.map_or(&provider.name, |(name, _)| name).clone()
    }
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Str,
    pub constraint: TypeConstraint,
    /// Already converted to the constraint, and without marks.
    pub default: Option<Value>,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub nullable: bool,
    /// `const = true`: the value must be known before anything is planned.
    pub constant: bool,
    pub deprecated: Option<Str>,
    pub description: Option<Str>,
    pub validations: Vec<Condition>,
    pub parsing: Parsing,
    pub span: Span,
}

impl Variable {
    /// What an empty `variable` block declares.
    pub fn untyped(name: Str, span: Span) -> Self {
        Self {
            name,
            constraint: TypeConstraint::any(),
            default: None,
            sensitive: false,
            ephemeral: false,
            nullable: true,
            constant: false,
            deprecated: None,
            description: None,
            validations: Vec::new(),
            parsing: Parsing::Literal,
            span,
        }
    }

    /// Whether its value must stay out of messages.
    pub fn is_secret(&self) -> bool {
        self.sensitive || self.ephemeral
    }

    /// What the declaration adds to its value.
    pub fn marks(&self) -> Marks {
        declared_marks(self.sensitive, self.ephemeral)
    }
}

/// How the text of `-var` or `TF_VAR_*` is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsing {
    Literal,
    Expression,
}

/// A `validation`, `precondition`, `postcondition` or `assert` block.
#[derive(Clone, Debug)]
pub struct Condition {
    pub condition: Expr,
    pub error_message: Expr,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub name: Str,
    pub expr: Expr,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: Str,
    pub expr: Expr,
    pub constraint: Option<TypeConstraint>,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub deprecated: Option<Str>,
    pub description: Option<Str>,
    pub depends_on: Vec<Expr>,
    pub preconditions: Vec<Condition>,
    pub span: Span,
}

impl Output {
    /// What the declaration adds to its value.
    pub fn marks(&self) -> Marks {
        declared_marks(self.sensitive, self.ephemeral)
    }
}

fn declared_marks(sensitive: bool, ephemeral: bool) -> Marks {
    let mark_if = |is_set, mark| if is_set { mark } else { Marks::NONE };
    mark_if(sensitive, Marks::SENSITIVE) | mark_if(ephemeral, Marks::EPHEMERAL)
}

#[derive(Clone, Debug)]
pub enum Repetition {
    Single,
    Count(Expr),
    ForEach(Expr),
    Enabled(Expr),
}

impl Repetition {
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Single => None,
            Self::Count(expr) | Self::ForEach(expr) | Self::Enabled(expr) => Some(expr),
        }
    }
}

/// A provider configuration as one module names it: `aws.west`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderRef {
    pub name: Str,
    pub alias: Option<Str>,
}

impl std::fmt::Display for ProviderRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)?;
        self.alias.iter().try_for_each(|alias| write!(f, ".{alias}"))
    }
}

/// A choice of provider configuration: `aws.by_region[each.key]`.
#[derive(Clone, Debug)]
pub struct ProviderUse {
    pub provider: ProviderRef,
    pub key: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub name: ResourceName,
    /// What the provider's schema decodes: the block without its meta-arguments.
    pub body: Body,
    pub repetition: Repetition,
    /// Implied by the type when the block names none; its span is then the block's.
    pub provider: ProviderUse,
    pub depends_on: Vec<Expr>,
    pub preconditions: Vec<Condition>,
    pub postconditions: Vec<Condition>,
    pub create_before_destroy: Option<bool>,
    pub prevent_destroy: Option<Expr>,
    /// `lifecycle.destroy`: when false, objects are forgotten instead of destroyed.
    pub destroy: bool,
    pub ignore_changes: IgnoreChanges,
    pub replace_triggered_by: Vec<Expr>,
    pub provisioners: Vec<Provisioner>,
    pub connection: Option<Body>,
    /// The `check` block that holds this data source.
    pub check: Option<Str>,
    pub span: Span,
}

impl Resource {
    /// Whether the block has a `provider` argument.
    pub fn names_provider(&self) -> bool {
        self.provider.span != self.span
    }
}

#[derive(Clone, Debug)]
pub enum IgnoreChanges {
    All,
    Paths(Vec<(Path, Span)>),
}

#[derive(Clone, Debug)]
pub struct Provisioner {
    pub kind: Ident,
    pub body: Body,
    pub connection: Option<Body>,
    pub when: When,
    pub continue_on_failure: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Create,
    Destroy,
}

#[derive(Clone, Debug)]
pub struct ModuleCall {
    pub name: Str,
    /// The values of the child's variables.
    pub arguments: BTreeMap<Str, Attribute>,
    /// What `arguments` was read from.
    pub(crate) body: Body,
    pub repetition: Repetition,
    pub providers: Vec<PassedProvider>,
    pub depends_on: Vec<Expr>,
    /// As written. Its value can differ from call to call, and is in the child's `ModuleNode`.
    pub source: Expr,
    pub version: Option<Expr>,
    pub span: Span,
}

/// An entry of a call's `providers`: the child's name for a configuration, and the caller's choice.
pub type PassedProvider = (ProviderRef, ProviderUse);

#[derive(Clone, Debug)]
pub struct ProviderBlock {
    pub provider: ProviderRef,
    pub body: Body,
    pub for_each: Option<Expr>,
    /// The deprecated `version` argument.
    pub version: Option<Constraints>,
    /// Set for a test's `mock_provider`, which has no settings.
    pub mock: Option<Arc<Mock>>,
    /// Set for a block from a test file, once it is part of a run's configuration.
    pub test_names: Option<Arc<TestNames>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: Str,
    pub data: Option<ResourceName>,
    pub asserts: Vec<Condition>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub to: Expr,
    /// `to` without its keys.
    pub block: BlockAddr,
    pub id: Expr,
    pub for_each: Option<Expr>,
    pub provider: Option<ProviderUse>,
    pub span: Span,
}

/// Both addresses are relative to the module, and both name modules or both name resources.
#[derive(Clone, Debug)]
pub struct Moved {
    pub from: Target,
    pub to: Target,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Removed {
    /// Relative to the module, and without keys.
    pub from: Target,
    pub destroy: bool,
    pub provisioners: Vec<Provisioner>,
    pub connection: Option<Body>,
    pub span: Span,
}

/// One entry of `required_providers`.
#[derive(Clone, Debug)]
pub struct RequiredProvider {
    pub provider: ProviderAddr,
    pub version: Constraints,
    /// `configuration_aliases`.
    pub aliases: Vec<Str>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct BackendBlock {
    /// A `cloud` block counts as a backend of that name.
    pub kind: Ident,
    pub body: Body,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct RequiredVersion {
    pub constraints: Constraints,
    pub span: Span,
}
