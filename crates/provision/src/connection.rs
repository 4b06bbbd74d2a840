//! Reads `connection` blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use purlin_model::{Attribute, Block};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Type, Value};
use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};

use crate::Local;
use crate::arguments::{Arguments, block};
use crate::ssh::{Agent, Platform};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// How to reach one machine.
pub(crate) struct Connection {
    /// Names the machine in the output.
    pub(crate) description: String,
    pub(crate) target: Login,
    pub(crate) bastion: Option<Login>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) agent: Option<Agent>,
    pub(crate) platform: Platform,
    /// Where scripts go; `%RAND%` stands for a random number.
    pub(crate) script_path: String,
    /// How long to keep trying to log in.
    pub(crate) timeout: Duration,
}

pub(crate) struct Login {
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The host's own key, or that of the authority that signed it. Without one any host will do.
    pub(crate) host_key: Option<PublicKey>,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) private_key: Option<Arc<PrivateKey>>,
    pub(crate) certificate: Option<Certificate>,
}

/// An HTTP proxy that makes tunnels.
pub(crate) struct Proxy {
    pub(crate) host: String,
    pub(crate) port: u16,
    /// `user:password`.
    pub(crate) credentials: Option<String>,
}

impl Connection {
    pub(crate) fn read(
        block: Option<&Value>,
        local: &Local,
        warnings: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        let arguments = Arguments(block.filter(|block| !block.is_null()).ok_or_else(|| {
            Diagnostic::error("Missing connection block")
                .detail("This provisioner needs a connection block, in itself or in its resource.")
        })?);
        match arguments.text("type") {
            None | Some("ssh") => {}
            Some("winrm") => {
                return Err(Diagnostic::error("WinRM connections are not supported").hint(
                    "Connect to Windows with type = \"ssh\" and target_platform = \"windows\".",
                ));
            }
            Some(_) => return Err(invalid("type", "must be \"ssh\"")),
        }
        let (platform, script_path) = match arguments.text("target_platform") {
            None | Some("unix") => (Platform::Unix, "/tmp/terraform_%RAND%.sh"),
            Some("windows") => (Platform::Windows, "C:/windows/temp/terraform_%RAND%.cmd"),
            Some(_) => return Err(invalid("target_platform", "must be \"unix\" or \"windows\"")),
        };
        let bastion = arguments.text("bastion_host").map(|_| login(arguments, "bastion_"));
        let target = login(arguments, "")?;
        Ok(Self {
            description: describe(arguments, &target),
            target,
            bastion: bastion.transpose()?,
            proxy: proxy(arguments, warnings)?,
            agent: agent(arguments, local)?,
            platform,
            script_path: arguments.text("script_path").unwrap_or(script_path).into(),
            timeout: timeout(arguments, warnings),
        })
    }
}

fn describe(arguments: Arguments<'_>, target: &Login) -> String {
    let shown = |name, text: &str| {
        let is_secret =
            arguments.0.is_marked() || arguments.get(name).is_some_and(Value::is_marked);
        if is_secret { "(sensitive)".to_owned() } else { text.to_owned() }
    };
    let (user, host) = (shown("user", &target.user), shown("host", &target.host));
    let port = shown("port", &target.port.to_string());
    match arguments.text("bastion_host") {
        Some(bastion) => {
            format!("{user}@{host}, port {port}, through {}", shown("bastion_host", bastion))
        }
        None => format!("{user}@{host}, port {port}"),
    }
}

/// An argument with `prefix` defaults to the one without.
fn login(arguments: Arguments<'_>, prefix: &str) -> Result<Login, Diagnostic> {
    let find = |name: &str| {
        let mut names = [format!("{prefix}{name}"), name.into()].into_iter();
        names.find_map(|name| Some((arguments.text(&name)?, name)))
    };
    let text = |name| find(name).map(|(text, _)| text);
    let host_key = find("host_key").map(|(text, name)| {
        PublicKey::from_openssh(text.trim())
            .map_err(|_| invalid(&name, "is not a public key in OpenSSH's format"))
    });
    let private_key =
        find("private_key").map(|(text, name)| private_key(text, &name)).transpose()?;
    let certificate = find("certificate").filter(|_| private_key.is_some()).map(|(text, name)| {
        Certificate::from_openssh(text.trim())
            .map_err(|_| invalid(&name, "is not a certificate in OpenSSH's format"))
    });
    let own_port = port(arguments, &format!("{prefix}port"))?;
    Ok(Login {
        host: unbracketed(text("host").ok_or_else(|| invalid("host", "must not be empty"))?),
        port: own_port.or(port(arguments, "port")?).unwrap_or(22),
        host_key: host_key.transpose()?,
        user: text("user").unwrap_or("root").into(),
        password: text("password").map(Into::into),
        private_key,
        certificate: certificate.transpose()?,
    })
}

