//! The client's end of each streaming RPC.

use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use xfer_proto::v1::{subscribe_response::Event, transfer_response::Outcome, *};

use crate::PATIENCE;

pub fn outcome(answer: TransferResponse) -> Result<Receipt, Refusal> {
    match answer.outcome.unwrap() {
        Outcome::Accepted(receipt) => Ok(receipt),
        Outcome::Refused(refusal) => Err(refusal),
    }
}

fn ended() -> Status {
    Status::unavailable("the stream ended without a status")
}

pub(crate) async fn answer<T>(answers: &mut Streaming<T>) -> Result<T, Status> {
    tokio::time::timeout(PATIENCE, answers.message()).await.expect("an answer")?.ok_or_else(ended)
}

/// An open `Transfer` stream.
pub struct Transfer {
    pub requests: mpsc::UnboundedSender<TransferRequest>,
    pub answers: Streaming<TransferResponse>,
}

impl Transfer {
    pub fn push(&self, handoff: Handoff) {
        drop(self.requests.send(TransferRequest { handoff: Some(handoff) }));
    }

    pub async fn answer(&mut self) -> Result<TransferResponse, Status> {
        answer(&mut self.answers).await
    }

    pub async fn exchange(&mut self, handoff: Handoff) -> Result<Receipt, Refusal> {
        self.push(handoff);
        outcome(self.answer().await.unwrap())
    }
}

/// An open `AckStream`.
pub struct Acks {
    pub(crate) requests: mpsc::UnboundedSender<AckStreamRequest>,
    pub(crate) answers: Streaming<AckStreamResponse>,
}

pub(crate) fn ack_request(name: &str, ids: &[impl ToString]) -> AckRequest {
    let ids = ids.iter().map(ToString::to_string).collect();
    AckRequest { agent: name.into(), ids, ..Default::default() }
}

impl Acks {
    pub fn push(&self, name: &str, ids: &[impl ToString]) {
        drop(self.requests.send(AckStreamRequest { ack: Some(ack_request(name, ids)) }));
    }

    pub async fn answer(&mut self) -> Result<Vec<State>, Status> {
        Ok(answer(&mut self.answers).await?.ack.unwrap().states().collect())
    }

    pub async fn exchange(
        &mut self,
        name: &str,
        ids: &[impl ToString],
    ) -> Result<Vec<State>, Status> {
        self.push(name, ids);
        self.answer().await
    }
}

/// An open `Subscribe` stream.
pub struct Subscriber {
    /// From the latest heartbeat.
    pub waiting: u32,
    events: Streaming<SubscribeResponse>,
}

impl Subscriber {
    /// Checks that a heartbeat comes first.
    pub(crate) async fn greeted(mut events: Streaming<SubscribeResponse>) -> Result<Self, Status> {
        match events.message().await?.and_then(|response| response.event).ok_or_else(ended)? {
            Event::Heartbeat(Heartbeat { waiting, .. }) => Ok(Self { waiting, events }),
            Event::Envelope(_) => panic!("an envelope came before the first heartbeat"),
        }
    }

    /// Waits without limit.
    pub async fn envelope(&mut self) -> Result<Envelope, Status> {
        loop {
            match self
                .events
                .message()
                .await?
                .and_then(|response| response.event)
                .ok_or_else(ended)?
            {
                Event::Envelope(envelope) => return Ok(envelope),
                Event::Heartbeat(heartbeat) => self.waiting = heartbeat.waiting,
            }
        }
    }

    /// The next envelope and those that have already arrived behind it.
    pub async fn burst(&mut self) -> Result<Vec<Envelope>, Status> {
        let mut burst = vec![self.envelope().await?];
        // An error that is dropped here shows as the end of the stream on the next call.
        while let Some(Ok(envelope)) = futures_util::FutureExt::now_or_never(self.envelope()) {
            burst.push(envelope);
        }
        Ok(burst)
    }

    pub async fn next(&mut self) -> Envelope {
        self.in_time().await.expect("an envelope").unwrap()
    }

    /// The status that the stream ends with, before any further envelope.
    pub async fn end(&mut self) -> Status {
        self.in_time().await.expect("the stream to end").unwrap_err()
    }

    async fn in_time(&mut self) -> Option<Result<Envelope, Status>> {
        tokio::time::timeout(PATIENCE, self.envelope()).await.ok()
    }
}
