//! The environment variables of each kind of child.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use purlin_workdir::Environment;

use crate::folders::{RunDir, WorkDir};
use crate::log::Log;
use crate::pull::ForgeLogin;
use crate::{Job, Options};

type Map = BTreeMap<OsString, OsString>;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// What `-run-env` gives is masked, unless it is shorter than this, has one of these names or is
/// the path of a file.
const SHORTEST_SECRET: usize = 8;
const PLAIN_NAMES: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ"];
const PLAIN_ENDINGS: [&str; 5] = ["_REGION", "_PROFILE", "_FILE", "_DIR", "_PATH"];
/// They would turn git on another repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

pub(crate) struct Variables {
    /// Of the children that have the worker's credentials.
    fetching: Map,
    /// What the operator gives every run.
    given: Map,
    /// Those of its values that may be credentials.
    pub secrets: Vec<String>,
    path: OsString,
    cache: OsString,
    /// For the operator.
    pub remarks: Vec<String>,
}

impl Variables {
    pub(crate) fn new(options: &Options, work_dir: &WorkDir) -> Result<Self, String> {
        let mut worker = Map::from_iter(options.env.to_vec());
        let path = worker.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into()).clone();
        let (mut given, mut remarks) = (Map::new(), Vec::new());
        for entry in &options.run_env {
            let (name, value) = match entry.split_once('=') {
                Some((name, value)) => (name, Some(value.into())),
                None => (&**entry, worker.get(&OsString::from(entry)).cloned()),
            };
            match value {
                _ if name.is_empty() => return Err("-run-env takes NAME or NAME=VALUE.".into()),
                Some(value) => _ = given.insert(name.into(), value),
                None => remarks.push(format!("-run-env names {name}, which is not set.")),
            }
        }
        let cache = OsString::from(work_dir.cache());
        let mut fetching = given.clone();
        fetching
            .extend(worker.into_iter().filter(|(name, _)| !is_servers(&name.to_string_lossy())));
        fetching.insert("PURLIN_CACHE_DIR".into(), cache.clone());
        restrain_git(&mut fetching);
        let texts = given.iter().filter_map(|(name, it)| Some((name.to_str()?, it.to_str()?)));
        let secrets = texts.filter(|(name, value)| may_be_secret(name, value));
        let secrets = secrets.map(|(_, value)| value.to_owned()).collect();
        Ok(Self { fetching, given, secrets, path, cache, remarks })
    }

    pub(crate) fn fetching(&self) -> Environment {
        self.fetching.clone().into_iter().collect()
    }

    /// Nothing of a job's is among them.
    pub(crate) fn for_fetch(
        &self,
        dir: &RunDir,
        login: Option<&ForgeLogin>,
    ) -> Vec<(OsString, OsString)> {
        let mut all = self.fetching.clone();
        all.insert("TMPDIR".into(), dir.scratch().into());
        login.into_iter().for_each(|login| lend(&mut all, login));
        all.into_iter().collect()
    }

    pub(crate) fn for_pull(&self, actor: &str, dir: &RunDir) -> Vec<(OsString, OsString)> {
        let fixed: [(&str, OsString); 3] = [
            ("TF_DATA_DIR", OsString::new()),
            ("TF_CLI_CONFIG_FILE", dir.cli_config().into()),
            ("PURLIN_ACTOR", actor.into()),
        ];
        let mut all = self.for_any_run(dir);
        all.extend(fixed.map(|(name, value)| (name.into(), value)));
        all.into_iter().collect()
    }

    fn for_any_run(&self, dir: &RunDir) -> Map {
        let defaults: [(&str, OsString); 6] = [
            ("PATH", self.path.clone()),
            ("HOME", dir.home().into()),
            ("TMPDIR", dir.temp().into()),
            ("TF_IN_AUTOMATION", "1".into()),
            ("PURLIN_CACHE_DIR", self.cache.clone()),
            // Runs cannot read that file, which can hold credentials, and git would stop at it.
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let mut all = Map::from(defaults.map(|(name, value)| (name.into(), value)));
        all.extend(self.given.clone());
        all
    }

    pub(crate) fn for_run(&self, job: &Job, dir: &RunDir, log: &Log) -> Vec<(OsString, OsString)> {
        let mut all = self.for_any_run(dir);
        all.extend(job.env.iter().map(|(name, value)| (name.into(), value.into())));
        for (name, secret) in &job.secrets {
            let names = [name.clone(), format!("TF_VAR_{name}")];
            all.extend(names.map(|name| (name.into(), secret.0.clone().into())));
        }
        let fixed: [(&str, OsString); 6] = [
            ("TF_WORKSPACE", job.workspace.clone().into()),
            ("TF_DATA_DIR", OsString::new()),
            ("TF_CLI_CONFIG_FILE", dir.cli_config().into()),
            ("PURLIN_ENVIRONMENT_ID", job.environment_id.clone().into()),
            ("PURLIN_DEPLOYMENT_ID", job.deployment_id.clone().into()),
            ("PURLIN_ACTOR", job.actor.clone().into()),
        ];
        for (name, value) in fixed {
            if job.env.contains_key(name) || job.secrets.contains_key(name) {
                log.say(&format!("The environment's {name} has no effect: the server sets it."));
            }
            all.insert(name.into(), value);
        }
        all.into_iter().collect()
    }

    /// Takes out of `PATH` what runs cannot use, so that it hides nothing that they can.
    pub(crate) fn narrow_path(&mut self, is_usable: impl Fn(&Path) -> bool) {
        let usable = std::env::split_paths(&self.path).filter(|folder| is_usable(folder));
        self.path = std::env::join_paths(usable).unwrap_or_else(|_| DEFAULT_PATH.into());
    }
}

