//! `xfer apply`.

use xfer_proto::HandoffId;

use crate::{
    ops::{
        changes,
        context::Context,
        here::{Here, Search},
    },
    views::output,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The handoff's id
    #[arg(value_name = "ID", allow_hyphen_values = true)]
    id: HandoffId,
    /// Merge them into this checkout instead. On a conflict, nothing changes
    #[arg(long)]
    here: bool,
    #[command(flatten)]
    search: Search,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let here = Here::at(&context.home, None)?;
    if args.here {
        let merged = changes::merge(context, args.id, &here).await?;
        return context.report(&here.described(), &merged.to_string());
    }
    let worktree = changes::make_worktree(context, args.id, &here, &args.search).await?;
    worktree.warning().iter().for_each(|warning| output::remark(warning));
    let described = Here::at(&context.home, Some(&worktree.root))?.described();
    context.report(&described, &described.cwd)
}
