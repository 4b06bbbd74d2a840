//! The factory that finds, starts and ends the providers of one working folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use purlin_model::{
    Observer, Provider, ProviderAddr, ProviderFactory, ProviderSchema, Silent, Stint,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::environment::Environment;
use crate::instance::Instance;
use crate::launch::{Launcher, Origin};
use crate::pool::{Pool, is_self_contained};
use crate::process::Roster;
use crate::reattach;
use crate::recall::CleanAnswers;
use crate::schema::{self, LazySchema};

/// What a [`Plugins`] is made from.
#[derive(Clone, Default)]
pub struct Settings {
    pub packages: BTreeMap<ProviderAddr, Package>,
    /// Where providers run.
    pub working_dir: PathBuf,
    /// The whole environment that providers get.
    pub env: Vec<(OsString, OsString)>,
    /// Where schemas and clean validations are remembered; without it nothing is kept on disk.
    pub cache_dir: Option<PathBuf>,
    /// The text of `TF_REATTACH_PROVIDERS`. A provider named there needs no package.
    pub reattach: Option<String>,
    /// Whether providers' logs become `tracing` events with the target `provider`.
    pub logs: bool,
    /// Is told how long each process took to start, and each schema to load.
    pub observer: Option<Arc<dyn Observer>>,
}

/// One installed provider.
#[derive(Clone, Debug)]
pub struct Package {
    /// Absolute, or relative to the working folder.
    pub executable: PathBuf,
    /// Identifies the package's content. Without it, as in `dev_overrides`, nothing is cached.
    pub hash: Option<String>,
}

/// Starts real provider plugins. Dropping it and its instances kills them.
pub struct Plugins {
    plugins: BTreeMap<ProviderAddr, Arc<Plugin>>,
    roster: Roster,
    prestarts: parking_lot::Mutex<JoinSet<()>>,
    pool: Option<Pool>,
}

impl Plugins {
    /// Starts nothing and reads no file. Fails only if `settings.reattach` is malformed.
    pub fn new(settings: Settings) -> Result<Self, Diagnostic> {
        let Settings { packages, working_dir, env, cache_dir, reattach, logs, observer } = settings;
        let observer = observer.unwrap_or_else(|| Arc::new(Silent));
        let environment = Arc::new(Environment::new(working_dir, env, logs));
        let roster = Roster::default();
        let installed = packages.into_iter().map(|(provider, package)| {
            (provider, Origin::Executable(package.executable), package.hash)
        });
        let running = reattach::parse(reattach.as_deref().unwrap_or_default())?
            .into_iter()
            .map(|(provider, endpoint)| (provider, Origin::Running(endpoint), None));
        let plugins = installed.chain(running).map(|(provider, origin, hash)| {
            let environment = environment.clone();
            let launcher = Launcher {
                provider: provider.clone(),
                origin,
                environment,
                roster: roster.clone(),
            };
            let (cache_dir, schema, spare) = (cache_dir.clone(), OnceCell::new(), Arc::default());
            let observer = observer.clone();
            (provider, Arc::new(Plugin { launcher, hash, cache_dir, schema, spare, observer }))
        });
        Ok(Self { plugins: plugins.collect(), roster, prestarts: Default::default(), pool: None })
    }

    /// Takes the providers that are safe to share from `pool`.
    pub fn sharing(self, pool: Option<Pool>) -> Self {
        Self { pool, ..self }
    }

