//! A small HTTP server on loopback, with or without TLS, that records what it is asked.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;

/// The names in the certificate. The server is its own proxy for those that are not loopback.
const NAMES: [&str; 13] = [
    "localhost",
    "127.0.0.1",
    "registry.opentofu.org",
    "registry-1.docker.io",
    "example.test",
    "*.example.test",
    "*.us-east-1.amazonaws.com",
    "*.s3.us-east-1.amazonaws.com",
    "portal.sso.us-east-1.amazonaws.com",
    "*.googleapis.com",
    "*.blob.core.windows.net",
    "login.microsoftonline.com",
    "management.azure.com",
];

/// Stops when dropped. Paths without a route get 404.
pub struct Server {
    port: u16,
    scheme: &'static str,
    shared: Arc<Shared>,
    folder: TempDir,
}

type Handler = Arc<dyn Fn(&Seen) -> Option<Answer> + Send + Sync>;
type Alteration = Arc<dyn Fn(&Seen, Answer) -> Answer + Send + Sync>;

struct Shared {
    tls: Arc<ServerConfig>,
    routes: Mutex<BTreeMap<String, Answer>>,
    handlers: Mutex<Vec<(String, Handler)>>,
    alteration: Mutex<Alteration>,
    seen: Mutex<Vec<Seen>>,
    stopped: AtomicBool,
}

/// A request.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub query: String,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Seen {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// From the query, or else from a form in the body.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let form = String::from_utf8_lossy(&self.body);
        let mut pairs = self.query.split('&').chain(form.split('&'));
        let value = pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(unescape(&value.replace('+', " ")))
    }
}

pub fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Whether the connection ends half way through the body.
    pub is_truncated: bool,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new(), is_truncated: false }
    }

    pub fn bytes(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn json(document: &serde_json::Value) -> Self {
        Self::bytes(document.to_string()).header("Content-Type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn truncated(self) -> Self {
        Self { is_truncated: true, ..self }
    }
}

impl Server {
    /// With TLS, under an authority of its own.
    pub fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, format!("Test authority {}", rand::random::<u64>()));
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = parameters().signed_by(&key, &authority).unwrap();
        Self::listen(&certificate, &key, &authority.pem())
    }

    /// With a certificate that is its own authority, as `openssl req -x509` makes them.
    pub fn self_signed() -> Self {
        let (mut parameters, key) = (parameters(), KeyPair::generate().unwrap());
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = parameters.self_signed(&key).unwrap();
        Self::listen(&certificate, &key, &certificate.pem())
    }

    /// Without TLS.
    pub fn plain() -> Self {
        let mut server = Self::start();
        server.scheme = "http";
        server
    }

    fn listen(certificate: &rcgen::Certificate, key: &KeyPair, trusted: &str) -> Self {
        #[allow(deprecated, reason = "tests need no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let shared = Arc::new(Shared {
            tls: Arc::new(
                tls.with_no_client_auth()
                    .with_single_cert(vec![certificate.der().clone()], key)
                    .unwrap(),
            ),
            routes: Mutex::default(),
            handlers: Mutex::default(),
            alteration: Mutex::new(Arc::new(|_, answer| answer)),
            seen: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server =
            Self { port, scheme: "https", shared: shared.clone(), folder: TempDir::new().unwrap() };
        fs::write(server.ca_file(), trusted).unwrap();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.stopped.load(Ordering::Acquire) {
                    break;
                }
                let shared = shared.clone();
                thread::spawn(move || shared.connect(stream));
            }
        });
        server
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.host())
    }

    /// The value for `SSL_CERT_FILE`.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// The value for `HTTPS_PROXY` that brings requests for any host to this server, and no further.
    pub fn proxy(&self) -> String {
        format!("http://{}", self.host())
    }

    /// The variables that make this server the proxy for every host, and its authority trusted.
    pub fn env(&self) -> Vec<(String, String)> {
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, self.proxy()));
        let rest = [
            ("NO_PROXY", "localhost".into()),
            ("SSL_CERT_FILE", self.ca_file().display().to_string()),
        ];
        proxies.into_iter().chain(rest).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Sets the answer for a path, whatever the query.
    pub fn route(&self, path: &str, answer: Answer) {
        self.shared.routes.lock().unwrap().insert(path.to_owned(), answer);
    }

    pub fn routed(&self, path: &str) -> Option<Answer> {
        self.shared.routes.lock().unwrap().get(path).cloned()
    }

    /// Lets `handler` answer paths that start with `prefix`, before earlier handlers and the routes.
    pub fn handle(
        &self,
        prefix: &str,
        handler: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static,
    ) {
        self.shared.handlers.lock().unwrap().insert(0, (prefix.to_owned(), Arc::new(handler)));
    }

    /// Passes every answer through `change`, in place of the last one given.
    pub fn alter(&self, change: impl Fn(&Seen, Answer) -> Answer + Send + Sync + 'static) {
        *self.shared.alteration.lock().unwrap() = Arc::new(change);
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    /// How many requests had `part` in their path.
    pub fn count(&self, part: &str) -> usize {
        self.requests().iter().filter(|seen| seen.path.contains(part)).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Release);
        let _ = TcpStream::connect(self.host());
    }
}

