//! The server's settings for pull requests, from Atlantis's flags, variables and file.

mod flags;
mod forges;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use purlin_api::Secret;
use purlin_syntax::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::flags::{FLAGS, Flag};
pub use self::forges::{GitHub, GitHubAuth, GitLab, Gitea};
pub use self::values::Inputs;
use self::values::Values;
use crate::comment::DEFAULT_NAME;
use crate::paths::checked_glob;
use crate::{CommandRules, DiscoveryMode, MergeMethod, ServerConfig, Verb};

const AUTOPLAN_FILES: &str = "**/*.tf,**/*.tf.json,**/*.tfvars,**/*.tfvars.json,**/*.tofu,\
                              **/*.tofu.json,**/terragrunt.hcl,**/.terraform.lock.hcl";

#[derive(Clone, Debug)]
pub struct Settings {
    pub github: Option<GitHub>,
    pub gitlab: Option<GitLab>,
    pub gitea: Option<Gitea>,
    pub repos: ServerConfig,
    pub commands: CommandRules,
    pub planning: Planning,
    pub process: Process,
    /// What the names of statuses start with.
    pub status_name: String,
    pub allow_fork_prs: bool,
    pub allow_draft_prs: bool,
    pub disable_autoplan: bool,
    pub discard_approval_on_plan: bool,
    pub silence_no_projects: bool,
    /// Modules on the forge are fetched with its credentials.
    pub write_git_creds: bool,
    pub automerge_method: Option<MergeMethod>,
    pub disable_autoplan_label: Option<String>,
    pub disable_automerge_label: Option<String>,
    pub disable_unlock_label: Option<String>,
    /// Zero for never. This and the next two are Purlin's own, and its command line sets them.
    pub pull_poll: Duration,
    pub apply_after_merge: bool,
    pub pull_environments: Vec<String>,
    /// Sentences for the operator.
    pub warnings: Vec<String>,
}

/// What a run is told, so it holds no secret.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Planning {
    pub checkout_strategy: CheckoutStrategy,
    pub autodiscover_mode: DiscoveryMode,
    pub autoplan_file_list: Vec<String>,
    pub autoplan_modules: bool,
    pub parallel_plan: bool,
    pub parallel_apply: bool,
    pub parallel_pool_size: usize,
    pub automerge: bool,
    pub disable_repo_locking: bool,
    pub restrict_file_list: bool,
    pub fail_on_pre_workflow_hook_error: bool,
    /// A name that no project has may be another server's, and is no mistake.
    #[serde(default)]
    pub silence_no_projects: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckoutStrategy {
    /// The head commit as it is.
    #[default]
    Branch,
    /// The head merged into the base.
    Merge,
}

/// What concerns the whole process. Purlin's own flags for the same things win.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub port: Option<u16>,
    pub url: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub repo_allowlist: Option<String>,
    pub log_level: Option<&'static str>,
    pub tls: Option<TlsFiles>,
    /// A user's name and password.
    pub web_login: Option<(String, Secret)>,
    pub api_secret: Option<Secret>,
    /// The files that settings were read from, which runs must not read.
    pub private_files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Settings {
    /// No error or warning repeats a value, since any could be a misplaced secret.
    pub fn read(inputs: &Inputs<'_>) -> Result<Self, Diagnostic> {
        let mut values = Values::gather(inputs)?;
        let mut warnings = std::mem::take(&mut values.warnings);
        let label = |name| values.text(name).map(str::to_owned);
        Ok(Self {
            github: GitHub::read(&values, &mut warnings)?,
            gitlab: GitLab::read(&values, &mut warnings)?,
            gitea: Gitea::read(&values, &mut warnings)?,
            repos: server_config(&values, &mut warnings)?,
            commands: command_rules(&values)?,
            planning: Planning::read(&values)?,
            process: Process::read(&values, &mut warnings)?,
            status_name: values.text("vcs-status-name").unwrap_or(DEFAULT_NAME).to_owned(),
            allow_fork_prs: values.is_on("allow-fork-prs"),
            allow_draft_prs: values.is_on("allow-draft-prs"),
            disable_autoplan: values.is_on("disable-autoplan"),
            discard_approval_on_plan: values.is_on("discard-approval-on-plan"),
            silence_no_projects: values.is_on("silence-no-projects"),
            write_git_creds: values.is_on("write-git-creds"),
            automerge_method: values.choice("automerge-method", &MergeMethod::CHOICES)?,
            disable_autoplan_label: label("disable-autoplan-label"),
            disable_automerge_label: label("disable-automerge-label"),
            disable_unlock_label: label("disable-unlock-label"),
            pull_poll: Duration::from_secs(60),
            apply_after_merge: false,
            pull_environments: Vec::new(),
            warnings,
        })
    }

    /// Without one, pull requests are off.
    pub fn has_forge(&self) -> bool {
        self.github.is_some() || self.gitlab.is_some() || self.gitea.is_some()
    }
}

impl Default for Settings {
    fn default() -> Self {
        let inputs = Inputs { flags: &[], variables: &[], dir: "/".as_ref() };
        Self::read(&inputs).expect("no input holds no mistake")
    }
}

impl Default for Planning {
    fn default() -> Self {
        Settings::default().planning
    }
}