    /// The pool that runs a provider, and its package's hash.
    fn pool_of<'a>(&'a self, plugin: &'a Plugin) -> Option<(&'a Pool, &'a str)> {
        let pool = self.pool.as_ref().filter(|_| is_self_contained(&plugin.launcher.provider));
        pool.zip(plugin.hash.as_deref())
    }

    /// Gets a process and the schema ready in the background, for the next `start` to use.
    ///
    /// Needs a Tokio runtime. A failure is left for `schema` or `start` to meet and report.
    pub fn prestart(&self, provider: &ProviderAddr) {
        let Some(plugin) = self.plugins.get(provider).cloned() else { return };
        if self.pool_of(&plugin).is_some() {
            return;
        }
        // Locked before returning, so that a `start` right after waits for this process.
        let Ok(mut spare) = plugin.spare.clone().try_lock_owned() else { return };
        self.prestarts.lock().spawn(async move {
            if spare.is_none() {
                *spare = plugin.launch_unless(None).await.ok();
            }
            if spare.is_some() {
                drop(spare);
                let _ = plugin.schema().await;
            }
        });
    }

    /// Ends every process without waiting for a slow one. Providers can be started again afterwards.
    pub async fn shutdown(&self) {
        let mut prestarts = std::mem::take(&mut *self.prestarts.lock());
        prestarts.shutdown().await;
        self.roster.end_all().await;
    }

    fn plugin(&self, provider: &ProviderAddr) -> Result<&Plugin, Diagnostic> {
        self.plugins.get(provider).map(Arc::as_ref).ok_or_else(|| {
            Diagnostic::error("Provider not installed")
                .detail(format!(
                    "The provider {provider} is needed, but this folder has no package for it."
                ))
                .hint("Run \"purlin init\" to install it.")
        })
    }
}

#[async_trait]
impl ProviderFactory for Plugins {
    async fn schema(
        &self,
        provider: &ProviderAddr,
    ) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Ok(self.plugin(provider)?.schema().await?)
    }

    async fn start(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        let plugin = self.plugin(provider)?;
        if let Some((pool, hash)) = self.pool_of(plugin) {
            let schema = plugin.schema().await?;
            if *schema.config().block.ty() == *Value::empty_object().ty() {
                return Ok(pool.instance(hash, &plugin.launcher, schema).await?);
            }
        }
        Ok(Arc::new(plugin.start().await?))
    }
}

/// One provider of a factory.
struct Plugin {
    launcher: Launcher,
    hash: Option<String>,
    cache_dir: Option<PathBuf>,
    schema: OnceCell<Arc<LazySchema>>,
    /// A process that nobody has used yet. The lock is held while it is being made ready.
    spare: Arc<Mutex<Option<Connection>>>,
    observer: Arc<dyn Observer>,
}

impl Plugin {
    async fn schema(&self) -> Result<Arc<LazySchema>, Diagnostics> {
        let load = || async {
            let fetch = async {
                let mut spare = self.spare.lock().await;
                let connection = self.launch_unless(spare.take()).await?;
                let archive = schema::fetch(&connection).await?;
                *spare = Some(connection);
                Ok(archive)
            };
            match &self.hash {
                Some(hash) => {
                    schema::cached(hash, self.cache_dir.as_deref(), &self.launcher, fetch).await
                }
                None => Ok(Arc::new(LazySchema::new(fetch.await?, None))),
            }
        };
        let timed = || Stint::Schema(&self.launcher.provider).time_async(&*self.observer, load());
        self.schema.get_or_try_init(timed).await.cloned()
    }

    async fn start(&self) -> Result<Instance, Diagnostics> {
        let schema = self.schema().await?;
        let spare = self.spare.lock().await.take();
        let connection = self.launch_unless(spare).await?;
        if schema.must_be_asked_of_each_process() && !connection.has_served_schema() {
            schema::request(&connection).await?;
        }
        let answers = self.hash.as_ref().zip(self.cache_dir.as_ref());
        let answers = answers
            .map(|(hash, folder)| CleanAnswers::new(folder, hash, &self.launcher.environment));
        Ok(Instance::new(connection, schema, answers))
    }

    async fn launch_unless(&self, spare: Option<Connection>) -> Result<Connection, Diagnostic> {
        match spare.filter(Connection::is_alive) {
            Some(connection) => Ok(connection),
            None => {
                Stint::Launch(&self.launcher.provider)
                    .time_async(&*self.observer, self.launcher.launch())
                    .await
            }
        }
    }
}
