//! `xfer mcp`: xfer's tools for a model, over standard input and output.

mod acking;
mod caller;
mod following;
mod params;
mod protocol;
mod reading;
mod roots;
mod sending;
mod server;
mod tools;

use std::{path::PathBuf, sync::Arc};

use rmcp::{ServiceExt, transport::async_rw::AsyncRwTransport};

use self::{acking::Acking, server::Server, tools::Tools};
use crate::ops::{context::Context, here::Search};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent's working directory [default: where its runtime says that it works]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    search: Search,
}

pub(crate) async fn run(context: Context, args: Args) -> anyhow::Result<()> {
    let server = Arc::new(Server::new(context, args.cwd, args.search));
    let stdio = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
    let transport = Acking::new(stdio, Arc::clone(&server.acks));
    Tools(server).serve(transport).await?.waiting().await?;
    Ok(())
}
