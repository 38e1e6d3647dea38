//! Stamps the handoff that opens an `Upload`, and passes its attachments through undecoded.

use std::sync::Arc;

use prost::bytes::Bytes;
use svc_base::{Burst, Inbound, Reservation, retry};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tonic::Status;
use xfer_proto::{
    Invalid,
    v1::{UploadRequest, UploadResponse, upload_request::Part, upload_response::Event},
};

use crate::{metrics::Metrics, stamped, stamper::Stamper, upstream::Link};

/// Bursts of one upload that may wait for receiver-svc: one is sent while the next is read.
const BURSTS_AHEAD: usize = 2;

pub(crate) struct Upload {
    pub(crate) stamper: Arc<Stamper>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) inbound: Inbound,
    pub(crate) link: Link<UploadResponse>,
}

/// Requests that hold their memory and their turn until they have been written to receiver-svc.
struct Outgoing {
    requests: Bytes,
    _held: (Reservation, OwnedSemaphorePermit),
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.requests
    }
}

impl Upload {
    /// Returns the last response, after sending any before it to `responses`. Nothing is kept for
    /// a second try, so the caller starts again if the link breaks.
    pub(crate) async fn run(
        self,
        responses: &mpsc::Sender<Result<UploadResponse, Status>>,
    ) -> Result<UploadResponse, Status> {
        let mut first = self.inbound.next().await?.ok_or_else(no_handoff)?;
        let request: UploadRequest = Burst::decode(first.messages[0].clone())?;
        let Some(Part::Handoff(mut handoff)) = request.part else { return Err(no_handoff()) };
        self.stamper.workspaces().complete(&mut handoff.origin).await;
        let mut request = Vec::new();
        let stamped = stamped::append(&mut handoff, &mut request);
        if let Err(refusal) = self.metrics.count(&handoff.id, stamped) {
            return Ok(UploadResponse { event: Some(Event::Result(refusal)) });
        }
        first.messages[0] = request.into();

        let (requests, mut answers) = self.link.split();
        let answering = async {
            loop {
                match answers.message().await.map_err(lost_receiver)? {
                    Some(ready @ UploadResponse { event: Some(Event::Ready(_)) }) => {
                        drop(responses.send(Ok(ready)).await);
                    }
                    Some(result) => return Ok(result),
                    None => return Err(Status::unavailable("receiver-svc ended the upload")),
                }
            }
        };
        tokio::select! {
            result = answering => result,
            Err(status) = pass_on(first, self.inbound, requests) => Err(status),
        }
    }
}

async fn pass_on(
    first: Burst,
    inbound: Inbound,
    upstream: mpsc::UnboundedSender<Bytes>,
) -> Result<(), Status> {
    let (turns, mut first) = (Arc::new(Semaphore::new(BURSTS_AHEAD)), Some(first));
    while let Ok(turn) = Arc::clone(&turns).acquire_owned().await {
        let burst = if first.is_some() { first.take() } else { inbound.next().await? };
        let Some(Burst { messages, reservation }) = burst else { break };
        let requests = match <[Bytes; 1]>::try_from(messages) {
            Ok([message]) => message,
            Err(messages) => messages.concat().into(),
        };
        drop(upstream.send(Bytes::from_owner(Outgoing { requests, _held: (reservation, turn) })));
    }
    Ok(())
}

fn no_handoff() -> Status {
    Invalid::new("handoff", "must be the first request of an upload").into()
}

fn lost_receiver(status: Status) -> Status {
    if !retry::is_transient(&status) {
        return status;
    }
    Status::unavailable(format!("the upload to receiver-svc broke off: {}", status.message()))
}
