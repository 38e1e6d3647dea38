//! Forwards one caller's handoffs without waiting for answers, and returns the answers in order.

use std::{collections::VecDeque, sync::Arc};

use prost::bytes::Bytes;
use tokio::sync::mpsc;
use tonic::Status;
use xfer_proto::v1::TransferResponse;

use crate::{
    intake::{Batch, Slot, Work},
    metrics::Metrics,
    upstream::Link,
};

pub(crate) struct Forwarder {
    link: Link<TransferResponse>,
    metrics: Arc<Metrics>,
    /// In the caller's order. The first slot is always one that receiver-svc has to answer.
    unanswered: VecDeque<Batch>,
}

impl Forwarder {
    pub(crate) fn new(link: Link<TransferResponse>, metrics: Arc<Metrics>) -> Self {
        Self { link, metrics, unanswered: VecDeque::new() }
    }

    /// Runs until `batches` has ended and each has been answered.
    pub(crate) async fn run(
        mut self,
        mut batches: mpsc::UnboundedReceiver<Batch>,
    ) -> Result<(), Status> {
        let mut more = true;
        while more || !self.unanswered.is_empty() {
            tokio::select! {
                batch = batches.recv(), if more => match batch {
                    Some(batch) => self.forward(batch),
                    None => more = false,
                },
                answer = self.link.answer() => match answer {
                    Ok(answer) => self.answer_first(answer),
                    Err(status) => self.resend(status).await?,
                },
            }
            self.answer_refused();
        }
        Ok(())
    }

    fn forward(&mut self, batch: Batch) {
        if let Some(requests) = unanswered_requests(&batch) {
            self.link.send(requests);
        }
        self.unanswered.push_back(batch);
    }

    fn answer_first(&mut self, answer: TransferResponse) {
        if let Some(batch) = self.unanswered.front_mut()
            && let Some(slot) = batch.slots.pop_front()
        {
            slot.answer.send((Ok(answer), Some(Arc::clone(&batch.answer_memory))));
        }
    }

    /// Sends the refusals of this service whose turn has come, and drops finished batches.
    fn answer_refused(&mut self) {
        while let Some(batch) = self.unanswered.front_mut() {
            match batch.slots.front_mut().map(|slot| &mut slot.work) {
                Some(Work::Forward(_)) => return,
                Some(Work::Refused(refusal)) => {
                    let refusal = std::mem::take(refusal);
                    self.answer_first(refusal);
                }
                None => drop(self.unanswered.pop_front()),
            }
        }
    }

    /// Each handoff has its id by now, so one that was stored comes back as a duplicate.
    async fn resend(&mut self, cause: Status) -> Result<(), Status> {
        self.link.reopen(cause, !self.unanswered.is_empty()).await?;
        self.unanswered.iter().filter_map(unanswered_requests).for_each(|r| self.link.send(r));
        let slots = self.unanswered.iter().flat_map(|batch| &batch.slots);
        self.metrics.resent.inc_by(slots.filter_map(offset).count() as u64);
        Ok(())
    }
}

fn unanswered_requests(batch: &Batch) -> Option<Bytes> {
    batch.slots.iter().find_map(offset).map(|offset| batch.requests.slice(offset..))
}

fn offset(slot: &Slot) -> Option<usize> {
    match slot.work {
        Work::Forward(offset) => Some(offset),
        Work::Refused(_) => None,
    }
}
