//! One desired resource instance, as its host sees it.

use std::sync::Arc;

use purlin_model::{
    CheckStatus, EdgeReason, InstanceAddr, InstanceKey, ModuleAddr, ProviderInstanceAddr,
    ResourceAddr,
};
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Path, Value};

use super::conditions::Rule;
use super::frame::Frame;
use super::resource::Instances;
use super::scope::{Bound, Repeat};
use super::steps::Waits;
use super::{After, Evaluation, Failed, ImportRequest, Phase};
use crate::program::{Decl, ProviderKey, Reference, Subject, TriggerExpr};
use crate::{NodeId, ResourceBlock};

pub struct Instance {
    run: Evaluation,
    pub(super) frame: Arc<Frame>,
    node: NodeId,
    pub(super) instances: Instances,
    position: usize,
}

/// An instance whose references have their values.
pub struct Ready<'a> {
    pub block: &'a ResourceBlock,
    pub provider: Arc<ProviderInstanceAddr>,
    pub prevent_destroy: bool,
    /// While planning: when the provider can be configured.
    pub provider_after: After,
    pub(super) scope: Bound<'a>,
    pub(super) waits: Waits,
    pub(super) instance: &'a Instance,
    has_counterpart: bool,
}

/// One element of `replace_triggered_by`, for one instance.
pub struct Trigger<'a> {
    pub resource: ResourceAddr,
    pub key: Option<InstanceKey>,
    pub path: &'a Path,
    pub span: Span,
}

impl TriggerExpr {
    pub(super) fn within(&self, module: &ModuleAddr, key: Option<InstanceKey>) -> Trigger<'_> {
        let resource = ResourceAddr { module: module.clone(), resource: self.resource.clone() };
        Trigger { resource, key, path: &self.path, span: self.span }
    }
}

impl Instance {
    pub(super) fn new(
        run: Evaluation,
        frame: Arc<Frame>,
        node: NodeId,
        instances: Instances,
        position: usize,
    ) -> Self {
        Self { run, frame, node, instances, position }
    }

    pub fn run(&self) -> &Evaluation {
        &self.run
    }

    pub fn block(&self) -> &ResourceBlock {
        self.run.program().resource(self.node).expect("only resources have instances")
    }

    pub fn addr(&self) -> InstanceAddr {
        let (module, resource) = (self.frame.addr.clone(), self.block().addr.resource.clone());
        InstanceAddr { module, resource, key: self.instances.keys()[self.position].clone() }
    }

    /// The `import` block that names this instance.
    pub fn import(&self, addr: &InstanceAddr) -> Option<ImportRequest> {
        let has_imports = !self.run.program().layout.imports.is_empty();
        has_imports.then(|| self.run.0.imports.lock().get(addr).cloned()).flatten()
    }

    /// Waits for all that the instance refers to.
    pub async fn ready(&self) -> Result<Ready<'_>, Failed> {
        let (block, expansion) = (self.block(), &*self.instances.0);
        let each = expansion.keys.each(self.position).await?;
        let mut waits = Waits::default();
        let repetition_span = block.config.repetition.expr().map(|expr| expr.span);
        waits.add(
            expansion.after,
            EdgeReason::Reference,
            Some(repetition_span.unwrap_or(block.config.span)),
        );
        waits.add(each.after, EdgeReason::Reference, repetition_span);

        let repeat = Repeat { key: expansion.keys.keys[self.position].clone(), value: each.value };
        let mut scope =
            Bound::new(&self.run, &self.frame, &block.references, repeat).sharing(&expansion.memo);
        scope.resolve(self.run.narrows(block), &mut waits).await?;

        let key = match &block.provider_key {
            ProviderKey::None => None,
            ProviderKey::Own(expr) => {
                let _turn = scope.turn().await;
                Some((scope.value_of(expr)?, expr.span))
            }
            ProviderKey::Passed { node, depth } => {
                Some(Box::pin(self.passed_key(*node, *depth, &mut waits)).await?)
            }
        };
        let provider = match key {
            Some((key, span)) => Box::pin(self.run.keyed_provider(block, &key, span)).await?,
            None => block.provider.clone(),
        };
        let provider_after = match block.provider_node.filter(|_| self.run.phase() == Phase::Plan) {
            Some(node) => self.run.provider_settings(node).await?.after,
            None => After::NOTHING,
        };
        waits.add(provider_after, EdgeReason::Provider, Some(block.config.provider.span));
        Ok(Ready {
            block,
            provider,
            prevent_destroy: expansion.prevent_destroy,
            provider_after,
            scope,
            waits,
            instance: self,
            has_counterpart: expansion.keys.has_counterparts(),
        })
    }

    async fn passed_key(
        &self,
        node: NodeId,
        depth: usize,
        waits: &mut Waits,
    ) -> Result<(Value, Span), Failed> {
        let program = self.run.program();
        let mut outwards =
            std::iter::successors(Some(self.frame.clone()), |frame| frame.parent.upgrade());
        let frame = outwards.find(|frame| frame.addr.0.len() == depth).ok_or(Failed)?;
        let (flow, span) =
            (frame.flow(program, node).await?, program.layout.span(node).ok_or(Failed)?);
        waits.add(flow.after, EdgeReason::Provider, Some(span));
        Ok((flow.value.clone(), span))
    }
}

