//! Opens ephemeral resources, renews them on time, and closes them after their last user.

use std::sync::Arc;
use std::time::SystemTime;

use purlin_eval::{Countdown, Evaluation, Failed, NodeId, Outcome, Program, Ready};
use purlin_model::{Lease, ObjectAddr, Operation, ResourceMode};
use purlin_value::{Marks, Value};
use rustc_hash::FxHashMap;
use tokio::sync::OnceCell;

use crate::data::unread;
use crate::progress::Progress;
use crate::session::Session;
use crate::site::Site;

pub(crate) struct Leases(FxHashMap<NodeId, Block>);

#[derive(Default)]
struct Block {
    open: Countdown,
    unused: OnceCell<()>,
}

impl Leases {
    pub(crate) fn new(program: &Program) -> Self {
        let blocks =
            program.resources().filter(|block| block.addr.resource.mode == ResourceMode::Ephemeral);
        Self(blocks.map(|block| (block.node, Block::default())).collect())
    }
}

impl Session {
    /// The instance's value. With `put_off`, or a configuration that is not known yet, it stays closed.
    pub(crate) async fn ephemeral<'a>(
        self: &'a Arc<Self>,
        addr: &'a ObjectAddr,
        mut ready: Ready<'a>,
        put_off: bool,
    ) -> Result<Outcome, Failed> {
        ready.check_preconditions().await?;
        let config = ready.config().await?;
        let value = if put_off || !config.is_wholly_known() {
            unread(&ready.block.schema, &config)
        } else {
            Site::of(self, addr, &ready).await?.open_ephemeral(ready.block.node, &config).await?
        };
        let value = value.without_marks_deep(Marks::EPHEMERAL).with_marks(Marks::EPHEMERAL);
        ready.check_postconditions(&value).await?;
        Ok(Outcome { value: Some(value), after: ready.pass_through() })
    }

    /// Waits until nothing can use the block's values any more: no node, provider or other ephemeral resource.
    async fn unused(&self, run: &Evaluation, node: NodeId) {
        let wait = async || {
            run.completed(node).await;
            for consumer in self.program.consumers(node) {
                run.completed(consumer).await;
                self.providers.stopped(consumer).await;
                if let Some(other) = self.leases.0.get(&consumer) {
                    other.open.wait().await;
                }
            }
        };
        self.leases.0[&node].unused.get_or_init(wait).await;
    }
}

impl Site<'_> {
    async fn open_ephemeral(&self, node: NodeId, config: &Value) -> Result<Value, Failed> {
        self.validate(config).await?;
        let (plain, marks) = config.unmark_with_paths();
        let reply = self
            .watch(Operation::Open, None, self.provider.open_ephemeral(self.ty(), plain), |_| None)
            .await?;
        if let Some((_, lease)) = &reply.value {
            self.keep_open(node, lease.clone());
        }
        let (value, _) = self.accept(reply)?;
        if value.is_null() || !value.is_wholly_known() {
            return Err(self.fault(
                "Provider produced invalid object",
                "gave a null or partly unknown result",
            ));
        }
        Ok(self.mark(&value.mark_paths(&marks)))
    }

    fn keep_open(&self, node: NodeId, lease: Lease) {
        let (session, run, addr) = (self.session.clone(), self.run.clone(), self.addr.clone());
        let (schema, provider_addr, provider) =
            (self.schema.clone(), self.provider_addr.clone(), self.provider.clone());
        let hold = session.providers.hold(self.block.and_then(|block| block.provider_node));
        session.leases.0[&node].open.add(1);
        self.session.spawn(async move {
            let block = run.program().resource(node);
            let site = Site {
                session: &session,
                run: &run,
                addr: &addr,
                block,
                schema,
                provider_addr,
                provider,
                meta: None,
            };
            let lease = site.renew_while_used(node, lease).await;
            let _ = site
                .maintain(Operation::Close, site.provider.close_ephemeral(site.ty(), lease.private))
                .await;
            session.leases.0[&node].open.finish_one();
            drop(hold);
        });
    }

    async fn renew_while_used(&self, node: NodeId, mut lease: Lease) -> Lease {
        let unused = self.session.unused(self.run, node);
        tokio::pin!(unused);
        while let Some(due) = lease.renew_at {
            let delay = due.duration_since(SystemTime::now()).unwrap_or_default();
            if tokio::time::timeout(delay, &mut unused).await.is_ok() {
                return lease;
            }
            let renewed = self
                .maintain(
                    Operation::Renew,
                    self.provider.renew_ephemeral(self.ty(), lease.private.clone()),
                )
                .await;
            lease = renewed.unwrap_or(Lease { renew_at: None, ..lease });
        }
        unused.await;
        lease
    }

    /// Renewing and closing wait for no permit, and go on after a cancellation.
    async fn maintain<T>(
        &self,
        operation: Operation,
        call: impl Future<Output = purlin_model::Reply<T>>,
    ) -> Result<T, Failed> {
        let progress = Progress::start(self.session, self.addr, operation, None);
        let result = self.accept(call.await);
        if result.is_ok() {
            progress.finish(None)
        } else {
            progress.fail()
        }
        result
    }
}
