//! How a handler gets the requests of its call.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Status};

use super::{
    frames::Frames,
    reader::{Ask, Burst, RequestReader},
    request_memory::{Kept, RequestMemory},
};

/// The requests of a streaming call, undecoded and with the memory that is reserved for them.
///
/// A handler of large requests reads this in place of tonic's `Streaming`, which copies each
/// message and never shrinks its buffer.
#[derive(Clone)]
pub struct Inbound(mpsc::UnboundedSender<Ask>);

impl Inbound {
    pub(super) fn start(body: Body, memory: Arc<RequestMemory>) -> Self {
        let (asks, asked) = mpsc::unbounded_channel();
        tokio::spawn(RequestReader { frames: Frames::new(body), memory }.run(asked));
        Self(asks)
    }

    pub fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get::<Self>().expect("every served call has one").clone()
    }

    /// Waits for one request, and adds those that have arrived behind it. None at the end.
    /// Cancelling this ends the requests.
    pub async fn next(&self) -> Result<Option<Burst>, Status> {
        let (ask, answer) = oneshot::channel();
        drop(self.0.send(ask));
        answer.await.ok().transpose()
    }

    /// The same requests, for tonic to decode.
    pub(super) fn into_body(self, kept: Arc<Kept>) -> Body {
        let bursts = stream::try_unfold((self, kept), async |(inbound, kept)| {
            let Some(Burst { messages, .. }) = inbound.next().await? else { return Ok(None) };
            kept.grow_to(messages.iter().map(Bytes::len).sum())?;
            let messages = stream::iter(messages.into_iter().map(Ok::<_, Status>));
            Ok::<_, Status>(Some((messages, (inbound, kept))))
        });
        Body::from_stream(bursts.try_flatten())
    }
}
