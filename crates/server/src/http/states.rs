//! The routes of the states that the server keeps. Doc comments here go into the OpenAPI document.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use purlin_api::{Environment, Page, Role, StateVersion};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Json, Query};
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::store::{audit, environments, states};
use crate::{App, lifecycle};

const STATE_LIMIT: usize = 256 << 20;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_states))
        .routes(routes!(pull_state, push_state))
        .layer(DefaultBodyLimit::max(STATE_LIMIT))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// The latest by default.
    version: Option<u64>,
}

/// Lists the versions of its state, newest first.
#[utoipa::path(get, path = "/environments/{name}/states", params(("name" = String, Path)), responses((status = 200, body = Page<StateVersion>)))]
async fn list_states(
    State(app): State<App>,
    _: Caller,
    Path(name): Path<String>,
) -> Result<Json<Page<StateVersion>>> {
    let env = environments::get(&app.db, &name).await?;
    Ok(Json(Page { items: states::versions(&app.db, &env.state.id).await?, next: None }))
}

/// Gives its state to an admin.
#[utoipa::path(get, path = "/environments/{name}/state", params(("name" = String, Path), Which), responses((status = 200, body = Object)))]
async fn pull_state(
    State(app): State<App>,
    by: Caller,
    Path(name): Path<String>,
    Query(which): Query<Which>,
) -> Result<impl IntoResponse> {
    by.needs(Role::Admin)?;
    let env = environments::get(&app.db, &name).await?;
    let state = states::read(&app.db, &env.state.id, which.version).await?;
    let missing = || Error::NotFound(format!("The server keeps no such state for {}.", env.name));
    let state = state.ok_or_else(missing)?;
    audit::note(&app.db, &by.name, "state.pull", &env.name).await?;
    Ok(([(CONTENT_TYPE, "application/json")], state))
}

/// Stores a state from an admin as the latest version. No deployment may be open.
#[utoipa::path(put, path = "/environments/{name}/state", params(("name" = String, Path)), request_body = Object, responses((status = 200, body = Environment)))]
async fn push_state(
    State(app): State<App>,
    by: Caller,
    Path(name): Path<String>,
    request: Request,
) -> Result<Json<Environment>> {
    // Before the body is read.
    by.needs(Role::Admin)?;
    let state = Bytes::from_request(request, &app).await;
    let state = state.map_err(|cause| super::extract::unread(&cause, STATE_LIMIT))?;
    lifecycle::push_state(&app, &by, &name, &state).await.map(Json)
}
