//! HTTPS on the server's own port.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use purlin_atlantis::TlsFiles;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::error::{Error, Result};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

/// Gives connections that are ready for HTTP, with TLS or without.
pub(crate) struct Connections {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    /// They run side by side, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Connections {
    pub(crate) fn new(tcp: TcpListener, files: Option<&TlsFiles>) -> Result<Self> {
        Ok(Self { tcp, tls: files.map(acceptor).transpose()?, handshakes: JoinSet::new() })
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

impl Listener for Connections {
    type Io = Either<TcpStream, TlsStream<TcpStream>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let _ = stream.set_nodelay(true);
                    let Some(tls) = &self.tls else { return (Either::Left(stream), peer) };
                    let handshake = tokio::time::timeout(HANDSHAKE_LIMIT, tls.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some((stream, peer))) = ended {
                        return (Either::Right(stream), peer);
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor> {
    let read = |flag: &str, path: &Path| {
        crate::storage::read_text(path)
            .map(String::into_bytes)
            .map_err(|cause| Error::Invalid(format!("Cannot read {flag}: {cause}.")))
    };
    let chain = read("-ssl-cert-file", &files.certificate)?;
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| Error::Invalid("-ssl-cert-file holds no PEM certificate.".into()))?;
    let key = PrivateKeyDer::from_pem_slice(&read("-ssl-key-file", &files.key)?).map_err(|_| {
        Error::Invalid("-ssl-key-file holds no PEM key without a passphrase.".into())
    })?;
    #[expect(deprecated, reason = "ring is the only provider that is built in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|cause| {
            Error::Invalid(format!("Cannot use -ssl-key-file with -ssl-cert-file: {cause}."))
        })?;
    Ok(Arc::new(config).into())
}
