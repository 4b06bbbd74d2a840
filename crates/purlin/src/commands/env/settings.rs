//! From the flags of `env create` and `env update`, and from standard input, to a change.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use purlin_api::{Change, Secret};
use purlin_client::Client;
use purlin_render::one_line;
use purlin_syntax::Diagnostic;

use crate::args::{SettingsArgs, UnsetFlags};
use crate::commands::read_stdin;
use crate::terminal;

pub(super) fn change(args: &SettingsArgs, unset: &UnsetFlags) -> Result<Change, Diagnostic> {
    let switch = |name| args.switches.0.get(name).copied();
    let paths = args.path.iter().filter(|glob| !glob.is_empty()).cloned();
    Ok(Change {
        name: None,
        repo: args.repo.clone(),
        git_ref: args.git_ref.clone(),
        dir: args.dir.clone(),
        workspace: args.workspace_name.clone(),
        vars: entries("var", assignments("var", &args.var)?, &unset.unset_var)?,
        env: entries("env", assignments("env", &args.env)?, &unset.unset_env)?,
        secrets: entries("secret", secrets(&args.secret)?, &unset.unset_secret)?,
        auto_approve: switch("auto-approve"),
        force_destroy: switch("force-destroy"),
        adopt: switch("adopt"),
        ttl: args.ttl.clone(),
        deploy_cron: args.deploy_cron.clone(),
        destroy_cron: args.destroy_cron.clone(),
        drift_cron: args.drift_cron.clone(),
        deploy_on_push: switch("deploy-on-push"),
        paths: (!args.path.is_empty()).then(|| paths.collect()),
        request_id: None,
    })
}

/// Refuses an update that would succeed without doing what was meant, such as leaving a secret in
/// place because its name was mistyped.
pub(super) async fn check_update(
    client: &Client,
    name: &str,
    change: &Change,
    unset: &UnsetFlags,
) -> Result<(), Diagnostic> {
    if serde_json::to_value(change).ok() == serde_json::to_value(Change::default()).ok() {
        return Err(Diagnostic::error("Nothing to update").detail("No flag names a setting."));
    }
    let environment = client.environment(name).await?;
    for (what, names, known) in [
        ("variable", &unset.unset_var, Vec::from_iter(environment.settings.vars.keys())),
        ("environment variable", &unset.unset_env, environment.settings.env.keys().collect()),
        ("secret", &unset.unset_secret, environment.secrets.iter().collect()),
    ] {
        if let Some(absent) = names.iter().find(|it| !known.contains(it)) {
            let error = Diagnostic::error(format!("{name} has no {what} named \"{absent}\""));
            return Err(error.suggest(absent, known));
        }
    }
    Ok(())
}

fn entries<T>(
    flag: &str,
    set: Vec<(String, T)>,
    unset: &[String],
) -> Result<BTreeMap<String, Option<T>>, Diagnostic> {
    if let Some((name, _)) = set.iter().find(|(name, _)| unset.contains(name)) {
        return Err(Diagnostic::error(format!("-{flag} and -unset-{flag} both name \"{name}\"")));
    }
    let set = set.into_iter().map(|(name, value)| (name, Some(value)));
    Ok(set.chain(unset.iter().map(|name| (name.clone(), None))).collect())
}

/// A malformed one is not quoted, as it may be a value that was meant to stay private.
fn assignments(flag: &str, texts: &[String]) -> Result<Vec<(String, String)>, Diagnostic> {
    let split = |text: &String| match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(Diagnostic::error(format!("Invalid value for -{flag}"))
            .detail("It must be a name, an equals sign and a value.")),
    };
    texts.iter().map(split).collect()
}

fn secrets(names: &[String]) -> Result<Vec<(String, Secret)>, Diagnostic> {
    if names.iter().any(|name| name.is_empty() || name.contains('=')) {
        return Err(Diagnostic::error("Invalid value for -secret")
            .detail("It takes only a name. The value is read from standard input."));
    }
    let values = match names {
        [] => Vec::new(),
        _ if std::io::stdin().is_terminal() => ask(names)?,
        _ => split(names.len(), read_stdin()?)?,
    };
    let pair = |(name, value): (&String, String)| match value.is_empty() {
        // Most often it comes from a shell variable that is not set.
        true => Err(Diagnostic::error(format!("The secret {name} has no value"))
            .detail("It is read from standard input, and cannot be empty.")),
        false => Ok((name.clone(), Secret(value))),
    };
    names.iter().zip(values).map(pair).collect()
}

fn ask(names: &[String]) -> Result<Vec<String>, Diagnostic> {
    // So that an interrupt turns the echo back on.
    crate::signals::watch_locks().map_err(|cause| crate::cannot_start(&cause))?;
    terminal::hide_input();
    let ask = |name: &String| {
        terminal::err(&format!("Value of {}: ", one_line(name)));
        let value = terminal::read_line().unwrap_or_default();
        terminal::err("\n");
        value
    };
    let values = names.iter().map(ask).collect();
    terminal::restore();
    Ok(values)
}

/// A single secret is all of the input but a last line end, so that it can be a key file.
fn split(count: usize, input: Vec<u8>) -> Result<Vec<String>, Diagnostic> {
    let text = super::text_of(&input).ok_or_else(|| {
        Diagnostic::error("A secret is not UTF-8 text").hint("Encode it, as with base64.")
    })?;
    if count == 1 {
        let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
        return Ok(vec![line.unwrap_or(&text).to_owned()]);
    }
    let lines = Vec::from_iter(text.lines().map(str::to_owned));
    if lines.len() != count {
        return Err(Diagnostic::error("Standard input does not match the secrets")
            .detail(format!("{count} secrets need a line each, and it has {}.", lines.len()))
            .hint("Set a secret of several lines by itself, with \"env update\"."));
    }
    Ok(lines)
}
