//! Deletes objects, or drops them from state.

use purlin_config::When;
use purlin_eval::{Evaluation, Failed, ProvisionerExpr, ResourceBlock};
use purlin_model::{
    Action, ApplyRequest, Change, JournalEntry, ObjectAddr, Operation, RemoteObject, ResourceMode,
};

use super::Applier;
use crate::moves::removed_block;
use crate::progress::{Progress, object_id};
use crate::site::Site;
use crate::stored::Live;

impl Applier {
    pub(super) async fn remove(&self, run: &Evaluation, change: &Change) -> Result<(), Failed> {
        self.session.proceed()?;
        let addr = match change.action {
            Action::CreateThenDelete => {
                &self.store.deposed_by_replacement(&change.addr.instance).ok_or(Failed)?
            }
            _ => &change.addr,
        };
        let Some(object) = self.store.get(addr) else { return Ok(()) };
        let drop_from_state = self.store.record(run, vec![JournalEntry::Remove(addr.clone())]);
        if addr.instance.resource.mode != ResourceMode::Managed {
            return drop_from_state.await;
        }
        if matches!(change.action, Action::Forget | Action::ForgetThenCreate) {
            let progress =
                Progress::start(&self.session, addr, Operation::Forget, object_id(&change.before));
            let result = drop_from_state.await;
            self.conclude(progress, Operation::Forget, result.map(|()| None));
            return result;
        }
        drop(drop_from_state);
        let block = self.session.program.find_resource(&addr.instance.block());
        let site = Site::open(&self.session, run, addr, block, change.provider.clone()).await?;
        let mut live = Live::of(&object, &change.before);
        // The old SDK reads a delete's timeout from private data, so this follows OpenTofu exactly.
        live.private = match change.action {
            Action::CreateThenDelete => site.plan_delete(&live).await?,
            _ => change.private.clone(),
        };
        self.delete(&site, &live).await
    }

    async fn delete(&self, site: &Site<'_>, live: &Live) -> Result<(), Failed> {
        let (run, addr) = (site.run, site.addr);
        let provisioners = self.destroy_provisioners(addr, site.block, live);
        let is_remote = !site.only_computes() || !provisioners.is_empty();
        let permit = site.permit_with(&provisioners).await?;
        if is_remote {
            self.store
                .record(run, vec![JournalEntry::Intent(addr.clone(), Operation::Delete)])
                .await?;
        }
        let progress =
            Progress::start(&self.session, addr, Operation::Delete, object_id(&live.value));
        let (mut result, mut entries) = (Ok(()), Vec::new());
        for expr in provisioners {
            let input =
                result.and_then(|()| run.destroy_provisioner(expr, &addr.instance, &live.value));
            result = self.provision(run, &addr.instance, expr, input).await;
        }
        if result.is_ok() {
            result = call_delete(site, live, &mut entries).await;
        }
        drop(permit);
        entries.extend(is_remote.then(|| JournalEntry::Outcome(addr.clone())));
        let result = self.store.record(run, entries).await.and(result);
        self.conclude(progress, Operation::Delete, result.map(|()| None));
        result
    }

    /// As in OpenTofu, a tainted or deposed object has none.
    fn destroy_provisioners<'a>(
        &'a self,
        addr: &ObjectAddr,
        block: Option<&'a ResourceBlock>,
        live: &Live,
    ) -> Vec<&'a ProvisionerExpr> {
        let program = &self.session.program;
        let declared = match block {
            _ if live.tainted || addr.deposed.is_some() => &[],
            Some(block) => &block.provisioners[..],
            None => removed_block(program.config(), &addr.instance)
                .map_or(&[][..], |removed| program.removed_provisioners(removed)),
        };
        declared.iter().filter(|expr| expr.config.when == When::Destroy).collect()
    }
}

/// Adds to `entries` what became of the object.
async fn call_delete(
    site: &Site<'_>,
    live: &Live,
    entries: &mut Vec<JournalEntry>,
) -> Result<(), Failed> {
    let RemoteObject { value: prior, private, identity } = live.remote();
    let planned = RemoteObject { value: site.null(), private, identity };
    let meta = site.meta_for_apply(&live.value);
    let reply = site
        .provider
        .apply(site.ty(), ApplyRequest { prior, planned, config: site.null(), meta })
        .await;
    let result = site.run.report(site.locate(reply.problems));
    let Some(RemoteObject { value, private, .. }) =
        reply.value.map(|applied| applied.object).filter(|left| !left.value.is_null())
    else {
        // After an error, no object in the reply does not show that none is left.
        entries.extend(result.is_ok().then(|| JournalEntry::Remove(site.addr.clone())));
        return result;
    };
    let value = site.mark(&value.unknown_as_null().mark_paths(&live.value.marked_paths()));
    entries.extend(
        site.encode(&Live { value, private, ..live.clone() })?
            .map(|object| JournalEntry::Put(site.addr.clone(), object)),
    );
    result.and_then(|()| {
        Err(site.fault(
            "Provider returned invalid result object after apply",
            "kept an object that it was to destroy",
        ))
    })
}
