//! The count and the log of refused handoffs, which both services keep.

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use xfer_proto::v1::{Refusal, RefusalReason, TransferResponse};

use super::logs::HANDOFF_LOG;

/// Counts refusals by reason. Every reason starts at zero, so that a rate sees the first one.
#[derive(Debug, Clone)]
pub struct RefusalCounter(Family<[(&'static str, String); 1], Counter>);

impl RefusalCounter {
    pub fn register(registry: &mut Registry) -> Self {
        let counter = Self(Family::default());
        for reason in (1..).map_while(|number| RefusalReason::try_from(number).ok()) {
            counter.add(reason, 0);
        }
        registry.register("refused", "Handoffs that this service refused", counter.0.clone());
        counter
    }

    /// Counts and logs the refusal of the handoff `id`, and makes it an answer.
    pub fn refuse(&self, id: &str, refusal: Refusal) -> TransferResponse {
        let reason = refusal.reason();
        let answer = TransferResponse::refused(id, refusal);
        self.add(reason, 1);
        tracing::info!(target: HANDOFF_LOG, id = answer.id, reason = reason.word(), "refused");
        answer
    }

    fn add(&self, reason: RefusalReason, count: u64) {
        self.0.get_or_create(&[("reason", reason.word())]).inc_by(count);
    }
}
