//! The routes of deployments. Doc comments here go into the OpenAPI document.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use purlin_api::{Deployment, DeploymentRequest, Log, Page, PlanView};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Json, Paging, Query};
use crate::access::Caller;
use crate::error::Result;
use crate::store::{artifacts, deployments, environments, logs};
use crate::{App, lifecycle};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_deployments, request_deployment))
        .routes(routes!(show_deployment))
        .routes(routes!(approve_deployment))
        .routes(routes!(cancel_deployment))
        .routes(routes!(show_plan))
        .routes(routes!(read_log))
}

/// Lists an environment's deployments, newest first.
#[utoipa::path(get, path = "/environments/{name}/deployments", params(("name" = String, Path), Paging), responses((status = 200, body = Page<Deployment>)))]
async fn list_deployments(
    State(app): State<App>,
    _: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Deployment>>> {
    let id = environments::id_of(&app.db, &name).await?;
    deployments::list(&app.db, &id, paging.after_number()?, paging.limit()).await.map(Json)
}

/// Queues a deploy, a destroy or a drift check.
#[utoipa::path(post, path = "/environments/{name}/deployments", params(("name" = String, Path)), request_body = DeploymentRequest, responses(
    (status = 201, body = Deployment),
    (status = 200, body = Deployment, description = "One that was there already"),
))]
async fn request_deployment(
    State(app): State<App>,
    by: Caller,
    Path(name): Path<String>,
    Json(request): Json<DeploymentRequest>,
) -> Result<(StatusCode, Json<Deployment>)> {
    let (deployment, is_new) = lifecycle::request(&app, &by, &name, request).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(deployment)))
}

/// Shows a deployment.
#[utoipa::path(get, path = "/deployments/{id}", params(("id" = String, Path)), responses((status = 200, body = Deployment)))]
async fn show_deployment(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
) -> Result<Json<Deployment>> {
    Ok(Json(deployments::get(&app.db, &id).await?.shown))
}

/// Has exactly its saved plan applied.
#[utoipa::path(post, path = "/deployments/{id}/approve", params(("id" = String, Path)), responses((status = 200, body = Deployment)))]
async fn approve_deployment(
    State(app): State<App>,
    by: Caller,
    Path(id): Path<String>,
) -> Result<Json<Deployment>> {
    lifecycle::approve(&app, &by, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Cancelling {
    /// Kills its run at once, which leaves the running operations in doubt.
    #[serde(default)]
    force: bool,
}

/// Drops it or, if it runs, has it stop once its running operations have ended.
#[utoipa::path(post, path = "/deployments/{id}/cancel", params(("id" = String, Path), Cancelling), responses((status = 200, body = Deployment)))]
async fn cancel_deployment(
    State(app): State<App>,
    by: Caller,
    Path(id): Path<String>,
    Query(Cancelling { force }): Query<Cancelling>,
) -> Result<Json<Deployment>> {
    match force {
        true => lifecycle::kill(&app, &by, &id).await.map(Json),
        false => lifecycle::cancel(&app, &by, &id).await.map(Json),
    }
}

/// Shows its plan, without sensitive values.
#[utoipa::path(get, path = "/deployments/{id}/plan", params(("id" = String, Path)), responses((status = 200, body = PlanView)))]
async fn show_plan(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
) -> Result<Json<PlanView>> {
    artifacts::view(&app.db, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Reading {
    /// The `next` of the last reply.
    after: Option<u64>,
    /// How long the timeline was in the last reply.
    seen: Option<usize>,
    /// For how many seconds, up to 30, to wait for more text or a new status.
    wait: Option<u64>,
}

/// Reads its log, or follows it.
#[utoipa::path(get, path = "/deployments/{id}/log", params(("id" = String, Path), Reading), responses((status = 200, body = Log)))]
async fn read_log(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
    Query(Reading { after, seen, wait }): Query<Reading>,
) -> Result<Json<Log>> {
    let read = || logs::read(&app.db, &id, after.unwrap_or(0));
    let is_news = |log: &Log| {
        let has_moved = seen.is_some_and(|seen| log.deployment.timeline.len() > seen);
        log.complete || has_moved || !log.text.is_empty()
    };
    super::wait::for_news(&app, wait, read, is_news).await
}
