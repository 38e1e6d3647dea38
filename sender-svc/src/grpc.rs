//! The `Transfer` and `Upload` handlers. Neither reads from a caller until receiver-svc has
//! accepted its token.

use std::sync::Arc;

use svc_base::{Drain, Inbound, dial::Bearer};
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};
use xfer_proto::v1::{
    TransferRequest, TransferResponse, UploadRequest, UploadResponse,
    transfer_service_server::TransferService,
};

use crate::{
    forward::Forwarder, intake::Intake, metrics::Metrics, stamper::Stamper, upload::Upload,
    upstream::Upstream,
};

/// Answers that one caller may have outstanding or unread before its requests stop being read.
const ANSWERS: usize = 1024;

pub(crate) struct Transfers {
    pub(crate) stamper: Arc<Stamper>,
    pub(crate) upstream: Upstream,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) drain: Drain,
}

#[tonic::async_trait]
impl TransferService for Transfers {
    type TransferStream = BoxStream<TransferResponse>;
    type UploadStream = ReceiverStream<Result<UploadResponse, Status>>;

    async fn upload(
        &self,
        request: Request<Streaming<UploadRequest>>,
    ) -> Result<Response<Self::UploadStream>, Status> {
        let upload = Upload {
            link: self.upstream.link(Bearer::of(&request), self.drain.clone()).await?,
            stamper: Arc::clone(&self.stamper),
            metrics: Arc::clone(&self.metrics),
            inbound: Inbound::of(&request),
        };
        let ((responses, unread), drain) = (mpsc::channel(2), self.drain.clone());
        tokio::spawn(async move {
            let last = tokio::select! {
                last = upload.run(&responses) => last,
                () = drain.started() => Err(Drain::status()),
                () = responses.closed() => return,
            };
            drop(responses.send(last).await);
        });
        Ok(Response::new(ReceiverStream::new(unread)))
    }

    async fn transfer(
        &self,
        request: Request<Streaming<TransferRequest>>,
    ) -> Result<Response<Self::TransferStream>, Status> {
        let link = self.upstream.link(Bearer::of(&request), self.drain.clone()).await?;

        let (answers, unread) = mpsc::channel(ANSWERS);
        let (batches, taken) = mpsc::unbounded_channel();
        let intake = Intake {
            stamper: Arc::clone(&self.stamper),
            metrics: Arc::clone(&self.metrics),
            answers: answers.clone(),
            batches,
        };
        let intake = tokio::spawn(intake.run(Inbound::of(&request), self.drain.clone()));
        let forwarder = Forwarder::new(link, Arc::clone(&self.metrics));
        tokio::spawn(async move {
            let forwarded = tokio::select! {
                forwarded = forwarder.run(taken) => forwarded,
                () = answers.closed() => Ok(()),
            };
            intake.abort();
            let read = intake.await.unwrap_or(Ok(()));
            if let Err(status) = forwarded.and(read) {
                drop(answers.send((Err(status), None)).await);
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(unread).map(|(answer, _memory)| answer))))
    }
}
