//! `xfer mcp`.

use std::path::PathBuf;

use super::{Context, search::Checkouts};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The agent's working directory [default: where its runtime says that it works]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    checkouts: Checkouts,
}

pub(super) async fn run(context: Context, args: Args) -> anyhow::Result<()> {
    crate::mcp::serve(context.home, context.given_name, args.cwd, args.checkouts.search()).await
}
