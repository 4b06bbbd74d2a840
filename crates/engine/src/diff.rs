//! Has a provider plan one managed object: first for the plan, and again just before applying it.

use purlin_config::IgnoreChanges;
use purlin_eval::Failed;
use purlin_model::{PlanRequest, Planned, RemoteObject, Stint};
use purlin_value::{Path, Value};

use crate::marks::{mark_like, sensitive_paths};
use crate::object;
use crate::site::Site;
use crate::stored::Live;

/// What it takes to bring an object in line with its configuration.
pub(crate) struct Diff {
    pub(crate) verdict: Verdict,
    /// Its value has sensitive marks.
    pub(crate) planned: RemoteObject,
    pub(crate) replace_paths: Vec<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Keep,
    /// Only which attributes are sensitive changes, and the provider need not know.
    Remark,
    Create,
    Update,
    Replace,
}

const INVALID_PLAN: &str = "Provider produced invalid plan";

impl Site<'_> {
    /// `config` comes with its marks. `force` asks for a replacement even if an update would do.
    pub(crate) async fn diff(
        &self,
        prior: Option<&Live>,
        config: &Value,
        force: bool,
    ) -> Result<Diff, Failed> {
        self.validate(config).await?;
        let Some(live) = prior else {
            let planned = self.plan_object(self.nothing(), config).await?.object;
            return Ok(Diff {
                verdict: Verdict::Create,
                planned: self.marked(planned, config),
                replace_paths: Vec::new(),
            });
        };
        let (prior, block) = (live.remote(), &self.schema.block);
        let ignored = self.ignored();
        let effective = match &ignored {
            Ignored::All => object::ignore_all_changes(block, &live.value, config),
            Ignored::Paths(paths) => object::ignore_changes(&live.value, config, paths),
        };
        let Planned { object: mut planned, requires_replace, legacy } =
            self.plan_object(prior.clone(), &effective).await?;
        if legacy {
            // The old SDK can plan changes to what it was not asked to change.
            planned.value = match &ignored {
                Ignored::All => prior.value.clone(),
                Ignored::Paths(paths) => {
                    object::ignore_changes(&prior.value, &planned.value, paths)
                }
            };
        }
        let replace_paths =
            object::replace_paths(block, &prior.value, &planned.value, &requires_replace).map_err(
                |error| {
                    self.fault(
                        INVALID_PLAN,
                        &format!("blamed a replacement on something that does not exist: {error}"),
                    )
                },
            )?;
        if force || !replace_paths.is_empty() {
            // Nothing of the old object is kept, so nothing is ignored.
            let planned = self
                .plan_object(RemoteObject { private: planned.private, ..self.nothing() }, config)
                .await?
                .object;
            let planned = self.marked(self.marked(planned, &effective), config);
            return Ok(Diff { verdict: Verdict::Replace, planned, replace_paths });
        }
        let unchanged = planned.value.try_equals(&prior.value) == Some(true);
        let planned = self.marked(planned, &effective);
        let verdict = match unchanged {
            true if sensitive_paths(&planned.value).eq(sensitive_paths(&live.value)) => {
                Verdict::Keep
            }
            true => Verdict::Remark,
            false => Verdict::Update,
        };
        Ok(Diff { verdict, planned, replace_paths })
    }

    /// Lets a provider that asks for it object to a delete. Gives the private data for the delete.
    pub(crate) async fn plan_delete(&self, live: &Live) -> Result<bytes::Bytes, Failed> {
        let source = self.session.schemas.0.get(&self.provider_addr.config.provider);
        if !source.is_some_and(|schema| schema.plans_destroy()) {
            return Ok(live.private.clone());
        }
        let request = PlanRequest {
            prior: live.remote(),
            proposed: self.null(),
            config: self.null(),
            meta: self.meta.clone(),
        };
        let planned = self.call(self.provider.plan(self.ty(), request)).await?.object;
        if planned.value.is_null() {
            Ok(planned.private)
        } else {
            Err(self.fault(INVALID_PLAN, "planned to keep an object that is to be destroyed"))
        }
    }

    async fn plan_object(
        &self,
        prior: RemoteObject,
        marked_config: &Value,
    ) -> Result<Planned, Failed> {
        let (block, config, before) =
            (&self.schema.block, marked_config.unmark_deep().0, prior.value.clone());
        let proposed = object::proposed_new(block, &before, &config);
        let request =
            PlanRequest { prior, proposed, config: config.clone(), meta: self.meta.clone() };
        let (observer, call) =
            (&*self.session.context.observer, self.provider.plan(self.ty(), request));
        let mut planned = self.call(Stint::Diff(self.addr).time_async(observer, call)).await?;
        if planned.object.value.is_null() {
            return Err(self.fault(INVALID_PLAN, "planned no object although one is configured"));
        }
        if !planned.legacy {
            let breaches = object::check_plan(block, &before, &config, &planned.object.value);
            self.faults(
                INVALID_PLAN,
                "planned a value that the configuration rules out",
                breaches,
                marked_config,
            )?;
        }
        planned.object.value = object::null_write_only(block, &planned.object.value);
        Ok(planned)
    }

    fn marked(&self, planned: RemoteObject, config: &Value) -> RemoteObject {
        let value = self.mark_content_hash(self.mark(&mark_like(&planned.value, config)));
        RemoteObject { value, ..planned }
    }

    fn nothing(&self) -> RemoteObject {
        RemoteObject::plain(self.null())
    }

    fn ignored(&self) -> Ignored {
        match self.block.map(|block| &block.config.ignore_changes) {
            Some(IgnoreChanges::All) => Ignored::All,
            Some(IgnoreChanges::Paths(paths)) => {
                Ignored::Paths(paths.iter().map(|(path, _)| path.clone()).collect())
            }
            None => Ignored::Paths(Vec::new()),
        }
    }
}

enum Ignored {
    All,
    Paths(Vec<Path>),
}
