//! The metrics of sender-svc.

use prometheus_client::{metrics::counter::Counter, registry::Registry};
use svc_base::{HANDOFF_LOG, Probe, RefusalCounter};
use xfer_proto::{Invalid, v1::TransferResponse};

pub(crate) struct Metrics {
    registry: Registry,
    forwarded: Counter,
    pub(crate) resent: Counter,
    refused: RefusalCounter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("xfer_sender");
        let (forwarded, resent) = (Counter::default(), Counter::default());
        registry.register("forwarded", "Handoffs passed to receiver-svc", forwarded.clone());
        registry.register("resent", "Handoffs sent again after a broken stream", resent.clone());
        let refused = RefusalCounter::register(&mut registry);
        Self { registry, forwarded, resent, refused }
    }

    /// Counts and logs how the stamping of the handoff `id` went. A failure becomes its answer.
    pub(crate) fn count(
        &self,
        id: &str,
        stamped: Result<(), Invalid>,
    ) -> Result<(), TransferResponse> {
        stamped.map_err(|invalid| self.refused.refuse(id, invalid.into()))?;
        tracing::info!(target: HANDOFF_LOG, id, "forwarded");
        self.forwarded.inc();
        Ok(())
    }
}

/// Ready even while receiver-svc is away: callers must get in for their handoffs to wait here.
#[tonic::async_trait]
impl Probe for Metrics {
    async fn metrics(&self) -> &Registry {
        &self.registry
    }
}
