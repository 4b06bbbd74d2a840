//! Serves everything below the path of `-url`, whether or not a proxy takes that off requests.
//!
//! Routes and pages know only paths from the root. This alone adds the base to what browsers follow.

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use axum::response::Response;
use axum::{Router, middleware};
use url::{Position, Url};

use crate::error::{Error, Result};

/// Those that hold a page's links. Quotes in text are escaped, so only markup can look like one.
const ATTRIBUTES: [&str; 3] = ["href", "action", "data-source"];

/// The first segment of every route. A base that began with one would hide those routes.
const TAKEN: &str = "api applies apply audit deployments environments events healthz jobs lock \
                     locks metrics pulls readyz sign-in sign-out status";

/// Gives the origin and the base, which is empty if the path cannot be served.
pub(crate) fn split_url(text: &str) -> Result<(String, String)> {
    let is_web = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url[..Position::BeforePath] == url.origin().ascii_serialization()
    };
    let forms = "-url must be like https://purlin.example or https://tools.example/purlin.";
    let url = Url::parse(text).ok().filter(is_web).ok_or_else(|| Error::Invalid(forms.into()))?;
    let mut base = url[Position::BeforePath..].trim_end_matches('/');
    if let Some(flaw) = flaw(base) {
        tracing::warn!("Links leave out the path of -url or -atlantis-url, because {flaw}.");
        base = "";
    }
    Ok((url.origin().ascii_serialization(), base.to_owned()))
}

fn flaw(base: &str) -> Option<&'static str> {
    let is_plain = base.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~/".contains(&it));
    let first = base.split('/').nth(1)?;
    if !is_plain || base.contains("//") {
        return Some("it has more than letters, digits and -._~ between single slashes");
    }
    TAKEN.split(' ').any(|it| it == first).then_some("one of the server's own routes begins so")
}

/// `url` is made of what [`split_url`] gives.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_cannot_be_served_is_left_out() {
        let base = |path: &str| split_url(&format!("https://a.example{path}")).unwrap().1;
        assert_eq!(["/infra/", "/a/events", "/apis"].map(base), ["/infra", "/a/events", "/apis"]);
        for path in "/ /events /api/v1 /sign-in /a%20b /@a /a+b /a?b /?a /a#b //a /{a}".split(' ') {
            assert_eq!(base(path), "", "{path}");
        }
        for url in ["a.example", "ftp://a.example", "https://user:word@a.example/"] {
            assert!(split_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn no_base_hides_a_route() {
        let tables =
            [include_str!("mod.rs"), include_str!("atlantis.rs"), include_str!("../pages/mod.rs")];
        for rest in tables.iter().flat_map(|it| it.split(".route(\"").skip(1)) {
            let (path, _) = rest.split_once('"').unwrap();
            let first = path.split('/').nth(1).unwrap();
            assert!(first.is_empty() || flaw(&format!("/{first}")).is_some(), "{path}");
        }
    }
}
