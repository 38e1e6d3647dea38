//! The `Transfer` handler: reads bursts, and answers them in order as they commit.

use futures_util::{FutureExt, future::BoxFuture, stream::BoxStream};
use svc_base::{Bursts, HANDOFF_LOG};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, Streaming};
use xfer_proto::{
    Name,
    v1::{
        Handoff, Receipt, Refusal, RefusalReason, TransferRequest, TransferResponse,
        transfer_service_server::TransferService,
    },
};

use super::{Handlers, access::Caller, suggest};
use crate::{
    engine::Lane,
    mailbox::{Error, Incoming},
};

/// Bursts that one caller may have unanswered or unread before its requests stop being read.
const BURSTS: usize = 256;

/// A burst that has gone to the engine.
struct Submitted {
    /// For each request, its id, and its recipient unless it was refused on sight.
    requests: Vec<(String, Result<Name, Refusal>)>,
    outcomes: BoxFuture<'static, Result<Vec<Result<Receipt, Refusal>>, Error>>,
}

#[tonic::async_trait]
impl TransferService for Handlers {
    type TransferStream = BoxStream<'static, Result<TransferResponse, Status>>;

    type UploadStream = tonic::codegen::BoxStream<xfer_proto::v1::UploadResponse>;

    async fn upload(
        &self,
        _: Request<Streaming<xfer_proto::v1::UploadRequest>>,
    ) -> Result<Response<Self::UploadStream>, Status> {
        Err(Status::unimplemented("Upload"))
    }

    async fn transfer(
        &self,
        request: Request<Streaming<TransferRequest>>,
    ) -> Result<Response<Self::TransferStream>, Status> {
        let (caller, requests) = Caller::of(request)?;
        let (submitted, mut unanswered) = mpsc::channel(BURSTS);
        let handlers = self.clone();
        let reading = tokio::spawn(async move {
            tokio::select! {
                biased;
                status = caller.interruption(&handlers.drain) => Err(status),
                () = submitted.closed() => Ok(()),
                read = handlers.read(&caller, Bursts::new(requests), &submitted) => read,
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
        mut bursts: Bursts,
        submitted: &mpsc::Sender<Submitted>,
    ) -> Result<(), Status> {
        let lane = Lane::default();
        while let Ok(place) = submitted.reserve().await {
            let mut valid = Vec::new();
            let burst = bursts.next(|handoff| {
                let (id, checked) = check(caller, handoff);
                (id, checked.map(|incoming| valid.push_mut(incoming).route.recipient))
            });
            let Some(requests) = burst.await? else { break };
            let sizes: Vec<_> = valid.iter().map(|incoming| incoming.bytes as usize).collect();
            let share = self.budget.take(sizes).await;
            place.send(Submitted {
                requests,
                outcomes: self.desk.accept(&lane, valid, share).boxed(),
            });
        }
        Ok(())
    }

    /// A commit that failed ends the stream: its outcome is unknown, so it is never a refusal.
    async fn answer(&self, burst: Submitted) -> Result<Vec<TransferResponse>, Status> {
        let (mut outcomes, metrics) = (burst.outcomes.await?.into_iter(), self.desk.counters());
        let mut names = None;
        let mut answers = Vec::with_capacity(burst.requests.len());
        for (id, recipient) in burst.requests {
            let outcome =
                recipient.clone().and_then(|_| outcomes.next().expect("one for each valid"));
            answers.push(match outcome {
                Ok(receipt) => {
                    if receipt.duplicate {
                        metrics.duplicates.inc();
                        tracing::info!(target: HANDOFF_LOG, id, "duplicate");
                    }
                    TransferResponse::accepted(id, receipt)
                }
                Err(mut refusal) => {
                    if let (RefusalReason::UnknownRecipient, Ok(wanted)) =
                        (refusal.reason(), recipient)
                    {
                        if names.is_none() {
                            names = self.desk.reader().names().await.ok();
                        }
                        refusal.message +=
                            &suggest::advice(wanted, names.as_deref().unwrap_or_default());
                    }
                    metrics.refused.refuse(&id, refusal)
                }
            });
        }
        Ok(answers)
    }
}

fn check(caller: &Caller, mut handoff: Handoff) -> (String, Result<Incoming, Refusal>) {
    let route = handoff.check();
    let id = handoff.id.clone();
    let incoming = route.map_err(Refusal::from).and_then(|route| {
        let forbidden = |denied: Status| Refusal::new(RefusalReason::Forbidden, denied.message());
        caller.act_as(route.sender).map_err(forbidden)?;
        Ok(Incoming::new(route, handoff)?)
    });
    (id, incoming)
}
