//! Creates, updates or reads one instance.

use purlin_config::When;
use purlin_eval::{Failed, Ready};
use purlin_model::{
    Action, ApplyRequest, Change, JournalEntry, ObjectAddr, Operation, RemoteObject,
};
use purlin_syntax::Diagnostic;
use purlin_value::Value;

use super::Applier;
use crate::data::unread;
use crate::diff::{Diff, Verdict};
use crate::object;
use crate::progress::{Progress, object_id};
use crate::site::Site;
use crate::stored::Live;

const INCONSISTENT_PLAN: &str = "Provider produced inconsistent final plan";
const INCONSISTENT_RESULT: &str = "Provider produced inconsistent result after apply";

/// What a create or an update left behind, and whether it succeeded.
struct Made {
    object: Option<Live>,
    result: Result<(), Failed>,
}

impl Applier {
    pub(super) async fn read(&self, addr: &ObjectAddr, ready: &Ready<'_>) -> Result<Value, Failed> {
        let (site, config) =
            (Site::of(&self.session, addr, ready).await?, known_config(ready, addr).await?);
        let Some(live) = site.read_data(ready, &config).await? else {
            return Ok(unread(&site.schema, &config));
        };
        let entries = site.encode(&live)?.map(|object| JournalEntry::Put(addr.clone(), object));
        self.store.record(site.run, entries.into_iter().collect()).await?;
        Ok(site.mark(&live.value))
    }

    pub(super) async fn converge(
        &self,
        change: &Change,
        ready: &mut Ready<'_>,
    ) -> Result<Value, Failed> {
        let addr = &change.addr;
        let (site, config) =
            (Site::of(&self.session, addr, ready).await?, known_config(ready, addr).await?);
        let stored = self.store.get(addr).filter(|_| change.action == Action::Update);
        let prior = stored.map(|object| Live::of(&object, &change.before.unmark_deep().0));
        let diff = final_plan(&site, change, prior.as_ref(), &config).await?;
        if diff.verdict == Verdict::Keep {
            return Ok(diff.planned.value);
        }
        let operation = if prior.is_some() { Operation::Update } else { Operation::Create };
        let provisioners = || {
            ready
                .block
                .provisioners
                .iter()
                .filter(|expr| expr.config.when == When::Create && prior.is_none())
        };
        let (provisioners, is_remote) = (
            Vec::from_iter(provisioners()),
            !site.only_computes() || provisioners().next().is_some(),
        );

        let permit = site.permit_with(&provisioners).await?;
        if is_remote {
            self.store
                .record(site.run, vec![JournalEntry::Intent(addr.clone(), operation)])
                .await?;
        }
        let progress = Progress::start(
            &self.session,
            addr,
            operation,
            object_id(&change.before).filter(|_| prior.is_some()),
        );
        let Made { mut object, mut result } = make(&site, prior.as_ref(), diff, &config).await;
        let mut entries = Vec::new();
        if let Some(live) = &mut object {
            let program = &self.session.program;
            live.dependencies = self.strays.dependencies(program, ready.block);
            live.create_before_destroy = self.spread.includes(program, ready.block.node, change);
            // The old object is set aside only now that there is a new one to take its place.
            entries.extend(
                (change.action == Action::CreateThenDelete)
                    .then(|| {
                        self.store.depose(addr, self.plan.deferred.deposed_keys(&addr.instance))
                    })
                    .flatten(),
            );
            if result.is_ok() && !provisioners.is_empty() {
                // Saved as tainted first: after a crash in a provisioner, only state remembers the object.
                live.tainted = true;
                result = self.save(&site, live, std::mem::take(&mut entries)).await;
                for expr in provisioners {
                    let input =
                        result.and_then(|()| ready.provisioner(expr, &addr.instance, &live.value));
                    result = self.provision(site.run, &addr.instance, expr, input).await;
                }
            }
            live.tainted = result.is_err() && prior.is_none();
        }
        drop(permit);
        entries.extend(is_remote.then(|| JournalEntry::Outcome(addr.clone())));
        let saved = match &object {
            Some(live) => self.save(&site, live, entries).await,
            None => self.store.record(site.run, entries).await,
        };
        let value = result.and(saved).and_then(|()| object.map(|live| live.value).ok_or(Failed));
        self.conclude(progress, operation, value.as_ref().map(object_id).map_err(|_| Failed));
        value
    }

