//! What each environment variable does. A test holds the list to the names in the source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

pub(super) struct Group {
    pub(super) title: &'static str,
    /// Each has a name, in which `<...>` stands for a part that varies, and its effect.
    pub(super) variables: &'static [(&'static str, &'static str)],
}

pub(super) const OTHERS: &str = "The backends also read their own usual variables, such as `AWS_*`, \
    `GOOGLE_*`, `ARM_*` and `PG*`, and downloads read the proxy variables.";

pub(super) const GROUPS: &[Group] = &[
    Group {
        title: "Purlin's own",
        variables: &[
            (
                "PURLIN_ACTOR",
                "Whom the history names beside the account that ran. By default, the CI system's user.",
            ),
            ("PURLIN_CACHE", "`off` neither reads nor writes the cache."),
            (
                "PURLIN_CACHE_DIR",
                "Where the cache is. By default, `purlin` in `$XDG_CACHE_HOME`, or else in `~/.cache` (`~/Library/Caches` on macOS).",
            ),
            (
                "PURLIN_HISTORY",
                "`local` keeps a remote state's history in `.purlin/`. The default is `shared`.",
            ),
            (
                "PURLIN_MAX_MODULE_MIB",
                "How large one module package may be once unpacked. The default is 512.",
            ),
            (
                "PURLIN_REQUIRED_VERSION",
                "`warn` goes on when `required_version` does not match. The default is `error`.",
            ),
            (
                "PURLIN_STATE_RETRY_SECONDS",
                "How long to retry storing a result in a remote backend. The default is 30.",
            ),
        ],
    },
    Group {
        title: "Shared with OpenTofu",
        variables: &[
            ("NO_COLOR", "Turns colour off."),
            ("TF_CLI_ARGS", "More arguments for every command."),
            (
                "TF_CLI_ARGS_<command>",
                "More arguments for one command, as in `TF_CLI_ARGS_state_list`.",
            ),
            (
                "TF_CLI_CONFIG_FILE",
                "The CLI configuration file, in place of `~/.tofurc` or `~/.terraformrc`.",
            ),
            ("TF_DATA_DIR", "The folder that takes the place of `.terraform`."),
            (
                "TF_ENCRYPTION",
                "The inside of an `encryption` block, laid over the configuration's.",
            ),
            ("TF_HTTP_<SETTING>", "A setting of the `http` backend."),
            ("TF_INPUT", "`0` or `false` is the same as `-input=false`."),
            ("TF_IN_AUTOMATION", "Leaves out advice on what to type next."),
            ("TF_LOG", "The log's level: `error`, `warn`, `info`, `debug` or `trace`; or `json`."),
            ("TF_LOG_CORE", "The level for Purlin alone."),
            ("TF_LOG_PATH", "The file that the log is added to, in place of standard error."),
            ("TF_LOG_PROVIDER", "The level for providers alone."),
            (
                "TF_LOG_PROVIDER_<NAME>",
                "The level inside one provider. While logging is off, Purlin sets it to `off`.",
            ),
            (
                "TF_LOG_SDK",
                "The level inside providers' SDK. While logging is off, Purlin sets it to `off`.",
            ),
            ("TF_LOG_SDK_<PART>", "The same for one part of the SDK."),
            ("TF_PLUGIN_CACHE_DIR", "A plugin cache, which OpenTofu can use at the same time."),
            (
                "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE",
                "Uses that cache's packages even if the lock file has no checksum for them.",
            ),
            ("TF_PROVIDER_DOWNLOAD_RETRY", "Retries of a provider's download."),
            ("TF_REATTACH_PROVIDERS", "Providers that are already running, as under a debugger."),
            ("TF_REGISTRY_CLIENT_TIMEOUT", "Seconds for which a registry may stay silent."),
            ("TF_REGISTRY_DISCOVERY_RETRY", "Retries of a request to a registry."),
            ("TF_TEMPLATE_RECURSION_DEPTH", "How deep templates may call templates."),
            ("TF_TOKEN_<host>", "The token of a registry's host, with `_` for each dot."),
            ("TF_VAR_<name>", "The value of an input variable."),
            ("TF_WORKSPACE", "The workspace, in place of the selected one."),
        ],
    },
    Group {
        title: "Clients of a server",
        variables: &[
            ("PURLIN_SERVER", "The server's address. The default is `http://127.0.0.1:4141`."),
            ("PURLIN_TOKEN", "The token to send to it."),
        ],
    },
    Group {
        title: "Servers and workers",
        variables: &[
            (
                "ATLANTIS_<FLAG>",
                "The value of a flag that Atlantis has too, as in `ATLANTIS_GH_TOKEN`.",
            ),
            (
                "PURLIN_ADMIN_TOKEN",
                "The admin's token. Without it, the first start makes one and prints it.",
            ),
            ("PURLIN_DATABASE", "A `postgres://` URL. Without it or `-database`, SQLite is used."),
            ("PURLIN_LOG", "The log's level: `off`, `error`, `warn`, `info`, `debug` or `trace`."),
            ("PURLIN_OIDC_CLIENT_SECRET", "The server's secret at the OpenID provider."),
            (
                "PURLIN_OLD_SECRET_KEY",
                "The earlier key, while the database's key is being changed.",
            ),
            ("PURLIN_PUSH_SECRET", "The secret of the webhook that deploys on a push."),
            (
                "PURLIN_SECRET_KEY",
                "The key that encrypts the database, in place of `-secret-key-file`.",
            ),
            ("PURLIN_SLACK_WEBHOOK_URL", "A Slack incoming webhook to notify."),
            ("PURLIN_WEBHOOK_SECRET", "The key that signs what is sent to `PURLIN_WEBHOOK_URL`."),
            ("PURLIN_WEBHOOK_URL", "Where to send notifications, as JSON."),
        ],
    },
    Group {
        title: "Set for a deployment's runs",
        variables: &[
            ("PURLIN_DEPLOYMENT_ID", "The deployment's ID."),
            ("PURLIN_ENVIRONMENT_ID", "The environment's ID."),
        ],
    },
];

