//! What load balancers and monitors ask.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::App;
use crate::access::Caller;
use crate::error::Result;

const READY_LIMIT: Duration = Duration::from_secs(2);

/// It asks nothing of the database, whose outage a restart would not mend.
pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Anyone may ask, so it does not say what is wrong.
pub(super) async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(READY_LIMIT, app.db.check()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "The database does not answer.\n"),
    }
}

pub(super) async fn metrics(State(app): State<App>, _: Caller) -> Result<impl IntoResponse> {
    let report = app.metrics.report(&app.db).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], report))
}
