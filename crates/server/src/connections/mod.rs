//! Accepts connections, and keeps idle or slow clients from holding them.
//!
//! `axum::serve` takes any number, and gives hyper no timer, without which nothing ever times out.

mod socket;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::serve::Listener;
use axum::{BoxError, Router};
use futures_util::{TryStreamExt, stream};
use hyper::Version;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::socket::Socket;

const MOST_CONNECTIONS: usize = 4096;
/// Longer than the minute for which proxies commonly keep an idle connection, so that none sends a
/// request on one that is being closed.
const PATIENCE: Duration = Duration::from_secs(75);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;
/// In bytes a second.
const SLOWEST_BODY: f64 = 8192.0;
const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Connections {
    router: Router,
    tls: Option<TlsAcceptor>,
    closing: CancellationToken,
    most: usize,
    patience: Duration,
}

impl Connections {
    pub(crate) fn new(
        router: Router,
        tls: Option<TlsAcceptor>,
        closing: CancellationToken,
    ) -> Self {
        // The other half is for the database and the runs.
        let most = MOST_CONNECTIONS.min(open_file_limit() / 2);
        Self { router, tls, closing, most, patience: PATIENCE }
    }

    /// Returns once `closing` is cancelled and the requests that are under way have ended.
    pub(crate) async fn serve(self, listener: TcpListener) {
        let tasks = TaskTracker::new();
        self.closing.run_until_cancelled(self.accept(listener, &tasks)).await;
        tasks.close();
        tasks.wait().await;
    }

    /// While every place is taken, clients wait in the kernel's queue, where they hold no file.
    async fn accept(&self, mut listener: TcpListener, tasks: &TaskTracker) {
        let (places, mut next_warning) = (Arc::new(Semaphore::new(self.most)), Instant::now());
        while let Ok(place) = places.clone().acquire_owned().await {
            let (tcp, _) = Listener::accept(&mut listener).await;
            tasks.spawn(self.clone().converse(Socket::new(tcp, place, self.patience)));
            if places.available_permits() == 0 && Instant::now() >= next_warning {
                tracing::warn!(limit = self.most, "connections are at their limit, so others wait");
                next_warning = Instant::now() + WARN_EVERY;
            }
        }
    }

    async fn converse(self, socket: Socket) {
        let Self { router, tls, closing, patience, .. } = self;
        let stream = match tls {
            Some(tls) => {
                let handshake = timeout(HANDSHAKE_LIMIT, tls.accept(socket));
                let Some(Ok(Ok(stream))) = closing.run_until_cancelled(handshake).await else {
                    return;
                };
                Either::Right(stream)
            }
            None => Either::Left(socket),
        };
        let routes = TowerToHyperService::new(router);
        let (latest, requests) = watch::channel(Version::default());
        let answer = service_fn(move |request: hyper::Request<Incoming>| {
            latest.send_replace(request.version());
            routes.call(request.map(|body| paced(body, patience)))
        });
        let http = protocols(patience);
        let mut exchange = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), answer));
        tokio::select! {
            _ = exchange.as_mut() => return,
            _ = closing.run_until_cancelled(left_unused(requests, patience)) => {}
        }
        exchange.as_mut().graceful_shutdown();
        let _ = exchange.await;
    }
}

/// HTTP/1, or HTTP/2 for a client that begins with that.
fn protocols(patience: Duration) -> auto::Builder<TokioExecutor> {
    let mut http = auto::Builder::new(TokioExecutor::new());
    // This clock also runs between one request and the next.
    http.http1().timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(LARGEST_HEAD);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(patience)
        .keep_alive_timeout(patience);
    http
}

/// Returns once no request has come for so long, unless one in HTTP/1 has: only from then on does
/// hyper keep that time itself.
async fn left_unused(mut requests: watch::Receiver<Version>, patience: Duration) {
    while let Ok(came) = timeout(patience, requests.changed()).await {
        if came.is_err() || *requests.borrow() != Version::HTTP_2 {
            return std::future::pending().await;
        }
    }
}

/// Fails once the body is `patience` behind the slowest pace. A limit on each pause alone would let
/// a client drip one for ever.
fn paced(body: Incoming, patience: Duration) -> Body {
    let start = (Body::new(body).into_data_stream(), patience);
    Body::from_stream(stream::try_unfold(start, move |(mut chunks, left)| async move {
        let began = Instant::now();
        let chunk = timeout(left, chunks.try_next()).await.map_err(|_| "it came too slowly")??;
        Ok::<_, BoxError>(chunk.map(|chunk| {
            let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_BODY);
            (chunk, (chunks, patience.min(left.saturating_sub(began.elapsed()) + earned)))
        }))
    }))
}

