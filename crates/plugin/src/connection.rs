//! Calls to one running provider, and what to tell the user when one fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use prost::Message;
use purlin_model::ProviderAddr;
use purlin_syntax::Diagnostic;
use tokio_util::task::AbortOnDropHandle;

use crate::grpc::{CallError, Channel, frame};
use crate::pool::is_self_contained;
use crate::process::{Log, Process};
use crate::proto::{Protocol, Rpc, STDIO_URL, StdioData};

/// How long a provider that is closed gets to exit by itself.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    pub(crate) provider: ProviderAddr,
    pub(crate) protocol: Protocol,
    channel: Channel,
    /// `None` for a reattached provider.
    process: Option<Arc<Process>>,
    served_schema: AtomicBool,
    _stdio: AbortOnDropHandle<()>,
}

impl Connection {
    pub(crate) fn new(
        provider: ProviderAddr,
        protocol: Protocol,
        channel: Channel,
        process: Option<Arc<Process>>,
        log: Log,
    ) -> Self {
        let _stdio = AbortOnDropHandle::new(tokio::spawn(drain_stdio(channel.clone(), log)));
        Self { provider, protocol, channel, process, served_schema: AtomicBool::new(false), _stdio }
    }

    pub(crate) async fn call<A: Message + Default>(
        &self,
        rpc: Rpc,
        request: &impl Message,
    ) -> Result<A, Diagnostic> {
        match self.try_call(rpc, request).await {
            Ok(answer) => Ok(answer),
            Err(error) => Err(self.explain(rpc, error).await),
        }
    }

    /// For callers that tolerate some failures.
    pub(crate) async fn try_call<A: Message + Default>(
        &self,
        rpc: Rpc,
        request: &impl Message,
    ) -> Result<A, CallError> {
        tracing::trace!(provider = &*self.provider.name, "calling {rpc:?}");
        let answer = self.channel.call(rpc.url(self.protocol), frame(request)).await?;
        if rpc == Rpc::GetProviderSchema {
            self.served_schema.store(true, Relaxed);
        }
        A::decode(answer).map_err(|error| CallError::Failed(error.to_string()))
    }

    pub(crate) async fn explain(&self, rpc: Rpc, error: CallError) -> Diagnostic {
        let provider = self.provider.short();
        match error {
            CallError::Unimplemented => {
                Diagnostic::error(format!("The provider {provider} lacks a feature"))
                    .detail(format!("It does not implement the {rpc:?} call."))
                    .hint("A newer version of the provider may.")
            }
            CallError::Failed(reason) => {
                Diagnostic::error(format!("The provider {provider} failed"))
                    .detail(format!("Its {rpc:?} call went wrong: {reason}."))
            }
            CallError::Transport(error) => {
                if let Some(process) = &self.process
                    && let Some(death) = process.explain_death(&provider, rpc).await
                {
                    return death;
                }
                Diagnostic::error(format!("Lost the connection to the provider {provider}"))
                    .detail(format!("Its {rpc:?} call got no answer: {error}."))
            }
        }
    }

    /// An error for an answer that breaks the protocol's rules.
    pub(crate) fn invalid_answer(&self, detail: String) -> Diagnostic {
        Diagnostic::error(format!("The provider {} gave an invalid answer", self.provider.short()))
            .detail(detail)
            .hint("This is a bug in the provider; report it to the provider's maintainers.")
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.process.as_ref().is_none_or(|process| process.is_alive())
    }

    pub(crate) fn has_served_schema(&self) -> bool {
        self.served_schema.load(Relaxed)
    }

    /// From now on the provider may hold something that it should get the chance to release.
    pub(crate) fn mark_used(&self) {
        if !is_self_contained(&self.provider) {
            self.process.iter().for_each(|process| process.end_gracefully_through(&self.channel));
        }
    }

    pub(crate) async fn close(&self) {
        if let Some(process) = &self.process {
            process.end(EXIT_GRACE).await;
        }
    }
}

/// A plugin redirects what it prints to this stream, and blocks when nobody reads it.
async fn drain_stdio(channel: Channel, log: Log) {
    let Ok(mut answers) = channel.stream(STDIO_URL, frame(&())).await else { return };
    while let Ok(Some(answer)) = answers.next().await {
        let Ok(StdioData { data }) = StdioData::decode(answer) else { return };
        data.split(|&byte| byte == b'\n').for_each(|line| log.line(line));
    }
}
