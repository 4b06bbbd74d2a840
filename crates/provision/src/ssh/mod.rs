//! A logged-in SSH session, in which commands run and files are copied.

mod agent;
mod connect;
mod login;
mod proxy;
mod quote;
mod scp;

use std::fmt;

use purlin_model::ProvisionRequest;
use purlin_syntax::{Diagnostic, Diagnostics};
use russh::client::{Handle, Msg};
use russh::{Channel, ChannelMsg, ChannelReadHalf, Disconnect, Pty};

pub(crate) use self::agent::Agent;
use self::login::Client;
pub(crate) use self::quote::Platform;
pub(crate) use self::scp::{Content, Upload};
use crate::Local;
use crate::connection::Connection;
use crate::lines::Lines;

pub(crate) struct Session {
    pub(crate) connection: Connection,
    target: Handle<Client>,
    /// Carries the target's connection.
    bastion: Option<Handle<Client>>,
}

/// Logs in as the request's `connection` block says, does `work`, and logs out.
pub(crate) async fn with_session(
    request: &ProvisionRequest<'_>,
    local: &Local,
    work: impl AsyncFnOnce(&Session) -> Result<(), Diagnostic>,
) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let interrupted = || Err(Diagnostic::error("The provisioner was interrupted"));
    let run = async {
        let connection = Connection::read(request.connection.as_ref(), local, &mut diagnostics)?;
        let connecting = connect::patiently(connection, request.output);
        let Some(session) = request.cancel.run_until_cancelled(connecting).await.transpose()?
        else {
            return interrupted();
        };
        let outcome = request.cancel.run_until_cancelled(work(&session)).await;
        session.close().await;
        outcome.unwrap_or_else(interrupted)
    };
    let outcome = run.await;
    diagnostics.extend(outcome.err());
    diagnostics
}

/// How a remote command ended.
#[derive(Debug, PartialEq)]
pub(crate) enum Exit {
    Status(u32),
    Signal(String),
    Refused,
    Lost,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "exit status: {status}"),
            Self::Signal(signal) => write!(f, "signal: {signal}"),
            Self::Refused => f.write_str("the server refused to run it"),
            Self::Lost => f.write_str("the connection ended without an exit status"),
        }
    }
}

impl Session {
    /// On Unix the command gets a terminal: `sudo` may demand one, and hanging up ends the command.
    pub(crate) async fn run(&self, command: &str, lines: &mut Lines<'_>) -> Exit {
        let start = async {
            let channel = self.target.channel_open_session().await?;
            if self.connection.agent.is_some() {
                channel.agent_forward(false).await?;
            }
            if self.connection.platform == Platform::Unix {
                channel.request_pty(false, "xterm", 40, 80, 0, 0, &[(Pty::ECHO, 0)]).await?;
            }
            channel.exec(true, command).await?;
            channel.eof().await?;
            Ok(channel)
        };
        let started: Result<Channel<Msg>, russh::Error> = start.await;
        match started {
            Ok(channel) => drain(&mut channel.split().0, |_, bytes| lines.push(bytes)).await,
            Err(russh::Error::ChannelOpenFailure(_)) => Exit::Refused,
            Err(_) => Exit::Lost,
        }
    }

    async fn close(self) {
        // A connection that is stuck takes no more messages, and must not hold up an interrupt.
        let patience = std::time::Duration::from_secs(1);
        for handle in [Some(self.target), self.bastion].into_iter().flatten() {
            let goodbye = async {
                let _ = handle.disconnect(Disconnect::ByApplication, "", "").await;
                let _ = handle.await;
            };
            let _ = tokio::time::timeout(patience, goodbye).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Output,
    Errors,
}

/// Passes on what a command prints, until it ends.
async fn drain(channel: &mut ChannelReadHalf, mut printed: impl FnMut(Stream, &[u8])) -> Exit {
    let mut exit = Exit::Lost;
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } => printed(Stream::Output, &data),
            ChannelMsg::ExtendedData { data, .. } => printed(Stream::Errors, &data),
            ChannelMsg::ExitStatus { exit_status } => exit = Exit::Status(exit_status),
            ChannelMsg::ExitSignal { signal_name, .. } => {
                exit = Exit::Signal(format!("{signal_name:?}"));
            }
            ChannelMsg::Failure => return Exit::Refused,
            ChannelMsg::Close => break,
            _ => {}
        }
    }
    exit
}
