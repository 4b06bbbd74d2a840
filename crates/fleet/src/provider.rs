//! Answers the engine's calls, for every type of the provider.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use purlin_model::{
    Applied, ApplyRequest, PlanRequest, Planned, Provider, RemoteObject, Reply, ResourceMode,
    ResourceType,
};
use purlin_value::Value;

use crate::failure::{Cause, Failure};
use crate::object::{Notes, Object};
use crate::resources::{self, host, lifecycle};
use crate::{Fleet, data, schema};

pub(crate) struct Machine(pub(crate) Arc<Fleet>);

#[async_trait]
impl Provider for Machine {
    async fn validate_resource(
        &self,
        mode: ResourceMode,
        ty: ResourceType<'_>,
        config: Value,
    ) -> Reply<()> {
        let config = Object::of(ty.schema, &config);
        let failures = config.map(|config| resources::check(mode, ty.name, &config));
        Reply::new(Some(()), failures.into_iter().flatten().map(Into::into).collect())
    }

    async fn read(
        &self,
        ty: ResourceType<'_>,
        current: RemoteObject,
        _: Option<Value>,
    ) -> Reply<RemoteObject> {
        let read = async {
            let stored = Object::stored(ty.schema, &current.value, &current.private)?;
            match (stored, resources::find(ty.name)) {
                (None, _) => Ok(None),
                (Some(stored), Some(resource)) => lifecycle::read(&self.0, resource, stored).await,
                (Some(stored), None) => Ok(Some(host::read(&self.0, stored))),
            }
        };
        Reply::of(read.await.map(|found| remote(ty, found)))
    }

    async fn plan(&self, ty: ResourceType<'_>, request: PlanRequest) -> Reply<Planned> {
        let PlanRequest { prior, proposed, config, .. } = request;
        let plan = async {
            let stored = Object::stored(ty.schema, &prior.value, &prior.private)?;
            let wanted = Object::of(ty.schema, &config).zip(Object::of(ty.schema, &proposed));
            let Some((config, mut planned)) = wanted else {
                let stored = stored.filter(|_| ty.name == host::NAME);
                let noted = stored.map(|stored| host::plan_delete(&self.0, stored).into_remote());
                let private = noted.unwrap_or(prior).private;
                return Ok((RemoteObject { private, ..remote(ty, None) }, Vec::new()));
            };
            // The plan of a replacement has no prior object, but its notes go to the delete. The
            // create is planned again without them.
            if stored.is_some() || ty.name != host::NAME {
                planned.notes = Notes::decode(&prior.private)?;
            }
            for argument in schema::arguments(ResourceMode::Managed, ty.name) {
                if let Some(default) = argument.default().filter(|_| !config.has(argument.name)) {
                    planned.set(argument.name, default);
                }
            }
            let (fleet, prior) = (&*self.0, stored.as_ref());
            let replace = match resources::find(ty.name) {
                Some(it) => lifecycle::plan(fleet, it, prior, &config, &mut planned).await?,
                None => host::plan(fleet, prior, &mut planned).await.map(|()| Vec::new())?,
            };
            Ok::<_, Failure>((planned.into_remote(), replace))
        };
        let planned =
            |(object, requires_replace)| Planned { object, requires_replace, legacy: false };
        Reply::of(plan.await.map(planned))
    }

    /// `meta` lists the arguments that hold something sensitive.
    async fn apply(&self, ty: ResourceType<'_>, request: ApplyRequest) -> Reply<Applied> {
        let ApplyRequest { prior, planned, config, meta } = request;
        let sensitive = meta.iter().flat_map(Value::children).filter_map(Value::as_str).collect();
        let mut job = resources::Job::new(&self.0, sensitive);
        let apply = async {
            let prior = Object::stored(ty.schema, &prior, &planned.private)?;
            let planned = Object::stored(ty.schema, &planned.value, &planned.private)?;
            let wanted = planned.zip(Object::of(ty.schema, &config));
            match (resources::find(ty.name), wanted, prior) {
                (Some(resource), Some((planned, config)), prior) => {
                    lifecycle::apply(&mut job, resource, prior, config, planned).await.map(Some)
                }
                (Some(resource), None, Some(prior)) => {
                    lifecycle::destroy(&mut job, resource, prior).await.map(|()| None)
                }
                (None, Some((planned, _)), prior) => {
                    host::apply(&self.0, prior, planned).await.map(Some)
                }
                (None, None, Some(prior)) => {
                    host::destroy(&self.0, &prior);
                    Ok(None)
                }
                (_, None, None) => Ok(None),
            }
        };
        let (result, mut problems) = (apply.await, job.warnings);
        let made = match result {
            Ok(made) => Some(made),
            Err(failure) => {
                // No object and an error leaves state as it was. No answer also warns of the doubt.
                let is_certain = failure.cause != Cause::Lost;
                problems.push(failure.into());
                is_certain.then_some(None)
            }
        };
        Reply::new(made.map(|made| Applied { object: remote(ty, made), legacy: false }), problems)
    }

    async fn import(&self, ty: ResourceType<'_>, id: &str) -> Reply<Vec<(String, RemoteObject)>> {
        let mut object = Object::empty(ty.schema);
        for argument in schema::arguments(ResourceMode::Managed, ty.name) {
            object.set_or_clear(argument.name, argument.default());
        }
        let found = match resources::find(ty.name) {
            Some(resource) => lifecycle::import(&self.0, resource, id, object).await,
            None => host::import(id, object).map(Some),
        };
        Reply::of(found.map(|found| vec![(ty.name.to_owned(), remote(ty, found))]))
    }

    async fn read_data(
        &self,
        ty: ResourceType<'_>,
        config: Value,
        _: Option<Value>,
    ) -> Reply<Value> {
        let config = Object::of(ty.schema, &config).unwrap_or_else(|| Object::empty(ty.schema));
        Reply::of(data::read(&self.0, ty.name, config).await.map(|found| found.into_remote().value))
    }

    async fn interrupt(&self) {
        self.0.controller.interrupt();
    }

    /// Releases the hosts' locks. The connections belong to the fleet, and stay.
    async fn close(&self) {
        let hosts = self.0.roster.lock().hosts();
        join_all(hosts.iter().map(|host| host.end_changes())).await;
    }
}

fn remote(ty: ResourceType<'_>, object: Option<Object>) -> RemoteObject {
    object
        .map(Object::into_remote)
        .unwrap_or_else(|| RemoteObject::plain(Value::null(ty.schema.block.ty().clone())))
}
