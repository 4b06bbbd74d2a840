//! Other root modules' state, for `terraform_remote_state`.

use std::path::PathBuf;

use async_trait::async_trait;
use purlin_model::{RemoteStates, State};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Value;

use super::{LocalBackend, LocalConfig};

/// Reads states that use the local backend.
#[derive(Clone, Debug)]
pub struct LocalStates {
    /// The folder of the root module that asks, against which paths resolve.
    pub root: PathBuf,
}

#[async_trait]
impl RemoteStates for LocalStates {
    fn validate(&self, backend: &str, config: &Value) -> Diagnostics {
        local_config(backend, config).err().into_iter().collect()
    }

    async fn read(
        &self,
        backend: &str,
        config: &Value,
        workspace: &str,
    ) -> Result<Option<State>, Diagnostics> {
        let backend = LocalBackend::new(&self.root, local_config(backend, config)?);
        let state = backend.store(workspace)?.read_state()?;
        Ok(state.stamp.is_some().then_some(state))
    }
}

fn local_config(backend: &str, config: &Value) -> Result<LocalConfig, Diagnostic> {
    if backend != "local" {
        return Err(Diagnostic::error("Unsupported backend").detail(format!(
            "Purlin reads state only from the \"local\" backend, not {backend:?}."
        )));
    }
    LocalConfig::from_value(config)
}
