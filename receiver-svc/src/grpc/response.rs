//! Turns the outcome of a handoff into its answer.

use svc_base::HANDOFF_LOG;
use xfer_proto::{
    Name,
    v1::{Receipt, Refusal, RefusalReason, TransferResponse},
};

use super::Handlers;

impl Handlers {
    /// Counts and logs a duplicate or a refusal. `recipient` is unset if the request was not valid.
    pub(super) async fn response(
        &self,
        id: String,
        recipient: Option<Name>,
        outcome: Result<Receipt, Refusal>,
    ) -> TransferResponse {
        let metrics = self.engine.counters();
        match outcome {
            Ok(receipt) => {
                if receipt.duplicate {
                    metrics.duplicates.inc();
                    tracing::info!(target: HANDOFF_LOG, id, "duplicate");
                }
                TransferResponse::accepted(id, receipt)
            }
            Err(mut refusal) => {
                if let (RefusalReason::UnknownRecipient, Some(wanted)) =
                    (refusal.reason(), recipient)
                {
                    refusal.message += &self.suggestions.advice(wanted, self.engine.reader()).await;
                }
                metrics.refused.refuse(&id, refusal)
            }
        }
    }
}
