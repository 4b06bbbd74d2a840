//! `env`, `token` and `policy`: the commands that talk to a server.
//!
//! Invariant: the server's text reaches the terminal only through `print`.

mod admin;
mod deployments;
mod print;
mod settings;
mod show;
mod state;

use std::path::Path;
use std::sync::Arc;

use purlin_api::{Environment, Kind};
use purlin_client::Client;
use purlin_syntax::Diagnostic;

use super::{Exit, read_stdin};
use crate::app::App;
use crate::args::{EnvCommand, Format, UnsetFlags};
pub(super) use admin::{policy, token};

pub(super) async fn run(app: &App, command: EnvCommand) -> Exit {
    let client = &connect(app)?;
    match command {
        EnvCommand::Create(args) => {
            if args.repo.is_none() {
                let error = Diagnostic::error("Missing command line argument");
                return Err(error.detail("This command needs -repo=URL.").into());
            }
            let change = settings::change(&args, &UnsetFlags::default())?;
            let created = client.create(&args.subject.name, change).await?;
            let deploy = format!("{} env deploy {}", app.program, created.name);
            done(args.subject.format, "Created", &created, &format!(" \"{deploy}\" deploys it."))
        }
        EnvCommand::Update { settings: args, unset } => {
            let change = settings::change(&args, &unset)?;
            settings::check_update(client, &args.subject.name, &change, &unset).await?;
            let updated = client.update(&args.subject.name, &change).await?;
            done(args.subject.format, "Updated", &updated, "")
        }
        EnvCommand::Lock { reason, subject } => {
            done(subject.format, "Locked", &client.lock(&subject.name, reason).await?, "")
        }
        EnvCommand::Unlock(subject) => {
            done(subject.format, "Unlocked", &client.unlock(&subject.name).await?, "")
        }
        EnvCommand::Archive(subject) => {
            // By id, so that a request that is sent again cannot meet a successor of this name.
            let archived = client.archive(&client.environment(&subject.name).await?.id).await?;
            let left = match archived.objects {
                0 => String::new(),
                count => format!(" Objects that still exist: {count}."),
            };
            done(subject.format, "Archived", &archived, &left)
        }
        EnvCommand::Deploy(args) => deployments::run(app, client, Kind::Deploy, &args, false).await,
        EnvCommand::Destroy(args) => {
            deployments::run(app, client, Kind::Destroy, &args, false).await
        }
        EnvCommand::Drift { wait, detailed_exitcode } => {
            deployments::run(app, client, Kind::Drift, &wait, detailed_exitcode).await
        }
        EnvCommand::Approve(args) => deployments::approve(client, &args).await,
        EnvCommand::Cancel { force, choice } => deployments::cancel(client, &choice, force).await,
        EnvCommand::Logs { choice, follow } => {
            deployments::logs(app, client, &choice, follow).await
        }
        EnvCommand::Show { show_sensitive, subject } => {
            show::show(client, &subject, show_sensitive).await
        }
        EnvCommand::List { archived, format } => show::list(client, archived, format).await,
        EnvCommand::History { last, subject } => show::history(client, &subject, last.get()).await,
        EnvCommand::State(command) => state::run(app, client, command).await,
    }
}

fn connect(app: &App) -> Result<Client, Diagnostic> {
    Ok(Client::new(None, None, &app.env.to_vec(), Arc::new(print::remark))?)
}

fn done(format: Format, verb: &str, environment: &Environment, more: &str) -> Exit {
    print::outcome(format, environment, &format!("{verb} {}.{more}", environment.name));
    Ok(0)
}

/// A file, or standard input for `-`.
fn read_file(app: &App, path: &Path) -> Result<Vec<u8>, Diagnostic> {
    if path == Path::new("-") {
        return read_stdin();
    }
    std::fs::read(app.path(path)).map_err(|cause| {
        Diagnostic::error("Cannot read the file").detail(format!("{}: {cause}.", path.display()))
    })
}

/// `None` unless the bytes are UTF-8, or what their byte order mark says.
fn text_of(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}
