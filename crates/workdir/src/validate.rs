//! `validate`: checks a configuration without any state.

use std::collections::BTreeSet;
use std::sync::Arc;

use purlin_config::{Purpose, TestFile};
use purlin_encryption::Encryption;
use purlin_model::State;
use purlin_syntax::Diagnostics;

use crate::load::{HERE, Loaded};
use crate::run::both;
use crate::{Outcome, Workdir};

impl Workdir {
    /// Checks the configuration in `dir`, or else the root module's, without reading any state.
    /// With a `test_dir`, also checks the test files and their helper modules.
    pub async fn validate(&self, dir: Option<String>, test_dir: Option<String>) -> Outcome<()> {
        let installed = self.start_providers();
        let loaded = self.blocking(move |workdir| {
            workdir.load(dir.as_deref().unwrap_or(HERE), Purpose::Validate, test_dir.as_deref())
        });
        let (Loaded { config, tests, .. }, installed) = both(loaded.await, installed.await)?;
        self.check(Encryption::check(&config.root.module.encryption, &config.sources))?;
        let helpers =
            tests.iter().flat_map(TestFile::helpers).map(|(_, config)| Arc::new(config.clone()));
        let mut configs: Vec<_> = [config].into_iter().chain(helpers).collect();
        let mut seen = BTreeSet::new();
        configs.retain(|config| seen.insert(config.root.dir.clone()));
        let mut problems = Diagnostics::new();
        for config in configs {
            let context = self.context(config, &State::default(), &installed).await?;
            problems.extend(purlin_engine::validate(&context).await);
        }
        self.check(problems)
    }
}
