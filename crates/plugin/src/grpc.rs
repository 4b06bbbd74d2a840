//! The little of gRPC that plugins need, straight on HTTP/2.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::RecvStream;
use h2::client::SendRequest;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};

/// So wide that a provider never waits for a window update, and we hardly ever send one.
const WINDOW: u32 = 1 << 30;
/// A compression flag and a length.
const PREFIX_LEN: usize = 5;
const MAX_MESSAGE_LEN: usize = i32::MAX as usize;
const STATUS_UNIMPLEMENTED: &[u8] = b"12";

/// A connection to one server, which closes when its last clone and call are gone.
#[derive(Clone)]
pub(crate) struct Channel(SendRequest<Bytes>);

#[derive(Debug)]
pub(crate) enum CallError {
    /// The server has no such method.
    Unimplemented,
    /// The server answered with a failure, or with nonsense.
    Failed(String),
    /// No answer came.
    Transport(h2::Error),
}

impl From<h2::Error> for CallError {
    fn from(error: h2::Error) -> Self {
        Self::Transport(error)
    }
}

impl Channel {
    pub(crate) async fn open(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<Self> {
        let mut builder = h2::client::Builder::new();
        builder
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .enable_push(false);
        let (sender, connection) = builder.handshake(stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Sends one message made by [`frame`] to the method at `url`, and returns the answer.
    pub(crate) async fn call(&self, url: &'static str, request: Bytes) -> Result<Bytes, CallError> {
        let mut answers = self.stream(url, request).await?;
        let answer =
            answers.next().await?.ok_or_else(|| CallError::Failed("the answer is empty".into()))?;
        match answers.next().await? {
            None => Ok(answer),
            Some(_) => Err(CallError::Failed("there is more than one answer".into())),
        }
    }

    /// Like [`Self::call`], for a method that answers any number of times.
    pub(crate) async fn stream(
        &self,
        url: &'static str,
        message: Bytes,
    ) -> Result<Answers, CallError> {
        if message.len() > MAX_MESSAGE_LEN {
            return Err(CallError::Failed("the request is over the limit of 2 GiB".into()));
        }
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = Uri::from_static(url);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        request.headers_mut().insert(TE, HeaderValue::from_static("trailers"));

        let (response, mut body) = self.0.clone().ready().await?.send_request(request, false)?;
        // A server that refuses the call may already have closed the stream; its response says why.
        let _ = body.send_data(message, true);
        let (head, body) = response.await?.into_parts();
        Ok(Answers { headers: head.headers, body, buffer: BytesMut::new() })
    }
}

/// Encodes a message with the prefix that gRPC puts before it.
pub(crate) fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut bytes = Vec::with_capacity(PREFIX_LEN + length);
    bytes.put_u8(0);
    bytes.put_u32(u32::try_from(length).unwrap_or(u32::MAX));
    message.encode(&mut bytes).expect("a vector grows as needed");
    bytes.into()
}

pub(crate) struct Answers {
    headers: HeaderMap,
    body: RecvStream,
    buffer: BytesMut,
}

impl Answers {
    /// The next message, or `None` once the call has ended well.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, CallError> {
        loop {
            if let Some(message) = self.take_buffered()? {
                return Ok(Some(message));
            }
            let Some(chunk) = self.body.data().await.transpose()? else { break };
            self.body.flow_control().release_capacity(chunk.len())?;
            self.buffer.extend_from_slice(&chunk);
        }
        // A call that fails at once has its status among the headers.
        check_status(self.body.trailers().await?.as_ref().unwrap_or(&self.headers))?;
        if self.buffer.is_empty() {
            Ok(None)
        } else {
            Err(CallError::Failed("the answer is cut short".into()))
        }
    }

    fn take_buffered(&mut self) -> Result<Option<Bytes>, CallError> {
        let Some(&[compressed, ref length @ ..]) = self.buffer.first_chunk::<PREFIX_LEN>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if compressed != 0 || length > MAX_MESSAGE_LEN {
            return Err(CallError::Failed(
                "the answer is compressed, or over the limit of 2 GiB".into(),
            ));
        }
        if self.buffer.len() < PREFIX_LEN + length {
            return Ok(None);
        }
        self.buffer.advance(PREFIX_LEN);
        Ok(Some(self.buffer.split_to(length).freeze()))
    }
}

fn check_status(headers: &HeaderMap) -> Result<(), CallError> {
    match headers.get("grpc-status").map(HeaderValue::as_bytes) {
        Some(b"0") => Ok(()),
        Some(STATUS_UNIMPLEMENTED) => Err(CallError::Unimplemented),
        Some(code) => {
            let message = headers.get("grpc-message").map_or(&b""[..], HeaderValue::as_bytes);
            let message = percent_encoding::percent_decode(message).decode_utf8_lossy();
            Err(CallError::Failed(format!("{message} (gRPC status {})", code.escape_ascii())))
        }
        None => Err(CallError::Failed("the answer has no gRPC status".into())),
    }
}
