use std::process::ExitCode;

use clap::Parser;
use sender_svc::{Args, Sender};
use svc_base::{Home, LogArgs};

// Unlike glibc's, it gives memory back after a burst.
#[cfg(all(target_os = "linux", feature = "jemalloc"))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Stamps handoffs with the sender's checkout and forwards them to receiver-svc.
#[derive(Parser)]
#[command(name = "sender-svc", version)]
struct Command {
    #[command(flatten)]
    service: Args,
    #[command(flatten)]
    logs: LogArgs,
}

fn main() -> ExitCode {
    let command = Command::parse();
    command.logs.install();
    svc_base::run_service(async |drain| {
        Sender::bind(command.service, &Home::locate()?).await?.serve(drain).await
    })
}
