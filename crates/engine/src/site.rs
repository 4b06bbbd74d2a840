//! Calls a provider about one object, and reports what it answers at the right place.

use std::sync::Arc;

use purlin_eval::{Evaluation, Failed, ProvisionerExpr, Ready, ResourceBlock};
use purlin_model::{
    DeferralReason, ObjectAddr, ObjectId, Operation, Problem, Provider, ProviderInstanceAddr,
    Reply, ResourceType, Schema,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{PathError, Value};
use tokio::sync::SemaphorePermit;

use crate::object;
use crate::progress::Progress;
use crate::session::Session;

pub(crate) struct Site<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) run: &'a Evaluation,
    pub(crate) addr: &'a ObjectAddr,
    pub(crate) block: Option<&'a ResourceBlock>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) provider_addr: Arc<ProviderInstanceAddr>,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) meta: Option<Value>,
}

impl<'a> Site<'a> {
    /// For a desired instance.
    pub(crate) async fn of(
        session: &'a Arc<Session>,
        addr: &'a ObjectAddr,
        ready: &Ready<'a>,
    ) -> Result<Self, Failed> {
        let site =
            Self::open(session, ready.run(), addr, Some(ready.block), ready.provider.clone())
                .await?;
        Ok(Self { meta: ready.provider_meta()?, ..site })
    }

    /// For any object; starts its provider if need be.
    pub(crate) async fn open(
        session: &'a Arc<Session>,
        run: &'a Evaluation,
        addr: &'a ObjectAddr,
        block: Option<&'a ResourceBlock>,
        provider_addr: Arc<ProviderInstanceAddr>,
    ) -> Result<Self, Failed> {
        session.proceed()?;
        let (name, source) = (&addr.instance.resource, &provider_addr.config.provider);
        let schema = block
            .map(|block| block.schema.clone())
            .or_else(|| session.schemas.resource(source, name.mode, &name.type_name));
        let schema = schema.ok_or_else(|| {
            let detail = format!(
                "The provider {} has no {} type \"{}\".",
                source.short(),
                name.mode.noun(),
                name.type_name
            );
            run.fail(Diagnostic::error("Unsupported resource type").detail(detail).about(addr))
        })?;
        if run.defers()
            && let Some(node) = run.program().find_provider(&provider_addr.config)
            && run.provider_settings(node).await?.is_deferred(&provider_addr.key)
        {
            return Err(session.postponed.note(addr, DeferralReason::ProviderConfigUnknown));
        }
        let stand_in =
            session.context.providers.stand_in(&provider_addr.config, Some(&addr.instance));
        let provider = match stand_in {
            Some(provider) => provider,
            None => session.providers.get(run, &provider_addr).await?,
        };
        let meta = block.and_then(|block| run.constant_provider_meta(block));
        Ok(Self { session, run, addr, block, schema, provider_addr, provider, meta })
    }

