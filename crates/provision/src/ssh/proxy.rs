//! Tunnels through an HTTP proxy.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::connection::Proxy;

const MAX_ANSWER_LEN: usize = 16 << 10;

pub(super) async fn tunnel(proxy: &Proxy, host: &str, port: u16) -> io::Result<TcpStream> {
    if host.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(io::Error::other("its name holds a space or a line break"));
    }
    let target =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(credentials) = &proxy.credentials {
        request +=
            &format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials));
    }
    let mut stream = TcpStream::connect((&*proxy.host, proxy.port)).await?;
    stream.write_all((request + "\r\n").as_bytes()).await?;

    // A byte at a time, because the server's greeting follows at once.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_ANSWER_LEN {
        answer.push(stream.read_u8().await?);
    }
    let status = String::from_utf8_lossy(&answer).split_whitespace().nth(1).map(str::parse::<u16>);
    match status {
        Some(Ok(200)) => Ok(stream),
        Some(Ok(status)) => Err(io::Error::other(format!("it answered with HTTP status {status}"))),
        _ => Err(io::Error::other("it does not speak HTTP")),
    }
}
