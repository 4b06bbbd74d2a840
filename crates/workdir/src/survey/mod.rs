//! What a root module's configuration says of the world around it, told without its providers,
//! its state or the network.

mod bodies;
mod frame;
mod reads;
mod sketch;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use purlin_backend::{BackendConfig, StateId};
use purlin_config::{Purpose, VarArgument};
use purlin_lang::Functions;
use purlin_model::State;
use purlin_value::{Str, Value};

use self::reads::Recorder;
pub use self::reads::{Reads, lexical};
use self::sketch::{Findings, Sketch};
use crate::load::{Extent, HERE, Loaded};
use crate::providers::requirements;
use crate::{Outcome, Workdir};

/// As much as can be told. Mistakes in the configuration are left for the command that meets them.
#[derive(Default)]
pub struct Survey {
    pub state: Option<StateId>,
    pub has_backend: bool,
    /// Its remote backend has not been set up, so `-backend-config` may yet name another state.
    pub is_state_tentative: bool,
    /// The root module's, if it could be read.
    pub variables: Option<BTreeSet<Str>>,
    /// The states that `terraform_remote_state` blocks read, each with its block's file and line.
    pub remote_states: Vec<(StateId, String)>,
    /// The real folders of the modules that it calls.
    pub module_dirs: BTreeSet<PathBuf>,
    /// The places of blocks whose states cannot be told yet.
    pub unknown_states: BTreeSet<String>,
    /// It calls modules that are not installed, so it may read more.
    pub lacks_modules: bool,
}

impl Workdir {
    pub fn survey(&self) -> Survey {
        let found = self.sketch(&self.functions(), false, None);
        let real = |dir: &String| self.path(dir).canonicalize().ok();
        // So that those who read a broken configuration's state still wait for it.
        let last_known = || {
            let config = self.recorded_config().ok().filter(|_| found.root.is_none())?;
            self.remote_state_id(config.kind(), &config.to_value(), &self.workspace().ok()?).ok()
        };
        let backend = found.root.as_ref().and_then(|root| root.backend.as_ref());
        let is_remote = |kind: &str| BackendConfig::new(kind).is_ok_and(|it| it.is_remote());
        Survey {
            state: self.state_id().ok().or_else(last_known),
            has_backend: backend.is_some(),
            is_state_tentative: backend.is_some_and(|block| is_remote(&block.kind.name))
                && !self.recorded_config().is_ok_and(|config| config.is_remote()),
            variables: found.root.map(|root| root.variables.keys().cloned().collect()),
            remote_states: found.remote_states,
            unknown_states: found.unknown_states,
            module_dirs: found.module_dirs.iter().filter_map(real).collect(),
            lacks_modules: found.lacks_modules,
        }
    }

    /// The files that a plan would read, found by evaluating everything with the objects unknown.
    pub fn reads(&self) -> Reads {
        let recorder = Arc::new(Recorder::new(self.host(), self.settings.dir.clone()));
        let found = self.sketch(&Functions::new(recorder.clone(), self.sources()), true, None);
        let mut reads = recorder.take();
        let mut named: Vec<_> = found.files.iter().collect();
        for argument in &self.settings.variables {
            if let VarArgument::File(path) = argument {
                named.push(path);
            }
        }
        let spellings = |path: &String| reads::spellings(&self.path(path));
        reads.files.extend(named.into_iter().flat_map(spellings));
        reads
            .module_dirs
            .extend(found.module_dirs.iter().chain([&HERE.to_owned()]).flat_map(spellings));
        reads.trees.extend(found.searched.iter().flat_map(spellings));
        reads
    }

    /// The file and line of an expression that works while `state` has the outputs `before`, and
    /// fails once it has those of `after`.
    pub fn broken_by(&self, state: &StateId, before: &Value, after: &Value) -> Option<String> {
        let errors = |outputs| self.sketch(&self.functions(), true, Some((state, outputs))).errors;
        let sources = self.sources();
        let known: HashSet<_> =
            errors(before).into_iter().map(|span| sources.place(span)).collect();
        errors(after)
            .into_iter()
            .map(|span| sources.place(span))
            .find(|place| !known.contains(place))
    }

    /// Whether `init` has anything to set up. The backend counts only if the state is to be used.
    pub fn needs_init(&self, uses_state: bool) -> bool {
        let check = || -> Outcome<bool> {
            let Loaded { config, .. } = match uses_state {
                true => self.load_with_backend(HERE, Purpose::Inspect)?,
                false => self.load(HERE, Purpose::Inspect, None)?,
            };
            // OpenTofu wants even local modules to be recorded.
            let manifest = self.read_data_file("modules/modules.json")?.unwrap_or_default();
            let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
            let records = manifest["Modules"].as_array().into_iter().flatten();
            let recorded: HashSet<_> =
                records.map(|it| (it["Key"].as_str(), it["Dir"].as_str())).collect();
            let is_recorded = |(key, dir): (&String, &String)| {
                key.is_empty() || recorded.contains(&(Some(key.as_str()), Some(dir.as_str())))
            };
            let required = requirements(&config, &[], &State::default());
            self.with_providers(&self.cli_config()?, |providers| providers.locate(&required))??;
            // In a new checkout, the state may need providers that the configuration has dropped.
            Ok(config.module_dirs().iter().all(is_recorded) && self.path(self.data_dir()).is_dir())
        };
        !check().unwrap_or(false)
    }

    fn sketch(
        &self,
        functions: &Functions,
        is_thorough: bool,
        outputs: Option<(&StateId, &Value)>,
    ) -> Findings {
        let sketch = |root: crate::load::Root| {
            let (loader, inputs) = root.into_parts();
            Ok(Sketch::new(self, loader, inputs, functions, is_thorough, outputs).run())
        };
        self.with_root(HERE, Extent::Whole(Purpose::Inspect), sketch).unwrap_or_default()
    }
}
