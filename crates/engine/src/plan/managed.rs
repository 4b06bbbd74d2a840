//! Decides what becomes of a managed instance that the configuration declares.

use std::sync::Arc;

use purlin_config::When;
use purlin_eval::{Failed, Instance, Outcome, Ready, ResourceBlock};
use purlin_model::{Action, BlockAddr, Change, Import, Object, ObjectAddr, PlanMode, Reason};
use purlin_syntax::Diagnostic;
use purlin_value::Value;

use super::Planner;
use crate::diff::Verdict;
use crate::marks::{mark_sensitive, sensitive_paths};
use crate::site::Site;
use crate::stored::Live;

impl Planner {
    pub(super) async fn managed(
        &self,
        instance: &Instance,
        addr: &ObjectAddr,
        mut ready: Ready<'_>,
        stored: Option<&Arc<Object>>,
        refreshed: Option<Live>,
    ) -> Result<Outcome, Failed> {
        let (site, block, options) =
            (Site::of(&self.session, addr, &ready).await?, ready.block, self.options());
        let import = instance
            .import(&addr.instance)
            .filter(|_| stored.is_none() && options.mode == PlanMode::Normal);
        let mut prior = match (refreshed, stored, &import) {
            (Some(live), ..) => Some(live),
            (_, Some(object), _) => {
                Some(self.bring_up_to_date(&site, object, options.refresh).await?)
            }
            (.., Some(request)) => Some(Box::pin(site.import(&request.id)).await?),
            _ => None,
        };
        let dependencies = || self.strays.dependencies(&self.session.program, block);
        let create_before_destroy = self.create_before_destroy.contains(block.node);
        if let Some(live) = &mut prior {
            // As in OpenTofu, an import brings neither up to date.
            if import.is_none() || !options.refresh {
                live.create_before_destroy = create_before_destroy;
            }
            if import.is_none() && options.refresh {
                live.dependencies = merged(&live.dependencies, &dependencies());
            }
        }
        let planned = match options.mode {
            PlanMode::RefreshOnly => ready.check_preconditions().await.map(|()| None),
            _ => self
                .plan_managed(&site, &ready, prior.as_mut(), import.map(|request| request.id), None)
                .await
                .map(Some),
        };
        if let Some(live) = &mut prior {
            if matches!(&planned, Ok(Some(change)) if change.action == Action::NoOp)
                && live.dependencies != dependencies()
            {
                live.dependencies = dependencies();
                live.create_before_destroy = create_before_destroy;
            }
            let object = site.encode(live)?;
            if object.as_ref() != stored {
                self.ledger.set_object(addr, object);
            }
        }
        let Some(change) = planned? else {
            let value = prior.map(|live| live.value).filter(|value| !value.is_null());
            ready.check_postconditions(value.as_ref().unwrap_or(&Value::dynamic())).await?;
            return Ok(value.into());
        };
        let (action, value) = (change.action, change.after.clone());
        let number = self.ledger.add(Some(block.node), change, ready.provider_after);
        if matches!(action, Action::DeleteThenCreate | Action::CreateThenDelete)
            && ready.prevent_destroy
        {
            return Err(site.run.fail(protected(block, addr)));
        }
        ready.check_postconditions(&value).await?;
        Ok(Outcome {
            value: Some(value),
            after: if action == Action::NoOp {
                ready.pass_through()
            } else {
                ready.converge(number)
            },
        })
    }