impl<'a> Ready<'a> {
    pub fn run(&self) -> &'a Evaluation {
        self.scope.run
    }

    /// The block's arguments, with their marks.
    pub async fn config(&self) -> Result<Value, Failed> {
        let _turn = self.scope.turn().await;
        self.scope.object_of(self.block.body.as_ref().ok_or(Failed)?)
    }

    /// Like [`Ready::config`], but reports nothing.
    pub fn tentative_config(&self) -> Option<Value> {
        Some(
            self.block.body.as_ref()?.evaluate(&self.scope, &mut purlin_syntax::Diagnostics::new()),
        )
    }

    /// The module's `provider_meta`, without marks.
    pub fn provider_meta(&self) -> Result<Option<Value>, Failed> {
        let evaluate = |meta| self.scope.object_of(meta).map(|value| value.unmark_deep().0);
        self.block.provider_meta.as_ref().map(evaluate).transpose()
    }

    pub async fn check_preconditions(&self) -> Result<(), Failed> {
        let _turn = self.scope.turn().await;
        self.scope.conditions(self.block.node, Rule::Precondition, &self.block.config.preconditions)
    }

    pub async fn check_postconditions(&mut self, object: &Value) -> Result<(), Failed> {
        let _turn = self.scope.turn().await;
        self.scope.self_object = Some(object.clone());
        self.scope.conditions(
            self.block.node,
            Rule::Postcondition,
            &self.block.config.postconditions,
        )
    }

    /// Fails the `check` block around this data source, whose assertions are then skipped.
    pub fn fail_enclosing_check(&self, message: String) {
        let (run, frame) = (self.run(), self.scope.frame);
        let layout = &run.program().layout;
        let encloses = |node: &NodeId| matches!(layout.decl(*node), Decl::Check(c) if Some(&c.name) == self.block.config.check.as_ref());
        if let Some(check) = layout.module(frame.module).nodes().find(encloses) {
            run.0.checks.record(
                check,
                &frame.addr,
                &InstanceKey::None,
                CheckStatus::Fail,
                vec![message],
            );
        }
    }

    pub fn triggers(&self) -> Result<Vec<Trigger<'a>>, Failed> {
        let key_of = |expr| {
            InstanceKey::from_value(&self.scope.value_of(expr)?).ok_or_else(|| {
                let problem = Diagnostic::error("Invalid replace_triggered_by key").at(expr.span);
                self.run().fail(problem.detail("An instance key is a whole number or a string."))
            })
        };
        let block: &'a ResourceBlock = self.block;
        let triggers = block.triggers.iter().map(|trigger| {
            Ok(trigger
                .within(&self.scope.frame.addr, trigger.key.as_ref().map(key_of).transpose()?))
        });
        triggers.collect()
    }

    /// Whether the instance waits, directly or not, for a change to an instance of a gating block.
    /// Only a `precise` run can tell.
    pub fn awaits_gate(&self) -> bool {
        let (run, node) = (self.run(), self.block.node);
        run.0.steps.lead_to(node, &self.waits, run.program().gating(self.block))
    }

    /// Whether anything that the instance refers to has a change ahead of it.
    pub fn awaits_change(&self) -> bool {
        !self.waits.is_empty()
    }

    /// Whether the block refers to that resource, and only to single instances of it.
    pub fn picks_from(&self, resource: NodeId) -> bool {
        let names = |it: &Reference| matches!(it.subject, Subject::Resource { node, .. } if node == resource);
        let of_expansion = self.run().program().nodes[self.block.node.index()].references.list();
        let is_followed = |it: &Reference| self.has_counterpart && !it.depends_on;
        let of_expansion = of_expansion.iter().filter(|it| names(it)).map(is_followed);
        let own = self.block.references.list().iter().zip(&self.scope.values);
        let own = own.filter(|(it, _)| names(it)).map(|(_, value)| matches!(value, Some((_, 1))));
        of_expansion.chain(own).reduce(|a, b| a && b) == Some(true)
    }

    /// Records that apply carries out a change here, after all that the instance refers to.
    pub fn converge(&mut self, change: u32) -> After {
        let run = &self.scope.run.0;
        let owner = run.settings.precise.then_some(self.block.node);
        run.steps.converge(change, owner, std::mem::take(&mut self.waits))
    }

    /// For an instance that stays as it is: what waits for it waits for what it refers to.
    pub fn pass_through(&mut self) -> After {
        self.scope.run.0.steps.join(std::mem::take(&mut self.waits))
    }
}
