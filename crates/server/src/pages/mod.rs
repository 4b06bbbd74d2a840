//! What a browser shows.
//!
//! Invariant: a page loads nothing, and changes things only by the calls that the API makes.

mod audit;
mod deployment;
mod environment;
mod environments;
mod frame;
mod graph;
mod job;
mod locks;
mod parts;
mod plan;
mod pulls;
mod sign_in;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

pub(crate) use self::frame::finish;
use crate::App;
use crate::access::LARGEST_FORM;
use crate::access::sign_in::{CALLBACK, FORM, OIDC};

const PAGE_SIZE: u64 = 50;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(environments::show))
        .route("/environments/{name}", get(environment::show))
        .route("/environments/{name}/deployments", post(environment::request))
        .route("/environments/{name}/lock", post(environment::lock))
        .route("/environments/{name}/unlock", post(environment::unlock))
        .route("/deployments/{id}", get(deployment::show))
        .route("/deployments/{id}/plan", get(deployment::plan_text))
        .route("/deployments/{id}/approve", post(deployment::approve))
        .route("/deployments/{id}/cancel", post(deployment::cancel))
        .route("/pulls", get(pulls::list))
        .route("/pulls/{id}", get(pulls::show))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/plan", get(deployment::plan_text))
        .route("/locks", get(locks::list))
        .route("/lock", get(locks::show))
        .route("/locks/{id}/release", post(locks::release))
        .route("/applies/lock", post(locks::lock_applies))
        .route("/applies/unlock", post(locks::unlock_applies))
        .route("/audit", get(audit::show))
        // Anyone may send this one, on every connection at once.
        .route(
            FORM,
            get(sign_in::show).post(sign_in::submit).layer(DefaultBodyLimit::max(LARGEST_FORM)),
        )
        .route(OIDC, get(sign_in::begin_oidc))
        .route(CALLBACK, get(sign_in::finish_oidc))
        .route("/sign-out", post(sign_in::sign_out))
}
