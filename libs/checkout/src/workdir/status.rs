//! Adds what git's small files cannot tell: uncommitted changes, and a reftable's branch.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use tokio::{process::Command, sync::oneshot, time::timeout};
use xfer_proto::{limits, text, v1::Workspace};

use super::dirty;
use crate::layout::Checkout;

/// A huge or damaged repository costs a handoff these facts, not its delivery.
const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn complete(workspace: &mut Workspace) {
    if workspace.commit.is_empty() && !add_head(workspace).await {
        return;
    }
    let (root, head) = (PathBuf::from(&workspace.root), workspace.commit.parse().ok());
    let (stop, (answer, answered)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
    let stopped = Arc::clone(&stop);
    // The runtime would wait at exit for a blocking task of its own that is stuck.
    thread::spawn(move || answer.send(dirty::is_dirty(&root, head, &stopped)));
    workspace.dirty = timeout(TIMEOUT, answered).await.ok().and_then(Result::ok).flatten();
    stop.store(true, Ordering::Relaxed);
}

/// Asks git for the branch and commit, and returns whether it knew either.
pub(super) async fn add_head(workspace: &mut Workspace) -> bool {
    // Neither reads the index or an object, so neither runs a program that the repository names.
    let (name, commit) = tokio::join!(
        ask(&workspace.root, &["symbolic-ref", "--quiet", "HEAD"]),
        ask(&workspace.root, &["rev-parse", "--quiet", "--verify", "HEAD"]),
    );
    let branch = name.as_ref().and_then(|name| name.strip_prefix("refs/heads/"));
    if branch.is_none() && commit.is_none() {
        return false;
    }
    workspace.branch = branch.unwrap_or_default().to_owned();
    workspace.commit = commit.unwrap_or_default();
    true
}

async fn ask(root: &str, args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    // Inside a git hook, git's own variables would point at another repository.
    git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
    git.arg("--git-dir").arg(Checkout::around(Path::new(root))?.repository?.git_dir).args(args);
    let output = timeout(TIMEOUT, git.kill_on_drop(true).output()).await.ok()?.ok()?;
    let line = String::from_utf8(output.stdout).ok()?.trim_end_matches('\n').to_owned();
    let is_usable = text::check_exact("", &line, limits::TEXT_BYTES).is_ok();
    (output.status.success() && is_usable).then_some(line)
}
