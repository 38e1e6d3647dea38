//! `xfer mcp`: xfer's tools for a model, over standard input and output.

mod acking;
mod client;
mod following;
mod pages;
mod params;
mod protocol;
mod reading;
mod roots;
mod sending;
mod server;
mod tools;

use std::{path::PathBuf, sync::Arc};

use rmcp::{ServiceExt, transport::async_rw::AsyncRwTransport};
use svc_base::Home;
use xfer_checkout::Search;
use xfer_proto::Name;

use self::{acking::Acking, client::ClientInfo, server::Server, tools::Tools};

/// Serves one client. `cwd` says where it works, whatever its runtime says.
pub(crate) async fn serve(
    home: Home,
    given_name: Option<Name>,
    cwd: Option<PathBuf>,
    search: Search,
) -> anyhow::Result<()> {
    let server = Arc::new(Server::new(home, ClientInfo::new(given_name, cwd), search));
    let stdio = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
    let transport = Acking::new(stdio, Arc::clone(&server.acks));
    Tools(server).serve(transport).await?.waiting().await?;
    Ok(())
}
