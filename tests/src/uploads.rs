//! Attachments over the bare contract.

use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use xfer_proto::v1::{upload_request::Part, upload_response::Event, *};

use crate::{
    Api,
    streams::{answer, outcome},
};

pub fn attachment(name: &str, bytes: &[u8]) -> Attachment {
    Attachment {
        name: name.into(),
        size: bytes.len() as u64,
        sha256: hex::encode(Sha256::digest(bytes)),
    }
}

/// An `Upload` stream that is ready for its bytes.
pub struct Upload {
    requests: mpsc::Sender<UploadRequest>,
    responses: Streaming<UploadResponse>,
}

pub enum Begun {
    Ready(Box<Upload>),
    Answered(Result<Receipt, Refusal>),
}

impl Upload {
    /// A stream that has broken shows in [`Self::finish`].
    pub async fn push(&self, bytes: &[u8]) {
        // Not a divisor of the size that the store uses.
        for chunk in bytes.chunks(700_001) {
            let part = Some(Part::Chunk(chunk.to_vec().into()));
            drop(self.requests.send(UploadRequest { part }).await);
        }
    }

    pub async fn finish(mut self) -> Result<Result<Receipt, Refusal>, Status> {
        drop(self.requests);
        let Some(Event::Result(result)) = answer(&mut self.responses).await?.event else {
            panic!("the last response is not the result")
        };
        Ok(outcome(result))
    }
}

impl Api {
    pub async fn begin_upload(&self, handoff: Handoff) -> Result<Begun, Status> {
        let (requests, outgoing) = mpsc::channel(1);
        requests.try_send(UploadRequest { part: Some(Part::Handoff(handoff)) }).unwrap();
        let mut responses =
            self.transfers().upload(ReceiverStream::new(outgoing)).await?.into_inner();
        Ok(match answer(&mut responses).await?.event.unwrap() {
            Event::Ready(_) => Begun::Ready(Upload { requests, responses }.into()),
            Event::Result(result) => Begun::Answered(outcome(result)),
        })
    }

    /// `bytes` are those of the handoff's attachments, end to end.
    pub async fn upload(
        &self,
        handoff: Handoff,
        bytes: &[u8],
    ) -> Result<Result<Receipt, Refusal>, Status> {
        match self.begin_upload(handoff).await? {
            Begun::Answered(outcome) => Ok(outcome),
            Begun::Ready(upload) => {
                upload.push(bytes).await;
                upload.finish().await
            }
        }
    }

    pub async fn read_attachment(&self, id: &str, name: &str) -> Result<Vec<u8>, Status> {
        let request = ReadAttachmentRequest { id: id.into(), name: name.into() };
        let (mut chunks, mut bytes) =
            (self.mailboxes().read_attachment(request).await?.into_inner(), Vec::new());
        while let Some(response) = chunks.message().await? {
            bytes.extend_from_slice(&response.chunk);
        }
        Ok(bytes)
    }
}
