//! Which certificates are trusted, and which one is presented.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use rustls_native_certs::load_certs_from_paths;

use crate::{Error, Options, Trust};

const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

impl Options {
    /// The TLS settings alone, for a protocol other than HTTP.
    pub fn tls_config(&self) -> Result<ClientConfig, Error> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is far lighter to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier {
            sources: self.sources()?,
            checks_name: self.checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default protocol versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some(identity) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = encoding_rs::UTF_8.decode(&identity.key).0;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| {
            Error::invalid(
                "the client certificate's key is not an unencrypted private key in PEM form",
            )
        })?;
        builder
            .with_client_auth_cert(
                certificates(&identity.certificate, "the client certificate")?,
                key,
            )
            .map_err(|error| {
                Error::invalid(format!("the client certificate cannot be used: {error}"))
            })
    }

    fn sources(&self) -> Result<Option<Vec<Source>>, Error> {
        let mut sources = Vec::new();
        if let Trust::SystemAnd(pem) | Trust::Only(pem) = &self.trust {
            let given = Roots::new(certificates(pem, "the CA certificate")?);
            sources.push(Source { place: Place::Given, roots: given.into() });
        }
        if let Trust::System | Trust::SystemAnd(_) = self.trust {
            let bundle = self.cert_file.clone().map_or(Place::SystemBundle, Place::File);
            let folders = match self.cert_dirs.as_slice() {
                [] => SYSTEM_FOLDERS.map(PathBuf::from).to_vec(),
                dirs => dirs.to_vec(),
            };
            let places = [bundle].into_iter().chain(folders.into_iter().map(Place::Folder));
            sources.extend(places.map(|place| Source { place, roots: OnceLock::new() }));
        }
        Ok((!matches!(self.trust, Trust::Anyone)).then_some(sources))
    }
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let pem = encoding_rs::UTF_8.decode(pem).0;
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid(format!("{what} is not valid PEM text")))
}

/// Trusted certificates, read only if the sources before this one do not vouch for a server.
#[derive(Debug)]
struct Source {
    place: Place,
    roots: OnceLock<Roots>,
}

#[derive(Debug)]
enum Place {
    Given,
    SystemBundle,
    File(PathBuf),
    Folder(PathBuf),
}

impl Place {
    fn read(&self) -> Vec<CertificateDer<'static>> {
        match self {
            Self::Given => Vec::new(),
            Self::SystemBundle if cfg!(target_os = "macos") => {
                rustls_native_certs::load_native_certs().certs
            }
            Self::SystemBundle => {
                load_certs_from_paths(
                    SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.exists()),
                    None,
                )
                .certs
            }
            Self::File(path) => load_certs_from_paths(Some(path), None).certs,
            Self::Folder(path) => load_certs_from_paths(None, Some(path)).certs,
        }
    }
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    exact: HashSet<Vec<u8>>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let exact = certificates.iter().map(|certificate| certificate.to_vec()).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        Self { store, exact }
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    sources: Option<Vec<Source>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(sources) = &self.sources else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let mut refusal = CertificateError::UnknownIssuer.into();
        for source in sources {
            let roots = source.roots.get_or_init(|| Roots::new(source.place.read()));
            let chain = verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.store,
                intermediates,
                now,
                self.algorithms.all,
            );
            match chain {
                Ok(()) => {}
                // A server may present the very certificate that is trusted, such as a self-signed
                // one that calls itself an authority. Its dates are checked before either complaint.
                Err(error) if lacks_issuer(&error) && roots.exact.contains(end_entity.as_ref()) => {
                }
                Err(error) if lacks_issuer(&error) => continue,
                Err(error) => {
                    refusal = error;
                    continue;
                }
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
            return Ok(ServerCertVerified::assertion());
        }
        Err(refusal)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn lacks_issuer(error: &rustls::Error) -> bool {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}
