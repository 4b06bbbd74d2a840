//! The machine as one root module sees it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use purlin_net::{Client, Options};

use crate::error::quote;
use crate::{Error, Result};

/// Long enough for a helper that asks for a second factor.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// Where credentials are looked for: an environment, and the folder that paths start from.
#[derive(Clone)]
pub struct Host {
    env: Arc<BTreeMap<String, String>>,
    folder: PathBuf,
}

impl Host {
    pub fn new(env: impl Into<Arc<BTreeMap<String, String>>>, folder: impl Into<PathBuf>) -> Self {
        Self { env: env.into(), folder: folder.into() }
    }

    /// An empty variable counts as not set.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.var(name).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// A setting's value, or else that of the variable that stands in for it.
    pub(crate) fn or_var<'a>(&'a self, setting: &'a Option<String>, name: &str) -> Option<&'a str> {
        given(setting).or_else(|| self.var(name))
    }

    pub(crate) fn vars(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn path(&self, text: &str) -> PathBuf {
        match (text.strip_prefix("~/"), self.var("HOME")) {
            (Some(rest), Some(home)) => self.folder.join(home).join(rest),
            _ => self.folder.join(text),
        }
    }

    pub(crate) fn read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(self.path(path))
            .map_err(|cause| Error::new(format!("cannot read {path}: {cause}")))
    }

    /// Without the white space around it.
    pub(crate) fn read_text(&self, path: &str) -> Result<String> {
        Ok(encoding_rs::UTF_8.decode(&self.read(path)?).0.trim().to_owned())
    }

    /// For a setting that holds either a secret or the path of one, and so is never shown.
    pub(crate) fn file_or_text(&self, text: &str) -> Result<String> {
        if self.path(text).is_file() { self.read_text(text) } else { Ok(text.trim().to_owned()) }
    }

    /// Returns what a program prints. Its arguments are never shown.
    pub(crate) async fn run(&self, program: &str, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().envs(self.vars()).current_dir(self.folder.join("."));
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(COMMAND_TIMEOUT, output)
            .await
            .map_err(|_| Error::new(format!("{program} did not end in {COMMAND_TIMEOUT:?}")))?
            .map_err(|cause| Error::new(format!("{program} does not start: {cause}")))?;
        if !output.status.success() {
            let complaint = quote(&String::from_utf8_lossy(&output.stderr));
            return Err(Error::new(format!("{program} failed ({}): {complaint}", output.status)));
        }
        Ok(output.stdout)
    }

    /// A signed request is good only for the place that it was signed for, so it is not redirected.
    pub(crate) fn http_options(&self) -> Options {
        Options { follow_redirects: false, ..Options::from_env(|name| self.var(name)) }
    }

    /// For the services that hand a machine its identity, which are next door or not there at all.
    pub(crate) fn metadata_client(&self) -> Client {
        Client::new(Options {
            http_proxy: None,
            connect_timeout: Duration::from_secs(2),
            stall_timeout: Duration::from_secs(15),
            ..self.http_options()
        })
    }
}

/// An empty setting counts as not set.
pub(crate) fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}