fn may_be_secret(name: &str, value: &str) -> bool {
    let is_plain = PLAIN_NAMES.contains(&name) || PLAIN_ENDINGS.iter().any(|it| name.ends_with(it));
    let is_path = value.starts_with('/') && Path::new(value).exists();
    value.len() >= SHORTEST_SECRET && !is_plain && !is_path
}

/// Whether a variable is for the server alone, as its key and its database's password are.
fn is_servers(name: &str) -> bool {
    ["PURLIN_", "ATLANTIS_", "PG"].iter().any(|start| name.starts_with(start))
        && name != "PURLIN_MAX_MODULE_MIB"
}

/// Git asks no question, and runs no command that a URL names.
fn restrain_git(all: &mut Map) {
    all.retain(|name, _| !REPOSITORY_VARIABLES.iter().any(|it| name == it));
    all.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    all.insert("GCM_INTERACTIVE".into(), "never".into());
    configure_git(all, "protocol.ext.allow", "never");
}

/// Has git use the login for this site alone, also in place of SSH to its host, as Atlantis does.
fn lend(all: &mut Map, ForgeLogin { site, user, password }: &ForgeLogin) {
    const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$PURLIN_FORGE_USER" "$PURLIN_FORGE_PASSWORD"; }; f"#;
    let Some(host) = site.split(['/', ':']).nth(3) else { return };
    all.insert("PURLIN_FORGE_USER".into(), user.into());
    all.insert("PURLIN_FORGE_PASSWORD".into(), password.0.clone().into());
    // The empty value keeps the worker's own helpers from storing it.
    for helper in ["", HELPER] {
        configure_git(all, &format!("credential.{site}.helper"), helper);
    }
    for start in [format!("ssh://git@{host}/"), format!("git@{host}:")] {
        configure_git(all, &format!("url.{site}/.insteadOf"), &start);
    }
}

/// Adds a setting after those that the variables hold already.
fn configure_git(all: &mut Map, key: &str, value: &str) {
    let count = all.get(&OsString::from("GIT_CONFIG_COUNT"));
    let count: u16 = count.and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
    all.insert(format!("GIT_CONFIG_KEY_{count}").into(), key.into());
    all.insert(format!("GIT_CONFIG_VALUE_{count}").into(), value.into());
    all.insert("GIT_CONFIG_COUNT".into(), count.saturating_add(1).to_string().into());
}
