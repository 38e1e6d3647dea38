//! `xfer apply` and `xfer prune`.

use std::{env, pin::pin};

use anyhow::{Context as _, ensure};
use tokio::signal::unix::{SignalKind, signal};
use xfer_changes::{Merged, OnConflict};
use xfer_proto::HandoffId;

use super::{Context, search::Checkouts};
use crate::{
    ops::{self, changes, prune::Pruned},
    session,
    views::output,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The handoff's id
    #[arg(value_name = "ID", allow_hyphen_values = true, required_unless_present = "undo")]
    id: Option<HandoffId>,
    /// Merge them into this checkout instead. On a conflict, nothing changes
    #[arg(long)]
    here: bool,
    /// On a conflict, merge the rest, leave git's markers, and exit 1
    #[arg(long)]
    conflicts: bool,
    /// Take back the last merge in this checkout, unless that would lose a later edit
    #[arg(long, conflicts_with = "conflicts")]
    undo: bool,
    #[command(flatten)]
    checkouts: Checkouts,
}

/// A signal that comes while files are being changed lets that finish, which takes a moment.
pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut applying = pin!(apply(context, args));
    tokio::select! {
        outcome = &mut applying => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    ensure!(xfer_changes::is_changing_files(), "interrupted");
    applying.await
}

async fn apply(context: &Context, args: Args) -> anyhow::Result<()> {
    let (here, id) = (context.workdir()?, context.optional_id(args.id).await?);
    if args.undo {
        let undone = changes::undo(&here, id).await?;
        return context.report(&here.workspace(), &undone.to_string());
    }
    let id = id.context("give the handoff's id")?;
    let on_conflict = if args.conflicts { OnConflict::Mark } else { OnConflict::Refuse };
    if args.here {
        let merged = changes::merge(&context.home, id, &here, on_conflict).await?;
        context.report(&context.workdir()?.workspace(), &merged.to_string())?;
        return ensure_no_conflicts(&merged);
    }
    let (actor, search) = (context.actor().await?, args.checkouts.search());
    let worktree = changes::apply(&actor, id, (&here, &search), on_conflict).await?;
    let remarks =
        worktree.warning.iter().cloned().chain(worktree.merged.iter().map(Merged::to_string));
    remarks.for_each(|words| words.lines().for_each(output::remark));
    let described = session::workdir(&context.home, &worktree.root)?.workspace();
    context.report(&described, &described.cwd)?;
    worktree.merged.iter().try_for_each(ensure_no_conflicts)
}

fn ensure_no_conflicts(merged: &Merged) -> anyhow::Result<()> {
    ensure!(merged.conflicts.is_empty(), "resolve the conflicts, or run `xfer apply --undo` there");
    Ok(())
}

pub(super) async fn prune(context: &Context) -> anyhow::Result<()> {
    let pruned = ops::prune::prune(&context.home, &env::current_dir()?).await?;
    if pruned.is_empty() && !context.json {
        output::line("There are no worktrees to prune.")?;
    }
    for Pruned { root, outcome } in pruned {
        let path = root.to_string_lossy();
        output::line(&match (outcome, context.json) {
            (Ok(name), true) => serde_json::json!({ "removed": path, "ref": name }).to_string(),
            (Err(why), true) => serde_json::json!({ "kept": path, "reason": why }).to_string(),
            (Ok(name), false) => format!("Removed {path}. {name} has its last state for 30 days."),
            (Err(why), false) => format!("Kept {path}, since {why}."),
        })?;
    }
    Ok(())
}
