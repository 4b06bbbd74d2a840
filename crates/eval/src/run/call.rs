//! Expands a module call, and gathers the outputs of its instances.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use futures_util::future::{BoxFuture, join_all};
use purlin_config::{ModuleCall, Repetition};
use purlin_model::{InstanceKey, ModuleAddr, Target};
use purlin_value::{Type, Value};
use tokio::sync::OnceCell;

use super::deferral::{Standing, holds_deferred};
use super::demand::admit;
use super::frame::{Frame, Slot};
use super::repetition::{Keys, collect};
use super::scope::{Bound, Memo, Repeat};
use super::steps::{Flow, Waits};
use super::{After, Evaluation, Failed, Phase};
use crate::NodeId;
use crate::program::{Code, Decl, Layout, ModuleId};

/// The instances of one call in one module instance.
pub(super) struct Calls {
    /// `None` if they are not known.
    keys: Option<Arc<Keys>>,
    frames: Vec<Arc<Frame>>,
    /// In a plan, what stands for the instances that are not known. Its nodes need it kept.
    _placeholder: Option<Arc<Frame>>,
    caller: Weak<Frame>,
    after: After,
    whole: OnceCell<Result<Flow, Failed>>,
}

impl Calls {
    pub(super) fn frame(&self, key: &InstanceKey) -> Option<&Arc<Frame>> {
        self.frames.get(self.keys.as_ref()?.position(key)?)
    }

    pub(super) fn standing(&self) -> Standing {
        Standing::of(self.keys.is_some(), self.after)
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().map(|frame| &**frame)
    }

    /// The call's value, final once everything inside every instance is.
    pub(super) async fn whole(&self, run: &Evaluation, call: NodeId) -> Result<&Flow, Failed> {
        let gather = async || {
            if run.is_on_demand() {
                join_all(self.frames.iter().map(|frame| run.whole_frame(frame))).await;
            }
            let mut flows = Vec::with_capacity(self.frames.len());
            for frame in &self.frames {
                flows.push(run.whole_frame(frame).await?.clone());
            }
            self.assemble(run, call, Layout::end_of_call(call), flows).await
        };
        self.whole.get_or_init(gather).await.as_ref().map_err(|_| Failed)
    }

    /// The call's value as if the module had no other output.
    pub(super) async fn one_output(
        &self,
        run: &Evaluation,
        call: NodeId,
        output: NodeId,
    ) -> Result<Flow, Failed> {
        let Decl::Output(config) = run.program().layout.decl(output) else { return Err(Failed) };
        let mut flows = Vec::new();
        for frame in &self.frames {
            let flow = frame.flow(run.program(), output).await?;
            flows.push(Flow {
                value: Value::object([(config.name.clone(), flow.value.clone())]),
                after: flow.after,
            });
        }
        self.assemble(run, call, output, flows).await
    }

    /// `wanted` is the node that the reader depends on.
    async fn assemble(
        &self,
        run: &Evaluation,
        call: NodeId,
        wanted: NodeId,
        flows: Vec<Flow>,
    ) -> Result<Flow, Failed> {
        let Some(keys) = &self.keys else {
            return Ok(Flow::of_instances(Value::dynamic(), self.after, self.after));
        };
        let mut waits = Waits::default();
        if flows.is_empty() && run.phase() == Phase::Plan {
            self.pass_through(run, run.program().variables_behind(wanted, call), &mut waits)
                .await?;
        }
        flows
            .iter()
            .map(|flow| flow.after)
            .chain([self.after])
            .for_each(|after| waits.add_member(after));
        let instances = keys.keys.iter().cloned().zip(flows.into_iter().map(|flow| flow.value));
        let repetition = &run.program().layout.call(call).0.repetition;
        let value = collect(repetition, instances, Value::dynamic(), Value::null(Type::Dynamic));
        Ok(Flow::of_instances(value, self.after, run.0.steps.join(waits)))
    }

