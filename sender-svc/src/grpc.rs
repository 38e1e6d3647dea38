//! The `Transfer` handler.

use std::sync::Arc;

use svc_base::{Budget, Drain, dial::Bearer};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use xfer_proto::v1::{TransferRequest, TransferResponse, transfer_service_server::TransferService};

use crate::{
    forward::Forwarder, intake::Intake, metrics::Metrics, stamper::Stamper, upstream::Upstream,
};

/// Answers that one caller may have outstanding or unread before its requests stop being read.
const ANSWERS: usize = 1024;

pub(crate) struct Transfers {
    pub(crate) stamper: Arc<Stamper>,
    pub(crate) upstream: Upstream,
    pub(crate) budget: Budget,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) drain: Drain,
}

#[tonic::async_trait]
impl TransferService for Transfers {
    type TransferStream = ReceiverStream<Result<TransferResponse, Status>>;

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
        // Nothing is read from the caller until receiver-svc has accepted its token.
        let link = self.upstream.link(Bearer::of(&request), self.drain.clone()).await?;

        let (answers, unread) = mpsc::channel(ANSWERS);
        let (slots, taken) = mpsc::unbounded_channel();
        let intake = Intake {
            stamper: Arc::clone(&self.stamper),
            budget: self.budget.clone(),
            metrics: Arc::clone(&self.metrics),
            answers: answers.clone(),
            slots,
        };
        let intake = tokio::spawn(intake.run(request.into_inner(), self.drain.clone()));
        let forwarder = Forwarder::new(link, Arc::clone(&self.metrics));
        tokio::spawn(async move {
            let forwarded = tokio::select! {
                forwarded = forwarder.run(taken) => forwarded,
                () = answers.closed() => Ok(()),
            };
            intake.abort();
            let read = intake.await.unwrap_or(Ok(()));
            if let Err(status) = forwarded.and(read) {
                drop(answers.send(Err(status)).await);
            }
        });
        Ok(Response::new(ReceiverStream::new(unread)))
    }
}
