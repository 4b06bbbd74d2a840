//! A resource block bound to its provider's schema.

use std::sync::{Arc, OnceLock};

use purlin_config::{IgnoreChanges, KeySite, Repetition, Resource};
use purlin_lang::BlockExpr;
use purlin_model::{
    BlockAddr, InstanceKey, ProviderConfigAddr, ProviderInstanceAddr, ResourceName, Schema,
};
use purlin_syntax::ast::{Expr, ExprKind, StepKind};
use purlin_syntax::{Diagnostic, Severity, Span};
use purlin_value::{Path, PathStep};
use rustc_hash::FxHashMap;

use super::compile::Compiler;
use super::traversal::{check_path, literal_path};
use super::*;

pub struct ResourceBlock {
    pub node: NodeId,
    pub addr: BlockAddr,
    pub config: Arc<Resource>,
    pub schema: Arc<Schema>,
    /// The provider configuration, without the key that each instance may add.
    pub provider: Arc<ProviderInstanceAddr>,
    pub provider_node: Option<NodeId>,
    pub provisioners: Vec<ProvisionerExpr>,
    /// `None` if the block has errors, which have been reported.
    pub(crate) body: Option<Arc<BlockExpr>>,
    pub(crate) provider_key: ProviderKey,
    pub(crate) provider_meta: Option<BlockExpr>,
    pub(crate) triggers: Vec<TriggerExpr>,
    /// What each instance refers to.
    pub(crate) references: References,
    /// The parts of the body that are the same for every instance, sorted.
    pub(crate) shared: Vec<Span>,
    pub(super) dependencies: OnceLock<super::dependencies::Dependencies>,
    pub(super) needed_calls: OnceLock<Vec<NodeId>>,
    pub(super) gating: OnceLock<super::gating::Gating>,
}

impl ResourceBlock {
    /// Whether each instance picks an instance of a provider with `for_each`.
    pub fn has_provider_key(&self) -> bool {
        !matches!(self.provider_key, ProviderKey::None)
    }

    /// Whether the provider can be called about an instance before its references are ready.
    pub fn has_fixed_provider(&self) -> bool {
        !self.has_provider_key() && self.provider_meta.is_none()
    }

    /// The resources that `replace_triggered_by` names.
    pub fn trigger_sources(&self) -> impl Iterator<Item = BlockAddr> {
        let block = |trigger: &TriggerExpr| BlockAddr {
            module: self.addr.module.clone(),
            resource: trigger.resource.clone(),
        };
        self.triggers.iter().map(block)
    }

    /// The place in the block closest to an attribute.
    pub fn span_of(&self, path: Option<&Path>) -> Span {
        path.zip(self.body.as_ref())
            .and_then(|(path, body)| body.span_of(path))
            .unwrap_or(self.config.span)
    }
}

/// How an instance picks an instance of a provider with `for_each`.
pub(crate) enum ProviderKey {
    None,
    Own(Expr),
    /// The key is in the call of the enclosing module at this depth.
    Passed {
        node: NodeId,
        depth: usize,
    },
}

/// One element of `replace_triggered_by`.
pub(crate) struct TriggerExpr {
    pub(crate) resource: ResourceName,
    pub(crate) key: Option<Expr>,
    pub(crate) path: Path,
    pub(crate) span: Span,
}

/// Bodies already bound, by the address of their block, which every call of a module shares.
#[derive(Default)]
pub(super) struct Bodies(FxHashMap<*const Resource, Option<Arc<BlockExpr>>>);

impl<'a> Compiler<'a> {
    pub(super) fn resource(
        &mut self,
        node: NodeId,
        config: &'a Arc<Resource>,
        schema: Option<&Arc<Schema>>,
    ) -> ResourceBlock {
        let (layout, module) = (self.layout, self.layout.module_of(node));
        let names = Names {
            owner: Some(node),
            check: config.check.as_ref(),
            ..Names::of(&config.repetition)
        };
        let mut collector = Collector::new(layout, module, names);
        let body = schema.and_then(|schema| self.body(config, schema));
        let mut shared = Vec::new();
        if let Some(body) = &body {
            collector.block(body);
            if matches!(config.repetition, Repetition::Count(_) | Repetition::ForEach(_)) {
                body.invariant_parts(&mut |span| shared.push(span));
                shared.sort();
            }
        }
        let (provider, provider_key) = self.provider_of(module, config);
        if let ProviderKey::Own(key) = &provider_key {
            collector.expr(key);
        }
        let provider_meta = self.provider_meta(module, config);
        provider_meta.iter().for_each(|meta| collector.block(meta));
        collector.conditions(&config.preconditions);

        // OpenTofu accepts any attribute here, so one that does not exist cannot be an error.
        collector.severity = Severity::Warning;
        config.replace_triggered_by.iter().for_each(|expr| collector.expr(expr));
        collector.severity = Severity::Error;

        collector.names.self_object = true;
        collector.conditions(&config.postconditions);
        collector.names.owner_is_self = true;
        let provisioners = self.provisioners(
            module,
            &config.provisioners,
            config.connection.as_ref(),
            &mut collector,
        );

        let first_problem = self.problems.len();
        let references = collector.finish(self.problems);
        let broken = self.problems[first_problem..].iter().any(Diagnostic::is_error);
        ResourceBlock {
            node,
            addr: BlockAddr {
                module: layout.module(module).config.path.clone(),
                resource: config.name.clone(),
            },
            config: config.clone(),
            schema: schema.cloned().unwrap_or_default(),
            provider_node: layout.providers.get(&provider).copied(),
            provider: Arc::new(ProviderInstanceAddr { config: provider, key: InstanceKey::None }),
            provisioners,
            body: body.filter(|_| !broken),
            provider_key,
            provider_meta,
            triggers: config.replace_triggered_by.iter().filter_map(trigger).collect(),
            references,
            shared,
            dependencies: OnceLock::new(),
            needed_calls: OnceLock::new(),
            gating: OnceLock::new(),
        }
    }

