//! Readers of requests whose errors are JSON, and quote no value.

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::error::{Error, Result};

const USUAL_PAGE: u64 = 100;
const LARGEST_PAGE: u64 = 1000;

pub(crate) struct Json<T>(pub T);

pub(crate) struct Query<T>(pub T);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 100 by default, and at most 1,000.
    pub limit: Option<u64>,
}

impl Paging {
    pub(crate) fn limit(&self) -> u64 {
        self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
    }

    pub(crate) fn after_number(&self) -> Result<Option<u64>> {
        let number = self.after.as_deref().filter(|it| !it.is_empty()).map(str::parse).transpose();
        number.map_err(|_| Error::Invalid("\"after\" must be the \"next\" of a page.".into()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state).await;
        let body = body.map_err(|cause| unread(&cause, super::BODY_LIMIT))?;
        let body = if body.is_empty() { b"{}" } else { &body[..] };
        serde_json::from_slice(body).map(Self).map_err(|cause| {
            let text = cause.to_string();
            Error::Invalid(match text.starts_with("invalid ") {
                true => {
                    format!("The body has a wrong value at {}:{}.", cause.line(), cause.column())
                }
                false => format!("The body is not what this route takes: {text}."),
            })
        })
    }
}

/// Why a body of at most `limit` bytes was not read.
pub(super) fn unread(cause: &BytesRejection, limit: usize) -> Error {
    Error::Invalid(match cause.status() {
        StatusCode::PAYLOAD_TOO_LARGE => format!("The body has at most {} MiB here.", limit >> 20),
        _ => format!("{}.", cause.body_text()),
    })
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|it| Self(it.0))
            .map_err(|cause| Error::Invalid(format!("{}.", cause.body_text())))
    }
}
