//! The HTTP endpoints that Kubernetes and Prometheus call.

use std::{io, sync::Arc, thread};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{encoding::prometheus_text::encode, registry::Registry};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Handle},
};
use tokio_util::sync::{CancellationToken, DropGuard};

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
