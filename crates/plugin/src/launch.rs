//! Gets from an executable, or the address of a running provider, to a connection.

use std::fs::Permissions;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use purlin_model::ProviderAddr;
use purlin_syntax::Diagnostic;
use tempfile::TempDir;
use tokio::net::{TcpStream, UnixStream};

use crate::connection::Connection;
use crate::environment::Environment;
use crate::grpc::Channel;
use crate::process::{Log, Process, Program, Roster};
use crate::proto::Protocol;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// A socket's path holds about 100 bytes, and our folder and the provider's file name need 40.
const MAX_TEMP_DIR_LEN: usize = 60;

#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) provider: ProviderAddr,
    pub(crate) origin: Origin,
    pub(crate) environment: Arc<Environment>,
    pub(crate) roster: Roster,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Executable(PathBuf),
    /// Someone else's process, which is not ours to end.
    Running(Endpoint),
}

impl Launcher {
    pub(crate) async fn launch(&self) -> Result<Connection, Diagnostic> {
        let provider = self.provider.short();
        match &self.origin {
            Origin::Executable(path) => {
                self.run(&self.environment.working_dir.join(path)).await.map_err(|reason| {
                    Diagnostic::error(format!("The provider {provider} did not start"))
                        .detail(reason)
                })
            }
            Origin::Running(endpoint) => self.connect(endpoint, None).await.map_err(|reason| {
                Diagnostic::error(format!("Cannot reattach to the provider {provider}"))
                    .detail(reason)
                    .hint("Start the provider again, or unset TF_REATTACH_PROVIDERS.")
            }),
        }
    }

    async fn run(&self, executable: &Path) -> Result<Connection, String> {
        let socket_dir = self
            .socket_dir()
            .map_err(|error| format!("Cannot make a folder for its socket: {error}."))?;
        let program = Program {
            path: executable.to_owned(),
            dir: self.environment.working_dir.clone(),
            env: self.environment.for_process(&self.provider, socket_dir.path()),
        };
        let spawned = Process::spawn(program, socket_dir, self.log()).await;
        let (process, first_line) = spawned.map_err(|error| cannot_run(executable, &error))?;
        self.roster.add(&process);

        let executable = executable.display();
        let line = match tokio::time::timeout(HANDSHAKE_TIMEOUT, first_line).await {
            Ok(Ok(line)) => line,
            Ok(Err(_)) => {
                return Err(format!("{executable} {}", process.why_it_never_started().await));
            }
            Err(_) => {
                return Err(format!(
                    "{executable} said nothing for {} seconds.",
                    HANDSHAKE_TIMEOUT.as_secs()
                ));
            }
        };
        let endpoint =
            Endpoint::from_handshake(&line).map_err(|reason| format!("{executable} {reason}"))?;
        self.connect(&endpoint, Some(process)).await
    }

    async fn connect(
        &self,
        endpoint: &Endpoint,
        process: Option<Arc<Process>>,
    ) -> Result<Connection, String> {
        let channel = endpoint.address.connect().await;
        let channel =
            channel.map_err(|error| format!("Cannot connect to {}: {error}.", endpoint.address))?;
        Ok(Connection::new(self.provider.clone(), endpoint.protocol, channel, process, self.log()))
    }

    fn socket_dir(&self) -> io::Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("purlin-").permissions(Permissions::from_mode(0o700));
        let usable =
            |path: &&Path| path.is_absolute() && path.as_os_str().len() <= MAX_TEMP_DIR_LEN;
        let preferred = self
            .environment
            .temp_dir()
            .filter(usable)
            .and_then(|path| builder.tempdir_in(path).ok());
        preferred.map_or_else(|| builder.tempdir_in("/tmp"), Ok)
    }

    fn log(&self) -> Log {
        Log::new(self.environment.logs.then(|| self.provider.name.clone()))
    }
}

