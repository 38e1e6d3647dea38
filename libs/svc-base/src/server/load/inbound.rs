//! How a handler gets the requests of its call.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Status};

use super::{
    frames::Frames,
    limits::ANSWER_BYTES,
    reader::{Ask, Burst, RequestReader},
    request_memory::CallMemory,
};
use crate::Reservation;

/// The requests of a streaming call, undecoded and with the memory that is reserved for them.
///
/// A handler of large requests reads this in place of tonic's `Streaming`, which copies each
/// message and never shrinks its buffer.
#[derive(Clone)]
pub struct Inbound {
    asks: mpsc::UnboundedSender<Ask>,
    memory: Arc<CallMemory>,
}

impl Inbound {
    pub(super) fn start(body: Body, memory: Arc<CallMemory>) -> Self {
        let (asks, asked) = mpsc::unbounded_channel();
        let reader = RequestReader { frames: Frames::new(body), memory: Arc::clone(&memory) };
        tokio::spawn(reader.run(asked));
        Self { asks, memory }
    }

    pub fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get::<Self>().expect("every served call has one").clone()
    }

    /// Waits for one request, and adds those that have arrived behind it. None at the end.
    /// Cancelling this ends the requests.
    pub async fn next(&self) -> Result<Option<Burst>, Status> {
        let (ask, answer) = oneshot::channel();
        drop(self.asks.send(ask));
        answer.await.ok().transpose()
    }

    /// Memory for `count` answers that quote `quoted_bytes` of their requests. Keep it until they are
    /// in the response, which a caller that reads nothing can put off for ever.
    pub fn reserve_answers(
        &self,
        count: usize,
        quoted_bytes: usize,
    ) -> Result<Reservation, Status> {
        self.memory.keep(count * ANSWER_BYTES + quoted_bytes)
    }

    /// The same requests, for tonic to decode.
    pub(super) fn into_body(self) -> Body {
        let bursts = stream::try_unfold(self, async |inbound| {
            let Some(Burst { messages, .. }) = inbound.next().await? else { return Ok(None) };
            inbound.memory.keep_request(messages.iter().map(Bytes::len).sum())?;
            let messages = stream::iter(messages.into_iter().map(Ok::<_, Status>));
            Ok::<_, Status>(Some((messages, inbound)))
        });
        Body::from_stream(bursts.try_flatten())
    }
}
