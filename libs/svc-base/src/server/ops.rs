//! The HTTP endpoints that Kubernetes and Prometheus call.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::net::TcpListener;
use xfer_proto::v1::{Refusal, RefusalReason, TransferResponse};

use super::logs::HANDOFF_LOG;
use crate::Drain;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What a service tells its operators about itself.
#[tonic::async_trait]
pub trait Probe: Send + Sync + 'static {
    /// Whether the service can do its job now.
    fn is_ready(&self) -> bool {
        true
    }

    /// The metrics, with any gauges brought up to date.
    async fn metrics(&self) -> &Registry;
}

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

type Shared = State<(Arc<dyn Probe>, Drain)>;

pub(crate) async fn serve(listener: TcpListener, probe: Arc<dyn Probe>, drain: Drain) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state((probe, drain));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the ops listener failed");
    }
}

async fn readiness(State((probe, drain)): Shared) -> impl IntoResponse {
    match (drain.has_started(), probe.is_ready()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        (false, false) => (StatusCode::SERVICE_UNAVAILABLE, "not ready; see the log\n"),
        (false, true) => (StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State((probe, _)): Shared) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    encode(&mut text, probe.metrics().await).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, PROMETHEUS_TEXT)], text))
}