    /// With no instance to carry it, the order that these variables' arguments imply passes through the call.
    fn pass_through<'a>(
        &'a self,
        run: &'a Evaluation,
        variables: Vec<NodeId>,
        waits: &'a mut Waits,
    ) -> BoxFuture<'a, Result<(), Failed>> {
        Box::pin(async move {
            let caller = self.caller.upgrade().ok_or(Failed)?;
            for variable in variables {
                if let Code::Argument(references) = &run.program().nodes[variable.index()].code {
                    Bound::new(run, &caller, references, Repeat::NONE)
                        .resolve(false, waits)
                        .await?;
                }
            }
            Ok(())
        })
    }
}

impl Evaluation {
    pub(super) async fn call(
        &self,
        frame: &Arc<Frame>,
        node: NodeId,
        config: &ModuleCall,
        child: ModuleId,
        mut waits: Waits,
    ) -> Result<Slot, Failed> {
        let program = &self.0.program;
        let compiled = &program.nodes[node.index()];
        let mut scope = Bound::of_node(self, frame, node);
        let target = || Target::Module(frame.addr.child(config.name.clone(), InstanceKey::None));
        let keys = match scope.expand_or_defer(target, &config.repetition, true, &mut waits).await {
            _ if self.phase() == Phase::Validate => {
                Some(Arc::new(Keys::fixed(vec![InstanceKey::None])))
            }
            keys => keys?.map(Arc::new),
        };
        let after = self.0.steps.join(waits);
        let memo = Arc::new(Memo::new(compiled.shared()));
        let mut frames = Vec::new();
        let made = match keys.clone() {
            Some(keys) => keys,
            None => Arc::new(Box::pin(scope.stand_in_keys(&config.repetition)).await),
        };
        for (position, key) in made.keys.iter().enumerate() {
            let addr = frame.addr.child(config.name.clone(), key.clone());
            let (caller, memo) = (Arc::downgrade(frame), memo.clone());
            let inner = Frame::new(program, child, addr, caller, memo, self.is_on_demand());
            inner.stands_in.store(keys.is_none() || frame.is_placeholder(), Ordering::Relaxed);
            self.open(&inner, &made, position, after);
            self.enter(&inner);
            frames.push(inner);
        }
        let placeholder = frames.pop_if(|_| keys.is_none());
        Ok(Slot::Call(Box::new(Calls {
            keys,
            frames,
            _placeholder: placeholder,
            caller: Arc::downgrade(frame),
            after,
            whole: OnceCell::new(),
        })))
    }

    /// Lets the frame's nodes begin, once its `each.value` is there.
    fn open(&self, frame: &Arc<Frame>, keys: &Arc<Keys>, position: usize, after: After) {
        if !keys.has_counterparts() {
            let value = keys.known_each(position);
            let after = after.deferred(after.is_deferred() || holds_deferred(&value));
            let _ = frame.entry.set(Ok(Flow { value, after }));
            return;
        }
        let (run, frame, keys) = (self.clone(), frame.clone(), keys.clone());
        let ticket = self.0.demand.as_ref().map(|demand| demand.if_needed());
        tokio::spawn(async move {
            let each = async {
                admit(ticket.as_ref(), &frame.requests, frame.entry_request()).await?;
                keys.each(position).await
            };
            let entry = each.await.map(|each| {
                let mut waits = Waits::default();
                [after, each.after].into_iter().for_each(|after| waits.add_member(after));
                Flow { value: each.value, after: run.0.steps.join(waits) }
            });
            let _ = frame.entry.set(entry);
        });
    }

