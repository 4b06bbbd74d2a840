//! Works out what each name in an expression refers to.

use purlin_config::{Condition, ProviderRef, ProviderUse, Repetition};
use purlin_lang::{BlockExpr, Use};
use purlin_model::{ResourceMode, ResourceName};
use purlin_syntax::ast::{Expr, ExprKind, Ident, Step, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics, Severity, Span};
use purlin_value::{Str, Value};

use super::traversal::check_resource_access;
use super::{Decl, Layout, ModuleId, NodeId, Reference, References, Subject};

/// Which of the names that depend on their place are available.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names<'a> {
    pub(crate) count: bool,
    pub(crate) each_key: bool,
    pub(crate) each_value: bool,
    pub(crate) self_object: bool,
    /// The resource whose block this is.
    pub(crate) owner: Option<NodeId>,
    /// In a provisioner, the resource's own name means the same as `self`.
    pub(crate) owner_is_self: bool,
    /// The `check` block around the expression.
    pub(crate) check: Option<&'a Str>,
}

impl Names<'_> {
    pub(crate) fn of(repetition: &Repetition) -> Self {
        let each = matches!(repetition, Repetition::ForEach(_));
        Self {
            count: matches!(repetition, Repetition::Count(_)),
            each_key: each,
            each_value: each,
            ..Self::default()
        }
    }
}

/// Gives a value to a name that the module does not declare, and says how many steps it used.
pub type Extra<'a> = &'a (dyn Fn(&str, &[Step]) -> Option<(Value, usize)> + Sync);

/// Gathers the references of expressions in one module.
pub(crate) struct Collector<'a> {
    layout: &'a Layout,
    module: ModuleId,
    pub(crate) names: Names<'a>,
    /// How bad it is to name an attribute that a resource lacks.
    pub(crate) severity: Severity,
    pub(crate) extra: Option<Extra<'a>>,
    /// The expression is in `depends_on`, and is never evaluated.
    only_orders: bool,
    found: Vec<Reference>,
    problems: Diagnostics,
}

type Resolved = Result<(Subject, usize), Diagnostic>;

impl<'a> Collector<'a> {
    pub(crate) fn new(layout: &'a Layout, module: ModuleId, names: Names<'a>) -> Self {
        let (found, problems) = Default::default();
        Self {
            layout,
            module,
            names,
            severity: Severity::Error,
            extra: None,
            only_orders: false,
            found,
            problems,
        }
    }

    pub(crate) fn expr(&mut self, expr: &Expr) {
        purlin_lang::uses(expr, &mut |found| self.add(found));
    }

    pub(crate) fn block(&mut self, block: &BlockExpr) {
        block.uses(&mut |found| self.add(found));
    }

    pub(crate) fn conditions(&mut self, conditions: &[Condition]) {
        for condition in conditions {
            self.expr(&condition.condition);
            self.expr(&condition.error_message);
        }
    }

    pub(crate) fn depends_on(&mut self, exprs: &[Expr]) {
        for expr in exprs {
            let first = self.found.len();
            self.only_orders = true;
            self.expr(expr);
            self.only_orders = false;
            let Some(reference) = self.found.get_mut(first) else { continue };
            reference.depends_on = true;
            let named = reference.steps
                + match &reference.subject {
                    Subject::Resource { key, .. } => usize::from(key.is_some()),
                    Subject::Module { key, output, .. } => {
                        usize::from(key.is_some()) + usize::from(output.is_some())
                    }
                    _ => 0,
                };
            if matches!(&expr.kind, ExprKind::Access { steps, .. } if steps.len() > named) {
                self.problems.push(
                    Diagnostic::error("Invalid depends_on reference").at(expr.span).detail(
                        "depends_on takes a whole resource or module, not one of its attributes.",
                    ),
                );
            }
        }
    }

    pub(crate) fn finish(mut self, problems: &mut Diagnostics) -> References {
        problems.append(&mut self.problems);
        References::new(self.found)
    }

    fn add(&mut self, found: Use<'_>) {
        match found {
            Use::Variable { root, span, steps, bound_index } => {
                let resolved = match self.extra.and_then(|extra| extra(root, steps)) {
                    Some((value, used)) => Ok((Subject::Constant(value), used)),
                    None => self.resolve(root, span, steps, bound_index),
                };
                let (subject, used) = resolved.unwrap_or_else(|problem| {
                    let whole = steps.iter().take(2).fold(span, |span, step| span.to(step.span));
                    let place = problem.span.unwrap_or(whole);
                    self.problems.push(problem.at(place));
                    (Subject::Constant(Value::dynamic()), steps.len())
                });
                let span = steps[..used].iter().fold(span, |span, step| span.to(step.span));
                self.found.push(Reference { span, subject, steps: used, depends_on: false });
            }
            Use::ProviderFunction(name) => match self.provider_function(name) {
                Ok(None) => {}
                Ok(Some(node)) => {
                    let subject = Subject::Provider(node);
                    self.found.push(Reference {
                        span: name.span,
                        subject,
                        steps: 0,
                        depends_on: false,
                    });
                }
                Err(problem) => self.problems.push(problem.at(name.span)),
            },
        }
    }

