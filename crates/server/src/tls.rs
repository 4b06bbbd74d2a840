//! HTTPS on the server's own port.

use std::path::Path;
use std::sync::Arc;

use purlin_atlantis::TlsFiles;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::error::{Error, Result};

pub(crate) fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor> {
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