    /// Records the object together with the other entries.
    async fn save(
        &self,
        site: &Site<'_>,
        live: &Live,
        mut entries: Vec<JournalEntry>,
    ) -> Result<(), Failed> {
        entries
            .extend(site.encode(live)?.map(|object| JournalEntry::Put(site.addr.clone(), object)));
        self.store.record(site.run, entries).await
    }

    pub(super) fn conclude(
        &self,
        progress: Progress<'_>,
        operation: Operation,
        result: Result<Option<purlin_model::ObjectId>, Failed>,
    ) {
        self.rolls.iter().for_each(|roll| roll.note_operation(&progress.addr.instance));
        match result {
            Ok(id) => {
                self.store.count(operation);
                progress.finish(id);
            }
            Err(Failed) => progress.fail(),
        }
    }
}

async fn known_config(ready: &Ready<'_>, addr: &ObjectAddr) -> Result<Value, Failed> {
    Some(ready.config().await?).filter(Value::is_wholly_known).ok_or_else(|| {
        let problem = Diagnostic::error("Configuration still unknown")
            .at(ready.block.config.span)
            .detail(format!(
                "The arguments of {addr} depend on something that this apply does not create."
            ));
        ready.run().fail(
            problem
                .hint("If the plan was made with -target or -exclude, include what they refer to."),
        )
    })
}

/// Plans again now that every value is known, and holds the result to what users approved.
async fn final_plan(
    site: &Site<'_>,
    change: &Change,
    prior: Option<&Live>,
    config: &Value,
) -> Result<Diff, Failed> {
    let diff = site.diff(prior, config, false).await?;
    if diff.verdict == Verdict::Replace {
        return Err(site
            .fault(INCONSISTENT_PLAN, "now wants to replace an object that it planned to update"));
    }
    let (approved, actual) = (change.after.unmark_deep().0, diff.planned.value.unmark_deep().0);
    let breaches = object::check_compatible(&site.schema.block, &approved, &actual);
    site.faults(
        INCONSISTENT_PLAN,
        "now plans something other than what was approved",
        breaches,
        &diff.planned.value,
    )?;
    Ok(diff)
}

async fn make(site: &Site<'_>, prior: Option<&Live>, diff: Diff, config: &Value) -> Made {
    let marked = diff.planned.value;
    if let (Verdict::Remark, Some(prior)) = (diff.verdict, prior) {
        return Made { object: Some(Live { value: marked, ..prior.clone() }), result: Ok(()) };
    }
    let (planned, marks) = marked.unmark_with_paths();
    let request = ApplyRequest {
        prior: prior.map_or_else(|| site.null(), |live| live.value.unmark_deep().0),
        planned: RemoteObject {
            value: planned.clone(),
            private: diff.planned.private,
            identity: diff.planned.identity.clone(),
        },
        config: config.unmark_deep().0,
        meta: site.meta_for_apply(config),
    };
    let reply = site.provider.apply(site.ty(), request).await;
    if reply.value.is_none() && prior.is_none() {
        let detail = format!(
            "The provider gave no answer about {}, so the object may exist although state lacks it.",
            site.addr
        );
        let warning = Diagnostic::warning("Result of a create is unknown").detail(detail);
        let _ = site.run.report(
            warning.hint("Look for it in the remote system, and import it if it is there."),
        );
    }
    let mut result = site.run.report(site.locate(reply.problems));
    let Some(applied) = reply.value.filter(|applied| !applied.object.value.is_null()) else {
        return Made {
            object: None,
            result: result
                .and_then(|()| Err(site.fault(INCONSISTENT_RESULT, "gave no object and no error"))),
        };
    };
    let RemoteObject { value, private, identity } = applied.object;
    if result.is_ok() && !value.is_wholly_known() {
        result = Err(site
            .fault("Provider returned invalid result object after apply", "left values unknown"));
    }
    if result.is_ok() && !applied.legacy {
        let breaches = object::check_compatible(&site.schema.block, &planned, &value);
        result = site.faults(
            INCONSISTENT_RESULT,
            "made something other than what it planned",
            breaches,
            &marked,
        );
    }
    let value = site.mark(
        &object::null_write_only(&site.schema.block, &value.unknown_as_null()).mark_paths(&marks),
    );
    Made {
        object: Some(Live::new(RemoteObject {
            value,
            private,
            identity: identity.or(diff.planned.identity),
        })),
        result,
    }
}
