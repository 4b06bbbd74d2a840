//! Finds the installed providers, and starts them before the configuration has said which it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use purlin_config::{Config, TestFile};
use purlin_install::{CliConfig, Layout, Located, LockFile, Providers, Remote, Requirements};
use purlin_model::{Constraints, ProviderAddr, ProviderFactory, State};
use purlin_plugin::{Package, Plugins, reattached_providers};
use purlin_syntax::Diagnostic;

use crate::{Notice, Outcome, Workdir, cache, edit};

const REATTACH: &str = "TF_REATTACH_PROVIDERS";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Now,
    /// For commands that may get by with cached schemas.
    WhenNeeded,
}

/// The providers that the lock file selects, which nearly always are those that a run needs.
pub(crate) struct Installed {
    cli_config: Arc<CliConfig>,
    lock: LockFile,
    located: BTreeMap<ProviderAddr, Located>,
    plugins: Arc<Plugins>,
}

impl Installed {
    pub(crate) fn locked(&self) -> Vec<ProviderAddr> {
        self.lock.providers.keys().cloned().collect()
    }

    /// The lock file without its comments.
    pub(crate) fn lock_text(&self) -> Option<String> {
        let text = self.lock.to_string();
        text.find("\nprovider ").map(|start| text[start + 1..].to_owned())
    }

    fn satisfies(&self, provider: &ProviderAddr, constraints: &Constraints) -> bool {
        let allows = |version| constraints.is_empty() || constraints.allows_provider(version);
        provider.is_builtin()
            || self.located.get(provider).is_some_and(|it| it.version.as_ref().is_none_or(allows))
    }
}

impl Workdir {
    /// The versions in the lock file.
    pub fn provider_selections(&self) -> Outcome<BTreeMap<String, String>> {
        let lock = LockFile::read(&self.settings.dir, &self.sources())?;
        Ok(lock
            .providers
            .iter()
            .map(|(provider, lock)| (provider.to_string(), lock.version.to_string()))
            .collect())
    }

    /// Begins at once, in the background.
    pub(crate) fn start_providers(&self) -> impl Future<Output = Outcome<Installed>> + use<> {
        self.blocking(|workdir| workdir.installed_providers(Start::Now))
    }

    pub(crate) fn installed_providers(&self, start: Start) -> Outcome<Installed> {
        let cli_config = Arc::new(self.cli_config()?);
        let lock = LockFile::read(&self.settings.dir, &self.sources())?;
        let guess = lock.providers.keys().map(|provider| match &*provider.host {
            ProviderAddr::TERRAFORM_HOST => provider.with_host(ProviderAddr::DEFAULT_HOST),
            _ => provider.clone(),
        });
        let guess: Requirements =
            guess.map(|provider| (provider, Constraints::default())).collect();
        // A package that is missing or damaged is an error only if it turns out to be needed.
        let located = self
            .with_providers(&cli_config, |providers| providers.locate(&guess))?
            .unwrap_or_default();
        let plugins = self.plugins(&located)?;
        if start == Start::Now {
            located.keys().for_each(|provider| plugins.prestart(provider));
            cli_config.dev_overrides_warning().into_iter().for_each(|warning| self.warn(warning));
        }
        Ok(Installed { cli_config, lock, located, plugins })
    }

    /// A factory for every provider that the configuration and the state need.
    pub(crate) async fn factory(
        &self,
        installed: &Installed,
        required: Requirements,
    ) -> Outcome<Arc<Plugins>> {
        if required.iter().all(|(provider, constraints)| installed.satisfies(provider, constraints))
        {
            return Ok(installed.plugins.clone());
        }
        self.drop_state_check();
        let cli_config = installed.cli_config.clone();
        let located = self.blocking(move |workdir| {
            workdir.with_providers(&cli_config, |it| it.locate(&required))
        });
        installed.plugins.shutdown().await;
        Ok(self.plugins(&located.await??)?)
    }

    /// Adds the `machine` and `purlin` providers.
    pub(crate) fn with_builtins(&self, plugins: Arc<Plugins>) -> Arc<dyn ProviderFactory> {
        let operator = self.settings.operator.clone();
        let listener = Arc::new(move |text: &str| operator.tell(Notice::Step(text)));
        let others = self.fleet().beside(plugins);
        purlin_client::provider_beside(others, self.settings.env.to_vec(), listener)
    }

    pub(crate) fn cli_config(&self) -> Outcome<CliConfig> {
        let (config, problems) = CliConfig::load(&self.settings.env.to_vec(), &self.settings.cwd);
        self.check(problems).map(|()| config)
    }

    pub(crate) fn remote(&self, cli_config: &CliConfig) -> Remote {
        Remote::new(cli_config, &self.settings.env.to_vec(), &self.settings.cancel)
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { root: self.settings.dir.clone(), data_dir: self.data_dir() }
    }

    pub(crate) fn with_providers<T>(
        &self,
        cli_config: &CliConfig,
        then: impl FnOnce(Providers) -> T,
    ) -> Result<T, Diagnostic> {
        let env = &self.settings.env;
        let reattached =
            BTreeSet::from_iter(reattached_providers(env.get(REATTACH).unwrap_or_default())?);
        Ok(then(Providers {
            layout: &self.layout(),
            cli_config,
            sources: &self.sources(),
            cache_dir: cache::usable(env, &self.settings.cwd).as_deref(),
            reattached: &reattached,
        }))
    }

    fn plugins(
        &self,
        located: &BTreeMap<ProviderAddr, Located>,
    ) -> Result<Arc<Plugins>, Diagnostic> {
        let env = &self.settings.env;
        let package =
            |it: &Located| Package { executable: it.executable.clone(), hash: it.hash.clone() };
        let plugins = Plugins::new(purlin_plugin::Settings {
            packages: located
                .iter()
                .map(|(provider, it)| (provider.clone(), package(it)))
                .collect(),
            working_dir: self.settings.dir.clone(),
            env: env.to_vec(),
            cache_dir: cache::usable(env, &self.settings.cwd),
            reattach: env.get(REATTACH).map(str::to_owned),
            logs: env
                .get("TF_LOG_PROVIDER")
                .or(env.get("TF_LOG"))
                .is_some_and(|level| !level.eq_ignore_ascii_case("off")),
            observer: Some(self.settings.observer.clone()),
        })?;
        let plugins = Arc::new(plugins.sharing(self.shared.lock().pool.clone()));
        self.shared.lock().plugins.push(plugins.clone());
        Ok(plugins)
    }
}

pub(crate) fn requirements(config: &Config, tests: &[TestFile], state: &State) -> Requirements {
    let mut required = config.required_providers_with(tests);
    for provider in edit::providers(state) {
        required.entry(provider.clone()).or_default();
    }
    required
}
