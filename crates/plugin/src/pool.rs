//! Provider processes that several root modules share.
//!
//! A process has one folder, one environment and one configuration. So only providers that are
//! known to use none of the three, and to keep nothing between calls, are shared.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_model::{Provider, ProviderAddr};
use purlin_syntax::Diagnostics;
use purlin_value::Value;

use crate::instance::Instance;
use crate::launch::Launcher;
use crate::process::Roster;
use crate::schema::{self, LazySchema};

pub(crate) fn is_self_contained(provider: &ProviderAddr) -> bool {
    [ProviderAddr::DEFAULT_HOST, ProviderAddr::TERRAFORM_HOST].contains(&&*provider.host)
        && &*provider.namespace == "hashicorp"
        && ["cloudinit", "null", "random", "time"].contains(&&*provider.name)
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Instance>>>>;

/// At most one process for each package. Clones share them.
#[derive(Clone, Default)]
pub struct Pool {
    by_hash: Arc<parking_lot::Mutex<BTreeMap<String, Slot>>>,
    roster: Roster,
}

impl Pool {
    /// Ends every process. They are started again if they are needed afterwards.
    pub async fn shutdown(&self) {
        self.roster.end_all().await;
    }

    /// The package's process, configured before anyone gets it so that no call overlaps that.
    pub(crate) async fn instance(
        &self,
        hash: &str,
        launcher: &Launcher,
        schema: Arc<LazySchema>,
    ) -> Result<Arc<Instance>, Diagnostics> {
        let slot = self.by_hash.lock().entry(hash.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(instance) = slot.as_ref().filter(|instance| instance.is_alive()) {
            return Ok(instance.clone());
        }
        let launcher = Launcher { roster: self.roster.clone(), ..launcher.clone() };
        let connection = launcher.launch().await?;
        if schema.must_be_asked_of_each_process() {
            schema::request(&connection).await?;
        }
        let instance = Instance::new(connection, schema, None);
        let reply = instance.configure(Value::empty_object()).await;
        if reply.has_errors() {
            return Err(reply.problems.into_iter().map(|problem| problem.diagnostic).collect());
        }
        Ok(slot.insert(Arc::new(instance.into_shared())).clone())
    }
}
