//! The routes that Atlantis's users have in their scripts and probes.

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, delete, get, post};
use purlin_api::{JobLog, StateLock};
use serde::Deserialize;
use serde_json::json;

use super::pulls::{lock_applies, release_lock, unlock_applies};
use super::{Json, Query, wait};
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::{App, pulls};

/// A listener has nothing to say.
const LARGEST_MESSAGE: usize = 1 << 10;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/status", get(status))
        .route("/locks", delete(release_by_query))
        .route("/apply/lock", post(lock_applies))
        .route("/apply/unlock", delete(unlock_applies))
        .route("/jobs/{id}/ws", get(open_log))
        .route("/api/plan", any(unsupported))
        .route("/api/apply", any(unsupported))
        .route("/api/locks", any(unsupported))
        .route("/api/drift/{*rest}", any(unsupported))
}

async fn status(State(app): State<App>) -> Result<impl IntoResponse> {
    Ok(Json(json!({
        "shutting_down": app.pulls.closing.is_cancelled(),
        "in_progress_operations": pulls::running_jobs(&app.db).await?,
        "version": env!("CARGO_PKG_VERSION"),
    })))
}

#[derive(Deserialize)]
struct Named {
    id: Option<String>,
}

async fn release_by_query(
    app: State<App>,
    by: Caller,
    Query(Named { id }): Query<Named>,
) -> Result<Json<StateLock>> {
    let id = id.ok_or_else(|| Error::Invalid("Name the lock with ?id=.".into()))?;
    release_lock(app, by, Path(id)).await
}

async fn open_log(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    pulls::job(&app.db, &id).await?;
    let upgrade = upgrade.max_message_size(LARGEST_MESSAGE).max_frame_size(LARGEST_MESSAGE);
    Ok(upgrade.on_upgrade(async move |mut socket| {
        stream_log(&app, &id, &mut socket).await;
        let _ = socket.send(Message::Close(None)).await;
    }))
}

/// Sends each line as a terminal would take it, until the job, the listener or the server ends.
async fn stream_log(app: &App, id: &str, socket: &mut WebSocket) -> Option<()> {
    let mut after = 0;
    while !app.closing.is_cancelled() {
        let read = || pulls::log(&app.db, id, after);
        let is_news = |log: &JobLog| log.complete || !log.text.is_empty();
        let log = tokio::select! {
            log = wait::for_news(app, Some(u64::MAX), read, is_news) => log.ok()?.0,
            // Reading also answers pings.
            heard = socket.recv() => {
                heard?.ok()?;
                continue;
            }
        };
        for line in log.text.lines() {
            socket.send(Message::binary(format!("\r{line}\n"))).await.ok()?;
        }
        if log.complete {
            break;
        }
        after = log.next;
    }
    Some(())
}

async fn unsupported(uri: Uri) -> Error {
    let path = uri.path();
    Error::NotFound(format!("Atlantis's {path} is not supported. See /api/v1/openapi.json."))
}
