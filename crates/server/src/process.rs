//! The life of a server's or a worker's process.

use std::sync::Arc;
use std::time::Duration;

use purlin_api::Secret;
use purlin_runner::Runner;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, Passwords, tokens};
use crate::connections::Connections;
use crate::db::Engine;
use crate::error::{Error, Result};
use crate::lifecycle::Keeper;
use crate::pulls::{self, Hub};
use crate::repository::Allowlist;
use crate::storage::{self, Storage};
use crate::worker::Worker;
use crate::{
    App, Lifetimes, NodeOptions, ServerOptions, clock, http, logging, notify, policy, queue,
    retention, tls,
};

const SHORTEST_LEASE: Duration = Duration::from_secs(2);
/// How long requests that are under way get to end.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

/// Serves until `closing` is cancelled and its applies have ended. `show` is for the terminal, and
/// gets what must not be in a log. Fails with sentences for the operator.
pub async fn serve(
    options: ServerOptions,
    closing: CancellationToken,
    show: impl Fn(&str),
) -> Result<(), String> {
    serve_with(options, Lifetimes::default(), closing, show).await
}

/// Like [`serve`], with tokens and logs that can expire.
pub async fn serve_with(
    options: ServerOptions,
    lifetimes: Lifetimes,
    closing: CancellationToken,
    show: impl Fn(&str),
) -> Result<(), String> {
    run_server(options, lifetimes, closing, &show).await.map_err(|error| error.to_string())
}

/// Runs deployments for the servers of a PostgreSQL database, and ends like [`serve`].
pub async fn work(options: NodeOptions, closing: CancellationToken) -> Result<(), String> {
    run_worker(options, closing).await.map_err(|error| error.to_string())
}

async fn run_server(
    options: ServerOptions,
    lifetimes: Lifetimes,
    closing: CancellationToken,
    show: &dyn Fn(&str),
) -> Result<()> {
    let env = &options.node.env;
    logging::start(options.node.log_level())?;
    let webhooks = notify::Webhooks::from_env(|name| env.get(name))?;
    let unbound = |cause| {
        Error::Invalid(format!("Cannot listen on {}:{}: {cause}.", options.bind, options.port))
    };
    let listener =
        TcpListener::bind((options.bind.as_str(), options.port)).await.map_err(unbound)?;
    let address = listener.local_addr().map_err(unbound)?;
    let tls = options.node.atlantis.process.tls.as_ref().map(tls::acceptor).transpose()?;
    let address = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    let (origin, base) = http::split_url(options.url.as_deref().unwrap_or(&address))?;
    let url = format!("{origin}{base}");
    // Providers have redirect URIs from when the path of `-atlantis-url` was left out.
    let sign_in_url = if options.url == options.node.atlantis.process.url { &origin } else { &url };
    let net = purlin_net::Options::from_env(|name| env.get(name));
    let passwords = Passwords::new(&options.node.atlantis.process);
    let access =
        Access::new(sign_in_url, options.session_length, options.oidc.clone(), passwords, net)?;
    let storage = storage::open(&options.node).await?;
    let db = storage.db.clone();
    let pulls = Arc::new(Hub::new(db.clone(), &options.node, closing.clone())?);
    let worker = worker(&options.node, &storage, pulls.clone())?;
    policy::load(&db, &options.policies).await?;
    let ended = CancellationToken::new();
    let app = App {
        db: db.clone(),
        url: url.as_str().into(),
        access: Arc::new(access),
        allowlist: Allowlist::new(&options.repo_allowlist),
        push_secret: env.get("PURLIN_PUSH_SECRET").map(|text| Secret(text.to_owned())),
        pulls,
        metrics: Default::default(),
        closing: ended.clone(),
    };
    retention::start(&db, lifetimes.tokens, lifetimes.logs).await?;
    if let Some(token) = tokens::provide_admin(&db, env.get("PURLIN_ADMIN_TOKEN")).await? {
        show(&format!("This is the admin token. It is shown only once.\n\n  {}\n\n", token.0));
    }
    if app.allowlist.is_none() {
        tracing::warn!("there is no -repo-allowlist, so only admins may name a repository");
    }
    if let Engine::Sqlite { .. } = db.engine {
        clock::resume(&db).await?;
    }
    pulls::start(&app, &options.repo_allowlist).await?;
    tokio::spawn(webhooks.run(db.clone(), url));
    tokio::spawn(clock::run(db, Keeper::Server(app.allowlist.clone())));
    // Requests are answered until the last apply has ended, so that its user sees the end.
    let requests =
        tokio::spawn(Connections::new(http::router(app), tls, ended.clone()).serve(listener));
    tracing::info!(url = address, "listening");
    run_until(worker, &closing).await;
    ended.cancel();
    let _ = tokio::time::timeout(REQUEST_GRACE, requests).await;
    Ok(())
}

async fn run_worker(options: NodeOptions, closing: CancellationToken) -> Result<()> {
    logging::start(options.log_level())?;
    if options.database.is_none() && options.env.get("PURLIN_DATABASE").is_none() {
        return Err(Error::Invalid(
            "A worker needs -database=postgres://... With SQLite, the server is the worker.".into(),
        ));
    }
    if options.workers == 0 {
        return Err(Error::Invalid("A worker with -workers=0 would do nothing.".into()));
    }
    let storage = storage::open(&options).await?;
    let pulls = Arc::new(Hub::new(storage.db.clone(), &options, closing.clone())?);
    let worker = worker(&options, &storage, pulls)?;
    tokio::spawn(clock::run(storage.db.clone(), Keeper::Worker));
    tracing::info!("ready");
    run_until(worker, &closing).await;
    Ok(())
}

fn worker(
    options: &NodeOptions,
    storage: &Storage,
    pulls: Arc<Hub>,
) -> Result<Option<Arc<Worker>>> {
    if !(SHORTEST_LEASE..=Duration::from_secs(86_400)).contains(&options.lease) {
        return Err(Error::Invalid("-lease must be from 2s to 24h.".into()));
    }
    if options.workers == 0 {
        return Ok(None);
    }
    if options.run_timeout.is_zero() {
        return Err(Error::Invalid(
            "With -run-timeout=0, every run would time out at once.".into(),
        ));
    }
    let program = std::env::current_exe()
        .map_err(|cause| Error::Internal(format!("Cannot find this program: {cause}.")))?;
    let runner = Runner::new(purlin_runner::Options {
        program,
        work_dir: storage.work_dir.clone(),
        env: options.env.clone(),
        run_env: options.run_env.clone(),
        run_paths: options.run_paths.clone(),
        hidden: storage.private.clone(),
        allow_unconfined: options.run_unconfined,
        time_limit: options.run_timeout,
    });
    let runner = runner.map_err(Error::Invalid)?;
    tracing::info!("{}", runner.confinement());
    Ok(Some(Worker::new(pulls, runner, options.workers, options.lease)))
}

async fn run_until(worker: Option<Arc<Worker>>, closing: &CancellationToken) {
    let Some(worker) = worker else { return closing.cancelled().await };
    closing.run_until_cancelled(queue::feed(&worker)).await;
    tracing::info!("shutting down once the applies that are running have ended");
    worker.close().await;
}
