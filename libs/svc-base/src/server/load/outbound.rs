//! Writes gRPC messages into buffers that last no longer than they do.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::Context,
};

use axum::{body::Body, http::HeaderMap};
use bytes::{BufMut, Bytes};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body::{Body as _, Frame};
use http_body_util::StreamBody;
use prost::Message;
use tonic::{Response, Status, codegen::BoxStream};

use crate::Person;

/// Messages that are ready together go out in one write, until they pass this size.
const BATCH_BYTES: usize = 128 << 10;

/// A flag for compression, and the message's length.
pub const PREFIX_BYTES: usize = 5;

/// Starts a gRPC message of `length` bytes.
pub fn put_prefix(buffer: &mut Vec<u8>, length: usize) {
    buffer.put_u8(0);
    buffer.put_u32(u32::try_from(length).expect("no message comes near 4 GiB"));
}

#[derive(Clone)]
struct EncodedBody(Arc<Mutex<Body>>);

/// The response of a long-lived stream of large messages. tonic's own encoder would keep a buffer
/// as large as the largest of them until the call ends.
pub fn streaming_response<T: Message + 'static>(
    messages: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> Response<BoxStream<T>> {
    let frames = stream::unfold((Box::pin(messages), None), async |(mut messages, mut end)| {
        let (mut ready, mut bytes) = (Vec::new(), 0);
        while end.is_none() && bytes < BATCH_BYTES {
            let next = messages.next();
            match if ready.is_empty() { Some(next.await) } else { next.now_or_never() } {
                None => break,
                Some(None) => end = Some(Status::ok("")),
                Some(Some(Err(status))) => end = Some(status),
                Some(Some(Ok(message))) => {
                    let length = message.encoded_len();
                    bytes += PREFIX_BYTES + length;
                    ready.push((length, message));
                }
            }
        }
        // hyper reads no further than the trailers.
        let frame = match &end {
            Some(status) if ready.is_empty() => trailers(status),
            _ => Frame::data(encode(ready, bytes)),
        };
        Some((Ok::<_, Infallible>(frame), (messages, end)))
    });
    let body = Body::new(StreamBody::new(frames));
    let mut response = Response::new(stream::empty().boxed());
    response.extensions_mut().insert(EncodedBody(Arc::new(Mutex::new(body))));
    response
}

fn encode(messages: Vec<(usize, impl Message)>, bytes: usize) -> Bytes {
    let mut buffer = Vec::with_capacity(bytes);
    for (length, message) in messages {
        put_prefix(&mut buffer, length);
        message.encode_raw(&mut buffer);
    }
    buffer.into()
}

/// Puts the body of a [`streaming_response`] in place of tonic's empty one.
pub(super) fn install_body(response: &mut axum::response::Response) {
    if let Some(EncodedBody(body)) = response.extensions_mut().remove() {
        std::mem::swap(
            response.body_mut(),
            &mut body.lock().unwrap_or_else(PoisonError::into_inner),
        );
    }
}

/// Makes `person` the current one for the handler's stream behind `body`.
pub(super) fn polled_for(person: Person, mut body: Body) -> Body {
    // An empty body must stay one, so that a refusal ends its call with its headers.
    if body.is_end_stream() {
        return body;
    }
    let poll = move |cx: &mut Context<'_>| person.sync_scope(|| Pin::new(&mut body).poll_frame(cx));
    Body::new(StreamBody::new(stream::poll_fn(poll)))
}

/// The frame that ends a response with `status`.
pub(super) fn trailers(status: &Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    // It fails only for binary details, which xfer never sets.
    drop(status.add_header(&mut trailers));
    Frame::trailers(trailers)
}
