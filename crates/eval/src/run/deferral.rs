//! Finds what cannot be planned in this round, and what has to wait for it.
//!
//! Deferral travels in two ways. A value carries [`Marks::DEFERRED`], so only what really reads it
//! waits. An [`After`] carries it along the edges that have no value: `depends_on`, a provider, and
//! the call around a module.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use purlin_config::{Import, Repetition, When};
use purlin_lang::BlockExpr;
use purlin_model::{DeferralReason, InstanceAddr, InstanceKey, ModuleAddr, ResourceAddr, Target};
use purlin_syntax::Diagnostics;
use purlin_syntax::ast::Expr;
use purlin_value::{Marks, Value};

use super::frame::{Frame, Slot};
use super::repetition::Keys;
use super::scope::{Bound, Repeat};
use super::steps::{Flow, Waits};
use super::{
    After, Evaluation, Failed, Instance, Outcome, Phase, ProviderSettings, Ready, Trigger,
};
use crate::program::{Layout, Subject};
use crate::{NodeId, ResourceBlock};

/// What a plan has met that it cannot know.
#[derive(Default)]
pub(super) struct Unknowns(Mutex<Found>);

#[derive(Default)]
struct Found {
    expansions: BTreeSet<Target>,
    sources: BTreeSet<NodeId>,
}

/// How far the instances of a resource are settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Settled,
    /// The keys are known, but the block or a call around it waits for something deferred.
    Waiting,
    Unknown,
}

impl Standing {
    pub(super) fn of(keys_are_known: bool, after: After) -> Self {
        match (keys_are_known, after.is_deferred()) {
            (false, _) => Self::Unknown,
            (true, true) => Self::Waiting,
            (true, false) => Self::Settled,
        }
    }
}

pub(super) fn holds_deferred(value: &Value) -> bool {
    value.deep_marks().contains(Marks::DEFERRED)
}

impl Flow {
    /// The value of a resource or a call, which is deferred as a whole if its `expansion` is.
    pub(super) fn of_instances(value: Value, expansion: After, after: After) -> Self {
        let marks = if expansion.is_deferred() { Marks::DEFERRED } else { Marks::NONE };
        Self { value: value.with_marks(marks), after }
    }
}

impl Outcome {
    /// For an instance that this round leaves alone.
    pub fn deferred(value: Value, after: After) -> Self {
        Self { value: Some(value.with_marks(Marks::DEFERRED)), after: after.deferred(true) }
    }
}

impl ProviderSettings {
    /// Whether this instance of the provider cannot be configured in this round.
    pub fn is_deferred(&self, key: &InstanceKey) -> bool {
        let is_unsettled = |config: &Value| !config.is_wholly_known() || holds_deferred(config);
        self.after.is_deferred() || self.instances.get(key).is_some_and(is_unsettled)
    }
}

impl Evaluation {
    pub fn allows_deferral(&self) -> bool {
        self.0.settings.allow_deferral
    }

    /// Whether this is a plan that may defer.
    pub fn defers(&self) -> bool {
        self.allows_deferral() && self.phase() == Phase::Plan
    }

    /// The resources and calls whose instances turned out to be unknown.
    pub fn unknown_expansions(&self) -> BTreeSet<Target> {
        self.0.unknowns.0.lock().expansions.clone()
    }

    /// The nodes that unknown expansions and imports refer to, unless they read something deferred.
    /// Only applying what these need can let a later round get further.
    pub fn sources_of_unknowns(&self) -> BTreeSet<NodeId> {
        self.0.unknowns.0.lock().sources.clone()
    }

