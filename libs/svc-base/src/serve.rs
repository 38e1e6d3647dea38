//! Runs a service on its bound listeners, with health and reflection, until it has drained.

use std::{convert::Infallible, io, process::ExitCode, sync::Arc, time::Duration};

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{net::TcpListener, runtime::Builder, sync::mpsc, task::JoinSet};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Address, Drain, Probe, accept, http2, listen::Listener, ops};

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// The listeners of one service, bound but not yet serving.
pub struct Bound {
    pub(crate) listeners: Vec<Listener>,
    pub(crate) ops: Option<TcpListener>,
    pub(crate) drain_timeout: Duration,
}

impl Bound {
    pub fn addresses(&self) -> io::Result<Vec<Address>> {
        self.listeners.iter().map(Listener::address).collect()
    }

    /// Serves `routes`, which hold the gRPC services named in `services`.
    pub async fn serve(
        self,
        routes: Routes,
        services: &'static [&'static str],
        probe: Arc<dyn Probe>,
        drain: Drain,
    ) -> anyhow::Result<()> {
        let (reporter, health) = tonic_health::server::health_reporter();
        let routes = routes
            .add_service(health)
            .add_service(reflection(services).build_v1()?)
            .add_service(reflection(services).build_v1alpha()?);

        // Dropping the set stops whatever is left in it.
        let mut tasks = JoinSet::new();
        tasks.spawn(report_health(reporter, services, Arc::clone(&probe), drain.clone()));
        if let Some(listener) = self.ops {
            tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
            tasks.spawn(ops::serve(listener, probe, drain.clone()));
        }
        let (ready, connections) = mpsc::channel(64);
        for listener in self.listeners {
            tracing::info!(address = %listener.address()?, "listening");
            tasks.spawn(accept::accept(listener, ready.clone(), drain.clone()));
        }

        let connections = ReceiverStream::new(connections).map(Ok::<_, Infallible>);
        let serving = http2::server()
            .add_routes(routes)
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

/// Runs `service` until a signal has drained it.
pub fn run_until_drained(
    service: impl AsyncFnOnce(Drain) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // A service that has lost a task or a thread must restart, not limp on.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    // Each subscriber may bring a connection, and the usual soft limit allows about a thousand.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _: rustix::io::Result<()> = setrlimit(Resource::Nofile, files);

    // The other half of the cores is for the store's thread, the other service and the agents.
    let runtime = match std::thread::available_parallelism()?.get() / 2 {
        ..=1 => Builder::new_current_thread().enable_all().build()?,
        workers => {
            Builder::new_multi_thread().worker_threads(workers.min(8)).enable_all().build()?
        }
    };
    let outcome = runtime.block_on(async { service(Drain::on_signal()?).await });
    runtime.shutdown_background();
    outcome
}

/// The body of a service's `main`: as [`run_until_drained`], with a failure logged.
pub fn run_service(service: impl AsyncFnOnce(Drain) -> anyhow::Result<()>) -> ExitCode {
    run_until_drained(service).map_or_else(
        |error| {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
