//! Reads one caller's `Transfer` requests and stamps them, a burst at a time.

use std::{collections::VecDeque, sync::Arc};

use prost::bytes::Bytes;
use svc_base::{Burst, Drain, Inbound, Reservation};
use tokio::sync::mpsc;
use tonic::Status;
use xfer_proto::v1::{TransferRequest, TransferResponse};

use crate::{metrics::Metrics, stamped, stamper::Stamper};

/// About what a stamp and the facts of a checkout add to a request.
const STAMP_BYTES: usize = 512;

/// With the memory that it and the other answers of its burst take.
type Answer = (Result<TransferResponse, Status>, Option<Arc<Reservation>>);

/// A burst on its way to being answered.
pub(crate) struct Batch {
    /// The handoffs that passed, as gRPC messages end to end.
    pub(crate) requests: Bytes,
    /// One for each of the caller's requests, in order.
    pub(crate) slots: VecDeque<Slot>,
    pub(crate) answer_memory: Arc<Reservation>,
    _reservation: Reservation,
}

pub(crate) struct Slot {
    pub(crate) work: Work,
    /// Reserved up front, so that a caller who does not read never holds up the link.
    pub(crate) answer: mpsc::OwnedPermit<Answer>,
}

pub(crate) enum Work {
    /// Its request starts at this offset in the batch's.
    Forward(usize),
    Refused(TransferResponse),
}

pub(crate) struct Intake {
    pub(crate) stamper: Arc<Stamper>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) answers: mpsc::Sender<Answer>,
    pub(crate) batches: mpsc::UnboundedSender<Batch>,
}

impl Intake {
    /// Ends with the status that the caller should get after its last answer.
    pub(crate) async fn run(self, inbound: Inbound, drain: Drain) -> Result<(), Status> {
        tokio::select! {
            read = self.read(inbound) => read,
            () = drain.started() => Err(Drain::status()),
        }
    }

    async fn read(&self, inbound: Inbound) -> Result<(), Status> {
        // Room for the answers comes first, so that a caller who reads none holds no reservation.
        while self.answers.reserve_many(Burst::MESSAGES).await.is_ok() {
            let Some(Burst { messages, reservation }) = inbound.next().await? else { break };
            let answer_memory = Arc::new(inbound.reserve_answers(messages.len(), 0)?);
            let (mut requests, mut slots) = (Vec::new(), VecDeque::with_capacity(messages.len()));
            let stamped = self.stamp(messages, &mut requests, &mut slots).await;
            let batch = Batch {
                requests: requests.into(),
                slots,
                answer_memory,
                _reservation: reservation,
            };
            drop(self.batches.send(batch));
            stamped?;
        }
        Ok(())
    }

    /// Stops at a message that cannot be decoded. Those before it are still answered.
    async fn stamp(
        &self,
        messages: Vec<Bytes>,
        requests: &mut Vec<u8>,
        slots: &mut VecDeque<Slot>,
    ) -> Result<(), Status> {
        requests.reserve(messages.iter().map(|message| message.len() + STAMP_BYTES).sum());
        let mut workspaces = self.stamper.workspaces();
        for message in messages {
            let mut handoff =
                Burst::decode::<TransferRequest>(message)?.handoff.unwrap_or_default();
            let Ok(answer) = self.answers.clone().try_reserve_owned() else { break };
            workspaces.complete(&mut handoff.origin).await;
            let offset = requests.len();
            let stamped = handoff
                .check_no_attachments()
                .and_then(|()| stamped::append(&mut handoff, requests));
            let work = match self.metrics.count(&handoff.id, stamped) {
                Ok(()) => Work::Forward(offset),
                Err(refusal) => Work::Refused(refusal),
            };
            slots.push_back(Slot { work, answer });
        }
        Ok(())
    }
}