/// Purlin sets these for its own child processes.
const INTERNAL: &[&str] = &[
    "PURLIN_FILE",
    "PURLIN_FORGE_PASSWORD",
    "PURLIN_FORGE_USER",
    "PURLIN_GIT_KEY",
    "PURLIN_GIT_PASSWORD",
    "PURLIN_GIT_USER",
    "PURLIN_PULL_RUN",
    "TF_PLUGIN_MAGIC_COOKIE",
];

/// The text of all Rust files below `path`, up to their unit tests.
fn source_in(path: &Path) -> String {
    let is_test = ["reference", "tests", "tests.rs", "testkit", "test-provider"];
    if is_test.iter().any(|name| path.ends_with(name)) {
        String::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().map(|entry| source_in(&entry.unwrap().path())).collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let text = fs::read_to_string(path).unwrap();
        text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
    } else {
        String::new()
    }
}

#[test]
fn the_list_has_the_variables_that_the_source_names() {
    let source = source_in(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let listed = GROUPS.iter().flat_map(|group| group.variables).map(|(name, _)| *name);
    let listed = Vec::from_iter(listed.chain(INTERNAL.iter().copied()));
    let prefix = |name: &'static str| name.split_once('<').map(|(prefix, _)| prefix);

    let named = Regex::new(r#""((?:PURLIN|TF)_[A-Z_]*[A-Z])""#).unwrap();
    let named = BTreeSet::from_iter(named.captures_iter(&source).map(|it| it[1].to_owned()));
    for name in &named {
        let covers = |it: &&'static str| {
            *it == name.as_str() || prefix(it).is_some_and(|prefix| name.starts_with(prefix))
        };
        assert!(listed.iter().any(covers), "{name} is not listed in {}", file!());
    }
    for name in listed {
        let start = prefix(name).unwrap_or(name);
        assert!(source.contains(&format!("\"{start}")), "nothing reads {name}");
    }
}