    fn body(&mut self, config: &Arc<Resource>, schema: &Schema) -> Option<Arc<BlockExpr>> {
        let problems = &mut *self.problems;
        let bind = || {
            let first_problem = problems.len();
            let body = BlockExpr::compile(&config.body, &schema.block, problems);
            let sound = !problems[first_problem..].iter().any(Diagnostic::is_error);
            if let IgnoreChanges::Paths(paths) = &config.ignore_changes {
                problems.extend(
                    paths.iter().filter_map(|(path, span)| check_ignored(schema, path, *span)),
                );
            }
            sound.then(|| Arc::new(body))
        };
        self.bodies.0.entry(Arc::as_ptr(config)).or_insert_with(bind).clone()
    }

    fn provider_of(
        &mut self,
        module: ModuleId,
        config: &Resource,
    ) -> (ProviderConfigAddr, ProviderKey) {
        let (layout, here) = (self.layout, &self.layout.module(module).config);
        let Some(resolved) =
            self.problems.take(layout.config.resolve_provider(&here.path, &config.provider))
        else {
            let provider = here.module.provider_for(&config.provider.provider.name);
            return (ProviderConfigAddr::root_default(provider), ProviderKey::None);
        };
        let key = match resolved.key {
            None => None,
            Some((_, KeySite::Resource, key)) => Some(ProviderKey::Own(key)),
            Some((caller, KeySite::Call(name), key)) => {
                let is_key = |node: &NodeId| matches!(layout.decl(*node), Decl::ProviderKey(k) if k.span == key.span);
                let called = layout.find_module(caller.0.iter().chain([&name]));
                let node = called.and_then(|called| layout.module(called).nodes().find(is_key));
                node.map(|node| ProviderKey::Passed { node, depth: caller.0.len() + 1 })
            }
        };
        (resolved.config, key.unwrap_or(ProviderKey::None))
    }

    fn provider_meta(&mut self, module: ModuleId, config: &Resource) -> Option<BlockExpr> {
        let module = &self.layout.module(module).config.module;
        let name = &config.provider.provider.name;
        let (body, provider) = (module.provider_metas.get(name)?, module.provider_for(name));
        let Some(schema) = self.layout.schemas.0.get(&provider)?.provider_meta() else {
            let detail = format!("The provider {} takes no provider_meta block.", provider.short());
            self.problems.push(
                Diagnostic::error("Unsupported provider_meta").at(body.span()).detail(detail),
            );
            return None;
        };
        Some(BlockExpr::compile(body, &schema.block, self.problems))
    }
}

fn check_ignored(schema: &Schema, path: &Path, span: Span) -> Option<Diagnostic> {
    if let Some(problem) = check_path(schema, path, |_| span) {
        return Some(problem);
    }
    let [PathStep::Attr(name)] = &path[..] else { return None };
    let attribute = schema.block.attributes().get(name)?;
    (attribute.computed && !attribute.optional).then(|| {
        Diagnostic::warning("Redundant ignore_changes element").at(span).detail(format!(
            "Only the provider sets \"{name}\", so there is no configured change to ignore."
        ))
    })
}

fn trigger(expr: &Expr) -> Option<TriggerExpr> {
    let ExprKind::Access { base, steps } = &expr.kind else { return None };
    let (ExprKind::Variable(root), Some((first, rest))) = (&base.kind, steps.split_first()) else {
        return None;
    };
    let (type_name, name, rest) = match (&**root, &first.kind, rest.split_first()) {
        ("resource", StepKind::Attr(type_name), Some((name, rest))) => {
            (type_name, &name.kind, rest)
        }
        _ => (root, &first.kind, rest),
    };
    let StepKind::Attr(name) = name else { return None };
    let (key, rest) = match rest.split_first() {
        Some((purlin_syntax::ast::Step { kind: StepKind::Index(key), .. }, rest)) => {
            (Some(key.clone()), rest)
        }
        _ => (None, rest),
    };
    let mode = purlin_model::ResourceMode::Managed;
    let resource = ResourceName { mode, type_name: type_name.clone(), name: name.clone() };
    Some(TriggerExpr { resource, key, path: literal_path(rest), span: expr.span })
}
