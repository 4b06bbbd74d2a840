//! Tells when a signature was refused because this machine's clock is wrong.

use std::ops::Range;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use purlin_net::Reply;

/// The services allow five minutes or more.
pub(crate) const TOLERANCE: SignedDuration = SignedDuration::from_mins(4);

/// From 2001 to 2286. A date far outside would make the signer panic.
const PLAUSIBLE_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;

/// What AWS, Azure and Google answer to a request from the wrong time. Most have other causes too.
const CODES: &[&str] = &[
    "AccessDeniedException",
    "AuthFailure",
    "AuthenticationFailed",
    "InvalidSignatureException",
    "RequestExpired",
    "RequestInTheFuture",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "invalid_grant",
];

/// How far the server's clock is ahead of ours, if that could be why it refused with `code`.
pub(crate) fn skew(refusal: &Reply, code: &str) -> Option<SignedDuration> {
    let date = refusal.header("date").filter(|_| CODES.contains(&code))?;
    let theirs = DateTimeParser::new().parse_timestamp(date).ok()?;
    PLAUSIBLE_SECONDS.contains(&theirs.as_second()).then(|| theirs.duration_since(Timestamp::now()))
}

/// A clause for the user, unless the clocks are close enough.
pub(crate) fn describe(skew: SignedDuration) -> Option<String> {
    let side = if skew.is_positive() { "behind" } else { "ahead of" };
    let minutes = (skew.abs().as_secs() + 30) / 60;
    (skew.abs() > TOLERANCE)
        .then(|| format!("this machine's clock is {minutes} minutes {side} the server's"))
}
