//! `xfer apply`.

use xfer_proto::HandoffId;

use super::{Context, search::Checkouts};
use crate::{ops::changes, session, views::output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The handoff's id
    #[arg(value_name = "ID", allow_hyphen_values = true)]
    id: HandoffId,
    /// Merge them into this checkout instead. On a conflict, nothing changes
    #[arg(long)]
    here: bool,
    #[command(flatten)]
    checkouts: Checkouts,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let here = context.workdir()?;
    if args.here {
        let merged = changes::merge(&context.home, args.id, &here).await?;
        return context.report(&here.workspace(), &merged.to_string());
    }
    let worktree =
        changes::make_worktree(&context.home, args.id, &here, &args.checkouts.search()).await?;
    worktree.warning().iter().for_each(|warning| output::remark(warning));
    let described = session::workdir(&context.home, &worktree.root)?.workspace();
    context.report(&described, &described.cwd)
}