impl Planning {
    fn read(values: &Values<'_>) -> Result<Self, Diagnostic> {
        use {CheckoutStrategy::*, DiscoveryMode::*};
        let files = values.list("autoplan-file-list");
        let files = files.unwrap_or_else(|| values::split(AUTOPLAN_FILES));
        if files.iter().any(|pattern| checked_glob(pattern).is_err()) {
            return Err(values.invalid("autoplan-file-list", "patterns, with commas between them"));
        }
        let strategy =
            values.choice("checkout-strategy", &[("branch", Branch), ("merge", Merge)])?;
        let modes = [("auto", Auto), ("enabled", Enabled), ("disabled", Disabled)];
        Ok(Self {
            checkout_strategy: strategy.unwrap_or_default(),
            autodiscover_mode: values.choice("autodiscover-mode", &modes)?.unwrap_or_default(),
            autoplan_file_list: files,
            autoplan_modules: values.is_on("autoplan-modules"),
            parallel_plan: values.is_on("parallel-plan"),
            parallel_apply: values.is_on("parallel-apply"),
            parallel_pool_size: values.number("parallel-pool-size")?.unwrap_or(15),
            automerge: values.is_on("automerge"),
            disable_repo_locking: values.is_on("disable-repo-locking"),
            restrict_file_list: values.is_on("restrict-file-list"),
            fail_on_pre_workflow_hook_error: values.is_on("fail-on-pre-workflow-hook-error"),
            silence_no_projects: values.is_on("silence-no-projects"),
        })
    }
}

impl Process {
    fn read(values: &Values<'_>, warnings: &mut Vec<String>) -> Result<Self, Diagnostic> {
        let tls = match (values.path("ssl-cert-file"), values.path("ssl-key-file")) {
            (Some(certificate), Some(key)) => Some(TlsFiles { certificate, key }),
            (None, None) => None,
            _ => return Err(Diagnostic::error("TLS needs both -ssl-cert-file and -ssl-key-file")),
        };
        let levels = ["debug", "info", "warn", "error"].map(|level| (level, level));
        let private = ["config", "repo-config", "gh-token-file", "gh-app-key-file", "ssl-key-file"];
        Ok(Self {
            port: values.number("port")?,
            url: values.web_address("atlantis-url")?.map(str::to_owned),
            data_dir: values.path("data-dir"),
            repo_allowlist: values.text("repo-allowlist").map(str::to_owned),
            log_level: values.choice("log-level", &levels)?,
            tls,
            web_login: web_login(values, warnings),
            api_secret: values.secret("api-secret"),
            private_files: private.into_iter().filter_map(|name| values.path(name)).collect(),
        })
    }
}

/// Atlantis's default password is known to everyone, so it counts as none.
fn web_login(values: &Values<'_>, warnings: &mut Vec<String>) -> Option<(String, Secret)> {
    if !values.is_on("web-basic-auth") {
        return None;
    }
    let password = values.secret("web-password").filter(|it| it.0 != DEFAULT_NAME);
    warnings.extend(password.is_none().then(|| {
        "-web-basic-auth has no effect until -web-password is one of your own.".to_owned()
    }));
    Some((values.text("web-username").unwrap_or(DEFAULT_NAME).to_owned(), password?))
}

fn server_config(
    values: &Values<'_>,
    warnings: &mut Vec<String>,
) -> Result<ServerConfig, Diagnostic> {
    match (values.file("repo-config")?, values.text("repo-config-json")) {
        // A copy that failed must not pass for a file without requirements.
        (Some((name, bytes)), None) if bytes.is_empty() => {
            Err(Diagnostic::error(format!("{name} is empty")))
        }
        (Some((name, bytes)), None) => ServerConfig::parse(&name, &bytes, warnings),
        (None, Some(json)) => ServerConfig::parse("-repo-config-json", json.as_bytes(), warnings),
        (None, None) => Ok(ServerConfig::default()),
        _ => Err(Diagnostic::error("Give -repo-config or -repo-config-json, not both")),
    }
}

fn command_rules(values: &Values<'_>) -> Result<CommandRules, Diagnostic> {
    let mut rules = CommandRules::default();
    if let Some(names) = values.list("allow-commands") {
        rules.allowed.clear();
        for name in names {
            match Verb::named(&name) {
                Some(verb) => rules.allowed.push(verb),
                None if name == "all" => rules.allowed.extend(Verb::ALL),
                // It is among Atlantis's defaults. A comment that uses it is told.
                None if matches!(&*name, "approve_policies" | "policy_check") => {}
                None => {
                    let known = Verb::ALL.map(Verb::name).join(", ");
                    return Err(
                        values.invalid("allow-commands", &format!("all, or any of {known}"))
                    );
                }
            }
        }
    }
    match values.text("executable-name") {
        Some(name) if name.contains(|c: char| c.is_whitespace() || "|`".contains(c)) => {
            return Err(values.invalid("executable-name", "one word"));
        }
        Some(name) => name.clone_into(&mut rules.executable_name),
        None => {}
    }
    rules.blocked_extra_args =
        values.list("blocked-extra-args").unwrap_or(rules.blocked_extra_args);
    rules.disable_apply_all = values.is_on("disable-apply-all");
    let folders = values.list("var-file-allowlist").unwrap_or_default();
    rules.var_file_allowlist = folders.iter().map(|text| values.resolve(text)).collect();
    Ok(rules)
}