    pub(crate) fn ty(&self) -> ResourceType<'_> {
        ResourceType { name: &self.addr.instance.resource.type_name, schema: &self.schema }
    }

    pub(crate) fn null(&self) -> Value {
        Value::null(self.schema.block.ty().clone())
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.provider_addr.config.provider.is_builtin()
    }

    /// Whether its calls change nothing outside the state.
    pub(crate) fn only_computes(&self) -> bool {
        self.is_builtin() && !self.provider_addr.config.provider.is_remote_builtin()
    }

    /// A built-in provider needs no place among the parallel calls: it only computes, limits its
    /// hosts itself, or waits in a server's queue.
    pub(crate) async fn permit(&self) -> Result<Option<SemaphorePermit<'a>>, Failed> {
        if self.is_builtin() {
            self.session.proceed().map(|()| None)
        } else {
            self.session.permit().await.map(Some)
        }
    }

    /// For an apply, whose provisioners always need a place.
    pub(crate) async fn permit_with(
        &self,
        provisioners: &[&ProvisionerExpr],
    ) -> Result<Option<SemaphorePermit<'a>>, Failed> {
        match provisioners {
            [] => self.permit().await,
            _ => self.session.permit().await.map(Some),
        }
    }

    pub(crate) async fn call<T>(&self, call: impl Future<Output = Reply<T>>) -> Result<T, Failed> {
        let _permit = self.permit().await?;
        self.accept(call.await)
    }

    /// Like [`Site::call`], for a call that users see, and that changes nothing.
    pub(crate) async fn watch<T>(
        &self,
        operation: Operation,
        id: Option<ObjectId>,
        call: impl Future<Output = Reply<T>>,
        id_after: impl FnOnce(&T) -> Option<ObjectId>,
    ) -> Result<Reply<T>, Failed> {
        let _permit = self.permit().await?;
        let progress = Progress::start(self.session, self.addr, operation, id);
        let reply = call.await;
        match reply.value.as_ref().filter(|_| !reply.has_errors()) {
            Some(value) => progress.finish(id_after(value)),
            None if reply.deferral.is_some() => progress.finish(None),
            None => progress.fail(),
        }
        Ok(reply)
    }

    pub(crate) fn accept<T>(&self, reply: Reply<T>) -> Result<T, Failed> {
        self.run.report(self.locate(reply.problems))?;
        if let Some(reason) = reply.deferral {
            return Err(self.session.postponed.note(self.addr, reason));
        }
        reply.value.ok_or(Failed)
    }

    pub(crate) fn locate(&self, problems: Vec<Problem>) -> Diagnostics {
        let place = |Problem { diagnostic, path }| {
            let diagnostic = self.run.without_secrets(diagnostic);
            diagnostic.at(self.block.map(|block| block.span_of(path.as_ref()))).about(self.addr)
        };
        problems.into_iter().map(place).collect()
    }

    pub(crate) fn fail(&self, problem: Diagnostic) -> Failed {
        self.run.fail(problem.at(self.block.map(|block| block.config.span)).about(self.addr))
    }

    /// Reports a breach of the provider protocol.
    pub(crate) fn fault(&self, summary: &str, what: &str) -> Failed {
        let detail = format!(
            "For {}, the provider {} {what}.",
            self.addr,
            self.provider_addr.config.provider.short()
        );
        self.fail(
            Diagnostic::error(summary)
                .detail(detail)
                .hint("This is a bug in the provider: report it to its maintainers."),
        )
    }

    /// Fails if there is a breach. `marked` is the object concerned, whose secrets stay out of the message.
    pub(crate) fn faults(
        &self,
        summary: &str,
        what: &str,
        breaches: Vec<PathError>,
        marked: &Value,
    ) -> Result<(), Failed> {
        let secrets = if breaches.is_empty() { Vec::new() } else { marked.marked_paths() };
        let mut result = Ok(());
        for breach in breaches {
            let overlaps = |path: &purlin_value::Path| {
                path.starts_with(&breach.path) || breach.path.starts_with(path)
            };
            let breach = match secrets.iter().find(|(path, _)| overlaps(path)) {
                Some((path, _)) => PathError::at(path.clone(), "a sensitive value differs"),
                None => breach,
            };
            result = Err(self.fault(summary, &format!("{what}: {breach}")));
        }
        result
    }

    /// Has the provider check a configuration, which comes with its marks.
    pub(crate) async fn validate(&self, config: &Value) -> Result<(), Failed> {
        let (mode, block) = (self.addr.instance.resource.mode, self.block);
        if let Some(block) = block {
            self.run.report(crate::validate::misplaced_ephemerals(block, config))?;
        }
        self.call(self.provider.validate_resource(mode, self.ty(), config.unmark_deep().0)).await
    }

    /// The value with the marks that its schema asks for.
    pub(crate) fn mark(&self, value: &Value) -> Value {
        let marked = crate::marks::with_schema_marks(&self.schema, value);
        self.run.note_secrets(&marked);
        marked
    }

    pub(crate) fn normalize(&self, value: &Value) -> Value {
        object::normalize_legacy(&self.schema.block, value)
    }
}
