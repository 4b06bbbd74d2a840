//! Turns connection parameters into a session with the server.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use purlin_net::{Identity, Options, Trust};
use purlin_syntax::Diagnostic;
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use crate::Surroundings;
use crate::remote::{StoreError, StoreResult};
use crate::settings::invalid;

/// The parameters that the client library takes as they are.
const NATIVE: [&str; 15] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "user",
];
/// Those that are dealt with here, or that only tune OpenTofu's driver. All others are settings of
/// the session.
const OWN: [&str; 11] = [
    "binary_parameters",
    "disable_prepared_binary_result",
    "fallback_application_name",
    "options",
    "passfile",
    "sslcert",
    "sslinline",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "sslsni",
];
const UNSUPPORTED: [&str; 5] = ["krbspn", "krbsrvname", "service", "sslcrl", "sslpassword"];

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// A lock is held over an idle connection, which routers drop after some minutes.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) struct Connector {
    parameters: Parameters,
    config: Config,
    around: Surroundings,
    /// A name that only this connector's sessions have, unless the user chose one.
    unique_name: Option<String>,
    has_connected: AtomicBool,
}

/// Dropping it closes the socket, also while a query waits.
pub(super) struct Connection {
    client: Client,
    driver: AbortHandle,
}

impl Connector {
    pub(super) fn new(parameters: Parameters, around: &Surroundings) -> Result<Self, Diagnostic> {
        let mut native = String::new();
        let mut options = parameters.get("options").unwrap_or_default().to_owned();
        for (key, value) in &parameters.0 {
            let escaped = |special, text: &str| {
                text.replace('\\', r"\\").replace(special, &format!("\\{special}"))
            };
            match key.as_str() {
                key if NATIVE.contains(&key) => {
                    native += &format!("{key}='{}' ", escaped('\'', value))
                }
                key if OWN.contains(&key) => {}
                key if UNSUPPORTED.contains(&key) => {
                    return Err(invalid(format!(
                        "The connection parameter \"{key}\" is not supported."
                    )));
                }
                key => options += &format!(" -c {}", escaped(' ', &format!("{key}={value}"))),
            }
        }
        let mut config: Config = native.parse().map_err(|error: tokio_postgres::Error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            invalid(format!("The connection parameters cannot be used: {cause}."))
        })?;
        if !options.is_empty() {
            config.options(options);
        }
        if parameters.get("keepalives_idle").is_none() {
            config.keepalives_idle(KEEPALIVE);
        }
        let owner = around.custodian.as_ref().map_or("purlin".to_owned(), |it| it.mark());
        let unique_name = config
            .get_application_name()
            .is_none()
            .then(|| format!("{owner} {}", uuid::Uuid::new_v4()));
        if let Some(name) = &unique_name {
            config.application_name(name);
        }
        config.ssl_mode(ssl_mode(&parameters)?);
        Ok(Self {
            parameters,
            config,
            around: around.clone(),
            unique_name,
            has_connected: false.into(),
        })
    }

    pub(super) async fn connect(&self) -> StoreResult<Connection> {
        let mut config = self.config.clone();
        if config.get_password().is_none()
            && let Some(password) = self.stored_password()
        {
            config.password(password);
        }
        let limit = config
            .get_connect_timeout()
            .map_or(CONNECT_LIMIT, |each| each.saturating_mul(config.get_hosts().len() as u32));
        let connected = tokio::time::timeout(limit, config.connect(self.tls()?)).await;
        let silent = |_| StoreError::Unavailable("the server does not answer".to_owned());
        let (client, driver) = connected.map_err(silent)??;
        let connection = Connection { client, driver: tokio::spawn(driver).abort_handle() };
        if self.has_connected.swap(true, Relaxed)
            && let Some(name) = &self.unique_name
        {
            // The server may not have noticed that the last connection broke, and keeps its locks.
            let query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                         WHERE application_name = $1 AND pid <> pg_backend_pid()";
            let _ = connection.query_typed(query, &[(name, Type::TEXT)]).await;
        }
        Ok(connection)
    }

    fn tls(&self) -> StoreResult<MakeRustlsConnect> {
        let mut options = Options::from_env(|name| self.around.var(name));
        let mode = self.parameters.get("sslmode").unwrap_or_default();
        if self.config.get_ssl_mode() != SslMode::Disable {
            options.trust = match self.parameters.get("sslrootcert") {
                Some("system") => Trust::System,
                Some(given) => Trust::Only(self.pem(given)?),
                None if mode.starts_with("verify") => Trust::System,
                None => Trust::Anyone,
            };
            // A public authority vouches for anybody, so its word counts only with the name.
            options.checks_name =
                mode == "verify-full" || self.parameters.get("sslrootcert") == Some("system");
            options.identity = self.identity()?;
        }
        let mut tls =
            options.tls_config().map_err(|error| StoreError::Refused(error.to_string()))?;
        tls.enable_sni = self.parameters.get("sslsni") != Some("0");
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(tls))
    }

    fn identity(&self) -> StoreResult<Option<Identity>> {
        let read = |key, usual| match self.parameters.get(key) {
            Some(given) => self.pem(given).map(Some),
            None => Ok(self.at_home(usual).and_then(|path| std::fs::read(path).ok())),
        };
        let Some(certificate) = read("sslcert", ".postgresql/postgresql.crt")? else {
            return Ok(None);
        };
        let no_key =
            || StoreError::Refused("the client certificate has no key; set sslkey".to_owned());
        Ok(Some(Identity {
            certificate,
            key: read("sslkey", ".postgresql/postgresql.key")?.ok_or_else(no_key)?,
        }))
    }

    fn pem(&self, given: &str) -> StoreResult<Vec<u8>> {
        if self.parameters.get("sslinline") == Some("true") || given.contains("-----BEGIN") {
            return Ok(given.into());
        }
        std::fs::read(self.around.root.join(given))
            .map_err(|cause| StoreError::Refused(format!("cannot read {given}: {cause}")))
    }

    /// As in libpq, a file that others can read is passed over.
    fn stored_password(&self) -> Option<String> {
        let given = self.parameters.get("passfile").map(|path| self.around.root.join(path));
        let path = given.or_else(|| self.at_home(".pgpass"))?;
        if path.metadata().ok()?.permissions().mode() & 0o077 != 0 {
            let detail = format!("Others have access to {}.", path.display());
            self.around.warn(
                Diagnostic::warning("A password file is ignored")
                    .detail(detail)
                    .hint("Give it the mode 0600."),
            );
            return None;
        }
        self.parameters.password_in(&encoding_rs::UTF_8.decode(&std::fs::read(path).ok()?).0)
    }

    fn at_home(&self, name: &str) -> Option<PathBuf> {
        Some(PathBuf::from(self.around.var("HOME")?).join(name))
    }
}

/// As in OpenTofu, and unlike in libpq, the default is `require`.
fn ssl_mode(parameters: &Parameters) -> Result<SslMode, Diagnostic> {
    let is_socket = parameters.get("host").is_some_and(|host| host.starts_with('/'));
    let mode = match parameters.get("sslmode") {
        Some("disable") => SslMode::Disable,
        Some("allow" | "prefer") => SslMode::Prefer,
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(invalid(
                "\"sslmode\" can be disable, allow, prefer, require, verify-ca or verify-full.",
            ));
        }
    };
    Ok(if is_socket { SslMode::Disable } else { mode })
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
