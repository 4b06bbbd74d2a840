//! Every flag of `atlantis server`, and what becomes of it.

use Kind::{Secret, Switch, Value};

/// It is also the variable `ATLANTIS_` and its name in capitals, and a key in the `-config` file.
pub struct Flag {
    pub name: &'static str,
    pub(super) kind: Kind,
    pub(super) support: Support,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Switch,
    /// With what help calls it.
    Value(&'static str),
    Secret,
}

#[derive(Clone, Copy)]
pub(super) enum Support {
    /// With its help, if Purlin has no flag of this name already.
    Works(&'static str),
    /// Accepted with a warning, which gives this reason.
    Unused(&'static str),
    /// To ignore it would be unsafe.
    Refused(&'static str),
}

impl Flag {
    /// `None` for a switch.
    pub fn value_name(&self) -> Option<&'static str> {
        match self.kind {
            Switch => None,
            Value(name) => Some(name),
            Secret => Some("SECRET"),
        }
    }

    /// `None` for one that help leaves out.
    pub fn help(&self) -> Option<&'static str> {
        match self.support {
            Support::Works(help) if !help.is_empty() => Some(help),
            _ => None,
        }
    }
}

const fn works(name: &'static str, kind: Kind, help: &'static str) -> Flag {
    Flag { name, kind, support: Support::Works(help) }
}

/// What it asks for is always so, and help leaves it out.
const fn met(name: &'static str, kind: Kind) -> Flag {
    works(name, kind, "")
}

const fn unused(name: &'static str, kind: Kind, why: &'static str) -> Flag {
    Flag { name, kind, support: Support::Unused(why) }
}

const TEXT: Kind = Value("VALUE");

const ONE_COMMENT: &str = "there is one comment, which is edited in place and cut to fit";
const MIRROR: &str = "each repository has one full mirror";
const OWN_ENGINE: &str = "Purlin's own engine runs every project";
const DATABASE: &str = "locks and plans are kept in the database";
const NO_FORGE: &str = "only GitHub, GitLab, Gitea and Forgejo are supported";
const NOT_BUILT: &str = "it is not supported";

#[rustfmt::skip]
pub static FLAGS: &[Flag] = &[
    works("config", Value("FILE"), "A YAML file with more of Atlantis's flags, which ATLANTIS_* variables can also set"),
    works("atlantis-url", Value("URL"), "Another name for -url"),
    works("port", Value("PORT"), ""),
    works("data-dir", Value("DIR"), ""),
    works("repo-allowlist", Value("PATTERNS"), ""),
    works("log-level", Value("LEVEL"), "debug, info, warn or error"),
    works("ssl-cert-file", Value("FILE"), "Serve HTTPS with this PEM certificate chain"),
    works("ssl-key-file", Value("FILE"), "The PEM key of that certificate"),
    works("repo-config", Value("FILE"), "The repos.yaml with the rules for each repository"),
    works("repo-config-json", Value("JSON"), "Those rules as JSON"),
    works("gh-hostname", Value("HOST"), "The host of GitHub Enterprise"),
    works("gh-user", Value("NAME"), "The server's user at GitHub"),
    works("gh-token", Secret, "That user's token"),
    works("gh-token-file", Value("FILE"), "A file with that token, read at each use"),
    works("gh-app-id", Value("ID"), "The GitHub App to act as, in place of a user"),
    works("gh-app-key", Secret, "The app's private key"),
    works("gh-app-key-file", Value("FILE"), "A file with that key"),
    works("gh-app-installation-id", Value("ID"), "The app's installation; by default each repository's"),
    works("gh-webhook-secret", Secret, "The secret of GitHub's webhook"),
    works("gh-team-allowlist", Value("PAIRS"), "Which teams may give which commands, such as 'ops:apply,*:plan'"),
    works("gh-allow-mergeable-bypass-apply", Switch, "Leave the apply status out of the mergeable requirement"),
    works("gitlab-hostname", Value("HOST"), "The host of a GitLab of your own"),
    works("gitlab-user", Value("NAME"), "The server's user at GitLab"),
    works("gitlab-token", Secret, "That user's token"),
    works("gitlab-webhook-secret", Secret, "The secret of GitLab's webhook"),
    works("gitlab-group-allowlist", Value("PAIRS"), "Which groups may give which commands"),
    works("gitea-base-url", Value("URL"), "The address of Gitea or Forgejo"),
    works("gitea-user", Value("NAME"), "The server's user there"),
    works("gitea-token", Secret, "That user's token"),
    works("gitea-webhook-secret", Secret, "The secret of its webhook"),
    works("gitea-page-size", Value("N"), "How many items to ask for at once"),
    works("allow-commands", Value("NAMES"), "The commands that comments may give, or all"),
    works("allow-fork-prs", Switch, "Work on pull requests from forks"),
    works("allow-draft-prs", Switch, "Plan drafts by itself too"),
    works("blocked-extra-args", Value("FLAGS"), "The flags that are refused after -- in a comment"),
    works("var-file-allowlist", Value("DIRS"), "The folders outside a repository that -var-file may name in a comment"),
    works("restrict-file-list", Switch, "Plan only projects that the pull request changes"),
    works("disable-apply-all", Switch, "Apply only what a comment names"),
    works("discard-approval-on-plan", Switch, "Count no approval from before the latest plan"),
    works("fail-on-pre-workflow-hook-error", Switch, "Stop a command when a hook before it fails"),
    works("checkout-strategy", Value("NAME"), "Plan the head as it is (branch), or merged into the base (merge)"),
    works("autodiscover-mode", Value("MODE"), "Whether to look for projects that are not listed: auto, enabled or disabled"),
    works("autoplan-file-list", Value("PATTERNS"), "The files that count as a change to a discovered project"),
    works("autoplan-modules", Switch, "Plan the projects that call a changed module"),
    works("disable-autoplan", Switch, "Plan only when a comment asks"),
    works("disable-autoplan-label", Value("LABEL"), "The same, for pull requests with this label"),
    works("parallel-plan", Switch, "Plan projects in parallel, unless the repository says otherwise"),
    works("parallel-apply", Switch, "Apply projects in parallel, likewise"),
    works("parallel-pool-size", Value("N"), "How many projects of one run work at once"),
    works("automerge", Switch, "Merge once everything is applied"),
    works("automerge-method", Value("METHOD"), "merge, rebase or squash"),
    works("disable-automerge-label", Value("LABEL"), "Do not merge pull requests with this label"),
    works("disable-repo-locking", Switch, "Lock no project"),
    works("disable-unlock-label", Value("LABEL"), "Refuse unlock in pull requests with this label"),
    works("executable-name", Value("WORD"), "The word that commands start with, in place of atlantis and purlin"),
    works("vcs-status-name", Value("NAME"), "What the names of statuses start with, in place of atlantis"),
    works("silence-no-projects", Switch, "Do not answer a command that concerns no project of this server"),
    works("write-git-creds", Switch, "Fetch modules from the forge with its token, which runs still do not see"),
    works("web-basic-auth", Switch, "Let -web-username sign in with -web-password, to see pages and manage locks"),
    works("web-username", Value("NAME"), "That user's name, in place of atlantis"),
    works("web-password", Secret, "That user's password, which has no default"),
    works("api-secret", Secret, "Gives the same rights to a request that has it in X-Atlantis-Token"),

    met("checkout-depth", TEXT),
    met("gh-app-slug", TEXT),
    met("hide-prev-plan-comments", Switch),
    met("max-comments-per-command", TEXT),
    met("websocket-check-origin", Switch),

    Flag {
        name: "enable-policy-checks",
        kind: Switch,
        support: Support::Refused(
            "Without it, plans that your policies forbid could be applied. Give the server those policies with -policy, and then remove this flag.",
        ),
    },

    unused("hide-unchanged-plan-comments", Switch, ONE_COMMENT),
    unused("enable-diff-markdown-format", Switch, ONE_COMMENT),
    unused("disable-markdown-folding", Switch, ONE_COMMENT),
    unused("markdown-template-overrides-dir", TEXT, ONE_COMMENT),
    unused("language", TEXT, ONE_COMMENT),
    unused("language-config-file", TEXT, ONE_COMMENT),

    unused("skip-clone-no-changes", Switch, MIRROR),

    unused("default-tf-version", TEXT, OWN_ENGINE),
    unused("default-tf-distribution", TEXT, OWN_ENGINE),
    unused("tf-distribution", TEXT, OWN_ENGINE),
    unused("tf-download", Switch, OWN_ENGINE),
    unused("tf-download-url", TEXT, OWN_ENGINE),
    unused("use-tf-plugin-cache", Switch, OWN_ENGINE),
    unused("tfe-hostname", TEXT, OWN_ENGINE),
    unused("tfe-local-execution-mode", Switch, OWN_ENGINE),
    unused("tfe-token", Secret, OWN_ENGINE),

    unused("locking-db-type", TEXT, DATABASE),
    unused("redis-host", TEXT, DATABASE),
    unused("redis-port", TEXT, DATABASE),
    unused("redis-db", TEXT, DATABASE),
    unused("redis-username", TEXT, DATABASE),
    unused("redis-password", Secret, DATABASE),
    unused("redis-cluster-addresses", TEXT, DATABASE),
    unused("redis-tls-enabled", Switch, DATABASE),
    unused("redis-insecure-skip-verify", Switch, DATABASE),
    unused("enable-external-stores", Switch, DATABASE),
    unused("share-plan-dir", TEXT, DATABASE),

    unused("bitbucket-base-url", TEXT, NO_FORGE),
    unused("bitbucket-user", TEXT, NO_FORGE),
    unused("bitbucket-api-user", TEXT, NO_FORGE),
    unused("bitbucket-token", Secret, NO_FORGE),
    unused("bitbucket-webhook-secret", Secret, NO_FORGE),
    unused("azuredevops-hostname", TEXT, NO_FORGE),
    unused("azuredevops-user", TEXT, NO_FORGE),
    unused("azuredevops-token", Secret, NO_FORGE),
    unused("azuredevops-webhook-user", TEXT, NO_FORGE),
    unused("azuredevops-webhook-password", Secret, NO_FORGE),

    unused("emoji-reaction", TEXT, NOT_BUILT),
    unused("silence-allowlist-errors", Switch, NOT_BUILT),
    unused("silence-fork-pr-errors", Switch, NOT_BUILT),
    unused("silence-vcs-status-no-plans", Switch, NOT_BUILT),
    unused("silence-vcs-status-no-projects", Switch, NOT_BUILT),
    unused("ignore-vcs-status-names", TEXT, NOT_BUILT),
    unused("pending-apply-status", Switch, NOT_BUILT),
    unused("gitlab-status-retry-enabled", Switch, NOT_BUILT),
    unused("enable-regexp-cmd", Switch, NOT_BUILT),
    unused("autoplan-modules-from-projects", TEXT, NOT_BUILT),
    unused("include-git-untracked-files", Switch, NOT_BUILT),
    unused("quiet-policy-checks", Switch, NOT_BUILT),
    unused("disable-global-apply-lock", Switch, NOT_BUILT),
    unused("enable-drift-detection", Switch, NOT_BUILT),
    unused("enable-drift-remediation", Switch, NOT_BUILT),
    unused("slack-token", Secret, NOT_BUILT),
    unused("webhook-http-headers", Secret, NOT_BUILT),
    unused("stats-namespace", TEXT, NOT_BUILT),
    unused("enable-profiling-api", Switch, NOT_BUILT),
    unused("gh-org", TEXT, NOT_BUILT),
];
