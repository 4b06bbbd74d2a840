//! `server` and `worker`.

use std::path::PathBuf;

use purlin_api::Secret;
use purlin_atlantis::{Inputs, Settings};
use purlin_server::{Lifetimes, NodeOptions, OidcOptions, ServerOptions};
use purlin_syntax::Diagnostic;

use super::Exit;
use crate::app::{App, host_name};
use crate::args::{NodeArgs, ServerArgs};
use crate::{signals, terminal};

const PORT: u16 = 4141;

pub(super) async fn serve(app: &App, args: ServerArgs) -> Exit {
    let client_secret = app.env.get("PURLIN_OIDC_CLIENT_SECRET").filter(|it| !it.is_empty());
    let oidc = args.oidc_issuer.zip(args.oidc_client_id).map(|(issuer, client_id)| OidcOptions {
        issuer,
        client_id,
        client_secret: client_secret.map(|text| Secret(text.to_owned())),
        grants: args.oidc_role,
        groups_claim: args.oidc_groups_claim,
    });
    let mut node = node(app, args.node)?;
    if args.url.is_some() {
        // The server treats a URL that came from `-atlantis-url` differently.
        node.atlantis.process.url = None;
    }
    let (process, has_forge) = (node.atlantis.process.clone(), node.atlantis.has_forge());
    let mut repo_allowlist = args.repo_allowlist;
    if repo_allowlist.is_empty() {
        repo_allowlist.extend(process.repo_allowlist);
    }
    if has_forge && repo_allowlist.is_empty() {
        let error = Diagnostic::error("Pull requests need -repo-allowlist");
        return Err(error.detail("It names the repositories whose code may run here.").into());
    }
    let port = args.port.or(process.port).unwrap_or(PORT);
    // As in Atlantis, a forge can reach the server unless it is told otherwise.
    let is_public = has_forge && args.bind.is_none();
    let scheme = if process.tls.is_some() { "https" } else { "http" };
    let by_name = (is_public && port != 0).then(|| format!("{scheme}://{}:{port}", host_name()));
    let options = ServerOptions {
        node,
        bind: args.bind.unwrap_or_else(|| if is_public { "0.0.0.0" } else { "127.0.0.1" }.into()),
        port,
        url: args.url.or(process.url).or(by_name),
        repo_allowlist,
        policies: args.policy.iter().map(|path| app.path(path)).collect(),
        session_length: args.session_length,
        oidc,
    };
    let mut lifetimes = Lifetimes::default();
    (lifetimes.tokens, lifetimes.logs) = (args.token_lifetime, args.keep_logs);
    let show = |text: &str| terminal::out(text);
    let served = purlin_server::serve_with(options, lifetimes, app.cancel.clone(), show).await;
    served.map(|()| 0).map_err(|cause| Diagnostic::error("Cannot serve").detail(cause).into())
}

pub(super) async fn work(app: &App, args: NodeArgs) -> Exit {
    let worked = purlin_server::work(node(app, args)?, app.cancel.clone()).await;
    worked.map(|()| 0).map_err(|cause| Diagnostic::error("Cannot work").detail(cause).into())
}

fn node(app: &App, args: NodeArgs) -> Result<NodeOptions, Diagnostic> {
    let atlantis = atlantis(app, &args)?;
    let in_home = || Some(app.env.path("HOME")?.join(".local/share"));
    let usual = || Some(app.env.path("XDG_DATA_HOME").or_else(in_home)?.join("purlin"));
    let data_dir =
        args.data_dir.map(|dir| with_home(app, dir)).or(atlantis.process.data_dir.clone());
    let data_dir = data_dir.or_else(usual);
    let data_dir = data_dir
        .ok_or_else(|| Diagnostic::error("There is no home folder, so -data-dir is needed"))?;
    signals::watch_quietly(app.cancel.clone()).map_err(|cause| crate::cannot_start(&cause))?;
    let data_dir = app.path(&data_dir);
    // What a comment may name, its run must be able to read. The data folder it never can.
    let var_files = atlantis.commands.var_file_allowlist.iter();
    let var_files = var_files.filter(|path| path.exists() && !path.starts_with(&data_dir));
    let var_files = var_files.map(|path| format!("{}:ro", path.display()));
    let run_paths = args.run_path.into_iter().chain(var_files).collect();
    Ok(NodeOptions {
        env: app.env.clone(),
        data_dir,
        database: args.database,
        secret_key_file: args.secret_key_file.map(|path| app.path(&path)),
        workers: args.workers.into(),
        lease: args.lease,
        run_env: args.run_env,
        run_paths,
        run_timeout: args.run_timeout,
        run_unconfined: args.run_unconfined,
        atlantis,
    })
}

fn atlantis(app: &App, args: &NodeArgs) -> Result<Settings, Diagnostic> {
    let variables = app.env.to_vec().into_iter();
    let variables = variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let variables = Vec::from_iter(variables);
    let inputs = Inputs { flags: &args.atlantis.0, variables: &variables, dir: &app.dir };
    Ok(Settings {
        pull_poll: args.pull_poll,
        apply_after_merge: args.apply_after_merge,
        pull_environments: args.pull_environment.clone(),
        ..Settings::read(&inputs)?
    })
}

/// A shell leaves the `~` of `--data-dir=~/.atlantis` alone.
fn with_home(app: &App, path: PathBuf) -> PathBuf {
    let below_home = path.strip_prefix("~").ok().zip(app.env.path("HOME"));
    below_home.map(|(rest, home)| home.join(rest)).unwrap_or(path)
}
