//! Reads a `Transfer` stream in bursts, so that work which many handoffs share is done once.

use futures_util::FutureExt;
use prost::Message;
use tonic::{Status, Streaming};
use xfer_proto::v1::{Handoff, TransferRequest};

/// These bound what is read ahead of a service's budget.
const BYTES: usize = 512 << 10;
const HANDOFFS: usize = 128;

pub struct Bursts {
    requests: Streaming<TransferRequest>,
    /// How the stream ended, kept until the handoffs before the end have been taken.
    end: Option<Result<(), Status>>,
}

impl Bursts {
    pub fn new(requests: Streaming<TransferRequest>) -> Self {
        Self { requests, end: None }
    }

    /// Waits for one handoff, and adds those that have already arrived behind it. Each goes through
    /// `prepare` as soon as it is decoded, while it is still in the processor's cache.
    pub async fn next<T>(
        &mut self,
        mut prepare: impl FnMut(Handoff) -> T,
    ) -> Result<Option<Vec<T>>, Status> {
        let (mut burst, mut bytes) = (Vec::new(), 0);
        while self.end.is_none() && bytes < BYTES && burst.len() < HANDOFFS {
            let reading = self.requests.message();
            let read = if burst.is_empty() { Some(reading.await) } else { reading.now_or_never() };
            match read {
                None => break,
                Some(Ok(Some(request))) => {
                    bytes += request.encoded_len();
                    burst.push(prepare(request.handoff.unwrap_or_default()));
                }
                Some(end) => self.end = Some(end.map(drop)),
            }
        }
        match &self.end {
            Some(end) if burst.is_empty() => end.clone().map(|()| None),
            _ => Ok(Some(burst)),
        }
    }
}
