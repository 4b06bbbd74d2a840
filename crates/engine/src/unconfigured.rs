//! Provider instances that have started, and are not configured.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use purlin_eval::{Evaluation, Failed};
use purlin_model::{Provider, ProviderAddr, ProviderFactory};
use tokio::sync::OnceCell;

use crate::{Context, builtin_provider};

/// An instance that is starting, running or has failed to start.
pub(crate) type Cell = Arc<OnceCell<Result<Arc<dyn Provider>, Failed>>>;

/// One instance of each provider for validation and functions. The first configuration to start
/// takes it over, unless it is pinned because calls may still be made on it.
pub(crate) struct Unconfigured {
    pub(crate) factory: Arc<dyn ProviderFactory>,
    pub(crate) builtin: Arc<dyn Provider>,
    spares: Mutex<BTreeMap<ProviderAddr, Spare>>,
}

#[derive(Default)]
struct Spare {
    cell: Cell,
    is_pinned: bool,
}

impl Unconfigured {
    pub(crate) fn new(context: &Context) -> Arc<Self> {
        let builtin = builtin_provider(context.remote_states.clone());
        Arc::new(Self { factory: context.providers.clone(), builtin, spares: Mutex::default() })
    }

    pub(crate) async fn borrow(
        &self,
        run: &Evaluation,
        addr: &ProviderAddr,
        pin: bool,
    ) -> Result<Arc<dyn Provider>, Failed> {
        if addr.is_builtin() && !addr.is_remote_builtin() {
            return Ok(self.builtin.clone());
        }
        let cell = {
            let mut spares = self.spares.lock();
            let spare = spares.entry(addr.clone()).or_default();
            spare.is_pinned |= pin;
            spare.cell.clone()
        };
        cell.get_or_init(|| self.start(run, addr)).await.clone()
    }

    pub(crate) async fn take(
        &self,
        run: &Evaluation,
        addr: &ProviderAddr,
    ) -> Result<Arc<dyn Provider>, Failed> {
        let cell = {
            let mut spares = self.spares.lock();
            let is_free = spares.get(addr).is_some_and(|spare| !spare.is_pinned);
            is_free.then(|| spares.remove(addr)).flatten().unwrap_or_default().cell
        };
        cell.get_or_init(|| self.start(run, addr)).await.clone()
    }

    async fn start(
        &self,
        run: &Evaluation,
        addr: &ProviderAddr,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.factory
            .start(addr)
            .await
            .map_err(|problems| run.report(problems).err().unwrap_or(Failed))
    }

    pub(crate) async fn close(&self) {
        let spares = std::mem::take(&mut *self.spares.lock());
        join_all(
            running(spares.values().map(|spare| &spare.cell))
                .iter()
                .map(|provider| provider.close()),
        )
        .await;
    }
}

pub(crate) fn running<'a>(cells: impl Iterator<Item = &'a Cell>) -> Vec<Arc<dyn Provider>> {
    cells.filter_map(|cell| cell.get()?.clone().ok()).collect()
}
