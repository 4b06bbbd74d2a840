//! Expands a resource block, and gathers the outcomes of its instances.

use std::sync::Arc;

use purlin_model::{InstanceKey, ModuleAddr, ResourceAddr, ResourceMode, Target};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Marks, Type, Value, convert};
use tokio::sync::{OnceCell, SetOnce};

use super::deferral::Standing;
use super::demand::{Requests, admit};
use super::frame::{Frame, Slot};
use super::repetition::{Keys, collect};
use super::scope::{Bound, Memo, Repeat};
use super::steps::{Flow, Waits};
use super::{After, Evaluation, Failed, Instance, Outcome, Phase};
use crate::program::NeedKind;
use crate::{NodeId, ResourceBlock};

/// The instances of one resource in one module instance.
#[derive(Clone)]
pub struct Instances(pub(super) Arc<Expansion>);

pub(super) struct Expansion {
    module: ModuleAddr,
    pub(super) keys: Keys,
    /// Otherwise a plan has one placeholder among the keys.
    pub(super) keys_are_known: bool,
    /// An `import` block that may name any of the instances is deferred.
    pub(super) awaits_import: bool,
    pub(super) after: After,
    pub(super) memo: Memo,
    pub(super) prevent_destroy: bool,
    outcomes: Box<[SetOnce<Result<Outcome, Failed>>]>,
    requests: Requests,
    whole: OnceCell<Result<Flow, Failed>>,
}

impl Expansion {
    pub(super) fn standing(&self) -> Standing {
        Standing::of(self.keys_are_known, self.after)
    }
}

/// What the configuration says of a resource.
pub enum Presence {
    NoBlock,
    /// The block exists, but not this instance of its module.
    NoModule,
    Declared(Instances),
}

impl Instances {
    pub fn keys(&self) -> &[InstanceKey] {
        &self.0.keys.keys
    }

    pub fn contains(&self, key: &InstanceKey) -> bool {
        self.0.keys.position(key).is_some()
    }

    /// Waits for one instance; `None` if there is no such key.
    pub async fn outcome(&self, key: &InstanceKey) -> Option<Result<&Outcome, Failed>> {
        let position = self.0.keys.position(key)?;
        self.0.requests.ask(position);
        Some(self.0.outcomes[position].wait().await.as_ref().map_err(|_| Failed))
    }

    /// The instances that have succeeded, and when each is final.
    pub(super) fn finished(&self) -> impl Iterator<Item = (InstanceKey, After)> {
        let outcomes = self.keys().iter().zip(&self.0.outcomes);
        outcomes.filter_map(|(key, it)| Some((key.clone(), it.get()?.as_ref().ok()?.after)))
    }

    pub(super) fn expanded_after(&self) -> After {
        self.0.after
    }

    /// The resource's value, built once however many read it.
    pub(super) async fn whole(
        &self,
        run: &Evaluation,
        block: &ResourceBlock,
    ) -> Result<&Flow, Failed> {
        let gather = async || {
            self.0.requests.ask_all();
            let (mut waits, mut values) =
                (Waits::default(), Vec::with_capacity(self.0.outcomes.len()));
            waits.add_member(self.0.after);
            for (key, outcome) in self.keys().iter().zip(&self.0.outcomes) {
                let outcome = outcome.wait().await.as_ref().map_err(|_| Failed)?;
                waits.add_member(outcome.after);
                values.extend(outcome.value.clone().map(|value| (key.clone(), value)));
            }
            values.extend(run.0.host.leftovers(block, &self.0.module, self).await);
            values.sort_by(|(a, _), (b, _)| a.cmp(b));
            let ty = block.schema.block.ty();
            let absent =
                if values.is_empty() { Value::dynamic() } else { Value::unknown(ty.clone()) };
            let disabled = Value::null(ty.clone());
            let value = collect(&block.config.repetition, values.into_iter(), absent, disabled);
            Ok(Flow::of_instances(value, self.0.after, run.0.steps.join(waits)))
        };
        self.0.whole.get_or_init(gather).await.as_ref().map_err(|_| Failed)
    }
}

