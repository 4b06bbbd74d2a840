//! Traces which resources' attributes feed a change, from the references alone.

use purlin_lang::Use;
use purlin_model::{InstanceAddr, InstanceKey, ModuleAddr};
use purlin_syntax::Diagnostics;
use purlin_syntax::ast::{Expr, Step};
use purlin_value::{Path, PathStep, Str};
use rustc_hash::FxHashSet;

use super::traversal::literal_path;
use super::*;

/// A node in one module instance; for a resource, all of its arguments or one.
type Place = (ModuleAddr, NodeId, Option<Str>);

struct Tracer<'a> {
    program: &'a Program,
    seen: FxHashSet<Place>,
    pending: Vec<Place>,
    found: FxHashSet<(InstanceAddr, Path)>,
}

impl Program {
    /// The attributes that these resources and outputs are made from, directly or not. A reference
    /// with a computed key stands for the whole resource.
    pub fn contributors(
        &self,
        starts: impl IntoIterator<Item = (ModuleAddr, NodeId)>,
    ) -> Vec<(InstanceAddr, Path)> {
        let mut tracer = Tracer {
            program: self,
            seen: FxHashSet::default(),
            pending: Vec::new(),
            found: FxHashSet::default(),
        };
        starts.into_iter().for_each(|(module, node)| tracer.follow((module, node, None)));
        while let Some(place) = tracer.pending.pop() {
            tracer.visit(place);
        }
        let mut found = Vec::from_iter(tracer.found);
        found.sort_by_cached_key(|(addr, path)| (addr.clone(), path.to_string()));
        found
    }
}

impl Tracer<'_> {
    fn follow(&mut self, place: Place) {
        if self.seen.insert(place.clone()) {
            self.pending.push(place);
        }
    }

    fn visit(&mut self, (module, node, argument): Place) {
        let (layout, compiled) = (&self.program.layout, &self.program.nodes[node.index()]);
        match (layout.decl(node), &compiled.code) {
            (Decl::Local(local), _) => self.expr(&module, &compiled.references, &local.expr),
            (Decl::Output(output), _) => self.expr(&module, &compiled.references, &output.expr),
            (Decl::Variable(variable), Code::Argument(references)) => {
                let call =
                    layout.module(layout.module_of(node)).call.map(|call| layout.call(call).0);
                if let Some((given, caller)) =
                    call.and_then(|call| call.arguments.get(&variable.name)).zip(module.parent())
                {
                    self.expr(&caller, references, &given.expr);
                }
            }
            (_, Code::Resource(block)) => {
                let mut is_repeated = false;
                let mut visit = |used| is_repeated |= self.used(&module, &block.references, used);
                block.body.iter().for_each(|body| body.uses_in(argument.as_deref(), &mut visit));
                if let Some(expr) = block.config.repetition.expr().filter(|_| is_repeated) {
                    self.expr(&module, &compiled.references, expr);
                }
            }
            _ => {}
        }
    }

    fn expr(&mut self, module: &ModuleAddr, references: &References, expr: &Expr) {
        purlin_lang::uses(expr, &mut |used| _ = self.used(module, references, used));
    }

    /// Returns whether the name is `count` or `each`.
    fn used(&mut self, module: &ModuleAddr, references: &References, used: Use<'_>) -> bool {
        let Use::Variable { span, steps, .. } = used else { return false };
        let Some(reference) =
            references.position(span).map(|position| &references.list()[position])
        else {
            return false;
        };
        match &reference.subject {
            Subject::Value(node) => self.follow((module.clone(), *node, None)),
            Subject::Resource { node, key } => {
                self.resource(module, *node, key, &steps[reference.steps..])
            }
            Subject::Module { call, key, output } => {
                let (config, child) = self.program.layout.call(*call);
                let inner = module.child(config.name.clone(), literal_key(key).unwrap_or_default());
                let outputs = self.program.layout.module(child).outputs.values();
                let named = sole_output(key, *output);
                outputs
                    .filter(|node| named.is_none_or(|named| named == **node))
                    .for_each(|node| self.follow((inner.clone(), *node, None)));
            }
            Subject::CountIndex | Subject::EachKey | Subject::EachValue => return true,
            _ => {}
        }
        false
    }

    fn resource(&mut self, module: &ModuleAddr, node: NodeId, key: &Option<Expr>, steps: &[Step]) {
        let Some(block) = self.program.resource(node) else { return };
        let key = literal_key(key);
        let path = literal_path(&steps[usize::from(key.is_some())..]);
        let argument = match path.first() {
            Some(PathStep::Attr(name)) => Some(name.clone()),
            _ => None,
        };
        self.follow((module.clone(), node, argument));
        let addr = InstanceAddr {
            module: module.clone(),
            resource: block.addr.resource.clone(),
            key: key.unwrap_or_default(),
        };
        self.found.insert((addr, path));
    }
}

fn literal_key(key: &Option<Expr>) -> Option<InstanceKey> {
    let key = key.as_ref().filter(|key| is_literal(key))?;
    InstanceKey::from_value(&purlin_lang::evaluate_constant(key, &mut Diagnostics::new()))
}