fn open_file_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`, which a failure leaves as it is.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::SocketAddr;

    use axum::body::Bytes;
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::time::sleep;

    use super::*;

    const BRIEF: Duration = Duration::from_secs(1);
    const LAST: &str = "HTTP/1.1\r\nConnection: close\r\n";

    /// A server with one place.
    async fn start(closing: &CancellationToken) -> SocketAddr {
        let block = Bytes::from(vec![0; 1 << 16]);
        let endless = stream::repeat(Ok::<_, std::convert::Infallible>(block));
        let router = Router::new()
            .route("/", get(async || "quick").post(async |body: Bytes| body.len().to_string()))
            .route("/large", get(async || vec![0_u8; 40 << 20]))
            .route("/slow", get(async || sleep(BRIEF * 3).await))
            .route("/endless", get(move || async move { Body::from_stream(endless) }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let usual = Connections::new(router, None, closing.clone());
        tokio::spawn(Connections { most: 1, patience: BRIEF, ..usual }.serve(listener));
        address
    }

    /// It blocks the server's thread, so the text is there before any clock starts.
    fn send(to: SocketAddr, text: &str) -> TcpStream {
        let mut stream = std::net::TcpStream::connect(to).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream.set_nonblocking(true).unwrap();
        TcpStream::from_std(stream).unwrap()
    }

    async fn reply(mut stream: TcpStream) -> String {
        let mut text = String::new();
        let read = timeout(Duration::from_secs(30), stream.read_to_string(&mut text));
        // A refusal may be followed by a reset.
        let _ = read.await.expect("the server ends the connection");
        text
    }

    #[tokio::test]
    async fn a_client_that_stalls_holds_its_place_only_so_long() {
        let address = start(&CancellationToken::new()).await;
        let upload = "POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n";
        for (sent, drip) in [
            ("", ""),
            ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", ""),
            ("GET / HTTP/1.1\r\nName: ", "a"),
            ("GET / HTTP/1.1\r\n\r\n", ""),
            (upload, ""),
            (upload, "a"),
            ("GET /endless HTTP/1.1\r\n\r\n", ""),
        ] {
            let (began, mut stalled) = (Instant::now(), send(address, sent));
            let dripping = tokio::spawn(async move {
                while stalled.write_all(drip.as_bytes()).await.is_ok() {
                    sleep(BRIEF / 10).await;
                }
            });
            let next = reply(send(address, &format!("GET / {LAST}\r\n"))).await;
            assert!(next.ends_with("quick") && began.elapsed() >= BRIEF, "{sent:?}: {next}");
            dripping.abort();
        }
    }

    #[tokio::test]
    async fn a_body_that_keeps_pace_may_take_long() {
        let address = start(&CancellationToken::new()).await;
        let mut stream = send(address, &format!("POST / {LAST}Content-Length: 81920\r\n\r\n"));
        for _ in 0..20 {
            stream.write_all(&[0; 4096]).await.unwrap();
            sleep(BRIEF / 10).await;
        }
        assert!(reply(stream).await.ends_with("81920"));
    }

    #[tokio::test]
    async fn a_reply_that_is_being_read_may_take_long() {
        let address = start(&CancellationToken::new()).await;
        let (mut stream, mut part) =
            (send(address, "GET /large HTTP/1.1\r\n\r\n"), vec![0; 2 << 20]);
        for _ in 0..20 {
            stream.read_exact(&mut part).await.unwrap();
            sleep(BRIEF / 10).await;
        }
    }

    #[tokio::test]
    async fn a_slow_answer_outlasts_the_limit_and_the_closing() {
        let closing = CancellationToken::new();
        let stream = send(start(&closing).await, "GET /slow HTTP/1.1\r\n\r\n");
        sleep(BRIEF * 2).await;
        closing.cancel();
        assert!(reply(stream).await.starts_with("HTTP/1.1 200"));
    }

    #[tokio::test]
    async fn a_head_has_a_limit() {
        let address = start(&CancellationToken::new()).await;
        let begun = format!("GET / {LAST}Name: ");
        let filled = |size: usize| begun.clone() + &"a".repeat(size - begun.len());
        for (head, status) in [
            (filled(LARGEST_HEAD - 4) + "\r\n\r\n", "HTTP/1.1 200"),
            (filled(LARGEST_HEAD), "HTTP/1.1 431"),
        ] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(head.as_bytes()).await.unwrap();
            assert!(reply(stream).await.starts_with(status), "{status}");
        }
    }

    #[tokio::test]
    async fn http_2_is_answered_and_gives_up_its_place_when_unused() {
        let address = start(&CancellationToken::new()).await;
        let tcp = TcpStream::connect(address).await.unwrap();
        let (mut client, connection) = h2::client::handshake(tcp).await.unwrap();
        tokio::spawn(connection);
        let request = hyper::Request::get(format!("http://{address}/slow")).body(()).unwrap();
        let (response, _) = client.send_request(request, true).unwrap();
        assert_eq!(response.await.unwrap().status(), 200);
        assert!(reply(send(address, &format!("GET / {LAST}\r\n"))).await.ends_with("quick"));
    }
}
