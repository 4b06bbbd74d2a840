//! The client against real servers on loopback.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use purlin_net::{Client, Error, ErrorKind, Method, Options, Reply, Request, Retry, Trust};
use purlin_testkit::server::{Answer, Server};

const QUICKLY: Retry = Retry { first_wait: Duration::from_millis(1), ..Retry::times(2) };

fn get(url: &str) -> Request {
    Request::get(url.parse().unwrap())
}

async fn fetch(options: Options, request: Request) -> Result<Reply, Error> {
    Client::new(options).fetch(&request, 100, QUICKLY).await
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_name_the_host() {
    for server in [Server::start(), Server::self_signed()] {
        let (file, pem) = (server.ca_file(), std::fs::read(server.ca_file()).unwrap());
        let base = Options { https_proxy: Some(server.proxy()), ..Options::default() };
        let by_file = Options { cert_file: Some(file.clone()), ..base.clone() };
        for options in [
            by_file.clone(),
            Options { cert_dirs: vec![file.parent().unwrap().into()], ..base.clone() },
            Options { trust: Trust::SystemAnd(pem.clone()), ..base.clone() },
            Options { trust: Trust::Only(pem), ..base.clone() },
            Options { trust: Trust::Anyone, ..base.clone() },
        ] {
            assert_eq!(fetch(options, get(&server.url("/"))).await.unwrap().status, 404);
        }
        let unknown = fetch(base, get(&server.url("/"))).await.err().unwrap();
        assert!(unknown.to_string().contains("unknown authority"), "{unknown}");
        assert!(fetch(by_file.clone(), get("https://example.test")).await.is_ok());
        assert_eq!(
            fetch(by_file, get("https://other.test")).await.err().unwrap().kind(),
            ErrorKind::Tls
        );
    }
}

#[tokio::test]
async fn a_proxy_gets_its_own_password_and_the_server_does_not() {
    let server = Server::start();
    let proxy = format!("http://me:pw@{}", server.host());
    let options = Options {
        https_proxy: Some(proxy),
        cert_file: Some(server.ca_file()),
        ..Options::default()
    };
    fetch(options, get("https://example.test/")).await.unwrap();
    let seen = server.requests();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| it.header("proxy-authorization"))),
        ["Basic bWU6cHc=", ""]
    );
}

#[tokio::test]
async fn secrets_follow_a_redirect_only_on_the_same_server() {
    let (first, second) = (Server::plain(), Server::plain());
    first.route("/a", Answer::status(302).header("Location", "b"));
    first.route("/b", Answer::status(307).header("Location", &second.url("/c")));
    second.route("/c", Answer::status(302).header("Location", "/d"));
    let request =
        get(&first.url("/a")).bearer("t").secret_header("X-Key", "k").header("Accept", "x");
    assert_eq!(fetch(Options::default(), request).await.unwrap().url.path(), "/d");
    for (server, expected) in [(first, ["Bearer t", "k", "x"]), (second, ["", "", "x"])] {
        for seen in server.requests() {
            assert_eq!(
                ["authorization", "x-key", "accept"].map(|name| seen.header(name)),
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_write_is_never_redirected_into_a_read() {
    let server = Server::plain();
    server.route("/", Answer::status(302).header("Location", "/"));
    let write = Request::new(Method::POST, server.url("/").parse().unwrap()).body("state");
    assert_eq!(fetch(Options::default(), write).await.unwrap().status, 302);
    assert_eq!(
        fetch(Options::default(), get(&server.url("/"))).await.err().unwrap().kind(),
        ErrorKind::TooLarge
    );
}

#[tokio::test]
async fn only_what_may_pass_is_retried() {
    let (server, attempts) = (Server::plain(), AtomicUsize::new(0));
    let answers = [Answer::status(429), Answer::bytes("half").truncated(), Answer::bytes("whole")];
    server
        .handle("/flaky", move |_| answers.get(attempts.fetch_add(1, Ordering::Relaxed)).cloned());
    server.route("/down", Answer::status(503));
    server.route("/large", Answer::bytes([0; 101]));
    server.route("/cut", Answer::bytes("half").truncated());
    let at = |path| fetch(Options::default(), get(&server.url(path)));
    assert_eq!(at("/flaky").await.unwrap().body, "whole");
    assert_eq!(at("/down").await.unwrap().status, 503);
    assert_eq!(at("/none").await.unwrap().status, 404);
    assert_eq!(at("/large").await.err().unwrap().kind(), ErrorKind::TooLarge);
    let cut = at("/cut?signature=secret").await.err().unwrap();
    assert!(cut.is_transient() && !cut.to_string().contains("secret"), "{cut}");
    assert_eq!(["/down", "/none", "/large"].map(|path| server.count(path)), [3, 1, 1]);
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_by_its_stated_length_or_as_it_arrives() {
    let (server, large) = (Server::plain(), Answer::bytes([0; 101]));
    // The half that is sent is within the limit.
    server.route("/stated", large.clone().truncated());
    server.route("/unstated", large.header("Connection", "close"));
    for path in ["/stated", "/unstated"] {
        let error = fetch(Options::default(), get(&server.url(path))).await.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    }
    let head = Request::new(Method::HEAD, server.url("/stated").parse().unwrap());
    assert_eq!(fetch(Options::default(), head).await.unwrap().status, 200);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let options = Options { stall_timeout: Duration::from_millis(20), ..Options::default() };
    let error = fetch(options, get(&format!("http://{}", listener.local_addr().unwrap())))
        .await
        .err()
        .unwrap();
    assert!(error.to_string().contains("timed out"), "{error}");
}

#[tokio::test]
async fn a_body_without_a_length_ends_with_its_connection() {
    let server = Server::start();
    server.route("/", Answer::bytes("whole").header("Connection", "close"));
    let options = Options { cert_file: Some(server.ca_file()), ..Options::default() };
    assert_eq!(fetch(options, get(&server.url("/"))).await.unwrap().body, "whole");
}

#[tokio::test]
async fn gzip_is_unpacked_on_request_and_within_the_limit() {
    let server = Server::plain();
    let packed = |size| {
        let mut bytes = Vec::new();
        let mut encoder =
            flate2::read::GzEncoder::new(std::io::repeat(b'a').take(size), Default::default());
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    };
    for (path, body) in
        [("/fits", packed(100)), ("/large", packed(101)), ("/cut", packed(9)[..12].into())]
    {
        server.route(path, Answer::bytes(body).header("Content-Encoding", "gzip"));
    }
    let ask = |path| fetch(Options::default(), get(&server.url(path)).accepting_gzip());
    assert_eq!(ask("/fits").await.unwrap().body, "a".repeat(100));
    assert_eq!(ask("/large").await.err().unwrap().kind(), ErrorKind::TooLarge);
    assert_eq!(ask("/cut").await.err().unwrap().kind(), ErrorKind::Interrupted);
    assert_eq!(
        fetch(Options::default(), get(&server.url("/fits"))).await.unwrap().body,
        packed(100)
    );
}
