//! The routes.

mod atlantis;
mod audit;
mod base_path;
mod deployments;
mod environments;
mod events;
mod extract;
mod health;
mod policies;
mod pulls;
mod states;
mod tokens;
mod wait;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use purlin_api::Problem;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use crate::error::Error;
use crate::{App, access, metrics, pages};
pub(crate) use base_path::split_url;
pub(crate) use extract::{Json, Paging, Query};

const BODY_LIMIT: usize = 1 << 20;

pub(crate) fn router(app: App) -> Router {
    let url = app.url.clone();
    base_path::mount(routes(app), &url)
}

fn routes(app: App) -> Router {
    let api = OpenApiRouter::new()
        .merge(environments::routes())
        .merge(deployments::routes())
        .merge(policies::routes())
        .merge(pulls::routes())
        .merge(states::routes())
        .merge(tokens::routes())
        .merge(audit::routes());
    let (api, document) = OpenApiRouter::new().nest("/api/v1", api).split_for_parts();
    let document = described(document);
    api.route("/api/v1/openapi.json", get(|| async { Json(document) }))
        .layer(middleware::map_response(as_problem))
        .route("/metrics", get(health::metrics))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/events", post(events::receive))
        .merge(atlantis::routes())
        .merge(pages::routes())
        .fallback(async || Error::NotFound("There is no such route.".into()))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(middleware::from_fn_with_state(app.clone(), access::guard))
        .layer(middleware::from_fn_with_state(app.clone(), pages::finish))
        .layer(middleware::from_fn_with_state(app.metrics.clone(), metrics::observe))
        .with_state(app)
}

/// axum's own refusals, as of a method or of a path that is not UTF-8, are not JSON.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || response.extensions().get::<Problem>().is_some() {
        return response;
    }
    let error = match status {
        StatusCode::METHOD_NOT_ALLOWED => "This route does not take this method.",
        _ => "The request's path cannot be read.",
    };
    (status, Json(Problem { error: error.into() })).into_response()
}

/// Adds what all routes have in common.
fn described(mut document: OpenApi) -> OpenApi {
    document.info = Info::new("Purlin", env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let components = document.components.get_or_insert_default();
    components
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Problem".into(), <Problem as utoipa::PartialSchema>::schema());
    let problem = ResponseBuilder::new()
        .description("It was not done. After a 503, try again.")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in document.paths.paths.values_mut() {
        let all = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in all.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
}

impl Error {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.status().is_server_error() {
            tracing::error!(cause = %self, "a request failed");
        }
        // The extension is for `pages::finish`, which shows it to a browser.
        let problem = Problem { error: self.to_string() };
        (self.status(), Extension(problem.clone()), Json(problem)).into_response()
    }
}