    /// `triggered` is given for a deferred instance, whose triggers need not be in the plan.
    pub(super) async fn plan_managed(
        &self,
        site: &Site<'_>,
        ready: &Ready<'_>,
        prior: Option<&mut Live>,
        import: Option<purlin_value::Str>,
        triggered: Option<bool>,
    ) -> Result<Change, Failed> {
        let triggered = match triggered {
            Some(triggered) => triggered,
            None => self.is_triggered(ready).await?,
        };
        let requested = !self.options().replace.is_empty()
            && self.ledger.is_replacement_requested(&site.addr.instance);
        ready.check_preconditions().await?;
        let config = ready.config().await?;
        let prior = prior.filter(|live| !live.value.is_null()).map(|live| {
            if import.is_some() {
                live.value = mark_sensitive(&live.value, sensitive_paths(&config));
            }
            &*live
        });
        let triggered = triggered || (prior.is_some() && site.is_gate_due(ready, &config));
        let diff =
            site.diff(prior.filter(|live| !live.tainted), &config, triggered || requested).await?;
        let (action, reason) = match diff.verdict {
            Verdict::Keep => (Action::NoOp, None),
            Verdict::Remark | Verdict::Update => (Action::Update, None),
            Verdict::Create if prior.is_none() => (Action::Create, None),
            Verdict::Create => {
                (self.replacement(site, ready.block), Some(Reason::ReplaceBecauseTainted))
            }
            Verdict::Replace if requested => {
                (self.replacement(site, ready.block), Some(Reason::ReplaceByRequest))
            }
            Verdict::Replace => {
                (self.replacement(site, ready.block), Some(Reason::ReplaceBecauseCannotUpdate))
            }
        };
        let before = prior.map_or_else(|| site.null(), |live| site.mark(&live.value));
        Ok(Change {
            reason: if triggered { Some(Reason::ReplaceByTriggers) } else { reason },
            replace_paths: diff.replace_paths,
            private: diff.planned.private,
            import: import.map(|id| Import { id, generated_config: None }),
            ..self.change(site.addr, &site.provider_addr, action, before, diff.planned.value)
        })
    }

    fn replacement(&self, site: &Site<'_>, block: &ResourceBlock) -> Action {
        if !block.config.destroy {
            return Action::ForgetThenCreate;
        }
        if !self.create_before_destroy.contains(block.node) {
            return Action::DeleteThenCreate;
        }
        if let Some(skipped) =
            block.provisioners.iter().find(|expr| expr.config.when == When::Destroy)
        {
            let detail = format!(
                "{} is replaced with create_before_destroy, and then the old object's destroy provisioners are skipped.",
                block.addr
            );
            let _ = site.run.report(
                Diagnostic::warning("Destroy provisioner will not run")
                    .at(skipped.config.span)
                    .detail(detail),
            );
        }
        Action::CreateThenDelete
    }

    async fn is_triggered(&self, ready: &Ready<'_>) -> Result<bool, Failed> {
        for trigger in ready.triggers()? {
            match self.ledger.fires(&self.session.program, &trigger).await {
                Some(true) => return Ok(true),
                Some(false) => {}
                None => {
                    let subject = trigger.resource.instance(trigger.key.unwrap_or_default());
                    let detail =
                        format!("The plan has no {subject}, so it cannot trigger a replacement.");
                    return Err(ready.run().fail(
                        Diagnostic::error("Invalid replace_triggered_by")
                            .at(trigger.span)
                            .detail(detail),
                    ));
                }
            }
        }
        Ok(false)
    }
}

/// Until the object is applied again, it may still need what it needed before.
fn merged(stored: &Arc<[BlockAddr]>, configured: &Arc<[BlockAddr]>) -> Arc<[BlockAddr]> {
    if stored.is_empty() || stored == configured {
        return configured.clone();
    }
    let mut all: Vec<_> = stored.iter().chain(configured.iter()).cloned().collect();
    all.sort_by_cached_key(ToString::to_string);
    all.dedup();
    all.into()
}

pub(super) fn protected(block: &ResourceBlock, addr: &ObjectAddr) -> Diagnostic {
    Diagnostic::error("Instance cannot be destroyed")
        .at(block.config.span)
        .about(addr)
        .detail(format!("The plan would destroy {addr}, but its block sets prevent_destroy."))
        .hint("Turn prevent_destroy off, or leave the instance out with -exclude.")
}
