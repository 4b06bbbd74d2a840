//! The layer that every request passes, so that a new route is closed until it is listed here.

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION, HOST, ORIGIN, UPGRADE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::sign_in::{self, Destination};
use super::{Session, secret, sessions, tokens};
use crate::App;
use crate::error::{Error, Result};

/// All that answers without authentication. `/events` checks a signature itself.
const OPEN: [&str; 7] =
    ["/healthz", "/readyz", "/status", "/events", sign_in::FORM, sign_in::OIDC, sign_in::CALLBACK];
pub(crate) const LARGEST_FORM: usize = 16 << 10;

/// Gives a request its `Caller`, and a browser's its `Session` too, or else turns it away.
pub(crate) async fn guard(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let is_change = !request.method().is_safe();
    // A browser lets any page read what comes through a WebSocket.
    let is_socket = request.headers().contains_key(UPGRADE);
    if (is_change || is_socket) && is_from_another_site(request.headers(), &app.url) {
        return Err(Error::Forbidden("Another site's page cannot make changes here.".into()));
    }
    if OPEN.contains(&request.uri().path()) {
        return Ok(next.run(request).await);
    }
    if let Some(token) = bearer(request.headers()) {
        if let Some(caller) = tokens::holder(&app.db, token).await? {
            request.extensions_mut().insert(caller);
            return Ok(next.run(request).await);
        }
    } else if let Some(cookie) = app.access.session.read(request.headers())
        && let Some((caller, session)) = sessions::find(&app, cookie).await?
    {
        if is_change {
            request = check_form(request, &session).await?;
        }
        request.extensions_mut().insert(caller);
        request.extensions_mut().insert(session);
        return Ok(next.run(request).await);
    } else if let Some(caller) = app.access.passwords.by_headers(request.headers()) {
        // After the session, since a browser that once sent a password to Atlantis goes on doing so.
        request.extensions_mut().insert(caller);
        return Ok(next.run(request).await);
    }
    Ok(turn_away(&request))
}

/// Whether a person will see the reply in a browser.
pub(crate) fn wants_page(request: &Request) -> bool {
    let takes_html = header(request.headers(), ACCEPT).is_some_and(|it| it.contains("text/html"));
    takes_html && !request.uri().path().starts_with("/api/")
}

fn turn_away(request: &Request) -> Response {
    if request.method() == Method::GET && wants_page(request) {
        let here = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        return Redirect::to(&Destination::from(here).through(sign_in::FORM)).into_response();
    }
    ([(WWW_AUTHENTICATE, "Bearer")], Error::Unauthenticated).into_response()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// This alone protects the sign-in form, which has no session yet. Only browsers send these
/// headers, and they send the first only over https and to loopback.
fn is_from_another_site(headers: &HeaderMap, own_url: &str) -> bool {
    match (header(headers, "sec-fetch-site"), header(headers, ORIGIN)) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let host = origin.split_once("://").map_or(origin, |(_, host)| host);
            !format!("{own_url}/").starts_with(&format!("{origin}/"))
                && Some(host) != header(headers, HOST)
        }
        (None, None) => false,
    }
}

/// A cookie shows whose browser sent a change. Only the form's `csrf` shows that its user meant it.
async fn check_form(request: Request, session: &Session) -> Result<Request> {
    let (parts, body) = request.into_parts();
    let form = to_bytes(body, LARGEST_FORM).await;
    let form =
        form.map_err(|_| Error::Invalid("The form is too large, or was cut short.".into()))?;
    let given = url::form_urlencoded::parse(&form).find(|(name, _)| name == "csrf");
    if !given.is_some_and(|(_, given)| secret::same(&given, &session.csrf)) {
        let stale = "This form is not from your session. Reload its page and try again.";
        return Err(Error::Forbidden(stale.into()));
    }
    Ok(Request::from_parts(parts, Body::from(form)))
}

fn header(headers: &HeaderMap, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
