//! Reaches a machine that may still be booting: directly, or through a proxy or a bastion.

use std::time::Duration;

use purlin_syntax::Diagnostic;
use russh::Channel;
use russh::client::Handle;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::login::{Client, log_in};
use super::{Session, proxy};
use crate::connection::{Connection, Login};
use crate::lines::Output;

const DIAL_TIMEOUT: Duration = Duration::from_secs(15);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAUSE_SECONDS: u64 = 10;
const SILENCE: &str = "The host did not answer.";

/// Tries again whatever went wrong: a new machine gets its host keys and its users only after a while.
pub(super) async fn patiently(
    connection: Connection,
    output: Output<'_>,
) -> Result<Session, Diagnostic> {
    output(&format!("Connecting to {}...", connection.description));

    let mut last_failure = None;
    let attempts = async {
        let mut pause = 1;
        loop {
            match timeout(ATTEMPT_TIMEOUT, attempt(&connection))
                .await
                .unwrap_or(Err(SILENCE.to_owned()))
            {
                Ok(handles) => return handles,
                Err(reason) if last_failure.as_ref() == Some(&reason) => {}
                Err(reason) => output(&format!("{} Trying again...", last_failure.insert(reason))),
            }
            sleep(Duration::from_secs(pause)).await;
            pause = MAX_PAUSE_SECONDS.min(pause * 2);
        }
    };
    let Ok((target, bastion)) = timeout(connection.timeout, attempts).await else {
        return Err(Diagnostic::error("Cannot log in over SSH within the connection's timeout")
            .detail(last_failure.unwrap_or(SILENCE.into())));
    };
    output("Connected!");
    Ok(Session { connection, target, bastion })
}

/// Gives the sessions with the target and with the bastion.
async fn attempt(
    connection: &Connection,
) -> Result<(Handle<Client>, Option<Handle<Client>>), String> {
    let (target, agent) = (&connection.target, connection.agent.as_ref());
    let of_host = |reason| format!("The host {reason}.");
    let Some(bastion) = &connection.bastion else {
        let direct = log_in(target, agent, agent, || dial(connection, target)).await;
        return Ok((direct.map_err(of_host)?, None));
    };
    let bastion = log_in(bastion, agent, None, || dial(connection, bastion)).await;
    let bastion = bastion.map_err(|reason| format!("The bastion {reason}."))?;
    let tunnel = || async {
        let opened =
            bastion.channel_open_direct_tcpip(&target.host, target.port.into(), "127.0.0.1", 0);
        let stream = opened.await.map(Channel::into_stream);
        stream.map_err(|error| format!("cannot be reached from the bastion: {error}"))
    };
    Ok((log_in(target, agent, agent, tunnel).await.map_err(of_host)?, Some(bastion)))
}

/// An error continues a sentence about the machine.
async fn dial(connection: &Connection, machine: &Login) -> Result<TcpStream, String> {
    let dial = async {
        let stream = match &connection.proxy {
            Some(proxy) => proxy::tunnel(proxy, &machine.host, machine.port).await?,
            None => TcpStream::connect((&*machine.host, machine.port)).await?,
        };
        stream.set_nodelay(true).map(|()| stream)
    };
    let route = if connection.proxy.is_some() { " through the proxy" } else { "" };
    match timeout(DIAL_TIMEOUT, dial).await {
        Ok(stream) => stream.map_err(|error| format!("cannot be reached{route}: {error}")),
        Err(_) => Err(format!("did not answer{route}")),
    }
}
