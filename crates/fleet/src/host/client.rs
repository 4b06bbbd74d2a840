//! The command that gives a shell on a host: the system's `ssh`, or `sh` itself.

use std::io::Write;

use tempfile::NamedTempFile;
use tokio::process::Command;

use super::access::{Access, Key, Login};
use super::shell::quote_all;
use crate::Settings;

pub(super) const PINNED_ALIAS: &str = "pinned-host";
/// `ssh` keeps the first value of an option, so `ssh_options` can change these.
const DEFAULTS: [&str; 2] = ["BatchMode=yes", "ServerAliveInterval=10"];
/// What `ssh_config` may ask for an interactive login, and would get in the way here.
const REQUIRED: [&str; 3] = ["RequestTTY=no", "ClearAllForwardings=yes", "PermitLocalCommand=no"];
/// More of the same, which an older client lacks. The first lets it pass over the others. Only one
/// `IgnoreUnknown` counts, so it must also cover whatever `ssh_config` names in its own.
const REQUIRED_IF_KNOWN: [&str; 5] = [
    "IgnoreUnknown=*",
    "RemoteCommand=none",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
];
/// The ways to vouch for a host that not every client has.
const PINNED_IF_KNOWN: [&str; 2] = ["KnownHostsCommand=none", "GSSAPIKeyExchange=no"];
/// The options that concern the controller, and so hold for jump hosts too.
const FOR_EVERY_HOP: [&str; 8] = [
    "CertificateFile",
    "ConnectTimeout",
    "GlobalKnownHostsFile",
    "IdentitiesOnly",
    "IdentityAgent",
    "IdentityFile",
    "StrictHostKeyChecking",
    "UserKnownHostsFile",
];
const BECOME: &str = r#"[ "$(id -un)" = "$0" ] && exec sh; exec sudo -n -H -u "$0" -- sh"#;

/// The files are private, and needed until the login is over.
pub(super) fn command(
    access: &Access,
    settings: &Settings,
) -> std::io::Result<(Command, Vec<NamedTempFile>)> {
    let mut files = Vec::new();
    let mut keep = |text: &str| {
        let mut file = NamedTempFile::with_prefix("purlin-")?;
        writeln!(file, "{}", text.trim().replace("\r\n", "\n"))?;
        let path = file.path().to_string_lossy().into_owned();
        files.push(file);
        std::io::Result::Ok(path)
    };
    let shell = match &access.become_user {
        Some(user) => vec!["sh", "-c", BECOME, user],
        None => vec!["sh"],
    };
    let words = match access.is_local {
        true => shell.into_iter().map(str::to_owned).collect(),
        false => ssh(access, &quote_all(shell), &mut keep)?,
    };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(settings.env.iter().cloned());
    command.current_dir(&settings.dir);
    Ok((command, files))
}

fn ssh(
    access: &Access,
    shell: &str,
    keep: &mut dyn FnMut(&str) -> std::io::Result<String>,
) -> std::io::Result<Vec<String>> {
    let mut keys = Vec::new();
    for key in &access.keys {
        keys.push(match key {
            Key::File(path) => path.clone(),
            Key::Text(text) => keep(text)?,
        });
    }
    let given = |is_wanted: fn(&str) -> bool| {
        let wanted = access.options.iter().filter(move |(name, _)| is_wanted(name));
        wanted.map(|(name, value)| format!("{name}={value}"))
    };
    // Unlike ProxyJump, a nested client can be given the keys.
    let mut proxy = None;
    for jump in &access.jump_hosts {
        let is_shared = |name: &str| FOR_EVERY_HOP.iter().any(|it| it.eq_ignore_ascii_case(name));
        let mut words = client(jump, &keys, proxy.into_iter().chain(given(is_shared)));
        words.extend(["--".to_owned(), jump.address.clone()]);
        let words = quote_all(words[1..].iter().map(String::as_str)).replace('%', "%%");
        // The tokens give the next hop as `ssh_config` resolves it.
        proxy = Some(format!("ProxyCommand=ssh -W '[%h]:%p' {words}"));
    }
    let mut options = Vec::from(REQUIRED.map(str::to_owned));
    if let Some(key) = &access.host_key {
        options.extend([
            format!("UserKnownHostsFile=\"{}\"", keep(&format!("{PINNED_ALIAS} {key}"))?),
            format!("HostKeyAlias={PINNED_ALIAS}"),
        ]);
        // Nothing else may vouch for the host, nor may a connection that is open already.
        let only = [
            "StrictHostKeyChecking=yes",
            "GlobalKnownHostsFile=/dev/null",
            "NoHostAuthenticationForLocalhost=no",
            "VerifyHostKeyDNS=no",
            "UpdateHostKeys=no",
            "CheckHostIP=no",
            "ControlPath=none",
        ];
        options.extend(only.map(str::to_owned));
    }
    // After `ssh_options`, in which a misspelt name must stay an error.
    let pinned = access.host_key.iter().flat_map(|_| PINNED_IF_KNOWN);
    let if_known = REQUIRED_IF_KNOWN.into_iter().chain(pinned).map(str::to_owned);
    let options = options.into_iter().chain(proxy).chain(given(|_| true)).chain(if_known);
    let mut words = client(&access.login, &keys, options);
    words.extend(["--".to_owned(), access.login.address.clone(), format!("exec {shell}")]);
    Ok(words)
}

/// The command up to the address.
fn client(login: &Login, keys: &[String], options: impl Iterator<Item = String>) -> Vec<String> {
    let options = Vec::from_iter(options);
    let is_route = |option: &String| {
        ["proxycommand=", "proxyjump="].iter().any(|it| option.to_lowercase().starts_with(it))
    };
    // A shared connection is found by its address, which behind another proxy is another machine.
    let unshared = options.iter().any(is_route).then_some("ControlPath=none");
    let last = DEFAULTS
        .into_iter()
        .chain((!keys.is_empty()).then_some("IdentitiesOnly=yes"))
        .chain(unshared);
    let flags = options
        .into_iter()
        .chain(last.map(str::to_owned))
        .map(|option| ("-o", option))
        .chain(keys.iter().map(|key| ("-i", key.clone())))
        .chain(login.user.clone().map(|user| ("-l", user)))
        .chain(login.port.map(|port| ("-p", port.to_string())));
    let flags = flags.flat_map(|(flag, value)| [flag.to_owned(), value]);
    ["ssh".to_owned()].into_iter().chain(flags).collect()
}
