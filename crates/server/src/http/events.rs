//! `POST /events`, where forges send their webhooks.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use purlin_api::{Problem, Secret};
use purlin_forge::Kind;
use purlin_forge::webhook::{Delivery, Event, Pipeline, Push, Refusal};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Json;
use crate::error::{Error, Result};
use crate::{App, lifecycle, pulls};

/// GitHub sends none that is larger.
const BODY_LIMIT: usize = 25 << 20;
const READ_LIMIT: Duration = Duration::from_secs(30);

/// A body must be read before its sender is known, so all of them share this many bytes.
static MEMORY: Semaphore = Semaphore::const_new(8 * BODY_LIMIT);

pub(super) async fn receive(
    State(app): State<App>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let delivery = Delivery::from_headers(&headers)?;
    let kind = delivery.kind();
    let [for_all, for_pushes] = [app.pulls.webhook_secret(kind), app.push_secret.as_ref()]
        .map(|secret| secret.filter(|it| !it.0.is_empty()));
    if for_all.or(for_pushes).is_none() {
        return Err(Error::Forbidden(format!(
            "The server has no webhook secret for {kind} and no PURLIN_PUSH_SECRET, so it takes \
             no webhooks."
        )));
    }
    let late = (StatusCode::REQUEST_TIMEOUT, "The body did not arrive in time.");
    let (event, pipeline, id) = match timeout(READ_LIMIT, read(body)).await.unwrap_or(Err(late)) {
        Ok((body, _memory)) => (
            open(&delivery, for_all, for_pushes, &body)?,
            for_all.and_then(|secret| delivery.pipeline(secret, &body)),
            delivery.id(&body),
        ),
        Err((status, error)) => {
            return Ok((status, Json(Problem { error: error.into() })).into_response());
        }
    };
    // A forge hangs up after a few seconds and does not try again, which must not stop this midway.
    let task = tokio::spawn(async move { take(&app, kind, &id, event, pipeline).await });
    let answer = task.await.map_err(|cause| Error::Internal(cause.to_string()))??;
    Ok(Json(answer).into_response())
}

/// A comment's webhook says who gave a command, so only the forge's own secret vouches for it.
fn open(
    delivery: &Delivery<'_>,
    for_all: Option<&Secret>,
    for_pushes: Option<&Secret>,
    body: &[u8],
) -> Result<Event, Refusal> {
    let with = |it: Option<&Secret>| delivery.open(it.ok_or(Refusal::WrongSecret)?, body);
    match with(for_all) {
        Err(Refusal::WrongSecret) => Ok(match with(for_pushes)? {
            Event::Pull(_) | Event::Comment(..) => {
                Event::Other("pull request, signed with PURLIN_PUSH_SECRET".into())
            }
            event => event,
        }),
        opened => opened,
    }
}

/// Forges show the answer to whoever set up the webhook.
async fn take(
    app: &App,
    kind: Kind,
    delivery: &str,
    event: Event,
    pipeline: Option<Pipeline>,
) -> Result<Value> {
    let ignored = match event {
        Event::Other(name) => match pipeline {
            Some(it) => pulls::note_pipeline(app, kind, &it).await?,
            None => Some(format!("The server has no use for the event {name:?}.")),
        },
        Event::Push(Push { is_deletion: true, git_ref, .. }) => {
            Some(format!("{git_ref} was deleted."))
        }
        Event::Push(Push { urls, git_ref, is_default_branch, .. }) => {
            let queued = lifecycle::pushed(app, &urls, &git_ref, is_default_branch).await?;
            tracing::info!(git_ref, deployments = queued.len(), "push received");
            pulls::note_push(app, kind, &urls, &git_ref).await?;
            return Ok(json!({"deployments": Vec::from_iter(queued.into_iter().map(|it| it.id))}));
        }
        Event::Pull(key) => pulls::receive(app, kind, delivery, &key, None).await?,
        Event::Comment(key, it) => pulls::receive(app, kind, delivery, &key, Some(it)).await?,
    };
    Ok(ignored.map_or_else(|| json!({"stored": true}), |why| json!({"ignored": why})))
}

async fn read(
    body: Body,
) -> Result<(Vec<u8>, SemaphorePermit<'static>), (StatusCode, &'static str)> {
    let reserve = |bytes: usize| {
        let busy = |_| (StatusCode::SERVICE_UNAVAILABLE, "Too many webhooks are arriving at once.");
        MEMORY.try_acquire_many(bytes as u32).map_err(busy)
    };
    let (mut chunks, mut bytes, mut memory) = (body.into_data_stream(), Vec::new(), reserve(0)?);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "The body was cut short."))?;
        if bytes.len() + chunk.len() > BODY_LIMIT {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "A webhook has at most 25 MiB."));
        }
        memory.merge(reserve(chunk.len())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, memory))
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unreadable(_) => Self::Invalid(refusal.to_string()),
            Refusal::Unsigned | Refusal::WrongSecret => Self::Forbidden(refusal.to_string()),
        }
    }
}
