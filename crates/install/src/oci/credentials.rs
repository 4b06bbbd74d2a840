//! Chooses the credentials for a repository, from the CLI configuration and container tools' files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::{HUB, split_address};
use crate::cli_config::{OciCredentials, OciLogin};
use crate::files::text_of;
use crate::remote::{Host, Remote, or_empty, run_helper};

/// What `docker login` files Docker Hub's credentials under.
const HUB_KEY: &str = "https://index.docker.io/v1/";

/// The login with the longest matching prefix; among equals, the first. It is never a helper.
pub(super) fn find(remote: &Remote, host: &Host, name: &str) -> Result<Option<OciLogin>, String> {
    let candidates = candidates(&remote.access().oci)?;
    let ranked = candidates
        .into_iter()
        .filter_map(|(prefix, login)| Some((rank(prefix.as_deref(), host, name)?, login)));
    match ranked.rev().max_by_key(|(rank, _)| *rank) {
        Some((_, OciLogin::Helper(helper))) => ask_helper(remote, &helper, host),
        best => Ok(best.map(|(_, login)| login)),
    }
}

/// A login, and the start of the addresses that it is for. Without one, it is for all.
type Candidate = (Option<String>, OciLogin);

fn candidates(settings: &OciCredentials) -> Result<Vec<Candidate>, String> {
    let mut all: Vec<_> = settings
        .explicit
        .iter()
        .map(|(prefix, login)| (Some(prefix.clone()), login.clone()))
        .collect();
    all.extend(settings.default_helper.clone().map(|helper| (None, OciLogin::Helper(helper))));
    for file in &settings.docker_files {
        match read_docker_file(file) {
            Ok(found) => all.extend(found),
            Err(reason) if settings.files_are_chosen => {
                return Err(format!("{} cannot be read: {reason}", file.display()));
            }
            // Other tools own these files, and most of them do not exist.
            Err(_) => {}
        }
    }
    Ok(all)
}

fn rank(prefix: Option<&str>, host: &Host, name: &str) -> Option<usize> {
    let Some(prefix) = prefix else { return Some(0) };
    let prefix = if prefix == HUB_KEY { HUB } else { prefix };
    let (registry, path) = split_address(prefix.strip_prefix("https://").unwrap_or(prefix)).ok()?;
    (registry == *host && Path::new(name).starts_with(path)).then_some(1 + path.len())
}

fn read_docker_file(file: &Path) -> Result<Vec<Candidate>, String> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Content {
        #[serde(deserialize_with = "or_empty")]
        auths: BTreeMap<String, Option<Auth>>,
        #[serde(deserialize_with = "or_empty")]
        cred_helpers: BTreeMap<String, String>,
        creds_store: Option<String>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Auth {
        auth: String,
        identitytoken: String,
    }
    let bytes = fs::read(file).map_err(|error| error.to_string())?;
    let content: Content = serde_json::from_str(&text_of(&bytes))
        .map_err(|error| format!("line {} is not the expected JSON", error.line()))?;
    let login = |auth: Auth| {
        if !auth.identitytoken.is_empty() {
            return Some(OciLogin::OAuth { access_token: None, refresh_token: auth.identitytoken });
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(auth.auth).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        Some(OciLogin::Password { user: user.to_owned(), password: password.to_owned() })
    };
    let stored =
        content.auths.into_iter().filter_map(|(prefix, auth)| Some((Some(prefix), login(auth?)?)));
    let helpers = content.cred_helpers.into_iter().map(|(host, helper)| (Some(host), helper));
    let helpers = helpers
        .chain(content.creds_store.map(|helper| (None, helper)))
        .filter(|(_, helper)| !helper.is_empty());
    Ok(stored.chain(helpers.map(|(prefix, helper)| (prefix, OciLogin::Helper(helper)))).collect())
}

fn ask_helper(remote: &Remote, helper: &str, host: &Host) -> Result<Option<OciLogin>, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    if helper.contains('/') {
        return Err(format!("\"{helper}\" must be the name of a credentials helper, not a path"));
    }
    let server = if host.to_string() == HUB { HUB_KEY.into() } else { format!("https://{host}") };
    let output = run_helper(Command::new(&program).arg("get"), remote.env(), server.as_bytes())
        .map_err(|error| format!("{program} cannot be run: {error}"))?;
    if !output.status.success() {
        // By the helpers' protocol, errors go to standard output.
        let said = String::from_utf8_lossy(if output.stdout.is_empty() {
            &output.stderr
        } else {
            &output.stdout
        });
        return match said.trim() {
            said if said.contains("credentials not found") => Ok(None),
            said if said.starts_with('{') => {
                Err(format!("{program} failed for {host} ({})", output.status))
            }
            said => Err(format!("{program} failed for {host}: {said}")),
        };
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .map_err(|_| format!("the answer of {program} is not the expected JSON"))?;
    Ok(match &*username {
        _ if secret.is_empty() => None,
        "<token>" => Some(OciLogin::OAuth { access_token: None, refresh_token: secret }),
        _ => Some(OciLogin::Password { user: username, password: secret }),
    })
}
