//! Sends a handoff, and sends it again under its id until it is answered.

use tonic::Status;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use xfer_proto::{
    HandoffId,
    v1::{
        Handoff, Receipt, TransferRequest, TransferResponse, transfer_response::Outcome,
        transfer_service_client::TransferServiceClient, transfer_service_server::SERVICE_NAME,
    },
};

use crate::{
    Client, Error, Result, Upload,
    client::{Authorized, Service},
    error::unanswered,
    retry::Timer,
    upload,
};

/// A handoff that is on the hub's disk.
#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub id: HandoffId,
    pub receipt: Receipt,
}

impl Client {
    /// Gives `handoff` an id if it has none, so that no retry stores it twice.
    pub async fn send(&self, handoff: Handoff) -> Result<Sent> {
        self.send_with(handoff, &[]).await
    }

    /// As [`Self::send`], with `files` as the attachments. One that breaks a limit is refused
    /// before anything is uploaded.
    pub async fn send_with(&self, mut handoff: Handoff, files: &[Upload]) -> Result<Sent> {
        handoff.attachments = files.iter().map(|file| file.attachment().clone()).collect();
        let id = match handoff.check() {
            Ok(route) => route.id,
            Err(invalid) => return sent(TransferResponse::refused(&handoff.id, invalid.into())),
        };
        let (timer, mut attempts) = (self.timer(), 0);
        let attempt = |channel| {
            attempts += 1;
            let (handoff, timer) = (handoff.clone(), &timer);
            async move {
                match files {
                    [] => transfer(channel, handoff, timer).await,
                    _ => upload::send(channel, handoff, files, timer).await,
                }
            }
        };
        match self.call(Service::Sender, &timer, attempt).await {
            Ok(answer) => sent(answer?),
            Err(Error::Call(cause)) if cause.is_transient() || attempts > 1 => {
                Err(Error::Unconfirmed { id, cause })
            }
            Err(error) => Err(error),
        }
    }

    /// Reaches sender-svc alone: any send would also need receiver-svc.
    pub async fn ping_sender(&self) -> Result<()> {
        let attempt = |channel| async {
            let request = HealthCheckRequest { service: SERVICE_NAME.to_owned() };
            HealthClient::new(channel).check(request).await
        };
        self.call(Service::Sender, &self.timer(), attempt).await.map(drop)
    }
}

async fn transfer(
    channel: Authorized,
    handoff: Handoff,
    timer: &Timer,
) -> Result<Result<TransferResponse>, Status> {
    let bytes = handoff.document.len();
    let request = tokio_stream::once(TransferRequest { handoff: Some(handoff) });
    let mut answers = TransferServiceClient::new(channel).transfer(request).await?.into_inner();
    timer.reset_for(bytes);
    answers.message().await?.map(Ok).ok_or_else(unanswered)
}

fn sent(TransferResponse { id, outcome }: TransferResponse) -> Result<Sent> {
    match outcome.ok_or(Error::UnknownAnswer)? {
        Outcome::Accepted(receipt) => Ok(Sent { id: id.parse()?, receipt }),
        Outcome::Refused(refusal) => Err(Error::Refused { id, refusal }),
    }
}

/// An answer to `parent`, from its recipient. It still needs a document and an origin.
pub fn answer_to(parent: &Handoff) -> Result<Handoff> {
    if !parent.takes_replies() {
        return Err(Error::TakesNoReply(parent.id.clone()));
    }
    Ok(Handoff {
        sender: parent.recipient.clone(),
        recipient: parent.sender.clone(),
        reply_to: parent.id.clone(),
        ..Handoff::default()
    })
}
