//! A root module in a checkout that is thrown away: a custodian keeps its journals, and its state
//! unless that is remote, and a courier brings its modules and providers.

use std::fs;
use std::sync::Arc;

use purlin_backend::{Backend, BackendConfig, Custodian, DEFAULT_WORKSPACE, StateId, StateStore};
use purlin_config::Purpose;
use purlin_install::{
    Courier, LOCK_FILE, LockFile, ModuleInstaller, Progress, Requirements, Stock,
};
use purlin_model::State;
use purlin_syntax::Diagnostic;

use crate::hosts::Hosts;
use crate::load::{Extent, HERE};
use crate::providers::requirements;
use crate::{Locking, Outcome, Settings, StateOptions, Workdir, io_error};

impl Workdir {
    /// Like [`Self::new`]. [`Self::attach`] and [`Self::stock`] take the place of `init`. All
    /// methods here block, and are for a runtime's blocking threads.
    pub fn hosted(settings: Settings, custodian: Arc<dyn Custodian>) -> Self {
        let workdir = Self::new(settings);
        workdir.shared.lock().custodian = Some(custodian);
        workdir
    }

    /// The same root module, with nothing read yet.
    pub fn afresh(&self) -> Self {
        let workdir = Self::new((*self.settings).clone());
        workdir.shared.lock().custodian = self.shared.lock().custodian.clone();
        workdir
    }

    /// Records the declared backend, and says which state it holds if it is remote. Unlike `init`,
    /// it migrates nothing and writes no state.
    pub fn attach(&self) -> Outcome<Option<StateId>> {
        let config = self.with_root(HERE, Extent::Settings, |root| self.record_backend(&root))?;
        let workspace = self.workspace()?;
        if !self.backend_with(&config)?.has_workspaces() && workspace != DEFAULT_WORKSPACE {
            let kind = config.kind();
            return Err(Diagnostic::error(format!("The {kind} backend has no workspaces"))
                .detail(format!("This environment's workspace is \"{workspace}\"."))
                .hint("Give the environment -workspace=default.")
                .into());
        }
        let id = config.is_remote().then(|| config.state_id(&self.surroundings(), &workspace));
        Ok(id.transpose()?)
    }

    /// The attached state, read without its lock and without a word about journals.
    pub fn stored_state(&self) -> Outcome<State> {
        Ok(self.attached_store()?.read()?.state)
    }

    /// What the local backend would read here, if no custodian took its place.
    pub fn checked_in_state(&self) -> Outcome<State> {
        let config = self.recorded_config()?;
        let local = if config.is_remote() { BackendConfig::default() } else { config };
        let backend = Backend::new(&local, self.surroundings(), self.state_cipher()?)?;
        Ok(backend.store(&self.workspace()?)?.read()?.state)
    }

    /// Makes the attached state exist, as a copy of `seed` if there is one.
    pub fn start_state(&self, seed: Option<&State>, locking: Locking) -> Outcome<()> {
        let store = self.attached_store()?;
        let open = self.open_store(&store, locking, "workspace-new")?;
        Ok(seed.map_or_else(|| open.save(), |seed| open.replace(seed, false))?)
    }

    /// Replays the journals, and gives the state that results.
    pub fn recover(&self, locking: Locking) -> Outcome<State> {
        let store = self.attached_store()?;
        Ok(self.open_store(&store, locking, "recovery")?.state)
    }

    /// The operations that the journals have no result for, each as `create ADDRESS`.
    pub fn in_doubt(&self) -> Outcome<Vec<String>> {
        Ok(self.attached_store()?.in_doubt()?)
    }

    fn attached_store(&self) -> Outcome<StateStore> {
        self.store(self.recorded_backend()?, &StateOptions::default())
    }

    /// Installs the modules, and the providers that they and `state` need.
    pub fn stock(&self, courier: &dyn Courier, mut state: State) -> Outcome<()> {
        let config = self.with_root(HERE, Extent::Whole(Purpose::Inspect), |root| {
            if !root.module.calls.is_empty() {
                self.stage("Initializing modules...");
            }
            let (layout, remote) = (self.layout(), self.module_remote()?);
            let progress = |step: Progress| self.step(step);
            let mut installer =
                ModuleInstaller::new(&layout, &remote, false, &progress).through(courier);
            let config = root.load(&mut installer, None).map(|loaded| loaded.config);
            let recorded = self.check(installer.finish(config.as_deref().ok()));
            config.and_then(|config| recorded.map(|()| config))
        })?;
        Hosts::adopt(&mut state, &config, &[]);
        self.stock_providers(courier, &requirements(&config, &[], &state), false)
    }

    pub(crate) fn stock_providers(
        &self,
        courier: &dyn Courier,
        required: &Requirements,
        upgrade: bool,
    ) -> Outcome<()> {
        if required.keys().all(|provider| provider.is_builtin()) {
            return Ok(());
        }
        self.stage("Initializing provider plugins...");
        // Here its mistakes can be quoted.
        LockFile::read(&self.settings.dir, &self.sources())?;
        let lock_path = self.path(LOCK_FILE);
        let old = fs::read(&lock_path).unwrap_or_default();
        let binding = if upgrade { &[][..] } else { &old };
        let Stock { folder, lock_file } =
            courier.providers(required, String::from_utf8_lossy(binding).into_owned())?;
        let data_dir = self.path(self.data_dir());
        let place = || {
            fs::create_dir_all(&data_dir)?;
            // An earlier `init` may have left one.
            let _ = fs::remove_file(data_dir.join("providers"));
            std::os::unix::fs::symlink(folder, data_dir.join("providers"))?;
            if lock_file.as_bytes() == old {
                return Ok(());
            }
            // It may be a link to one that several root modules share.
            let _ = fs::remove_file(&lock_path);
            fs::write(&lock_path, lock_file)
        };
        Ok(place().map_err(|cause| io_error("install providers", &self.data_dir(), &cause))?)
    }
}
