//! The HTTP endpoints that Kubernetes and Prometheus call.

use std::{io, sync::Arc, thread};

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
use tokio::{
    net::TcpListener,
    runtime::{Builder, Handle},
};
use tokio_util::sync::{CancellationToken, DropGuard};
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

#[derive(Clone)]
struct Service {
    probe: Arc<dyn Probe>,
    drain: Drain,
    runtime: Handle,
}

/// Serves until the guard is dropped, on a thread of its own, so that probes answer under any load.
pub(super) fn start(
    listener: TcpListener,
    probe: Arc<dyn Probe>,
    drain: Drain,
) -> io::Result<DropGuard> {
    tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(Service { probe, drain, runtime: Handle::current() });
    let (listener, stop) = (listener.into_std()?, CancellationToken::new());
    let serving = stop.clone().run_until_cancelled_owned(async {
        axum::serve(TcpListener::from_std(listener)?, routes).await
    });
    thread::Builder::new().name("probes".to_owned()).spawn(|| {
        let runtime = Builder::new_current_thread().enable_all().build();
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serving).unwrap_or(Ok(())))
        {
            tracing::error!(%error, "the ops listener failed");
        }
    })?;
    Ok(stop.drop_guard())
}

async fn readiness(State(Service { probe, drain, .. }): State<Service>) -> impl IntoResponse {
    match (drain.has_started(), probe.is_ready()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        (false, false) => (StatusCode::SERVICE_UNAVAILABLE, "not ready; see the log\n"),
        (false, true) => (StatusCode::OK, "ok\n"),
    }
}

/// Gauges may need the store, so they are read on the service's own runtime.
async fn metrics(
    State(Service { probe, runtime, .. }): State<Service>,
) -> Result<impl IntoResponse, StatusCode> {
    let encoding = runtime.spawn(async move {
        let mut text = String::new();
        encode(&mut text, probe.metrics().await).ok().map(|()| text)
    });
    let text = encoding.await.ok().flatten().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, PROMETHEUS_TEXT)], text))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tonic::async_trait]
    impl Probe for Registry {
        async fn metrics(&self) -> &Registry {
            self
        }
    }

    #[tokio::test]
    async fn probes_answer_while_the_runtime_of_the_service_is_blocked() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let _serving = start(listener, Arc::new(Registry::default()), Drain::default()).unwrap();
        for path in ["/healthz", "/readyz"] {
            let (mut stream, mut response) =
                (std::net::TcpStream::connect(address).unwrap(), String::new());
            stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut response).unwrap();
            assert!(response.contains("200 OK"), "{response}");
        }
    }
}