fn parameters() -> CertificateParams {
    CertificateParams::new(NAMES.map(str::to_owned)).unwrap()
}

impl Shared {
    fn connect(&self, mut stream: TcpStream) -> io::Result<()> {
        const TLS_HANDSHAKE: u8 = 22;
        stream.set_nodelay(true)?;
        let mut first = [0];
        stream.peek(&mut first)?;
        if first != [TLS_HANDSHAKE] && !self.converse(&mut stream)? {
            return Ok(());
        }
        let connection = ServerConnection::new(self.tls.clone()).map_err(io::Error::other)?;
        self.converse(StreamOwned::new(connection, stream)).map(drop)
    }

    /// Answers requests until the connection ends, or returns true once it has become a tunnel.
    fn converse(&self, stream: impl Read + Write) -> io::Result<bool> {
        let mut stream = BufReader::new(stream);
        while let Some(seen) = read_request(&mut stream)? {
            self.seen.lock().unwrap().push(seen.clone());
            if seen.method == "CONNECT" {
                return stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n").map(|()| true);
            }
            let Answer { status, headers, body, is_truncated } = self.answer(&seen);
            // The end of the connection then marks the end of the body.
            let closes =
                headers.iter().any(|(name, value)| name == "Connection" && value == "close");
            let length =
                if closes { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
            let headers: String =
                headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!("HTTP/1.1 {status} Test\r\n{length}{headers}\r\n");
            let sent = if seen.method == "HEAD" {
                0
            } else if is_truncated {
                body.len() / 2
            } else {
                body.len()
            };
            stream.get_mut().write_all(&[head.as_bytes(), &body[..sent]].concat())?;
            stream.get_mut().flush()?;
            if is_truncated || closes {
                break;
            }
        }
        Ok(false)
    }

    fn answer(&self, seen: &Seen) -> Answer {
        let handlers = self.handlers.lock().unwrap().clone();
        let handlers = handlers.iter().filter(|(prefix, _)| seen.path.starts_with(prefix));
        let handled = handlers.into_iter().find_map(|(_, handler)| handler(seen));
        let change = self.alteration.lock().unwrap().clone();
        let answer = handled
            .or_else(|| self.routes.lock().unwrap().get(&seen.path).cloned())
            .unwrap_or(Answer::status(404));
        change(seen, answer)
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Option<Seen>> {
    let mut lines = stream.by_ref().lines();
    let Some(first) = lines.next().transpose()? else { return Ok(None) };
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else { return Ok(None) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut seen =
        Seen { method: method.into(), path: path.into(), query: query.into(), ..Seen::default() };
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        seen.headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    seen.body = vec![0; seen.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut seen.body)?;
    while seen.header("transfer-encoding") == "chunked" {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let size = usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        stream.take(size as u64).read_to_end(&mut seen.body)?;
        stream.read_line(&mut line)?;
        if size == 0 {
            break;
        }
    }
    Ok(Some(seen))
}