impl Evaluation {
    pub(super) async fn resource(
        &self,
        frame: &Arc<Frame>,
        node: NodeId,
        mut waits: Waits,
    ) -> Result<Instances, Failed> {
        let program = &self.0.program;
        let (block, compiled) =
            (program.resource(node).ok_or(Failed)?, &program.nodes[node.index()]);
        let mut scope = Bound::of_node(self, frame, node);
        let keys = match self.0.host.fixed_keys(block, &frame.addr) {
            Some(keys) if keys.is_empty() && self.0.settings.absent_is_unknown => Ok(None),
            Some(keys) if self.phase() == Phase::Apply => Ok(Some(Keys::fixed(keys))),
            Some(keys) => scope.resolve(false, &mut waits).await.map(|()| Some(Keys::fixed(keys))),
            None => {
                let target = || {
                    Target::Resource(ResourceAddr {
                        module: frame.addr.clone(),
                        resource: block.addr.resource.clone(),
                    })
                };
                scope
                    .expand_or_defer(
                        target,
                        &block.config.repetition,
                        self.narrows(block),
                        &mut waits,
                    )
                    .await
            }
        };
        let prevent_destroy = match &block.config.prevent_destroy {
            Some(expr) if keys.is_ok() && self.phase() != Phase::Apply => {
                self.prevent_destroy(&scope, expr)
            }
            _ => Ok(false),
        };
        let (keys, prevent_destroy) = match self.phase() {
            Phase::Validate => (Some(Keys::fixed(vec![InstanceKey::None])), false),
            _ => (keys?, prevent_destroy?),
        };
        let mut awaits_import = false;
        if self.phase() == Phase::Plan {
            for import in compiled.needs.iter().filter(|need| need.kind == NeedKind::Import) {
                awaits_import |=
                    matches!(self.0.root.settled(program, import.node).await?, Slot::Deferred);
            }
            waits.defer_if(awaits_import || scope.has_read_deferred());
            if keys.as_ref().is_some_and(|keys| keys.keys.is_empty()) {
                // With no instance to carry it, the order that the block's references imply passes through here.
                Bound::new(self, frame, &block.references, Repeat::NONE)
                    .resolve(false, &mut waits)
                    .await?;
            }
        }
        let (keys_are_known, after) = (keys.is_some(), self.0.steps.join(waits));
        let unknown = || Ok(Flow::of_instances(Value::dynamic(), after, after));
        let whole = OnceCell::new_with(keys.is_none().then(unknown));
        let keys = match keys {
            Some(keys) => keys,
            None => Box::pin(scope.stand_in_keys(&block.config.repetition)).await,
        };
        self.0.checks.declare(
            program.layout.decl(node),
            node,
            &frame.addr,
            keys.keys.iter().cloned(),
        );
        let instances = Instances(Arc::new(Expansion {
            module: frame.addr.clone(),
            outcomes: keys.keys.iter().map(|_| SetOnce::new()).collect(),
            requests: Requests::new(keys.keys.len(), self.is_on_demand()),
            keys_are_known,
            awaits_import,
            after,
            memo: Memo::new(&block.shared),
            keys,
            prevent_destroy,
            whole,
        }));
        if !keys_are_known {
            instances.0.requests.ask_all();
        }
        self.start_instances(frame, block, &instances);
        Ok(instances)
    }

    /// Whether a read is put off depends on whole blocks, so it usually waits for whole blocks.
    /// In a rollout that would mean waiting for later batches.
    pub(super) fn narrows(&self, block: &ResourceBlock) -> bool {
        block.addr.resource.mode == ResourceMode::Managed
            || self.0.settings.precise
            || self.0.program.config().is_rolled_out(&block.addr)
    }

