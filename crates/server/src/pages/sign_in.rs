//! Signing in and out.

use axum::Form;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;

use super::frame::{self, Visit};
use crate::App;
use crate::access::sign_in::{self, Destination, FORM, OIDC, Reply};
use crate::error::Result;
use crate::http::Query;

#[derive(Deserialize)]
pub(super) struct Arrival {
    #[serde(default)]
    next: Destination,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    token: String,
    user: Option<String>,
    password: String,
    next: Destination,
}

pub(super) async fn show(State(app): State<App>, Query(it): Query<Arrival>) -> Response {
    form(&app, &it.next, None)
}

pub(super) async fn submit(
    State(app): State<App>,
    Form(Credentials { token, user, password, next }): Form<Credentials>,
) -> Result<Response> {
    let (cookie, problem) = match user {
        Some(user) => {
            (sign_in::by_password(&app, &user, &password).await?, "That name or password is wrong.")
        }
        None => (sign_in::by_token(&app, token.trim()).await?, "That token is not valid."),
    };
    Ok(match cookie {
        Some(cookie) => ([cookie], Redirect::to(next.as_str())).into_response(),
        None => {
            let again = form(&app, &next, Some(problem));
            (StatusCode::UNAUTHORIZED, again).into_response()
        }
    })
}

pub(super) async fn begin_oidc(State(app): State<App>, Query(it): Query<Arrival>) -> Response {
    match sign_in::begin_oidc(&app, &it.next).await {
        Ok((cookie, provider)) => ([cookie], Redirect::to(&provider)).into_response(),
        Err(error) => {
            (error.status(), form(&app, &it.next, Some(&error.to_string()))).into_response()
        }
    }
}

pub(super) async fn finish_oidc(
    State(app): State<App>,
    headers: HeaderMap,
    Query(reply): Query<Reply>,
) -> Response {
    match sign_in::finish_oidc(&app, &headers, reply).await {
        Ok((cookies, next)) => {
            (AppendHeaders(cookies), Redirect::to(next.as_str())).into_response()
        }
        Err(error) => {
            let again = form(&app, &Destination::default(), Some(&error.to_string()));
            (error.status(), again).into_response()
        }
    }
}

pub(super) async fn sign_out(State(app): State<App>, visit: Visit) -> Result<Response> {
    let cookie = match &visit.session {
        Some(session) => Some(session.end(&app, &visit.caller).await?),
        None => None,
    };
    Ok((AppendHeaders(cookie), Redirect::to(FORM)).into_response())
}

fn form(app: &App, next: &Destination, problem: Option<&str>) -> Response {
    let provider = app.access.provider();
    let body = html! {
        section.card.narrow {
            form.stack method="post" action=(FORM) {
                h1 { "Sign in" }
                @if let Some(problem) = problem { p.notice.bad role="alert" { (problem) } }
                @if let Some(host) = provider {
                    // The cookie must be set on the host to which the provider sends people back.
                    a.button.busy href={ (app.url) (next.through(OIDC)) } { "Continue with " (host) }
                }
                input type="hidden" name="next" value=(next.as_str());
                label {
                    "Token"
                    input type="password" name="token" autocomplete="current-password" required
                        autofocus[provider.is_none()];
                }
                button.busy[provider.is_none()] { "Sign in" }
            }
        }
        @if app.access.passwords.has_user() {
            section.card.narrow {
                form.stack method="post" action=(FORM) {
                    input type="hidden" name="next" value=(next.as_str());
                    label { "Name" input name="user" autocomplete="username" required; }
                    label {
                        "Password"
                        input type="password" name="password" autocomplete="current-password" required;
                    }
                    button { "Sign in with a password" }
                }
            }
        }
    };
    frame::page("Sign in", None, body)
}
