//! Reads one caller's requests, stamps them, and gives each its place in the order of answers.

use std::sync::Arc;

use svc_base::{Budget, Bursts, Drain, HANDOFF_LOG, Reservation};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use xfer_proto::v1::{Handoff, TransferRequest, TransferResponse};

use crate::{metrics::Metrics, stamped::Stamped, stamper::Stamper};

type Answer = Result<TransferResponse, Status>;

/// One request on its way to being answered.
pub(crate) struct Slot {
    pub(crate) work: Work,
    /// Reserved up front, so that a caller who does not read never holds up the link.
    pub(crate) answer: mpsc::OwnedPermit<Answer>,
}

pub(crate) enum Work {
    Forward(Stamped, #[expect(dead_code, reason = "held until the answer comes")] Reservation),
    Refused(TransferResponse),
}

pub(crate) struct Intake {
    pub(crate) stamper: Arc<Stamper>,
    pub(crate) budget: Budget,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) answers: mpsc::Sender<Answer>,
    pub(crate) slots: mpsc::UnboundedSender<Slot>,
}

impl Intake {
    /// Ends with the status that the caller should get after its last answer.
    pub(crate) async fn run(
        self,
        requests: Streaming<TransferRequest>,
        drain: Drain,
    ) -> Result<(), Status> {
        tokio::select! {
            read = self.read(Bursts::new(requests)) => read,
            () = drain.started() => Err(Drain::status()),
        }
    }

    async fn read(&self, mut bursts: Bursts) -> Result<(), Status> {
        while let Some(burst) = bursts.next(|handoff| handoff).await? {
            let mut workspaces = self.stamper.workspaces();
            for mut handoff in burst {
                let Ok(answer) = self.answers.clone().reserve_owned().await else { return Ok(()) };
                workspaces.complete(&mut handoff.origin).await;
                drop(self.slots.send(Slot { work: self.prepare(handoff).await, answer }));
            }
        }
        Ok(())
    }

    async fn prepare(&self, mut handoff: Handoff) -> Work {
        match Stamped::new(&mut handoff) {
            Ok(stamped) => {
                let reservation = self.budget.take([stamped.len()]).await;
                tracing::info!(target: HANDOFF_LOG, id = handoff.id, "forwarded");
                self.metrics.forwarded.inc();
                Work::Forward(stamped, reservation)
            }
            Err(invalid) => Work::Refused(self.metrics.refused.refuse(&handoff.id, invalid.into())),
        }
    }
}
