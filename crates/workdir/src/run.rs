//! Gets configuration, state and providers ready for the engine, all three at once.

use std::sync::Arc;

use purlin_backend::Backend;
use purlin_config::{Config, Purpose};
use purlin_engine::{Context, Inputs};
use purlin_install::Requirements;
use purlin_model::{Schemas, State, Stint};
use purlin_provision::BuiltinProvisioners;
use purlin_syntax::Diagnostic;

use crate::backend::StoredStates;
use crate::hosts::Hosts;
use crate::load::{HERE, Loaded};
use crate::providers::{Installed, requirements};
use crate::writer::StateWriter;
use crate::{OpenState, Outcome, StateOptions, Workdir};

/// What a run that holds the state starts from.
pub(crate) struct Run {
    pub(crate) context: Context,
    pub(crate) schemas: Schemas,
    /// With providers' addresses as the configuration has them.
    pub(crate) state: State,
    pub(crate) writer: StateWriter,
}

/// The three things that are read side by side.
pub(crate) struct Gathered {
    pub(crate) config: Arc<Config>,
    pub(crate) stored: OpenState,
    pub(crate) installed: Installed,
}

impl Workdir {
    /// Gathers what is on disk, and asks for missing variables.
    pub(crate) async fn gather_here(
        &self,
        dir: Option<String>,
        options: StateOptions,
        operation: &'static str,
    ) -> Outcome<(Gathered, Inputs)> {
        let dir = dir.unwrap_or_else(|| HERE.to_owned());
        let installed = self.start_providers();
        // Before the loading, so that the questions of the two do not race.
        let settings_dir = dir.clone();
        if let Err(errors) = self.blocking(move |it| it.encryption_in(&settings_dir)).await {
            // A provider that started after the run's end would not be closed.
            let _ = installed.await;
            return Err(errors);
        }
        let load = move |workdir: &Workdir| {
            let Loaded { config, inputs, .. } =
                workdir.timed(Stint::Load, || workdir.load_with_backend(&dir, Purpose::Run))?;
            Ok((config, workdir.complete_inputs(inputs)?))
        };
        self.gather(installed, load, Workdir::recorded_backend, options, operation).await
    }

    /// Opens the state while `load` runs. If that fails, it stops waiting for the lock.
    pub(crate) async fn gather(
        &self,
        installed: impl Future<Output = Outcome<Installed>>,
        load: impl FnOnce(&Workdir) -> Outcome<(Arc<Config>, Inputs)> + Send + 'static,
        backend: impl FnOnce(&Workdir) -> Outcome<Backend> + Send + 'static,
        options: StateOptions,
        operation: &'static str,
    ) -> Outcome<(Gathered, Inputs)> {
        let loaded = self.blocking(load);
        let give_up = self.settings.cancel.child_token();
        let stored = self.blocking({
            let give_up = give_up.clone();
            move |workdir| {
                workdir.timed(Stint::OpenState, || {
                    workdir.open_store_until(
                        &workdir.store(backend(workdir)?, &options)?,
                        options.locking,
                        operation,
                        &give_up,
                    )
                })
            }
        });
        let loaded = loaded.await;
        if loaded.is_err() {
            give_up.cancel();
        }
        let (((config, inputs), stored), installed) =
            both(both(loaded, stored.await), installed.await)?;
        Ok((Gathered { config, stored, installed }, inputs))
    }

    pub(crate) async fn start_run(&self, gathered: Gathered) -> Outcome<Run> {
        let Gathered { config, stored: OpenState { mut state, session, .. }, installed } = gathered;
        let hosts = Hosts::adopt(&mut state, &config, &installed.locked());
        let mut context = self.context(config, &state, &installed).await?;
        let schemas = purlin_engine::schemas(&context, &state).await?;
        self.complete_providers(&mut context.config, &schemas).await;
        Ok(Run { context, schemas, state, writer: StateWriter::new(session, hosts) })
    }

    /// Fails unless the providers that `config` and `state` need are installed.
    pub(crate) async fn context(
        &self,
        config: Arc<Config>,
        state: &State,
        installed: &Installed,
    ) -> Outcome<Context> {
        let required = requirements(&config, &[], state);
        self.context_requiring(config, required, installed).await
    }

    pub(crate) async fn context_requiring(
        &self,
        config: Arc<Config>,
        required: Requirements,
        installed: &Installed,
    ) -> Outcome<Context> {
        let settings = &*self.settings;
        Ok(Context {
            providers: self.with_builtins(self.factory(installed, required).await?),
            config,
            remote_states: Arc::new(StoredStates(self.clone())),
            provisioners: Arc::new(BuiltinProvisioners::new(
                settings.dir.clone(),
                settings.env.to_vec(),
            )),
            host: self.host(),
            observer: settings.observer.clone(),
            cancel: settings.cancel.clone(),
            workspace: self.workspace()?.into(),
            cwd: settings.cwd.to_string_lossy().as_ref().into(),
            parallelism: settings.parallelism,
            max_template_depth: self.max_template_depth()?,
        })
    }

    pub(crate) fn timed<T>(&self, stint: Stint<'_>, work: impl FnOnce() -> T) -> T {
        stint.time(&*self.settings.observer, work)
    }

    fn max_template_depth(&self) -> Result<Option<usize>, Diagnostic> {
        const NAME: &str = "TF_TEMPLATE_RECURSION_DEPTH";
        let invalid =
            |_| Diagnostic::error(format!("Invalid {NAME}")).detail("It must be a whole number.");
        self.settings.env.get(NAME).map(str::parse).transpose().map_err(invalid)
    }
}

/// Both results, or the first error. As arguments, both have ended by now, so that no lock is left behind.
pub(crate) fn both<A, B>(first: Outcome<A>, second: Outcome<B>) -> Outcome<(A, B)> {
    Ok((first?, second?))
}
