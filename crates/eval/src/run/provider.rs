//! Evaluates provider configurations, and the keys that pick their instances.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_model::{InstanceKey, ProviderInstanceAddr};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Kind, Marks, Path, Type, Value, convert};

use super::frame::Frame;
use super::repetition::Keys;
use super::scope::{Bound, Repeat};
use super::steps::{Flow, Waits};
use super::{After, Evaluation, Failed, Phase};
use crate::program::{Code, Decl};
use crate::{NodeId, Program, ResourceBlock};

/// The evaluated arguments of one provider block.
pub struct ProviderSettings {
    /// With their marks. A block without `for_each` has one, under no key.
    pub instances: BTreeMap<InstanceKey, Value>,
    /// The required arguments that an empty block lacks, which matter only if it is configured.
    pub missing: Diagnostics,
    pub after: After,
}

impl Program {
    /// The place in a provider's block closest to an attribute, if there is a block.
    pub fn provider_span(&self, node: NodeId, path: Option<&Path>) -> Option<Span> {
        let Code::Provider { body, .. } = &self.nodes[node.index()].code else { return None };
        path.and_then(|path| body.span_of(path)).or(self.layout.span(node))
    }
}

impl Evaluation {
    pub(super) async fn provider(
        &self,
        frame: &Frame,
        node: NodeId,
        waits: Waits,
    ) -> Result<(), Failed> {
        let settings = self.evaluate_provider(frame, node, waits).await;
        let outcome = settings.as_ref().map(drop).map_err(|_| Failed);
        let _ = self.0.providers.get(&node).ok_or(Failed)?.set(settings);
        outcome
    }

    async fn evaluate_provider(
        &self,
        frame: &Frame,
        node: NodeId,
        mut waits: Waits,
    ) -> Result<ProviderSettings, Failed> {
        let compiled = &self.0.program.nodes[node.index()];
        let (Code::Provider { body, for_each, problems }, Decl::Provider(_, block)) =
            (&compiled.code, self.0.program.layout.decl(node))
        else {
            return Err(Failed);
        };
        let mut keys = None;
        if let Some(expr) = block.as_ref().and_then(|block| block.for_each.as_ref()) {
            let mut scope = Bound::new(self, frame, for_each, Repeat::NONE);
            scope.resolve(false, &mut waits).await?;
            let _turn = scope.turn().await;
            keys = scope.for_each(expr, false)?;
        }
        let keys = keys.unwrap_or(Keys::fixed(vec![InstanceKey::None]));
        let mut instances = BTreeMap::new();
        for (position, key) in keys.keys.iter().enumerate().filter(|_| !problems.has_errors()) {
            let repeat = Repeat { key: key.clone(), value: keys.known_each(position) };
            let mut scope = Bound::new(self, frame, &compiled.references, repeat);
            scope.resolve(false, &mut waits).await?;
            let _turn = scope.turn().await;
            instances.insert(key.clone(), scope.object_of(body)?);
        }
        Ok(ProviderSettings {
            instances,
            missing: problems.clone(),
            after: self.0.steps.join(waits),
        })
    }

    /// Waits for a provider block, which must be among the wanted nodes.
    pub async fn provider_settings(&self, node: NodeId) -> Result<&ProviderSettings, Failed> {
        let cell = self.0.providers.get(&node);
        if cell.is_some_and(|cell| cell.get().is_none()) {
            Box::pin(self.request(node)).await?;
        }
        match cell.and_then(|cell| cell.get()) {
            Some(settings) => settings.as_ref().map_err(|_| Failed),
            None if self.has_errors() => Err(Failed),
            None => {
                let detail = format!(
                    "{} is needed, but its module has no instance.",
                    self.0.program.describe(node)
                );
                Err(self.fail(
                    Diagnostic::error("Provider configuration not present")
                        .at(self.0.program.layout.span(node))
                        .detail(detail),
                ))
            }
        }
    }

    /// The `provider_meta` for an object that has no instance to evaluate it in, if it refers to nothing.
    pub fn constant_provider_meta(&self, block: &ResourceBlock) -> Option<Value> {
        let scope = Bound::new(self, &self.0.root, &block.references, Repeat::NONE);
        let meta = block.provider_meta.as_ref()?.evaluate(&scope, &mut Diagnostics::new());
        meta.is_wholly_known().then(|| meta.unmark_deep().0)
    }

    /// Evaluates a key in the `providers` map of the frame's call.
    pub(super) async fn passed_key(
        &self,
        frame: &Frame,
        node: NodeId,
        key: &Expr,
        mut waits: Waits,
    ) -> Result<Flow, Failed> {
        let (caller, repeat) = frame.caller()?;
        let mut scope =
            Bound::new(self, &caller, &self.0.program.nodes[node.index()].references, repeat);
        scope.resolve(true, &mut waits).await?;
        let _turn = scope.turn().await;
        Ok(self.flow(scope.value_of(key)?, waits))
    }

    /// The instance of the block's provider that a key names.
    pub(super) async fn keyed_provider(
        &self,
        block: &ResourceBlock,
        key: &Value,
        span: Span,
    ) -> Result<Arc<ProviderInstanceAddr>, Failed> {
        let invalid = |detail: String| {
            self.fail(Diagnostic::error("Invalid provider instance key").at(span).detail(detail))
        };
        if key.marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) {
            return Err(invalid(
                "The key is stored with each object, so it cannot be sensitive or ephemeral."
                    .into(),
            ));
        }
        let key = match convert(key, &Type::String).as_ref().map(Value::kind) {
            Ok(Kind::String(_) | Kind::Unknown) if self.phase() == Phase::Validate => {
                return Ok(block.provider.clone());
            }
            // With no key, the instance is deferred.
            Ok(Kind::Unknown) if self.allows_deferral() => return Ok(block.provider.clone()),
            Ok(Kind::String(key)) => InstanceKey::String(key.clone()),
            Ok(Kind::Unknown) => {
                let problem = Diagnostic::error("Invalid provider instance key")
                    .at(span)
                    .detail("The key depends on values that are known only after apply.");
                return Err(self.fail(problem.hint("Use -allow-deferral to apply in rounds.")));
            }
            _ => return Err(invalid("The key must be a string.".into())),
        };
        let config = &block.provider.config;
        let settings = self.provider_settings(block.provider_node.ok_or(Failed)?).await?;
        if !settings.instances.contains_key(&key) {
            return Err(invalid(format!("{config} has no instance {key}.")));
        }
        Ok(Arc::new(ProviderInstanceAddr { config: config.clone(), key }))
    }
}
