//! Removes the threads' worktrees that nobody needs any more.

use std::path::{Path, PathBuf};

use svc_base::Home;
use tokio::task::spawn_blocking;
use xfer_changes::Worktree;
use xfer_client::{Client, Code};

use super::{changes, lookup};
use crate::hub;

pub(crate) struct Pruned {
    pub(crate) root: PathBuf,
    /// The ref that has its last state, or why it was kept.
    pub(crate) outcome: Result<String, String>,
}

/// Looks at all of this machine's worktrees, and at those of the repository around `near`.
pub(crate) async fn prune(home: &Home, near: &Path) -> anyhow::Result<Vec<Pruned>> {
    let (client, mut pruned) = (hub::client(home)?, Vec::new());
    for worktree in changes::worktrees(home).list(near)? {
        let root = worktree.root.clone();
        let outcome = match open_task(&client, &worktree).await? {
            Some(task) => Err(format!("the task {task} is still open")),
            None if near.starts_with(&root) => Err("you are in it".into()),
            None => match spawn_blocking(move || worktree.remove()).await? {
                Ok(removed) => removed.map_err(|unsent| unsent.to_string()),
                Err(error) => Err(error.to_string()),
            },
        };
        pruned.push(Pruned { root, outcome });
    }
    Ok(pruned)
}

/// An agent may be about to work in a worktree that is still as it came.
async fn open_task(client: &Client, worktree: &Worktree) -> anyhow::Result<Option<String>> {
    let Some(last) = worktree.handoffs()?.pop() else { return Ok(None) };
    let status = match client.status(last.parse()?).await {
        Err(error) if error.code() == Some(Code::NotFound) => return Ok(None),
        status => status?,
    };
    let thread = lookup::conversation(client, &status).await?;
    let open = thread.iter().find(|status| status.outcome().is_open());
    Ok(open.map(|task| task.handoff().id.clone()))
}
