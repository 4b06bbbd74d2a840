//! Answers that the fakes do not give.

use std::time::Duration;

use purlin_forge::{Error, Forge, Mergeable, PullId};
use purlin_net::{Client, Options};
use purlin_testkit::forge::Kind;
use purlin_testkit::server::{Answer, Server};
use serde_json::json;

use crate::{connect, settings};

const PULLS: &str = "/api/v3/repos/a/b/pulls";

fn github() -> (Server, std::sync::Arc<dyn Forge>) {
    let server = Server::plain();
    let forge = connect(settings(Kind::GitHub, server.url(""), "the-token"));
    (server, forge)
}

#[tokio::test]
async fn a_refusal_says_whether_and_how_long_to_wait() {
    let (server, forge) = github();
    let saying = |status, text| Answer { status, ..Answer::json(&json!({"message": text})) };
    let spent = |reset| {
        Answer::status(403).header("X-RateLimit-Remaining", "0").header("X-RateLimit-Reset", reset)
    };
    for (answer, is_passing, seconds) in [
        (Answer::status(429).header("Retry-After", "7"), true, Some(7)),
        (saying(403, "You have exceeded a secondary rate limit"), true, Some(60)),
        (saying(403, "Maximum number of login attempts exceeded."), true, Some(60)),
        (spent("9223372036854775807").header("Retry-After", "7"), true, Some(3600)),
        (spent("1"), true, Some(1)),
        (spent("9223372036854775807"), true, Some(3600)),
        (Answer::status(500), true, None),
        (Answer::bytes("[]").truncated(), true, None),
        (saying(403, "No,\nthe-token"), false, None),
        (Answer::bytes("<html>"), false, None),
    ] {
        server.route(PULLS, answer);
        let error = forge.open_pulls("a/b").await.unwrap_err();
        let expected = (is_passing, seconds.map(Duration::from_secs));
        assert_eq!((error.is_passing(), error.retry_after()), expected, "{error}");
        assert!(!error.to_string().contains("the-token") && !error.to_string().contains('\n'));
    }
}

#[tokio::test]
async fn a_refusal_keeps_the_forge_s_reason() {
    let (server, forge) = github();
    let saying = |status, body| Answer { status, ..Answer::json(&body) };
    let sso =
        saying(403, json!({"message": "SAML enforcement"})).header("X-GitHub-SSO", "required");
    for (answer, reason) in [
        (sso, "SAML enforcement"),
        (saying(403, json!({"message": "Forbidden"})), "Pull requests: write"),
        (saying(422, json!({"message": "Invalid", "errors": ["It is locked"]})), "It is locked"),
        (saying(422, json!({"errors": [{"field": "body", "code": "invalid"}]})), "body"),
    ] {
        server.route("/api/v3/repos/a/b/issues/1/comments", answer);
        let id = PullId { repo: "a/b".into(), number: 1 };
        let error = forge.create_comment(&id, "Hello").await.unwrap_err();
        assert!(!error.is_passing() && error.to_string().contains(reason), "{error}");
    }
}

#[tokio::test]
async fn neither_a_link_nor_a_name_leads_elsewhere() {
    let ((server, forge), elsewhere) = (github(), Server::plain());
    let link = format!("<{}>; rel=\"next\"", elsewhere.url("/other?page=2"));
    server.handle(PULLS, move |request| {
        let page = Answer::bytes("[]");
        Some(if request.query == "page=2" { page } else { page.header("Link", &link) })
    });
    assert_eq!(forge.open_pulls("a/b").await, Ok(Vec::new()));
    assert!(matches!(forge.open_pulls("a/../b").await, Err(Error::Refused(_))));
    assert_eq!((server.requests().len(), elsewhere.requests().len()), (3, 0));
}

#[tokio::test]
async fn github_s_last_check_run_counts_and_graphql_s_errors_differ() {
    let (server, forge) = github();
    let route = |path, it| server.route(&format!("/api/v3/repos/a/b/{path}"), Answer::json(&it));
    let side = json!({"ref": "main", "sha": "1"});
    route(
        "pulls/1",
        json!({
            "number": 1, "state": "open", "title": "", "html_url": "", "base": side, "head": side,
            "updated_at": "2027-01-01T00:00:00Z", "mergeable_state": "blocked",
        }),
    );
    let required = json!({"contexts": ["Tests", "Apply"]});
    route("branches/main", json!({"protection": {"required_status_checks": required}}));
    route("commits/1/status", json!({"statuses": []}));
    let pull = forge.pull(&PullId { repo: "a/b".into(), number: 1 }).await.unwrap();

    let decision = json!({"data": {"repository": {"pullRequest": {"reviewDecision": null}}}});
    server.route("/api/graphql", Answer::json(&decision));
    for (earlier, last, is_mergeable) in
        [("cancelled", Some("success"), true), ("success", None, false)]
    {
        let run = |id, end| json!({"id": id, "name": "tests", "status": "any", "conclusion": end});
        route("commits/1/check-runs", json!({"check_runs": [run(2, last), run(1, Some(earlier))]}));
        assert_eq!(forge.mergeable(&pull, "apply").await.unwrap() == Mergeable::Yes, is_mergeable);
    }

    for (kind, is_passing, seconds) in
        [("RATE_LIMITED", true, Some(60)), ("FORBIDDEN", false, None), ("INTERNAL", true, None)]
    {
        server.route("/api/graphql", Answer::json(&json!({"errors": [{"type": kind}]})));
        let error = forge.mergeable(&pull, "apply").await.unwrap_err();
        assert_eq!(
            (error.is_passing(), error.retry_after()),
            (is_passing, seconds.map(Duration::from_secs))
        );
    }
}

#[test]
fn an_address_is_plain() {
    for address in ["", "ftp://example.test", "https://me:word@example.test", "example.test?a"] {
        let settings = settings(Kind::GitLab, address.into(), "the-token");
        assert!(purlin_forge::connect(settings, Client::new(Options::default())).is_err());
    }
    let forge = connect(settings(Kind::GitLab, "example.test:8443/gitlab/".into(), "the-token"));
    assert_eq!(forge.host(), "example.test");
}
