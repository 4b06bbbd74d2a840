//! Failures, sorted by whether they may pass.

use std::fmt;

use aws_runtime::retries::classifiers::{THROTTLING_ERRORS, TRANSIENT_ERRORS};
use purlin_net::{Reply, StatusCode};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::clock;

pub type Result<T> = std::result::Result<T, Error>;

/// Codes that ask for another try under a status that does not, beside those of all AWS services.
const PASSING_CODES: &[&str] = &[
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "KMS.ThrottlingException",
    "OperationAborted",
    "ReplicatedWriteConflictException",
    "TransactionConflictException",
];
const LONGEST_QUOTE: usize = 500;

/// Shows as a cause for users, with no full stop.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    is_transient: bool,
    answer: Option<(StatusCode, String)>,
}

impl Error {
    /// Whether the same call might succeed later.
    pub fn is_transient(&self) -> bool {
        self.is_transient
    }

    /// The status with which the service itself refused, never that of a search for credentials.
    pub fn status(&self) -> Option<u16> {
        self.answer.as_ref().map(|(status, _)| status.as_u16())
    }

    /// The service's name for the failure, such as `NoSuchKey`, or else nothing.
    pub fn code(&self) -> &str {
        self.answer.as_ref().map_or("", |(_, code)| code)
    }

    /// The same failure, naming what it concerns.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_transient: false, answer: None }
    }

    /// The same failure, as one that may pass.
    pub(crate) fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    /// The same failure as that of a step on the way, whose status says nothing of the object asked for.
    pub(crate) fn during(self, step: impl fmt::Display) -> Self {
        Self { answer: None, ..self.about(format_args!("cannot {step}")) }
    }

    pub(crate) fn of_reply(reply: &Reply) -> Self {
        let (code, explanation) = in_json(&reply.body).or_else(|| in_xml(&reply.body)).unzip();
        let code = reply.header("x-ms-error-code").map(str::to_owned).or(code).unwrap_or_default();
        let mut message = reply.describe();
        for part in [quote(&code), quote(&explanation.unwrap_or_default())] {
            if !part.is_empty() {
                message = format!("{message}: {part}");
            }
        }
        if let (301 | 400, Some(region)) =
            (reply.status.as_u16(), reply.header("x-amz-bucket-region"))
        {
            message = format!("{message} (the bucket is in the region {})", quote(region));
        }
        if let Some(clause) = clock::skew(reply, &code).and_then(clock::describe) {
            message = format!("{message} ({clause})");
        }
        let passing = [PASSING_CODES, THROTTLING_ERRORS, TRANSIENT_ERRORS];
        let is_transient =
            reply.is_transient() || passing.iter().any(|it| it.contains(&code.as_str()));
        Self { message, is_transient, answer: Some((reply.status, code)) }
    }
}

/// The first line of another program's words, made fit for a terminal.
pub(crate) fn quote(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default().trim_end().trim_end_matches('.');
    line.chars().filter(|c| !c.is_control()).take(LONGEST_QUOTE).collect()
}

fn in_json(body: &[u8]) -> Option<(String, String)> {
    let json: Json = serde_json::from_slice(body).ok()?;
    let first = |paths: &[&str]| {
        paths.iter().find_map(|path| json.pointer(path)?.as_str()).unwrap_or_default()
    };
    let code = first(&["/__type", "/error/code", "/error"]).rsplit('#').next()?;
    let message = first(&["/message", "/Message", "/error/message", "/error_description"]);
    Some((code.to_owned(), message.to_owned()))
}

fn in_xml(body: &[u8]) -> Option<(String, String)> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Fault {
        code: String,
        message: String,
        error: Option<Box<Fault>>,
    }
    let mut fault: Fault = quick_xml::de::from_reader(body).ok()?;
    let fault = fault.error.take().map_or(fault, |inner| *inner);
    Some((fault.code, fault.message))
}

impl From<purlin_net::Error> for Error {
    fn from(error: purlin_net::Error) -> Self {
        Self { is_transient: error.is_transient(), ..Self::new(error.to_string()) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_clock_is_named_where_it_can_be_the_cause() {
        for (code, minutes, ending) in [
            (
                "AuthenticationFailed",
                20,
                "(this machine's clock is 20 minutes behind the server's)",
            ),
            ("RequestTimeTooSkewed", -90, "is 90 minutes ahead of the server's)"),
            ("SignatureDoesNotMatch", 1, "SignatureDoesNotMatch"),
            ("AccessDenied", 20, "AccessDenied"),
        ] {
            let date = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
            let date = date.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
            let error = Error::of_reply(&Reply {
                status: StatusCode::FORBIDDEN,
                url: "https://example.com/".parse().unwrap(),
                headers: [(http::header::DATE, date.parse().unwrap())].into_iter().collect(),
                body: format!("<Error><Code>{code}</Code></Error>").into(),
            });
            assert!(error.message.ends_with(ending), "{error}");
        }
    }

    #[test]
    fn each_service_is_understood() {
        for (body, code, ending, is_transient) in [
            (
                "<Error><Code>NoSuchKey</Code><Message>No.</Message><Key>k</Key></Error>",
                "NoSuchKey",
                "NoSuchKey: No",
                false,
            ),
            (
                "<R><Error><Code>Throttling</Code><Message>Slow</Message></Error></R>",
                "Throttling",
                "Throttling: Slow",
                true,
            ),
            (
                r#"{"__type":"a.b#ThrottlingException","message":"Slow"}"#,
                "ThrottlingException",
                "Slow",
                true,
            ),
            (r#"{"error":{"code":400,"message":"Bad\u001b\nmore"}}"#, "", "Request: Bad", false),
            (
                r#"{"error":"invalid_grant","error_description":"Old"}"#,
                "invalid_grant",
                "invalid_grant: Old",
                false,
            ),
            (
                r#"{"__type":"a#LimitExceededException"}"#,
                "LimitExceededException",
                "Exception",
                true,
            ),
            (
                "\u{feff}<?xml version=\"1.0\"?><Error><Code>A</Code></Error>",
                "A",
                "Request: A",
                false,
            ),
            ("<html", "", "400 Bad Request", false),
        ] {
            let error = Error::of_reply(&Reply {
                status: StatusCode::BAD_REQUEST,
                url: "https://example.com/a?sig=secret".parse().unwrap(),
                headers: Default::default(),
                body: body.into(),
            });
            assert_eq!((error.code(), error.is_transient()), (code, is_transient));
            assert!(
                error.message.ends_with(ending) && !error.message.contains("secret"),
                "{error}"
            );
        }
    }
}
