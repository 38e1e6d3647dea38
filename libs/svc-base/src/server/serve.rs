//! Runs a service on its bound listeners, with health and reflection, until it has drained.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::transport::Server;
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    accept::Acceptor,
    listener::Listener,
    load,
    ops::{self, Probe},
    person::Services,
};
use crate::{
    Address, Drain,
    http2::{FRAME_BYTES, PING_TIMEOUT},
};

/// No limit in effect, so that calls which are held back never stall others on their connection.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// With [`PING_TIMEOUT`], frees the name of a silent subscriber within 45 s.
const SERVER_PING: Duration = Duration::from_secs(30);
const HEALTH_REQUEST_BYTES: usize = 1024;
const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// The listeners of one service, bound but not yet serving.
pub struct Bound {
    pub(crate) listeners: Vec<Listener>,
    pub(crate) ops: Option<TcpListener>,
    pub(crate) drain_timeout: Duration,
    pub(crate) max_connections: usize,
}

impl Bound {
    pub fn addresses(&self) -> io::Result<Vec<Address>> {
        self.listeners.iter().map(Listener::address).collect()
    }

    /// Serves `services`, which have the gRPC names `names`.
    pub async fn serve(
        self,
        mut services: Services,
        names: &'static [&'static str],
        probe: Arc<dyn Probe>,
        drain: Drain,
    ) -> anyhow::Result<()> {
        let (reporter, health) = tonic_health::server::health_reporter();
        services.routes = services
            .routes
            .add_service(health.max_decoding_message_size(HEALTH_REQUEST_BYTES))
            .add_service(reflection(names).build_v1()?)
            .add_service(reflection(names).build_v1alpha()?);

        // Dropping the set stops whatever is left in it.
        let mut tasks = JoinSet::new();
        tasks.spawn(report_health(reporter, names, Arc::clone(&probe), drain.clone()));
        let _ops =
            self.ops.map(|listener| ops::start(listener, probe, drain.clone())).transpose()?;
        let memory = load::memory_bound(self.max_connections) + services.handler_bytes;
        tracing::info!(mib = memory.div_ceil(1 << 20), "memory bound");
        let (ready, connections) = mpsc::channel(64);
        let acceptor = Acceptor::new(self.max_connections, ready);
        for listener in self.listeners {
            tracing::info!(address = %listener.address()?, "listening");
            tasks.spawn(acceptor.clone().run(listener, drain.clone()));
        }

        let connections = ReceiverStream::new(connections).map(Ok::<_, Infallible>);
        let serving = http2_server(load::streams_per_connection(self.max_connections))
            .add_routes(load::guard(services, self.max_connections))
            .serve_with_incoming_shutdown(connections, drain.started());
        let deadline = async {
            drain.started().await;
            tokio::time::sleep(self.drain_timeout).await;
        };
        tokio::select! {
            served = serving => served?,
            () = deadline => tracing::warn!("closing the streams that outlasted the drain"),
        }
        tasks.shutdown().await;
        Ok(())
    }
}

fn http2_server(streams: usize) -> Server {
    Server::builder()
        .initial_stream_window_size(load::STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(u32::try_from(streams).unwrap_or(u32::MAX))
        .http2_keepalive_interval(Some(SERVER_PING))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
}

fn reflection(services: &[&str]) -> tonic_reflection::server::Builder<'static> {
    let builder = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(xfer_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
    services.iter().fold(builder, |builder, service| builder.with_service_name(*service))
}

async fn report_health(
    mut reporter: HealthReporter,
    services: &[&str],
    probe: Arc<dyn Probe>,
    drain: Drain,
) {
    let names = || services.iter().copied().chain([""]);
    let mut reported = None;
    loop {
        let draining = drain.has_started();
        let serving = probe.is_ready() && !draining;
        if reported.replace(serving) != Some(serving) {
            let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
            for name in names() {
                reporter.set_service_status(name, status).await;
            }
        }
        if draining {
            break;
        }
        let _ = tokio::time::timeout(HEALTH_INTERVAL, drain.started()).await;
    }
    // Ends open health watches, which would otherwise hold up the drain.
    for name in names() {
        reporter.clear_service_status(name).await;
    }
}
