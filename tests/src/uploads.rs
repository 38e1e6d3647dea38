//! Attachments over the bare contract.

use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use xfer_proto::v1::{upload_request::Part, upload_response::Event, *};

use crate::streams::{answer, outcome};

/// Bytes in which no two chunks are alike.
pub fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    noise
}

pub fn attachment(name: &str, bytes: &[u8]) -> Attachment {
    Attachment {
        name: name.into(),
        size: bytes.len() as u64,
        sha256: hex::encode(Sha256::digest(bytes)),
    }
}

/// An `Upload` stream that is ready for its bytes.
pub struct Upload {
    pub(crate) requests: mpsc::Sender<UploadRequest>,
    pub(crate) responses: Streaming<UploadResponse>,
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