    fn start_instances(&self, frame: &Arc<Frame>, block: &ResourceBlock, instances: &Instances) {
        let (node, count) = (block.node, instances.keys().len());
        self.0.unfinished[node.index()].add(count);
        for position in 0..count {
            let instance =
                Instance::new(self.clone(), frame.clone(), node, instances.clone(), position);
            let ticket = self.0.demand.as_ref().map(|it| it.for_instance(&instance.addr()));
            tokio::spawn(async move {
                let (run, requests) = (&instance.run().0, &instance.instances.0.requests);
                let outcome = match admit(ticket.as_ref(), requests, position).await {
                    Ok(()) => instance.run().track(run.host.instance(&instance).await),
                    Err(Failed) => Err(Failed),
                };
                let _ = instance.instances.0.outcomes[position].set(outcome);
                run.unfinished[node.index()].finish_one();
            });
        }
    }

    fn prevent_destroy(&self, scope: &Bound<'_>, expr: &Expr) -> Result<bool, Failed> {
        let value = scope.value_of(expr)?;
        let invalid = |detail| {
            self.fail(
                Diagnostic::error("Invalid prevent_destroy argument").at(expr.span).detail(detail),
            )
        };
        if value.marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) {
            return Err(invalid(
                "prevent_destroy cannot depend on a sensitive or ephemeral value.",
            ));
        }
        match convert(&value, &Type::Bool) {
            Ok(value) if value.is_known() => {
                value.as_bool().ok_or_else(|| invalid("prevent_destroy cannot be null."))
            }
            // What cannot be ruled out protects the object.
            Ok(_) if self.phase() != Phase::Plan || scope.has_read_deferred() => Ok(true),
            Ok(_) => {
                Err(invalid("prevent_destroy depends on values that are known only after apply."))
            }
            Err(_) => Err(invalid("prevent_destroy must be true or false.")),
        }
    }

    /// Waits until it is settled which instances the resource has.
    pub async fn presence(&self, addr: &ResourceAddr) -> Result<Presence, Failed> {
        match self.0.program.find_resource(&addr.block()) {
            Some(block) => self.presence_of(block, &addr.module).await,
            None => Ok(Presence::NoBlock),
        }
    }

    async fn presence_of(
        &self,
        block: &ResourceBlock,
        module: &ModuleAddr,
    ) -> Result<Presence, Failed> {
        let Some(frame) = self.find_frame(module).await? else { return Ok(Presence::NoModule) };
        match frame.settled(&self.0.program, block.node).await? {
            Slot::Resource(instances) => Ok(Presence::Declared(instances.clone())),
            _ => Err(Failed),
        }
    }

    /// Whether the block forbids destroying its objects in this module instance. Unless
    /// [`ResourceBlock::constant_prevent_destroy`] answers, the block must be among the wanted nodes.
    pub async fn prevents_destroy(
        &self,
        block: &ResourceBlock,
        module: &ModuleAddr,
    ) -> Result<bool, Failed> {
        if let Some(constant) = block.constant_prevent_destroy() {
            return Ok(constant);
        }
        if let Presence::Declared(found) = self.presence_of(block, module).await? {
            return Ok(found.0.prevent_destroy);
        }
        let detail = format!(
            "The configuration no longer has {module}, in which this would be evaluated, so its objects may be protected."
        );
        let problem = Diagnostic::error("Cannot evaluate prevent_destroy")
            .at(block.config.prevent_destroy.as_ref().map(|expr| expr.span))
            .detail(detail);
        Err(self.fail(problem.hint("To destroy them, set prevent_destroy = false for one apply.")))
    }
}

impl ResourceBlock {
    /// The value of `prevent_destroy`, if it refers to nothing.
    pub fn constant_prevent_destroy(&self) -> Option<bool> {
        let Some(expr) = &self.config.prevent_destroy else { return Some(false) };
        convert(&purlin_lang::evaluate_constant(expr, &mut Diagnostics::new()), &Type::Bool)
            .ok()?
            .as_bool()
    }
}
