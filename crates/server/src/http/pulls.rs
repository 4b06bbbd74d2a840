//! The routes of pull requests, their jobs and their locks. Doc comments here go into the OpenAPI
//! document.

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use purlin_api::{
    ApplyLock, Job, JobLog, LockRequest, Page, PlanView, PullRequest, Role, StateLock,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Json, Paging, Query};
use crate::access::Caller;
use crate::error::Result;
use crate::store::{artifacts, audit};
use crate::{App, pulls};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_pulls))
        .routes(routes!(show_pull))
        .routes(routes!(list_jobs))
        .routes(routes!(pull_project_state))
        .routes(routes!(show_job))
        .routes(routes!(show_job_plan))
        .routes(routes!(read_job_log))
        .routes(routes!(list_locks))
        .routes(routes!(release_lock))
        .routes(routes!(show_apply_lock, lock_applies, unlock_applies))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// Lists those that are closed or merged instead.
    closed: Option<bool>,
}

/// Lists the open pull requests, newest first.
#[utoipa::path(get, path = "/pulls", params(Which, Paging), responses((status = 200, body = Page<PullRequest>)))]
async fn list_pulls(
    State(app): State<App>,
    _: Caller,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<PullRequest>>> {
    let is_open = which.closed != Some(true);
    pulls::list(&app.db, is_open, paging.after.as_deref(), paging.limit()).await.map(Json)
}

/// Shows a pull request.
#[utoipa::path(get, path = "/pulls/{id}", params(("id" = String, Path)), responses((status = 200, body = PullRequest)))]
async fn show_pull(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
) -> Result<Json<PullRequest>> {
    pulls::show(&app.db, &id).await.map(Json)
}

/// Lists its jobs, newest first.
#[utoipa::path(get, path = "/pulls/{id}/jobs", params(("id" = String, Path), Paging), responses((status = 200, body = Page<Job>)))]
async fn list_jobs(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Job>>> {
    pulls::jobs(&app.db, &id, paging.after_number()?, paging.limit()).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Project {
    /// Its name.
    #[serde(default)]
    project: String,
}

/// Gives an admin the latest state that the server keeps for one of its projects.
#[utoipa::path(get, path = "/pulls/{id}/state", params(("id" = String, Path), Project), responses((status = 200, body = Object)))]
async fn pull_project_state(
    State(app): State<App>,
    by: Caller,
    Path(id): Path<String>,
    Query(Project { project }): Query<Project>,
) -> Result<impl IntoResponse> {
    by.needs(Role::Admin)?;
    let state = pulls::kept_state(&app.db, &id, &project).await?;
    let repo = pulls::show(&app.db, &id).await?.repo;
    audit::note(&app.db, &by.name, "state.pull", &format!("{repo} {project}")).await?;
    Ok(([(CONTENT_TYPE, "application/json")], state))
}

/// Shows a job.
#[utoipa::path(get, path = "/jobs/{id}", params(("id" = String, Path)), responses((status = 200, body = Job)))]
async fn show_job(State(app): State<App>, _: Caller, Path(id): Path<String>) -> Result<Json<Job>> {
    pulls::job(&app.db, &id).await.map(Json)
}

/// Shows its plans whole, without sensitive values.
#[utoipa::path(get, path = "/jobs/{id}/plan", params(("id" = String, Path)), responses((status = 200, body = PlanView)))]
async fn show_job_plan(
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
    /// For how many seconds, up to 30, to wait for more text.
    wait: Option<u64>,
}

/// Reads its log, or follows it.
#[utoipa::path(get, path = "/jobs/{id}/log", params(("id" = String, Path), Reading), responses((status = 200, body = JobLog)))]
async fn read_job_log(
    State(app): State<App>,
    _: Caller,
    Path(id): Path<String>,
    Query(Reading { after, wait }): Query<Reading>,
) -> Result<Json<JobLog>> {
    let read = || pulls::log(&app.db, &id, after.unwrap_or(0));
    super::wait::for_news(&app, wait, read, |log| log.complete || !log.text.is_empty()).await
}

/// Lists the states that pull requests hold, oldest first.
#[utoipa::path(get, path = "/locks", responses((status = 200, body = Page<StateLock>)))]
async fn list_locks(State(app): State<App>, _: Caller) -> Result<Json<Page<StateLock>>> {
    Ok(Json(Page { items: pulls::list_locks(&app.db).await?, next: None }))
}

/// Takes a lock from its pull request, and discards the plan that rests on it.
#[utoipa::path(delete, path = "/locks/{id}", params(("id" = String, Path)), responses((status = 200, body = StateLock)))]
pub(super) async fn release_lock(
    State(app): State<App>,
    by: Caller,
    Path(id): Path<String>,
) -> Result<Json<StateLock>> {
    pulls::release(&app.pulls, &by, &id).await.map(Json)
}

/// Shows the lock on all pull requests' applies.
#[utoipa::path(get, path = "/apply-lock", responses((status = 200, body = ApplyLock)))]
async fn show_apply_lock(State(app): State<App>, _: Caller) -> Result<Json<ApplyLock>> {
    Ok(Json(ApplyLock { lock: pulls::apply_lock(&app.db).await? }))
}

/// Keeps every pull request from beginning to change a state.
#[utoipa::path(put, path = "/apply-lock", request_body = LockRequest, responses((status = 200, body = ApplyLock)))]
pub(super) async fn lock_applies(
    State(app): State<App>,
    by: Caller,
    Json(request): Json<LockRequest>,
) -> Result<Json<ApplyLock>> {
    Ok(Json(ApplyLock { lock: pulls::set_apply_lock(&app.pulls, &by, Some(request)).await? }))
}

/// Lets pull requests be applied again.
#[utoipa::path(delete, path = "/apply-lock", responses((status = 200, body = ApplyLock)))]
pub(super) async fn unlock_applies(State(app): State<App>, by: Caller) -> Result<Json<ApplyLock>> {
    Ok(Json(ApplyLock { lock: pulls::set_apply_lock(&app.pulls, &by, None).await? }))
}
