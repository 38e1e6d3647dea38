//! The `Transfer` handler: reads bursts, and answers them in order as they commit.

use futures_util::{FutureExt, future::BoxFuture, stream::BoxStream};
use svc_base::{Burst, Inbound, Reservation};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, Streaming};
use xfer_proto::{
    Name,
    v1::{
        Receipt, Refusal, TransferRequest, TransferResponse, UploadRequest,
        transfer_service_server::TransferService,
    },
};

use super::{Handlers, access::Caller, attachments, requests};
use crate::{engine::SendOrder, mailbox::Error};

/// Bursts that one caller may have unanswered or unread before its requests stop being read.
const BURSTS: usize = 256;

/// A burst that has gone to the engine.
struct Submitted {
    /// For each request, its id, and its recipient unless it was refused on sight.
    requests: Vec<(String, Result<Name, Refusal>)>,
    outcomes: BoxFuture<'static, Result<Vec<Result<Receipt, Refusal>>, Error>>,
    _memory: Reservation,
}

#[tonic::async_trait]
impl TransferService for Handlers {
    type TransferStream = BoxStream<'static, Result<TransferResponse, Status>>;

    type UploadStream = attachments::UploadEvents;

    async fn upload(
        &self,
        request: Request<Streaming<UploadRequest>>,
    ) -> Result<Response<Self::UploadStream>, Status> {
        let (caller, requests) = Caller::of(request)?;
        Ok(Response::new(attachments::upload(self.clone(), caller, requests)))
    }

    async fn transfer(
        &self,
        request: Request<Streaming<TransferRequest>>,
    ) -> Result<Response<Self::TransferStream>, Status> {
        let inbound = Inbound::of(&request);
        let (caller, _) = Caller::of(request)?;
        let (submitted, mut unanswered) = mpsc::channel(BURSTS);
        let handlers = self.clone();
        let reading = tokio::spawn(async move {
            tokio::select! {
                biased;
                status = caller.interruption(&handlers.drain) => Err(status),
                () = submitted.closed() => Ok(()),
                read = handlers.read(&caller, inbound, &submitted) => read,
            }
        });
        let handlers = self.clone();
        Ok(Response::new(Box::pin(async_stream::try_stream! {
            while let Some(burst) = unanswered.recv().await {
                for answer in handlers.answer(burst).await? {
                    yield answer;
                }
            }
            reading.await.unwrap_or(Ok(()))?;
        })))
    }
}

impl Handlers {
    async fn read(
        &self,
        caller: &Caller,
        inbound: Inbound,
        submitted: &mpsc::Sender<Submitted>,
    ) -> Result<(), Status> {
        let order = SendOrder::default();
        while let Ok(place) = submitted.reserve().await {
            let Some(Burst { messages, reservation }) = inbound.next().await? else { break };
            let (mut requests, mut valid) = (Vec::new(), Vec::new());
            // The handoffs before one that cannot be decoded are still answered.
            let decoded = messages.into_iter().try_for_each(|message| {
                let handoff =
                    Burst::decode::<TransferRequest>(message)?.handoff.unwrap_or_default();
                let (id, checked) = match handoff.check_no_attachments() {
                    Ok(()) => requests::incoming(caller, handoff),
                    Err(invalid) => (handoff.id, Err(invalid.into())),
                };
                requests
                    .push((id, checked.map(|incoming| valid.push_mut(incoming).route.recipient)));
                Ok::<_, Status>(())
            });
            let id_bytes = requests.iter().map(|(id, _)| id.len()).sum();
            let memory = inbound.reserve_answers(requests.len(), id_bytes)?;
            let outcomes = self.engine.accept(&order, valid, reservation).boxed();
            place.send(Submitted { requests, outcomes, _memory: memory });
            decoded?;
        }
        Ok(())
    }

    /// A commit that failed ends the stream: its outcome is unknown, so it is never a refusal.
    async fn answer(&self, burst: Submitted) -> Result<Vec<TransferResponse>, Status> {
        let mut outcomes = burst.outcomes.await?.into_iter();
        let mut answers = Vec::with_capacity(burst.requests.len());
        for (id, checked) in burst.requests {
            let recipient = checked.as_ref().ok().copied();
            let outcome = checked.and_then(|_| outcomes.next().expect("one for each valid"));
            answers.push(self.response(id, recipient, outcome).await);
        }
        Ok(answers)
    }
}