fn cannot_run(executable: &Path, error: &io::Error) -> String {
    let reason = match error.raw_os_error() {
        Some(libc::EACCES) => {
            "it is not an executable file, or its file system forbids running programs".into()
        }
        Some(libc::ENOEXEC) => "it is not a program for this operating system and processor".into(),
        Some(libc::ENOENT) if executable.exists() => {
            "the interpreter or loader that it names is missing".into()
        }
        Some(libc::ENOENT) => "it does not exist".into(),
        _ => error.to_string(),
    };
    format!("Cannot run {}: {reason}.", executable.display())
}

/// Where a provider listens, and what it speaks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) protocol: Protocol,
    pub(crate) address: Address,
}

impl Endpoint {
    /// Reads `1|6|unix|/path|grpc|certificate`. An error continues a sentence about the executable.
    fn from_handshake(line: &str) -> Result<Self, String> {
        let fields: Vec<_> = line.trim().split('|').collect();
        let ["1", version, network, address, ref rest @ ..] = fields[..] else {
            let start: String = line.trim().chars().take(200).collect();
            return Err(format!("printed {start:?} where a provider prints its handshake."));
        };
        let protocol = version.parse().ok().and_then(Protocol::from_version);
        let protocol =
            protocol.ok_or(format!("speaks plugin protocol {version}; Purlin speaks 5 and 6."))?;
        if rest.first() != Some(&"grpc") {
            return Err("does not speak gRPC.".into());
        }
        // Old plugins put short unrelated data where the certificate now goes.
        if rest.get(1).is_some_and(|certificate| certificate.len() > 50) {
            return Err("insists on TLS, which Purlin does not support for providers.".into());
        }
        let address = Address::new(network, address)
            .map_err(|reason| format!("sent a bad handshake: {reason}."))?;
        if matches!(&address, Address::Tcp(tcp) if !tcp.parse().is_ok_and(|tcp: SocketAddr| tcp.ip().is_loopback()))
        {
            return Err(format!("listens on {address}, which is not a loopback address."));
        }
        Ok(Self { protocol, address })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Address {
    Unix(PathBuf),
    Tcp(String),
}

impl Address {
    pub(crate) fn new(network: &str, address: &str) -> Result<Self, String> {
        match network {
            "unix" => Ok(Self::Unix(address.into())),
            "tcp" => Ok(Self::Tcp(address.into())),
            _ => Err(format!("the network {network:?} is neither \"unix\" nor \"tcp\"")),
        }
    }

    async fn connect(&self) -> io::Result<Channel> {
        match self {
            Self::Unix(path) => Channel::open(UnixStream::connect(path).await?).await,
            Self::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Channel::open(stream).await
            }
        }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handshakes() {
        let unix = |protocol| Ok(Endpoint { protocol, address: Address::Unix("/s".into()) });
        assert_eq!(Endpoint::from_handshake("1|5|unix|/s|grpc|\n"), unix(Protocol::V5));
        assert_eq!(Endpoint::from_handshake("1|6|unix|/s|grpc"), unix(Protocol::V6));
        assert_eq!(Endpoint::from_handshake("1|6|unix|/s|grpc|{}|true"), unix(Protocol::V6));
        assert!(Endpoint::from_handshake("1|6|tcp|127.0.0.1:1|grpc|").is_ok());
        for (line, reason) in [
            ("", "where a provider prints its handshake"),
            ("2|6|unix|/s|grpc|", "where a provider prints its handshake"),
            ("1|4|unix|/s|grpc|", "protocol 4"),
            ("1|5|unix|/s", "gRPC"),
            ("1|5|pipe|/s|grpc|", "neither"),
            ("1|5|tcp|192.0.2.1:1|grpc|", "not a loopback address"),
            (&format!("1|5|unix|/s|grpc|{}", "A".repeat(51)), "TLS"),
        ] {
            assert!(Endpoint::from_handshake(line).unwrap_err().contains(reason), "{line}");
        }
    }
}
