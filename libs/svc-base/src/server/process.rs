//! Sets up the process and the runtime that a service runs in.

use std::process::ExitCode;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::Builder;

use crate::Drain;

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