    /// Waits until it is clear how far the resource's instances are settled. It need have no block.
    pub async fn standing(&self, addr: &ResourceAddr) -> Result<Standing, Failed> {
        let (program, mut frame, mut standing) = (&self.0.program, &self.0.root, Standing::Settled);
        let wanted = |node: Option<&NodeId>| node.copied().filter(|node| self.wants(*node));
        for step in addr.module.0.iter() {
            let calls = &program.layout.module(frame.module).calls;
            let Some(call) = wanted(calls.get(&step.name)) else { return Ok(standing) };
            let Slot::Call(calls) = frame.settled(program, call).await? else { return Err(Failed) };
            standing = standing.max(calls.standing());
            let Some(inner) = calls.frame(&step.key) else { return Ok(standing) };
            frame = inner;
        }
        if let Some(node) =
            wanted(program.layout.module(frame.module).resources.get(&addr.resource))
            && let Slot::Resource(instances) = frame.settled(program, node).await?
        {
            standing = standing.max(instances.0.standing());
        }
        Ok(standing)
    }

    /// The triggers of an instance that may not have been evaluated. Where its key alone does not
    /// tell which instance a trigger names, that names the whole resource.
    pub fn triggers_of<'a>(
        &self,
        block: &'a ResourceBlock,
        addr: &InstanceAddr,
    ) -> Vec<Trigger<'a>> {
        let repeat = Repeat { key: addr.key.clone(), ..Repeat::NONE };
        let scope = Bound::new(self, &self.0.root, &block.references, repeat);
        let key_of = |expr: &Expr| InstanceKey::from_value(&scope.tentative(expr));
        let triggers = block
            .triggers
            .iter()
            .map(|trigger| trigger.within(&addr.module, trigger.key.as_ref().and_then(key_of)));
        triggers.collect()
    }

    /// A variable, a local or an output, which is deferred if its conditions or its edges are.
    pub(super) fn flow(&self, value: Value, waits: Waits) -> Flow {
        let after = self.0.steps.join(waits);
        let value = if after.is_deferred() { value.with_marks(Marks::DEFERRED) } else { value };
        Flow { after: after.deferred(holds_deferred(&value)), value }
    }
}

impl Bound<'_> {
    /// Like [`Bound::expand`], for the block `target`. An apply does not expand what its plan could not.
    pub(super) async fn expand_or_defer(
        &mut self,
        target: impl Fn() -> Target,
        repetition: &Repetition,
        narrow: bool,
        waits: &mut Waits,
    ) -> Result<Option<Keys>, Failed> {
        let left_unknown = &self.run.0.settings.unknown_expansions;
        let keys = match !left_unknown.is_empty() && left_unknown.contains(&target()) {
            true => None,
            false => self.expand(repetition, narrow, waits).await?,
        };
        if keys.is_none() && self.run.defers() && !self.frame.is_placeholder() {
            self.run.0.unknowns.0.lock().expansions.insert(target());
            self.note_sources();
        }
        waits.defer_if(self.has_read_deferred() || (keys.is_none() && self.run.allows_deferral()));
        Ok(keys)
    }

    /// The keys for instances that are unknown. A plan evaluates one that stands for any number.
    pub(super) async fn stand_in_keys(&self, repetition: &Repetition) -> Keys {
        match repetition {
            _ if !self.run.defers() => Keys::fixed(Vec::new()),
            Repetition::Single | Repetition::Enabled(_) => Keys::fixed(vec![InstanceKey::None]),
            Repetition::Count(_) => Keys::fixed(vec![InstanceKey::Unknown]),
            Repetition::ForEach(expr) => {
                let _turn = self.turn().await;
                let element = self.tentative(expr).ty().element().cloned();
                Keys::stand_in(element.map_or(Value::dynamic(), Value::unknown))
            }
        }
    }

    /// Takes note that something unknown came of the scope's references.
    pub(super) fn note_sources(&self) {
        let read = self.references.list().iter().filter(|it| !it.depends_on);
        let sources = read.filter_map(|reference| match reference.subject {
            Subject::Value(node) | Subject::Resource { node, .. } | Subject::Provider(node) => {
                Some(node)
            }
            Subject::Module { call, output, .. } => output.or(Some(Layout::end_of_call(call))),
            _ => None,
        });
        if !self.has_read_deferred() {
            self.run.0.unknowns.0.lock().sources.extend(sources);
        }
    }

    /// Whether an `import` block with these keys has to wait for a later round.
    pub(super) fn import_waits(&mut self, block: &Import, keys: &Keys) -> bool {
        let is_unsettled = |value: &Value| !value.is_known() || holds_deferred(value);
        self.has_read_deferred()
            || keys.keys.iter().enumerate().any(|(position, key)| {
                self.repeat = Repeat { key: key.clone(), value: keys.known_each(position) };
                let mut waits = is_unsettled(&self.tentative(&block.id));
                let _ = Target::from_expr_with(&block.to, &mut |expr| {
                    waits |= is_unsettled(&self.tentative(expr));
                    Some(InstanceKey::Int(0))
                });
                waits
            })
    }

    /// Whether something evaluated in this scope was deferred as a whole.
    pub(super) fn has_read_deferred(&self) -> bool {
        self.read_deferred.load(Ordering::Relaxed)
    }

    /// The value of an expression whose errors are reported elsewhere.
    pub(super) fn tentative(&self, expr: &Expr) -> Value {
        purlin_lang::evaluate(expr, self, &mut Diagnostics::new())
    }
}