    /// The instance's outputs as one object, final once everything inside it is.
    pub(super) fn whole_frame<'a>(
        &'a self,
        frame: &'a Frame,
    ) -> BoxFuture<'a, Result<&'a Flow, Failed>> {
        Box::pin(async move {
            frame.whole.get_or_init(|| self.gather_frame(frame)).await.as_ref().map_err(|_| Failed)
        })
    }

    async fn gather_frame(&self, frame: &Frame) -> Result<Flow, Failed> {
        let (program, mut waits) = (&self.0.program, Waits::default());
        let module = program.layout.module(frame.module);
        waits.add_member(frame.entered().await?);
        // Checks run after everything else, so nothing can wait for them.
        let members = module.nodes().filter(|node| match program.layout.decl(*node) {
            Decl::Resource(resource, _) => resource.check.is_none(),
            decl => !matches!(decl, Decl::Check(_)),
        });
        let members = Vec::from_iter(members);
        if self.is_on_demand() {
            join_all(members.iter().map(|node| self.final_after(frame, *node))).await;
        }
        for node in members {
            waits.add_member(self.final_after(frame, node).await?);
        }
        let mut outputs = Vec::with_capacity(module.outputs.len());
        for (name, node) in &module.outputs {
            outputs.push((name.clone(), frame.flow(program, *node).await?.value.clone()));
        }
        Ok(Flow { value: Value::object(outputs), after: self.0.steps.join(waits) })
    }

    /// Waits for all of a node's instances.
    pub(super) async fn final_after(&self, frame: &Frame, node: NodeId) -> Result<After, Failed> {
        let program = &self.0.program;
        Ok(match (frame.settled(program, node).await?, program.resource(node)) {
            (Slot::Value(flow), _) => flow.after,
            (Slot::Resource(instances), Some(block)) => instances.whole(self, block).await?.after,
            (Slot::Call(calls), _) => calls.whole(self, node).await?.after,
            _ => After::NOTHING,
        })
    }

    /// What a call stands for while validating.
    pub(super) fn any_module(&self, call: NodeId) -> Value {
        let layout = &self.0.program.layout;
        let (config, child) = layout.call(call);
        let object = Type::object(
            layout.module(child).outputs.keys().map(|name| (name.clone(), Type::Dynamic)),
        );
        Value::unknown(match config.repetition {
            Repetition::Count(_) => Type::list(object),
            Repetition::ForEach(_) => Type::map(object),
            Repetition::Single | Repetition::Enabled(_) => object,
        })
    }

    /// Waits until it is settled whether the module instance exists.
    pub(super) async fn find_frame(&self, addr: &ModuleAddr) -> Result<Option<&Frame>, Failed> {
        let (program, mut frame) = (&self.0.program, &self.0.root);
        for step in addr.0.iter() {
            let Some(call) = program.layout.module(frame.module).calls.get(&step.name) else {
                return Ok(None);
            };
            let Slot::Call(calls) = frame.settled(program, *call).await? else {
                return Err(Failed);
            };
            let Some(inner) = calls.frame(&step.key) else { return Ok(None) };
            frame = inner;
        }
        Ok(Some(frame))
    }

    /// The keys of a call in one module instance, once they are settled.
    pub async fn call_keys(
        &self,
        module: &ModuleAddr,
        name: &str,
    ) -> Result<Vec<InstanceKey>, Failed> {
        let program = &self.0.program;
        let Some(frame) = self.find_frame(module).await? else { return Ok(Vec::new()) };
        let Some(call) = program.layout.module(frame.module).calls.get(name) else {
            return Ok(Vec::new());
        };
        match frame.settled(program, *call).await? {
            Slot::Call(calls) => Ok(calls.frames.iter().map(|frame| frame.key()).collect()),
            _ => Err(Failed),
        }
    }

    /// The outputs of child modules that have been evaluated and are not null.
    pub fn module_outputs(&self) -> Vec<(ModuleAddr, NodeId)> {
        let (program, mut pending, mut found) = (&self.0.program, vec![&self.0.root], Vec::new());
        while let Some(frame) = pending.pop() {
            let module = program.layout.module(frame.module);
            for &node in module.calls.values().chain(module.outputs.values()) {
                match frame.slot(program, node).get() {
                    Some(Ok(Slot::Call(calls))) => pending.extend(&calls.frames),
                    Some(Ok(Slot::Value(flow)))
                        if !frame.addr.is_root() && !flow.value.is_null() =>
                    {
                        found.push((frame.addr.clone(), node))
                    }
                    _ => {}
                }
            }
        }
        found
    }

    pub async fn has_module(&self, addr: &ModuleAddr) -> Result<bool, Failed> {
        self.find_frame(addr).await.map(|frame| frame.is_some())
    }
}
