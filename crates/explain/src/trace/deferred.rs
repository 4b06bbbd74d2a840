//! Why a change is left for a later round.

use purlin_config::{ModuleCall, Repetition};
use purlin_lang::BlockExpr;
use purlin_model::{
    DeferralReason, DeferredChange, InstanceAddr, InstanceKey, ModuleAddr, ResourceAddr, Target,
};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostics, Span};

use super::instances::enclosing;
use super::reference::keys_of;
use super::{Inquiry, Leads, Quest, Seek, Tracer, root_named};
use crate::cause::{CauseId, Kind, Root};
use crate::site::Site;

const UNKNOWNS: Quest<'static> = Quest { seek: Seek::Certain, route: &[], old: None };

impl Tracer<'_> {
    pub(crate) fn deferred(&self, deferred: &DeferredChange) -> Option<CauseId> {
        let addr = &deferred.change.addr;
        let explain = || {
            let span = self.facts.block_of(&addr.instance).map(|block| block.span);
            let own = |text: &str, because| {
                let root = Root {
                    block: addr.instance.block().to_string(),
                    ..Root::new(Kind::Deferral, addr, span)
                };
                vec![self.obstacle(root, text.to_owned(), because)]
            };
            let because = match deferred.reason {
                DeferralReason::InstanceCountUnknown => {
                    Vec::from_iter(self.unknown_instances(&addr.instance.resource_addr()))
                }
                DeferralReason::ProviderConfigUnknown => own(
                    "its provider's configuration is unknown until apply",
                    self.provider_settings(deferred),
                ),
                DeferralReason::ResourceConfigUnknown => own(
                    "planning it needs values that are unknown until apply",
                    self.inputs(&addr.instance),
                ),
                DeferralReason::DeferredPrerequisite => {
                    let mut inputs = self.inputs(&addr.instance);
                    inputs.extend(self.provider_settings(deferred));
                    inputs.retain(|id| {
                        self.roots(*id).iter().any(|root| root.kind == Kind::Deferral)
                    });
                    if inputs.is_empty() {
                        own("it waits for something else that is deferred", inputs)
                    } else {
                        inputs
                    }
                }
                DeferralReason::AbsentPrerequisite => {
                    own("its provider lacks something in the remote system", Vec::new())
                }
                DeferralReason::Unspecified => own("its provider asks for that", Vec::new()),
            };
            Leads::of([self.link(Kind::Change, addr, format!("{addr} is deferred"), span, because)])
        };
        self.once(Inquiry::Deferral(addr.clone()), explain).causes.pop()
    }

    pub(crate) fn deferred_output(&self, name: &str) -> CauseId {
        let (output, root) = (self.facts.config.root.module.outputs.get(name), ModuleAddr::root());
        let because =
            output.map(|output| self.flow(&output.expr, Site::of(&root), UNKNOWNS).causes);
        let (subject, span) = (format!("output.{name}"), output.map(|output| output.span));
        self.link(
            Kind::Change,
            &subject,
            format!("{subject} is deferred"),
            span,
            because.unwrap_or_default(),
        )
    }

    /// The outermost call around a resource whose instances are unknown, or else the resource.
    fn unknown_instances(&self, addr: &ResourceAddr) -> Option<CauseId> {
        let mut calls = enclosing(&addr.module).filter_map(|module| self.facts.call(&module));
        match calls.find(|(call, caller)| self.has_unknown_instances(caller, call)) {
            Some((call, caller)) => self.unknown_call(&caller, call),
            None => {
                let block = self.facts.block(&addr.module, &addr.resource)?;
                self.unknown_repetition(&addr.module, &addr.resource.to_string(), &block.repetition)
            }
        }
    }

    /// A link for a reference to a call whose instances are unknown.
    pub(super) fn unknown_call(&self, caller: &ModuleAddr, call: &ModuleCall) -> Option<CauseId> {
        self.has_unknown_instances(caller, call).then(|| {
            self.unknown_repetition(caller, &format!("module.{}", call.name), &call.repetition)
        })?
    }

    fn has_unknown_instances(&self, caller: &ModuleAddr, call: &ModuleCall) -> bool {
        let target = Target::Module(caller.child(call.name.clone(), InstanceKey::None));
        self.facts.plan.deferred.expansions.contains(&target)
    }

    fn unknown_repetition(
        &self,
        module: &ModuleAddr,
        name: &str,
        repetition: &Repetition,
    ) -> Option<CauseId> {
        let expr = repetition.expr()?;
        let argument = match repetition {
            Repetition::Count(_) => "count",
            Repetition::ForEach(_) => "for_each",
            _ => "enabled argument",
        };
        let explain = || {
            let root = root_named(Kind::Deferral, module, name, Some(expr.span));
            let text = format!("the {argument} of {} is unknown until apply", root.subject);
            let because =
                self.flow(expr, Site::of(module), UNKNOWNS.along(keys_of(repetition))).causes;
            Leads::of([self.obstacle(root, text, because)])
        };
        self.once(Inquiry::Expansion(module.clone(), expr.span), explain).causes.pop()
    }

    /// What keeps something from being planned. It is a root, and has causes of its own.
    fn obstacle(&self, root: Root, text: String, because: Vec<CauseId>) -> CauseId {
        let id = self.link(root.kind, &root.subject, text, root.span, self.distinct(because));
        let roots = &mut self.causes.borrow_mut()[id].roots;
        if !roots.iter().any(|root| root.kind == Kind::Deferral) {
            roots.insert(0, root);
        }
        id
    }

    /// What changes among all that an instance refers to, or that a call around it depends on.
    fn inputs(&self, addr: &InstanceAddr) -> Vec<CauseId> {
        let follow = |exprs: &[Expr], site: Site<'_>| {
            exprs.iter().map(|expr| self.flow(expr, site, UNKNOWNS)).collect::<Leads>()
        };
        let calls = enclosing(&addr.module).filter_map(|module| self.facts.call(&module));
        let inherited: Leads =
            calls.map(|(call, caller)| follow(&call.depends_on, Site::of(&caller))).collect();
        let Some((block, body)) =
            self.facts.block_of(addr).zip(self.facts.body(&addr.module, &addr.resource))
        else {
            return inherited.causes;
        };
        let own = Site::of(&addr.module).in_instance(&block.repetition, &addr.key, |site| {
            (self.members(&body.expr, site, UNKNOWNS))
                .and(follow(&block.depends_on, site))
                .and(follow(&block.replace_triggered_by, site))
        });
        let repetition =
            block.repetition.expr().map(|expr| self.flow(expr, Site::of(&addr.module), UNKNOWNS));
        self.distinct(own.and(repetition.unwrap_or_default()).and(inherited).causes)
    }

    fn provider_settings(&self, deferred: &DeferredChange) -> Vec<CauseId> {
        let (provider, steps) =
            (&deferred.change.provider, &deferred.change.addr.instance.module.0);
        let follow = || {
            let block = self.facts.config.provider_block(&provider.config)?;
            let schema = self.facts.schemas.0.get(&provider.config.provider)?.config();
            let body = BlockExpr::compile(&block.body, &schema.block, &mut Diagnostics::new());
            let module = ModuleAddr(steps.get(..provider.config.module.0.len())?.into());
            let repetition = block.for_each.clone().map_or(Repetition::Single, Repetition::ForEach);
            Some(Site::of(&module).in_instance(&repetition, &provider.key, |site| {
                self.members(&body, site, UNKNOWNS)
            }))
        };
        follow().unwrap_or_default().causes
    }

    /// A link for a reference to a resource of which something chosen is deferred.
    pub(super) fn deferred_use(
        &self,
        addr: &ResourceAddr,
        keys: &[InstanceKey],
        span: Span,
    ) -> Option<CauseId> {
        let deferred = &self.facts.plan.deferred;
        if deferred.is_empty() {
            return None;
        }
        let (name, because) =
            match deferred.is_in_unknown_expansion(&addr.instance(InstanceKey::None)) {
                true => (addr.to_string(), self.unknown_instances(addr)?),
                false => {
                    let found = keys
                        .iter()
                        .find_map(|key| deferred.change(&addr.instance(key.clone()).current()))?;
                    (found.change.addr.to_string(), self.deferred(found)?)
                }
            };
        Some(self.link(
            Kind::Reference,
            &name,
            format!("it needs {name}, which waits for a later round"),
            Some(span),
            vec![because],
        ))
    }
}