fn private_key(text: &str, name: &str) -> Result<Arc<PrivateKey>, Diagnostic> {
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
    decode_secret_key(&lines.join("\n"), None).map(Arc::new).map_err(|error| {
        if matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") {
            invalid(name, "is protected by a passphrase")
                .hint("Load the key into an SSH agent instead.")
        } else {
            invalid(name, "is not an RSA, ECDSA or Ed25519 key in PEM form")
                .hint("Give the key's text, as file(...) returns it, not its path.")
        }
    })
}

/// Zero counts as unset.
fn port(arguments: Arguments<'_>, name: &str) -> Result<Option<u16>, Diagnostic> {
    let Some(number) = arguments.get(name) else { return Ok(None) };
    let port = number.as_i64().and_then(|port| u16::try_from(port).ok());
    let port = port.ok_or_else(|| invalid(name, "must be a whole number up to 65535"))?;
    Ok((port != 0).then_some(port))
}

fn proxy(
    arguments: Arguments<'_>,
    warnings: &mut Diagnostics,
) -> Result<Option<Proxy>, Diagnostic> {
    let Some(host) = arguments.text("proxy_host") else { return Ok(None) };
    match arguments.text("proxy_scheme") {
        None | Some("http") => {}
        Some("https") => warnings.push(
            Diagnostic::warning("The connection to the proxy is not encrypted")
                .detail("As in OpenTofu, proxy_scheme = \"https\" means the same as \"http\"."),
        ),
        Some(_) => return Err(invalid("proxy_scheme", "must be \"http\" or \"https\"")),
    }
    let password = arguments.text("proxy_user_password").unwrap_or_default();
    Ok(Some(Proxy {
        host: unbracketed(host),
        port: port(arguments, "proxy_port")?.ok_or_else(|| invalid("proxy_port", "is missing"))?,
        credentials: arguments.text("proxy_user_name").map(|user| format!("{user}:{password}")),
    }))
}

fn agent(arguments: Arguments<'_>, local: &Local) -> Result<Option<Agent>, Diagnostic> {
    let socket = local.variable("SSH_AUTH_SOCK").map(PathBuf::from);
    match (arguments.flag("agent"), socket) {
        (Some(true), None) => Err(invalid("agent", "is true, but SSH_AUTH_SOCK is not set")),
        (Some(false), _) | (None, None) => Ok(None),
        (_, Some(socket)) => {
            Ok(Some(Agent::new(socket, arguments.text("agent_identity"), &local.working_dir)))
        }
    }
}

fn timeout(arguments: Arguments<'_>, warnings: &mut Diagnostics) -> Duration {
    let Some(text) = arguments.text("timeout") else { return DEFAULT_TIMEOUT };
    let parsed = text.parse::<jiff::SignedDuration>().ok();
    parsed.and_then(|duration| duration.try_into().ok()).unwrap_or_else(|| {
        warnings.push(
            Diagnostic::warning("Invalid connection timeout")
                .detail("It is not a duration such as \"30s\" or \"10m\", so five minutes apply."),
        );
        DEFAULT_TIMEOUT
    })
}

/// An IPv6 address may be written either way.
fn unbracketed(host: &str) -> String {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host).into()
}

fn invalid(argument: &str, problem: &str) -> Diagnostic {
    Diagnostic::error("Invalid connection block").detail(format!("Its {argument} {problem}."))
}

/// Includes the arguments of WinRM, so that using it can be refused by name.
pub(crate) fn schema() -> Block {
    let strings = [
        "agent_identity",
        "bastion_certificate",
        "bastion_host",
        "bastion_host_key",
        "bastion_password",
        "bastion_private_key",
        "bastion_user",
        "cacert",
        "certificate",
        "host_key",
        "password",
        "private_key",
        "proxy_host",
        "proxy_scheme",
        "proxy_user_name",
        "proxy_user_password",
        "script_path",
        "target_platform",
        "timeout",
        "type",
        "user",
    ];
    let optional = (strings.map(|name| (name, Type::String)).into_iter())
        .chain(["bastion_port", "port", "proxy_port"].map(|name| (name, Type::Number)))
        .chain(["agent", "https", "insecure", "use_ntlm"].map(|name| (name, Type::Bool)))
        .map(|(name, ty)| (name, Attribute::optional(ty)));
    block(optional.chain([("host", Attribute::required(Type::String))]))
}
