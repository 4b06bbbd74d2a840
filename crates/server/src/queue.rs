//! Tells workers which environments and pull requests to look at: through apalis on PostgreSQL, and
//! a channel within SQLite's one process.
//!
//! A job is only a prompt. It may come twice, since the lease decides who runs what.

use std::sync::Arc;
use std::time::Duration;

use apalis::layers::WorkerBuilderExt;
use apalis::prelude::{BackendExt, BoxDynError, TaskBuilder, WorkerBuilder};
use apalis_postgres::{Config, PostgresStorage, queries};
use jiff::Timestamp;
use purlin_api::EnvironmentStatus;
use sqlx::{PgConnection, PgPool};
use tokio::sync::{Mutex, mpsc};

use crate::db::{Db, Engine, sql};
use crate::error::{Error, Result};
use crate::worker::Worker;

const QUEUE: &str = "purlin-environments";
/// For when a notification is lost with its connection.
const POLL_EVERY: Duration = Duration::from_millis(500);
const MISSED_HEARTBEATS: u32 = 3;

#[derive(Clone)]
pub(crate) struct LocalQueue {
    sender: mpsc::UnboundedSender<String>,
    receiver: Arc<Mutex<mpsc::UnboundedReceiver<String>>>,
}

impl Default for LocalQueue {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: Arc::new(Mutex::new(receiver)) }
    }
}

impl LocalQueue {
    pub(crate) fn push(&self, environment_ids: Vec<String>) {
        environment_ids.into_iter().for_each(|id| drop(self.sender.send(id)));
    }
}

/// Brings apalis's own tables up to date.
pub(crate) async fn prepare(pool: &PgPool) -> Result<()> {
    Ok(PostgresStorage::setup(pool).await?)
}

pub(crate) async fn push(tx: &mut PgConnection, ids: Vec<String>, now: Timestamp) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    // By default a job's time is by this machine's clock, which may be ahead of the database's.
    let due = now.as_second().unsigned_abs() - 1;
    let task = |id| Ok(TaskBuilder::new(serde_json::to_vec(id)?).run_at_timestamp(due).build());
    let tasks = ids.iter().map(task).collect::<Result<_>>()?;
    Ok(queries::push_tasks(tx, QUEUE, tasks).await?)
}

/// Gives jobs to the worker for as long as it is polled.
pub(crate) async fn feed(worker: &Arc<Worker>) {
    match &worker.db.engine {
        Engine::Sqlite { queue, .. } => {
            let mut receiver = queue.receiver.lock().await;
            while let Some(id) = receiver.recv().await {
                worker.look_at(id);
            }
        }
        // apalis ends a worker at the database's first error. Runs are not its tasks, and go on.
        Engine::Postgres(pool) => loop {
            if let Err(cause) = consume(pool, worker.clone()).await {
                tracing::warn!(cause, "the job queue is out of reach");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        },
    }
}

async fn consume(pool: &PgPool, worker: Arc<Worker>) -> Result<(), String> {
    // apalis counts the time after which a silent worker's jobs are handed on in whole seconds.
    let heartbeat = Duration::from_secs((worker.lease.as_secs() / 3).max(1));
    let config = Config::default().queue(QUEUE).batch_size(1);
    let config = config.heartbeat_interval(heartbeat).missed_heartbeats(MISSED_HEARTBEATS as usize);
    let storage = PostgresStorage::<String>::new(pool).with_config(config);
    let (name, handler) = (uuid::Uuid::new_v4().to_string(), worker.clone());
    let handle = move |id: String| {
        let done = handler.look_at(id);
        async move { done.await.map_err(BoxDynError::from) }
    };
    let consumer = WorkerBuilder::new(name.clone())
        .backend(storage.with_pubsub().poll_with_interval(POLL_EVERY))
        .concurrency(worker.slots)
        .build(handle);
    tokio::select! {
        ended = consumer.run() => ended.map_err(|cause| cause.to_string()),
        () = stall(&worker, &name, heartbeat * MISSED_HEARTBEATS) => Err("it does not answer".into()),
    }
}

/// Ends once a consumer that could take a job has been silent for so long. apalis's statements have
/// no time limit, and sqlx sends no keep-alive, so a reply that is lost is awaited for ever.
async fn stall(worker: &Worker, name: &str, limit: Duration) {
    loop {
        tokio::time::sleep(limit).await;
        let heard = sql("SELECT 1 FROM apalis.workers \
                         WHERE id = $1 AND last_seen > now() - $2 * interval '1 second'");
        let heard = heard.bind(name).bind(limit.as_secs()).one(&worker.db);
        if matches!(tokio::time::timeout(limit, heard).await, Ok(Ok(None)))
            && worker.has_free_slot()
        {
            return;
        }
    }
}

/// Queues another job for each environment that waits with none on offer. Its job may be with a
/// worker that has no slot for it, since runs outlast an outage and apalis's count of them does not.
pub(crate) async fn offer_again(db: &Db) -> Result<()> {
    let Engine::Postgres(_) = db.engine else { return Ok(()) };
    let mut tx = db.begin().await?;
    let waiting = sql("SELECT id FROM ( \
             SELECT id FROM environments WHERE status <> $2 \
                 AND id IN (SELECT environment_id FROM deployments WHERE is_open = 1) \
             UNION SELECT pull_id FROM pull_jobs WHERE is_open = 1) e \
         WHERE NOT EXISTS (SELECT 1 FROM leases WHERE environment_id = e.id) \
         AND NOT EXISTS (SELECT 1 FROM apalis.jobs WHERE job_type = $1 AND status = 'Pending' \
             AND job = convert_to(CAST(to_json(e.id) AS TEXT), 'UTF8'))");
    let waiting = waiting.bind(QUEUE).bind(EnvironmentStatus::WaitingForUser.as_str());
    for row in waiting.all(&mut tx).await? {
        tx.wake(&row.get::<String>(0)?);
    }
    tx.commit().await
}

/// apalis keeps every job and worker that it has had.
pub(crate) async fn tidy(db: &Db) -> Result<()> {
    if let Engine::Postgres(_) = db.engine {
        let jobs =
            sql("DELETE FROM apalis.jobs WHERE job_type = $1 AND (status IN ('Done', 'Killed') \
             OR (status = 'Failed' AND attempts >= max_attempts))");
        jobs.bind(QUEUE).run(db).await?;
        let workers = sql("DELETE FROM apalis.workers w WHERE worker_type = $1 \
             AND last_seen < now() - interval '1 day' \
             AND NOT EXISTS (SELECT 1 FROM apalis.jobs WHERE lock_by = w.id)");
        workers.bind(QUEUE).run(db).await?;
    }
    Ok(())
}

impl From<apalis_postgres::Error> for Error {
    fn from(error: apalis_postgres::Error) -> Self {
        match error {
            apalis_postgres::Error::Database(cause) => cause.into(),
            other => Self::Internal(format!("The job queue failed: {other}.")),
        }
    }
}
