//! `import`: brings one existing object into the state.

use purlin_model::{InstanceAddr, ResourceMode};
use purlin_syntax::Diagnostic;

use crate::run::Run;
use crate::{Outcome, StateOptions, Workdir};

impl Workdir {
    /// Brings the remote object with this ID into the state. `dir` holds the configuration, if the root module does not.
    pub async fn import(
        &self,
        addr: InstanceAddr,
        id: &str,
        dir: Option<String>,
        options: StateOptions,
    ) -> Outcome<()> {
        if addr.resource.mode != ResourceMode::Managed {
            let error = Diagnostic::error(format!("Cannot import to {addr}"));
            return Err(error.detail("Only a managed resource can take over an object.").into());
        }
        self.repository();
        let (gathered, inputs) = self.gather_here(dir, options, "import").await?;
        let Run { context, state, writer, .. } = self.start_run(gathered).await?;
        let (imported, problems) =
            purlin_engine::import(&context, state.clone(), inputs, addr, id.into()).await;
        let imported = self.checked(imported, problems)?;
        writer.announce(self.edit_entry("import", &state, &imported));
        Ok(self.blocking(move |_| writer.save(&imported)).await?)
    }
}