    fn resolve(&mut self, root: &Str, span: Span, steps: &[Step], bound_index: bool) -> Resolved {
        if &**root == "self" {
            let detail = "\"self\" is available only in a resource's provisioners, connections and postconditions.";
            let problem = || Diagnostic::error("Invalid \"self\" reference").detail(detail);
            return self.names.self_object.then_some((Subject::SelfObject, 0)).ok_or_else(problem);
        }
        let name_at = |index: usize| match steps.get(index).map(|step| &step.kind) {
            Some(StepKind::Attr(name)) => Ok(name),
            _ => Err(incomplete(root)),
        };
        let (name, here) = (name_at(0)?, self.layout.module(self.module));
        let mode = match &**root {
            "var" => {
                return declared("input variable", name, &here.variables)
                    .map(|node| (Subject::Value(node), 1));
            }
            "local" => {
                return declared("local value", name, &here.locals)
                    .map(|node| (Subject::Value(node), 1));
            }
            "module" => {
                return self
                    .module_call(name, &steps[1..], bound_index)
                    .map(|subject| (subject, 1));
            }
            "count" | "each" | "path" | "terraform" | "tofu" => {
                return self.built_in(root, name).map(|s| (s, 1));
            }
            "data" => ResourceMode::Data,
            "ephemeral" => ResourceMode::Ephemeral,
            "resource" => ResourceMode::Managed,
            _ => {
                let name = ResourceName {
                    mode: ResourceMode::Managed,
                    type_name: root.clone(),
                    name: name.clone(),
                };
                return self.resource(name, span, steps, 1, bound_index);
            }
        };
        let name = ResourceName { mode, type_name: name.clone(), name: name_at(1)?.clone() };
        self.resource(name, span, steps, 2, bound_index)
    }

    fn built_in(&self, root: &str, name: &str) -> Result<Subject, Diagnostic> {
        let text = |text: &str| Ok(Subject::Constant(Value::string(text)));
        let only_with = |available: bool, subject: Subject, argument: &str| {
            available.then_some(subject).ok_or_else(|| {
                Diagnostic::error(format!("Reference to \"{root}\" outside a block with {argument}"))
                    .detail(format!("{root}.{name} is available only in the arguments of a block that sets {argument}."))
            })
        };
        match (root, name) {
            ("count", "index") => only_with(self.names.count, Subject::CountIndex, "count"),
            ("each", "key") => only_with(self.names.each_key, Subject::EachKey, "for_each"),
            ("each", "value") => only_with(self.names.each_value, Subject::EachValue, "for_each"),
            ("path", "module") => text(&self.layout.module(self.module).config.dir),
            ("path", "root") => text(&self.layout.config.root.dir),
            ("path", "cwd") => text(&self.layout.cwd),
            ("terraform" | "tofu", "workspace") => text(&self.layout.workspace),
            ("terraform" | "tofu", "applying") => Ok(Subject::Applying),
            _ => {
                let known: &[&str] = match root {
                    "count" => &["index"],
                    "each" => &["key", "value"],
                    "path" => &["cwd", "module", "root"],
                    _ => &["applying", "workspace"],
                };
                Err(Diagnostic::error(format!("Invalid \"{root}\" attribute"))
                    .detail(format!(
                        "\"{root}\" has no attribute \"{name}\". It has: {}.",
                        known.join(", ")
                    ))
                    .suggest(name, known))
            }
        }
    }

    fn resource(
        &mut self,
        name: ResourceName,
        span: Span,
        steps: &[Step],
        used: usize,
        bound: bool,
    ) -> Resolved {
        let resources = &self.layout.module(self.module).resources;
        let Some((&node, Decl::Resource(resource, schema))) =
            resources.get(&name).map(|n| (n, self.layout.decl(*n)))
        else {
            let problem = Diagnostic::error("Reference to undeclared resource")
                .detail(format!("This module declares no {} {name}.", name.mode.noun()));
            let same_name = |other: &&ResourceName| {
                other.type_name == name.type_name && other.name == name.name
            };
            return Err(match resources.keys().find(same_name) {
                Some(other) => problem.hint(format!("Did you mean \"{other}\"?")),
                None => {
                    problem.suggest(&name.to_string(), resources.keys().map(ToString::to_string))
                }
            });
        };
        if resource.check.is_some() && resource.check.as_ref() != self.names.check {
            return Err(Diagnostic::error("Reference to a check's data source").detail(format!(
                "{name} is visible only inside the check block that declares it."
            )));
        }
        let rest = &steps[used..];
        let named = steps[..used].iter().fold(span, |span, step| span.to(step.span));
        if let Some(mut problem) = check_resource_access(resource, schema.as_deref(), named, rest) {
            problem.severity = problem.severity.max(self.severity);
            if problem.is_error() {
                return Err(problem);
            }
            self.problems.push(problem);
        }
        let key = leading_key(rest, bound);
        if self.names.owner != Some(node) {
            return Ok((Subject::Resource { node, key }, used));
        }
        let repeated = matches!(resource.repetition, Repetition::Count(_) | Repetition::ForEach(_));
        if self.names.owner_is_self && (!repeated || key.as_ref().is_some_and(is_own_key)) {
            return Ok((Subject::SelfObject, used + usize::from(repeated)));
        }
        Err(Diagnostic::error("Self-referential block").detail(format!(
            "The configuration of {name} cannot refer to {name}, nor to another of its instances."
        )))
    }

