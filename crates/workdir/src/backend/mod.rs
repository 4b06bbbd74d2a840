//! Which backend holds the state: what the configuration declares, and what `init` recorded.

mod checked;
mod migrate;
mod record;
mod remote_states;
mod setup;

use std::sync::Arc;

use purlin_backend::{Backend, BackendConfig, StateId, Surroundings};
use purlin_lang::evaluate;
use purlin_syntax::{Body, Diagnostic, Diagnostics, StaticShape};
use purlin_value::{Marks, Value};

use crate::load::{Extent, HERE, Root};
use crate::{Notice, Outcome, Workdir};
pub(crate) use remote_states::StoredStates;
pub use setup::{BackendChange, BackendOptions};

impl Workdir {
    /// Which state this root module uses. It needs no network, and no `init` unless that is to
    /// complete the backend's settings.
    pub fn state_id(&self) -> Outcome<StateId> {
        Ok(self.likely_config()?.state_id(&self.surroundings(), &self.workspace()?)?)
    }

    /// The settings that `init` recorded, or else those that it would find in the configuration.
    pub(crate) fn likely_config(&self) -> Outcome<BackendConfig> {
        let declared =
            self.with_root(HERE, Extent::Settings, |root| self.declared_backend(&root))?;
        Ok(match (declared, self.read_record().ok().flatten()) {
            (Some(declared), Some(record)) if record.stands_for(&declared) => record.config,
            (declared, _) => declared.unwrap_or_default(),
        })
    }

    /// Which state a `terraform_remote_state` block of this root module reads.
    pub fn remote_state_id(
        &self,
        kind: &str,
        config: &Value,
        workspace: &str,
    ) -> Result<StateId, Diagnostic> {
        BackendConfig::from_value(kind, config)?.state_id(&self.surroundings(), workspace)
    }

    /// The backend that `init` recorded, after checking that the configuration still declares it.
    pub(crate) fn backend(&self) -> Outcome<Backend> {
        self.with_root(HERE, Extent::Settings, |root| self.check_backend(&root))?;
        self.recorded_backend()
    }

    /// Needs no configuration, so that the state can be read while that loads.
    pub(crate) fn recorded_backend(&self) -> Outcome<Backend> {
        self.backend_with(&self.recorded_config()?)
    }

    pub(crate) fn recorded_config(&self) -> Outcome<BackendConfig> {
        Ok(self.read_record()?.map(|record| record.config).unwrap_or_default())
    }

    pub(crate) fn backend_with(&self, config: &BackendConfig) -> Outcome<Backend> {
        let (around, cipher) = (self.surroundings(), self.state_cipher()?);
        if self.steward().is_some()
            && let Some(served) = self.served_backend(config, &self.workspace()?, cipher.clone())?
        {
            return Ok(served);
        }
        Ok(match around.custodian.is_some() && !config.is_remote() {
            true => Backend::kept(around, cipher)?,
            false => Backend::new(config, around, cipher)?,
        })
    }

    pub(crate) fn check_backend(&self, root: &Root) -> Outcome<()> {
        let reason = match (self.declared_backend(root)?, self.read_record()?) {
            (None, None) => return Ok(()),
            (Some(declared), Some(record)) if record.stands_for(&declared) => return Ok(()),
            (Some(_), None) => {
                "The configuration declares a backend that this folder has not been set up for."
            }
            (None, Some(_)) => {
                "This folder was set up for a backend that the configuration no longer declares."
            }
            (Some(_), Some(_)) => {
                "The backend's settings have changed since this folder was set up."
            }
        };
        // Terragrunt and other wrappers look for this headline.
        let error = Diagnostic::error("Backend initialization required").detail(reason);
        Err(error
            .at(root.module.backend.as_ref().map(|block| block.span))
            .hint("Run \"purlin init\".")
            .into())
    }

    pub(crate) fn surroundings(&self) -> Surroundings {
        let env = self.settings.env.texts().map(|(name, text)| (name.to_owned(), text.to_owned()));
        let operator = self.settings.operator.clone();
        let custodian = self.shared.lock().custodian.clone();
        Surroundings {
            custodian,
            on_warning: Arc::new(move |warning| operator.tell(Notice::Warning(&warning))),
            ..Surroundings::new(&self.settings.dir, env.collect())
        }
    }

    /// The settings in the `backend` block, if there is one.
    fn declared_backend(&self, root: &Root) -> Outcome<Option<BackendConfig>> {
        let Some(block) = &root.module.backend else { return Ok(None) };
        let mut config =
            BackendConfig::new(&block.kind.name).map_err(|error| error.at(block.kind.span))?;
        self.read_settings(root, &block.body, &mut config)?;
        Ok(Some(config))
    }

    /// Overwrites the settings that `body` gives.
    fn read_settings(&self, root: &Root, body: &Body, config: &mut BackendConfig) -> Outcome<()> {
        let names = config.names();
        let (content, mut problems) = body.content(&StaticShape::new(&names, &[]));
        for name in names {
            let Some(attribute) = content.get(name) else { continue };
            let mut found = Diagnostics::new();
            let value = root.with_scope(|scope| evaluate(&attribute.expr, scope, &mut found));
            if !found.has_errors() {
                found
                    .take(set(config, name, &value).map_err(|error| error.at(attribute.expr.span)));
            }
            problems.extend(found);
        }
        self.check(problems)
    }
}

fn set(config: &mut BackendConfig, name: &str, value: &Value) -> Result<(), Diagnostic> {
    let invalid = |detail| Diagnostic::error("Invalid backend setting").detail(detail);
    if value.deep_marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) {
        return Err(invalid(
            "It is stored in the data folder and in plans, so it cannot be sensitive or ephemeral.",
        )
        .hint("Give credentials through the backend's environment variables."));
    }
    if !value.is_wholly_known() {
        return Err(invalid("It must be known before anything is planned."));
    }
    config.set(name, value)
}
