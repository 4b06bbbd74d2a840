//! A scratch folder with one provider, and short ways to call it.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use purlin_model::{
    Applied, ApplyRequest, Block, PlanRequest, Planned, Provider, ProviderAddr, ProviderFactory,
    ProviderSchema, RemoteObject, Reply, ResourceMode, ResourceType, Schema,
};
use purlin_plugin::{Package, Plugins, Settings};
use purlin_testkit::lab::{self, Lab};
use purlin_value::{Type, Value, json};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

pub(crate) struct Bench {
    pub(crate) folder: TempDir,
    pub(crate) address: ProviderAddr,
    pub(crate) settings: Settings,
    pub(crate) lab: Lab,
}

impl Bench {
    /// The lab provider, with nothing cached.
    pub(crate) fn lab() -> Self {
        Self::of(lab::SOURCE, lab::executable())
    }

    pub(crate) fn of(source: &str, executable: PathBuf) -> Self {
        let folder = TempDir::new().unwrap();
        let address: ProviderAddr = source.parse().unwrap();
        let settings = Settings {
            packages: [(address.clone(), Package { executable, hash: None })].into(),
            working_dir: folder.path().into(),
            ..Settings::default()
        };
        Self { lab: Lab::of(folder.path()), folder, address, settings }
    }

    pub(crate) fn package(&mut self) -> &mut Package {
        self.settings.packages.get_mut(&self.address).unwrap()
    }

    pub(crate) fn set_env(&mut self, name: &str, value: &str) {
        self.settings.env.push((name.into(), value.into()));
    }

    pub(crate) fn plugins(&self) -> Plugins {
        Plugins::new(self.settings.clone()).unwrap()
    }

    pub(crate) async fn start(&self) -> Started {
        let plugins = self.plugins();
        let schema = plugins.schema(&self.address).await.unwrap();
        Started { provider: plugins.start(&self.address).await.unwrap(), schema }
    }

    pub(crate) async fn configured(&self) -> Started {
        let started = self.start().await;
        ok(started.configure(started.config(json!({}))).await);
        started
    }

    /// The errors of a start that fails.
    pub(crate) async fn refusal(&self) -> String {
        let errors = self.plugins().start(&self.address).await.err().expect("the start fails");
        errors.into_iter().map(|error| format!("{}: {}\n", error.summary, error.detail)).collect()
    }
}

pub(crate) struct Started {
    provider: Arc<dyn Provider>,
    pub(crate) schema: Arc<dyn ProviderSchema>,
}

impl Deref for Started {
    type Target = dyn Provider;

    fn deref(&self) -> &Self::Target {
        &*self.provider
    }
}

impl Started {
    pub(crate) fn config(&self, fields: Json) -> Value {
        object(&self.schema.config().block, fields)
    }

    pub(crate) fn kind(&self, mode: ResourceMode, name: &'static str) -> Kind {
        Kind { name, schema: self.schema.resource(mode, name).unwrap() }
    }

    pub(crate) fn managed(&self, name: &'static str) -> Kind {
        self.kind(ResourceMode::Managed, name)
    }

    pub(crate) async fn plan_create(&self, kind: &Kind, config: &Value) -> Reply<Planned> {
        let (proposed, config) = (config.clone(), config.clone());
        self.plan(kind.ty(), PlanRequest { prior: kind.absent(), proposed, config, meta: None })
            .await
    }

    pub(crate) async fn try_create(&self, kind: &Kind, fields: Json) -> Reply<Applied> {
        let config = kind.object(fields);
        let planned = ok(self.plan_create(kind, &config).await).object;
        let prior = kind.absent().value;
        self.apply(kind.ty(), ApplyRequest { prior, planned, config, meta: None }).await
    }

    pub(crate) async fn create(&self, kind: &Kind, fields: Json) -> RemoteObject {
        ok(self.try_create(kind, fields).await).object
    }

    pub(crate) async fn plan_delete(&self, kind: &Kind, prior: RemoteObject) -> Planned {
        let (proposed, config) = (kind.absent().value, kind.absent().value);
        ok(self.plan(kind.ty(), PlanRequest { prior, proposed, config, meta: None }).await)
    }
}

/// A resource type that owns its schema.
pub(crate) struct Kind {
    name: &'static str,
    pub(crate) schema: Arc<Schema>,
}

impl Kind {
    pub(crate) fn ty(&self) -> ResourceType<'_> {
        ResourceType { name: self.name, schema: &self.schema }
    }

    pub(crate) fn object(&self, fields: Json) -> Value {
        object(&self.schema.block, fields)
    }

    pub(crate) fn absent(&self) -> RemoteObject {
        let value = Value::null(self.schema.block.ty().clone());
        RemoteObject { value, private: Bytes::new(), identity: None }
    }
}

/// Attributes that are left out are null.
pub(crate) fn object(block: &Block, fields: Json) -> Value {
    json::decode(&fields.to_string(), block.ty()).unwrap()
}

pub(crate) fn with(object: &Value, name: &str, value: Value) -> Value {
    let others = object.fields().unwrap().iter().filter(|(key, _)| &***key != name);
    Value::object(
        others.map(|(key, value)| (key.clone(), value.clone())).chain([(name.into(), value)]),
    )
}

#[track_caller]
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object.get(name).and_then(Value::as_str).unwrap()
}

pub(crate) fn unknown_text() -> Value {
    Value::unknown(Type::String)
}

#[track_caller]
pub(crate) fn ok<T>(reply: Reply<T>) -> T {
    assert!(reply.problems.is_empty(), "{}", problems(&reply));
    reply.value.unwrap()
}

pub(crate) fn problems<T>(reply: &Reply<T>) -> String {
    let diagnostics = reply.problems.iter().map(|problem| &problem.diagnostic);
    diagnostics.map(|problem| format!("{}: {}\n", problem.summary, problem.detail)).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[track_caller]
pub(crate) fn assert_fails<T>(reply: &Reply<T>, part: &str) {
    assert!(reply.has_errors());
    assert_has(&problems(reply), part);
}

/// Polls. The deadline only keeps a broken test from hanging.
pub(crate) async fn until(done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
