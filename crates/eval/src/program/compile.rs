//! Compiles each node: its references, its edges and any block bound to a schema.

use std::sync::Arc;

use purlin_config::{Import, ProviderBlock, ProviderRef, ProviderUse, Removed, Variable};
use purlin_lang::BlockExpr;
use purlin_model::ProviderConfigAddr;
use purlin_syntax::ast::{Expr, ExprKind, StepKind};
use purlin_syntax::{Body, Diagnostic, Diagnostics, FileId, Span};

use super::resource::Bodies;
use super::*;

pub(super) struct Compiled {
    pub(super) nodes: Vec<Node>,
    pub(super) removed: Vec<(Arc<Removed>, Vec<ProvisionerExpr>)>,
}

pub(super) struct Compiler<'a> {
    pub(super) layout: &'a Layout,
    pub(super) environment: &'a Environment<'a>,
    pub(super) problems: &'a mut Diagnostics,
    pub(super) bodies: Bodies,
    /// Provider nodes that something has asked for.
    wanted_providers: Vec<NodeId>,
}

pub(super) fn compile<'a>(
    layout: &'a Layout,
    environment: &'a Environment<'a>,
    problems: &'a mut Diagnostics,
) -> Compiled {
    let stored =
        environment.stored_providers.iter().filter_map(|addr| layout.providers.get(addr).copied());
    let mut compiler = Compiler {
        layout,
        environment,
        problems,
        bodies: Bodies::default(),
        wanted_providers: stored.collect(),
    };
    let mut nodes: Vec<Node> = layout.nodes().map(|node| compiler.node(node)).collect();
    // A provider that nothing uses is never configured, so its block's mistakes do not count.
    while let Some(node) = compiler.wanted_providers.pop() {
        if let (Code::Unused, Decl::Provider(addr, block)) =
            (&nodes[node.index()].code, layout.decl(node))
        {
            let (code, references) = compiler.provider(node, addr, block.as_deref());
            nodes[node.index()] = compiler.link(node, code, references);
        }
    }
    for &import in &layout.imports {
        if let Decl::Import(block) = layout.decl(import)
            && let Some(module) = layout.find_module(block.block.module.0.iter())
            && let Some(target) = layout.module(module).resources.get(&block.block.resource)
        {
            nodes[target.index()].needs.push(Need {
                node: import,
                kind: NeedKind::Import,
                span: block.span,
            });
        }
    }
    let removed = layout.modules().flat_map(|module| compiler.removed_blocks(module)).collect();
    Compiled { nodes, removed }
}

impl<'a> Compiler<'a> {
    fn node(&mut self, node: NodeId) -> Node {
        let (layout, module) = (self.layout, self.layout.module_of(node));
        let mut own = Collector::new(layout, module, Names::default());
        let mut code = Code::Plain;
        match layout.decl(node) {
            Decl::Variable(variable) => {
                own.conditions(&variable.validations);
                code = self.argument(module, variable);
            }
            Decl::Local(local) => {
                own.expr(&local.expr);
                code = shared_parts([&local.expr]);
            }
            Decl::Output(output) => {
                own.expr(&output.expr);
                own.conditions(&output.preconditions);
                own.depends_on(&output.depends_on);
                code = shared_parts([&output.expr]);
            }
            Decl::Resource(resource, schema) => {
                own.names.owner = Some(node);
                own.names.check = resource.check.as_ref();
                resource
                    .repetition
                    .expr()
                    .into_iter()
                    .chain(&resource.prevent_destroy)
                    .for_each(|expr| own.expr(expr));
                own.depends_on(&resource.depends_on);
                code = Code::Resource(Box::new(self.resource(node, resource, schema.as_ref())));
            }
            Decl::Call(call, _) => {
                call.repetition.expr().into_iter().for_each(|expr| own.expr(expr));
                own.depends_on(&call.depends_on);
                code = shared_parts(call.arguments.values().map(|argument| &argument.expr));
            }
            Decl::CallEnd(..) => {}
            Decl::Provider(..) => code = Code::Unused,
            Decl::ProviderKey(key) => {
                own = self.caller_collector(module).unwrap_or(own);
                own.expr(key);
            }
            Decl::Check(check) => {
                own.names.check = Some(&check.name);
                own.conditions(&check.asserts);
            }
            Decl::Import(import) => self.import(import, &mut own),
        }
        let references = own.finish(self.problems);
        self.link(node, code, references)
    }

