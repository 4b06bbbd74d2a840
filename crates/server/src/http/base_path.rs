//! Serves everything below the path of `-url`, whether or not a proxy takes that off requests.
//!
//! Routes and pages know only paths from the root. This alone adds the base to what browsers follow.

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use axum::response::Response;
use axum::{Router, middleware};

use crate::error::{Error, Result};

/// Those that hold a page's links. Quotes in text are escaped, so only markup can look like one.
const ATTRIBUTES: [&str; 3] = ["href", "action", "data-source"];

/// `url` has no final slash, and nothing in its path that would need escaping.
pub(super) fn mount(routes: Router, url: &str) -> Router {
    let Some((at, _)) = url.match_indices('/').nth(2) else { return routes };
    let base = &url[at..];
    Router::new()
        .nest_service(base, routes.clone())
        .fallback_service(routes)
        .layer(middleware::map_response_with_state(base.to_owned(), relocate))
}

async fn relocate(State(base): State<String>, response: Response) -> Result<Response> {
    let (mut parts, body) = response.into_parts();
    let text = |name| parts.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_page = text(CONTENT_TYPE).starts_with("text/html");
    let location = Some(text(LOCATION)).filter(|it| it.starts_with('/'));
    if let Some(Ok(location)) = location.map(|path| format!("{base}{path}").try_into()) {
        parts.headers.insert(LOCATION, location);
    }
    if !is_page {
        return Ok(Response::from_parts(parts, body));
    }
    let page = to_bytes(body, usize::MAX).await.map_err(|it| Error::Internal(it.to_string()))?;
    let page = ATTRIBUTES.iter().fold(String::from_utf8_lossy(&page).into_owned(), |page, name| {
        page.replace(&format!(" {name}=\"/"), &format!(" {name}=\"{base}/"))
    });
    parts.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(parts, Body::from(page)))
}
