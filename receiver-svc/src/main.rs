use std::process::ExitCode;

use clap::Parser;
use receiver_svc::{Args, Receiver};
use svc_base::{Home, LogArgs};

// Unlike glibc's, it gives memory back after a burst.
#[cfg(all(target_os = "linux", feature = "jemalloc"))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Stores handoffs and streams their envelopes to agent runtimes.
#[derive(Parser)]
#[command(name = "receiver-svc", version)]
struct Command {
    #[command(flatten)]
    service: Args,
    #[command(flatten)]
    logs: LogArgs,
}

fn main() -> ExitCode {
    let command = Command::parse();
    command.logs.install();
    svc_base::run_service(async |drain| match &command.service.mail.copy_to {
        Some(target) => command.service.mail.copy_store(target, &Home::locate()?).await,
        None => Receiver::bind(command.service, &Home::locate()?).await?.serve(drain).await,
    })
}
