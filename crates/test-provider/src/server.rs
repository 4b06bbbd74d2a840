//! A gRPC server, straight on HTTP/2.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};
use prost::Message;
use purlin_plugin::proto::StdioData;
use tokio::net::UnixListener;

use crate::provider::Lab;

/// A compression flag and a length.
const PREFIX_LEN: usize = 5;
const UNIMPLEMENTED: &str = "12";

pub(crate) async fn serve(listener: UnixListener, lab: Arc<Lab>) {
    while let Ok((stream, _)) = listener.accept().await {
        let lab = lab.clone();
        tokio::spawn(async move {
            let Ok(mut connection) = h2::server::handshake(stream).await else { return };
            while let Some(Ok((request, respond))) = connection.accept().await {
                tokio::spawn(answer(request, respond, lab.clone()));
            }
        });
    }
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    lab: Arc<Lab>,
) -> Result<(), h2::Error> {
    let (head, mut body) = request.into_parts();
    let mut framed = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        framed.extend(chunk);
    }
    let mut response = Response::new(());
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));

    let answer = match head.uri.path() {
        "/plugin.GRPCController/Shutdown" => {
            lab.shutdown.cancel();
            Some(Vec::new())
        }
        "/plugin.GRPCStdio/StreamStdio" if !lab.minimal => {
            let mut stream = respond.send_response(response, false)?;
            loop {
                let data = lab.printed.1.lock().await.recv().await.unwrap_or_default();
                stream.send_data(frame(&StdioData { data }.encode_to_vec()), false)?;
            }
        }
        path => match path.strip_prefix("/tfplugin6.Provider/") {
            Some(method) => lab.dispatch(method, &framed[PREFIX_LEN..]).await,
            None => None,
        },
    };
    let Some(answer) = answer else {
        response.headers_mut().extend(status(UNIMPLEMENTED));
        return respond.send_response(response, true).map(drop);
    };
    let mut stream = respond.send_response(response, false)?;
    stream.send_data(frame(&answer), false)?;
    stream.send_trailers(status("0"))
}

fn status(code: &'static str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", HeaderValue::from_static(code));
    headers
}

fn frame(message: &[u8]) -> Bytes {
    let mut bytes = vec![0];
    bytes.put_u32(message.len() as u32);
    bytes.extend(message);
    bytes.into()
}