    fn module_call(
        &mut self,
        name: &Str,
        rest: &[Step],
        bound_index: bool,
    ) -> Result<Subject, Diagnostic> {
        let call = declared("module", name, &self.layout.module(self.module).calls)?;
        let key = leading_key(rest, bound_index);
        let (config, child) = self.layout.call(call);
        // `module.m.a` can pick the instance "a", and `module.m["a"].b` a part of the output "a".
        let names_output = match config.repetition {
            Repetition::Count(_) => true,
            Repetition::ForEach(_) => key.is_some(),
            Repetition::Single | Repetition::Enabled(_) => key.is_none(),
        };
        let outputs = &self.layout.module(child).outputs;
        let output = match rest.get(usize::from(key.is_some())) {
            Some(Step { kind: StepKind::Attr(name), span }) if names_output || self.only_orders => {
                outputs.get(name).map(|node| (*node, *span))
            }
            _ => None,
        };
        if let Some((node, span)) = output
            && let Decl::Output(output) = self.layout.decl(node)
            && let Some(notice) = &output.deprecated
        {
            let detail =
                format!("The output \"{}\" of module.{name} is deprecated: {notice}", output.name);
            self.problems.push(Diagnostic::warning("Deprecated output").at(span).detail(detail));
        }
        Ok(Subject::Module { call, key, output: output.map(|(node, _)| node) })
    }

    /// The provider configuration that must be ready for the call, if any.
    fn provider_function(&self, name: &Ident) -> Result<Option<NodeId>, Diagnostic> {
        let (provider, function) = self.layout.function_provider(self.module, name)?;
        let module = &self.layout.module(self.module).config;
        let schema =
            self.layout.schemas.0.get(&module.module.provider_for(&provider.provider.name));
        if schema.is_some_and(|schema| schema.function(function).is_some()) {
            return Ok(None);
        }
        let resolved = self.layout.config.resolve_provider(&module.path, &provider)?;
        Ok(self.layout.providers.get(&resolved.config).copied())
    }
}

impl Layout {
    /// Splits `provider::NAME[::ALIAS]::FUNCTION`.
    pub(crate) fn function_provider<'n>(
        &self,
        module: ModuleId,
        name: &'n Ident,
    ) -> Result<(ProviderUse, &'n str), Diagnostic> {
        let (local, alias, function) = match name.name.split("::").collect::<Vec<_>>()[..] {
            [_, local, function] => (local, None, function),
            [_, local, alias, function] => (local, Some(alias.into()), function),
            _ => {
                return Err(Diagnostic::error("Invalid provider function name")
                    .detail("A provider's function is called as provider::NAME::FUNCTION."));
            }
        };
        let required = &self.module(module).config.module.required_providers;
        if !required.contains_key(local) {
            return Err(Diagnostic::error("Unknown function provider")
                .detail(format!("To call a function of \"{local}\", this module must list it in required_providers."))
                .suggest(local, required.keys()));
        }
        Ok((
            ProviderUse {
                provider: ProviderRef { name: local.into(), alias },
                key: None,
                span: name.span,
            },
            function,
        ))
    }
}

fn leading_key(steps: &[Step], bound_index: bool) -> Option<Expr> {
    match steps.first().map(|step| &step.kind) {
        Some(StepKind::Index(key)) if !bound_index => Some(key.clone()),
        _ => None,
    }
}

fn is_own_key(key: &Expr) -> bool {
    let ExprKind::Access { base, steps } = &key.kind else { return false };
    let (ExprKind::Variable(root), [Step { kind: StepKind::Attr(name), .. }]) =
        (&base.kind, &steps[..])
    else {
        return false;
    };
    matches!((&**root, &**name), ("count", "index") | ("each", "key"))
}

fn declared(
    noun: &str,
    name: &Str,
    known: &std::collections::BTreeMap<Str, NodeId>,
) -> Result<NodeId, Diagnostic> {
    known.get(name).copied().ok_or_else(|| {
        Diagnostic::error(format!("Reference to undeclared {noun}"))
            .detail(format!("This module declares no {noun} \"{name}\"."))
            .suggest(name, known.keys())
    })
}

fn incomplete(root: &str) -> Diagnostic {
    let problem = Diagnostic::error("Invalid reference");
    match root {
        "var" | "local" | "module" | "count" | "each" | "path" | "terraform" | "tofu" => {
            problem.detail(format!("\"{root}\" must be followed by a dot and a name."))
        }
        "data" | "ephemeral" | "resource" => {
            problem.detail(format!("A reference has the form {root}.TYPE.NAME."))
        }
        _ => problem
            .detail(format!(
                "\"{root}\" names nothing here. A reference to a resource has the form TYPE.NAME."
            ))
            .hint(format!("If you meant the text, put it in quotes: \"{root}\".")),
    }
}