    /// A collector for the arguments of this module's call.
    fn caller_collector(&self, module: ModuleId) -> Option<Collector<'a>> {
        let call = self.layout.module(module).call?;
        Some(Collector::new(
            self.layout,
            self.layout.module_of(call),
            Names::of(&self.layout.call(call).0.repetition),
        ))
    }

    fn argument(&mut self, module: ModuleId, variable: &Variable) -> Code {
        let call = self.layout.module(module).call.map(|call| self.layout.call(call).0);
        let Some(argument) = call.and_then(|call| call.arguments.get(&variable.name)) else {
            return Code::Plain;
        };
        let Some(mut collector) = self.caller_collector(module) else { return Code::Plain };
        collector.expr(&argument.expr);
        if let Some(notice) = &variable.deprecated {
            let detail = format!("The variable \"{}\" is deprecated: {notice}", variable.name);
            self.problems
                .push(Diagnostic::warning("Deprecated variable").at(argument.span).detail(detail));
        }
        Code::Argument(collector.finish(self.problems))
    }

    fn import(&mut self, import: &Import, collector: &mut Collector<'a>) {
        import.for_each.iter().for_each(|expr| collector.expr(expr));
        collector.names.each_key = import.for_each.is_some();
        collector.names.each_value = import.for_each.is_some();
        collector.expr(&import.id);
        if let ExprKind::Access { steps, .. } = &import.to.kind {
            for step in steps {
                if let StepKind::Index(key) = &step.kind {
                    collector.expr(key);
                }
            }
        }
        if self.layout.config.resource(&import.block).is_none() {
            let provider = self.layout.import_provider(import).ok();
            self.wanted_providers
                .extend(provider.and_then(|addr| self.layout.providers.get(&addr)));
        }
    }

    fn provider(
        &mut self,
        node: NodeId,
        addr: &ProviderConfigAddr,
        block: Option<&ProviderBlock>,
    ) -> (Code, References) {
        let module = self.layout.module_of(node);
        let schema = self
            .layout
            .schemas
            .0
            .get(&addr.provider)
            .filter(|_| block.is_none_or(|block| block.mock.is_none()))
            .map(|schema| schema.config())
            .unwrap_or_default();
        let nowhere = Span { file: FileId(u32::MAX), start: 0, end: 0 };
        let body = block.map_or_else(|| Body::empty(nowhere), |block| block.body.clone());
        let mut problems = Diagnostics::new();
        let body = BlockExpr::compile(&body, &schema.block, &mut problems);
        match block {
            Some(block) if !block.body.is_empty() => self.problems.append(&mut problems),
            Some(_) => {}
            None => problems.iter_mut().for_each(|problem| {
                problem.span = None;
                problem.hint = Some(format!(
                    "Add a provider block for {} to the root module.",
                    addr.provider.short()
                ));
            }),
        }
        let repeated = block.and_then(|block| block.for_each.as_ref());
        let extra = |root: &str, steps: &[_]| block?.test_names.as_ref()?.lookup(root, steps);
        let mut for_each = Collector::new(self.layout, module, Names::default());
        for_each.extra = Some(&extra);
        repeated.iter().for_each(|expr| for_each.expr(expr));
        let names = Names {
            each_key: repeated.is_some(),
            each_value: repeated.is_some(),
            ..Names::default()
        };
        let mut own = Collector::new(self.layout, module, names);
        own.extra = Some(&extra);
        own.block(&body);
        (
            Code::Provider { body, for_each: for_each.finish(self.problems), problems },
            own.finish(self.problems),
        )
    }

    /// Works out the node's edges.
    fn link(&mut self, node: NodeId, code: Code, references: References) -> Node {
        let layout = self.layout;
        let more = code.references();
        let mut needs: Vec<Need> =
            references.list().iter().chain(more).filter_map(Reference::need).collect();
        if let Decl::Variable(_) = layout.decl(node) {
            // A validation refers to its own variable, and runs once that has a value.
            needs.retain(|need| need.node != node);
        }
        if let Some(span) = layout.span(node) {
            let mut need = |node: NodeId, kind: NeedKind| needs.push(Need { node, kind, span });
            let module = layout.module(layout.module_of(node));
            module.call.into_iter().for_each(|call| need(call, NeedKind::Module));
            match (layout.decl(node), &code) {
                (Decl::CallEnd(_, child), _) => {
                    need(Layout::call_of_end(node), NeedKind::Module);
                    layout.module(*child).nodes().for_each(|inner| need(inner, NeedKind::Module));
                }
                (Decl::Check(check), _) => {
                    let data = check.data.as_ref().and_then(|name| module.resources.get(name));
                    data.into_iter().for_each(|data| need(*data, NeedKind::Reference));
                }
                (_, Code::Resource(block)) => {
                    block
                        .provider_node
                        .into_iter()
                        .for_each(|provider| need(provider, NeedKind::Provider));
                    if let ProviderKey::Passed { node, .. } = block.provider_key {
                        need(node, NeedKind::Reference);
                    }
                }
                _ => {}
            }
        }
        self.wanted_providers.extend(
            needs.iter().filter(|need| need.kind == NeedKind::Provider).map(|need| need.node),
        );
        Node { code, references, needs }
    }
}

fn shared_parts<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Code {
    let mut spans = Vec::new();
    exprs
        .into_iter()
        .for_each(|expr| purlin_lang::invariant_parts(expr, &mut |span| spans.push(span)));
    spans.sort();
    Code::Shared(spans)
}

impl Layout {
    /// The configuration that imports an object for which there is no resource block.
    pub(crate) fn import_provider(
        &self,
        import: &Import,
    ) -> Result<ProviderConfigAddr, Diagnostic> {
        let type_name = &import.block.resource.type_name;
        let name = type_name.split('_').next().unwrap_or(type_name).into();
        let implied = ProviderUse {
            provider: ProviderRef { name, alias: None },
            key: None,
            span: import.span,
        };
        Ok(self
            .config
            .resolve_provider(&self.config.root.path, import.provider.as_ref().unwrap_or(&implied))?
            .config)
    }
}
