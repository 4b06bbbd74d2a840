//! A call to a fake's API, and the ways to answer it.

use serde_json::{Value as Json, json};

use crate::server::{Answer, Seen, unescape};

pub(super) type Outcome<T = Answer> = Result<T, Refusal>;

pub(super) struct Refusal {
    status: u16,
    pub message: String,
    /// Whether a correct client would never get it.
    pub is_misuse: bool,
    retry_after: Option<u64>,
}

pub(super) fn refuse<T>(status: u16, message: &str) -> Outcome<T> {
    Err(Refusal { status, message: message.into(), is_misuse: false, retry_after: None })
}

pub(super) fn misuse<T>(status: u16, message: &str) -> Outcome<T> {
    refuse(status, message).map_err(|refusal| Refusal { is_misuse: true, ..refusal })
}

pub(super) fn slow_down<T>(status: u16, message: &str, seconds: u64) -> Outcome<T> {
    refuse(status, message).map_err(|refusal| Refusal { retry_after: Some(seconds), ..refusal })
}

impl From<Refusal> for Answer {
    fn from(Refusal { status, message, retry_after, .. }: Refusal) -> Self {
        let answer = Self { status, ..Self::json(&json!({"message": message})) };
        match retry_after {
            Some(seconds) => answer.header("Retry-After", &seconds.to_string()),
            None => answer,
        }
    }
}

pub(super) fn reply(status: u16, document: &Json) -> Outcome {
    Ok(Answer { status, ..Answer::json(document) })
}

pub(super) struct Call<'a> {
    pub request: &'a Seen,
    /// Null unless it was declared as JSON.
    pub body: Json,
    segments: Vec<String>,
}

impl<'a> Call<'a> {
    pub(super) fn new(request: &'a Seen) -> Self {
        let is_json = request.header("content-type") == "application/json";
        let body = serde_json::from_slice(&request.body).ok().filter(|_| is_json);
        let segments = request.path.split('/').skip(2).map(unescape).collect();
        Self { request, body: body.unwrap_or_default(), segments }
    }

    pub(super) fn method(&self) -> &str {
        &self.request.method
    }

    /// What follows `/api/`.
    pub(super) fn path(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub(super) fn bearer(&self) -> &str {
        self.request.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    pub(super) fn query(&self, name: &str) -> String {
        self.request.parameter(name).unwrap_or_default()
    }

    /// A field of the body, which is empty if it is absent.
    pub(super) fn text(&self, name: &str, most_characters: usize) -> Outcome<&str> {
        match &self.body[name] {
            Json::Null => Ok(""),
            Json::String(text) if text.chars().count() <= most_characters => Ok(text),
            Json::String(_) => misuse(
                422,
                &format!("{name} is too long (maximum is {most_characters} characters)"),
            ),
            _ => misuse(422, &format!("{name} is not a string")),
        }
    }

    pub(super) fn required(&self, name: &str, most_characters: usize) -> Outcome<&str> {
        match self.text(name, most_characters)? {
            "" => misuse(422, &format!("{name} is missing")),
            text => Ok(text),
        }
    }

    /// To the same call, with `start` in place of the first `count` segments after `/api/`.
    pub(super) fn redirect(&self, status: u16, count: usize, start: &str) -> Outcome {
        let Seen { path, query, .. } = self.request;
        let rest: String = path.split('/').skip(2 + count).flat_map(|it| ["/", it]).collect();
        let to = format!("http://{}/api/{start}{rest}?{query}", self.request.header("host"));
        Ok(Answer::status(status).header("Location", &to))
    }

    /// One page of `items`, which `wrap` makes the document.
    pub(super) fn page(
        &self,
        default_size: usize,
        items: impl IntoIterator<Item = Json>,
        wrap: impl FnOnce(Vec<Json>) -> Json,
    ) -> Outcome {
        let size = self.query("per_page").parse().unwrap_or(default_size).clamp(1, 100);
        let number = self.query("page").parse().unwrap_or(1_usize).max(1);
        let mut items = items.into_iter().skip((number - 1) * size);
        let answer = Answer::json(&wrap(items.by_ref().take(size).collect()));
        if items.next().is_none() {
            return Ok(answer);
        }
        let Seen { path, query, .. } = self.request;
        let kept = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
        let kept: String = kept.flat_map(|pair| [pair, "&"]).collect();
        let host = self.request.header("host");
        let link = |to, name| format!("<http://{host}{path}?{kept}page={to}>; rel=\"{name}\"");
        Ok(answer.header("Link", &[link(1, "first"), link(number + 1, "next")].join(", ")))
    }
}