impl Frame {
    pub(super) fn is_placeholder(&self) -> bool {
        self.stands_in.load(Ordering::Relaxed)
    }
}

pub(super) fn has_unknown_key(module: &ModuleAddr, key: &InstanceKey) -> bool {
    module.0.iter().map(|step| &step.key).chain([key]).any(|key| *key == InstanceKey::Unknown)
}

impl Instance {
    /// Whether it stands for instances that are not known, its own block's or those of a call around it.
    pub fn is_placeholder(&self) -> bool {
        !self.instances.0.keys_are_known || self.frame.is_placeholder()
    }
}

impl Ready<'_> {
    /// Why the instance has to wait for a later round, if the configuration says so.
    pub async fn deferral(&self) -> Result<Option<DeferralReason>, Failed> {
        Ok(if self.instance.is_placeholder() {
            Some(DeferralReason::InstanceCountUnknown)
        } else if self.lacks_provider().await? {
            Some(DeferralReason::ProviderConfigUnknown)
        } else if self.instance.instances.0.awaits_import {
            Some(DeferralReason::ResourceConfigUnknown)
        } else {
            let waits = self.waits.is_deferred() || self.reads_deferred().await;
            waits.then_some(DeferralReason::DeferredPrerequisite)
        })
    }

    /// Whether it is unknown which instance of its provider the instance has, or how that is configured.
    pub async fn lacks_provider(&self) -> Result<bool, Failed> {
        let Some(node) = self.block.provider_node else { return Ok(false) };
        Ok((self.block.has_provider_key() && self.provider.key.is_none())
            || self.run().provider_settings(node).await?.is_deferred(&self.provider.key))
    }

    /// Whether anything that applying the instance evaluates comes from a deferred value.
    async fn reads_deferred(&self) -> bool {
        let (scope, block) = (&self.scope, self.block);
        if scope.has_read_deferred() || holds_deferred(&scope.repeat.value) {
            return true;
        }
        if !scope.values.iter().flatten().any(|(value, _)| holds_deferred(value)) {
            return false;
        }
        let _turn = scope.turn().await;
        let provisioners = block.provisioners.iter().filter(|it| it.config.when == When::Create);
        let bodies = provisioners.flat_map(|it| it.connection.iter().chain([&it.body]));
        let mut bodies = bodies.chain(block.body.as_deref()).chain(&block.provider_meta);
        let conditions = block.config.preconditions.iter().chain(&block.config.postconditions);
        let mut exprs =
            conditions.map(|it| &it.condition).chain(&block.config.replace_triggered_by);
        bodies
            .any(|body: &BlockExpr| holds_deferred(&body.evaluate(scope, &mut Diagnostics::new())))
            || exprs.any(|expr| holds_deferred(&scope.tentative(expr)))
    }
}
