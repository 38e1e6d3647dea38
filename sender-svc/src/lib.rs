//! Stamps each handoff with where its sender works, and forwards it to receiver-svc.
//!
//! The service keeps no state and holds no secret: each caller's token is passed on.

mod forward;
mod grpc;
mod intake;
mod metrics;
mod people;
mod stamped;
mod stamper;
mod upload;
mod upstream;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use svc_base::{Address, Bound, Drain, Home, ListenArgs, SENDER_PORT, Services};
use tonic::service::Routes;
use xfer_checkout::Machine;
use xfer_proto::v1::{
    mailbox_service_server,
    transfer_service_server::{SERVICE_NAME, TransferServiceServer},
};

use crate::{grpc::Transfers, metrics::Metrics, stamper::Stamper, upstream::Upstream};

#[derive(Debug, Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub listen: ListenArgs,

    /// The address of receiver-svc [default: its socket in $XFER_HOME]
    #[arg(long, env = "XFER_RECEIVER", value_name = "ADDR")]
    pub receiver: Option<Address>,

    /// PEM authorities that vouch for receiver-svc [default: the system's]
    #[arg(long, env = "XFER_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// For a sidecar: the working directory of callers that give no origin
    #[arg(long, env = "XFER_WORKDIR", value_name = "DIR")]
    pub workdir: Option<PathBuf>,
}

impl Args {
    /// For the receiver-svc at its socket in `$XFER_HOME`, whatever the environment says.
    pub fn on(listen: ListenArgs) -> Self {
        Self { listen, receiver: None, ca_file: None, workdir: None }
    }
}

/// A sender-svc that is listening but not yet serving.
pub struct Sender {
    bound: Bound,
    stamper: Stamper,
    upstream: Upstream,
}

impl Sender {
    pub async fn bind(args: Args, home: &Home) -> anyhow::Result<Self> {
        let is_local = args.listen.is_local();
        ensure!(
            is_local || args.workdir.is_none(),
            "--workdir would describe this machine to remote callers; listen only on loopback or \
             Unix sockets, or leave it out"
        );
        let workdir = args.workdir.map(std::path::absolute).transpose()?;
        let workdir =
            workdir.map(|dir| dir.to_str().map(str::to_owned).context("--workdir is not UTF-8"));
        let stamper = Stamper::new(
            is_local.then(|| Machine::identify(home.machine_seed().ok())),
            workdir.transpose()?,
        );
        let receiver = args.receiver.unwrap_or_else(|| home.receiver_socket());
        let upstream = Upstream::new(receiver, args.ca_file.as_deref())?;
        let bound = args.listen.bind(home.sender_socket(), SENDER_PORT).await?;
        Ok(Self { bound, stamper, upstream })
    }

    pub fn bound(&self) -> &Bound {
        &self.bound
    }

    pub async fn serve(self, drain: Drain) -> anyhow::Result<()> {
        let people = Arc::clone(&self.upstream.seen_tokens);
        let none = Services { routes: Routes::default(), people, handler_bytes: 0 };
        self.serve_with(none, &[SERVICE_NAME], drain).await
    }

    /// Also answers the calls of a receiver-svc in this process, so that one port serves both.
    pub async fn serve_beside(self, receiver: Services, drain: Drain) -> anyhow::Result<()> {
        self.serve_with(receiver, &[SERVICE_NAME, mailbox_service_server::SERVICE_NAME], drain)
            .await
    }

    async fn serve_with(
        self,
        others: Services,
        names: &'static [&'static str],
        drain: Drain,
    ) -> anyhow::Result<()> {
        let metrics = Arc::new(Metrics::new());
        let transfers = Transfers {
            stamper: Arc::new(self.stamper),
            upstream: self.upstream,
            metrics: Arc::clone(&metrics),
            drain: drain.clone(),
        };
        let routes = Routes::new(TransferServiceServer::new(transfers));
        let routes = routes.into_axum_router().fallback_service(others.routes).into();
        self.bound.serve(Services { routes, ..others }, names, metrics, drain).await
    }
}
