//! Brings a thread's worktree to the state that a listener's job starts from.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context as _;
use svc_base::Home;
use tokio::task::spawn_blocking;
use xfer_changes::{Error, OnConflict, Worktree, Worktrees};
use xfer_checkout::Workdir;
use xfer_client::Client;
use xfer_proto::v1::{EditTarget, Handoff, HandoffStatus, State};

use super::changes::{self, Received};

/// The worktree in which to work on `task` now that `mail` has come, made from the checkout `here`
/// if need be. `exchange` is all that the two names have sent each other about it, oldest first.
pub(crate) async fn prepare(
    (home, client): (&Home, &Client),
    here: &Workdir,
    (mail, task): (&Handoff, &Handoff),
    exchange: &[HandoffStatus],
) -> anyhow::Result<Worktree> {
    let root = changes::checkout_root(&here.workspace())?;
    let site = Site { worktrees: changes::worktrees(home).into(), root };
    let (rounds, thread) = (rounds_to_hold(mail, exchange), changes::thread_id(mail).to_owned());
    let has_rounds = !rounds.is_empty();
    let finding = site.run(move |worktrees, root| {
        match worktrees.find(&thread, std::slice::from_ref(root))? {
            Some(known) => known.rewind().map(|()| (Some(known), false)),
            None if has_rounds => Ok((worktrees.revive(&thread, root)?, true)),
            None => Ok((None, true)),
        }
    });
    let (mut worktree, is_new) = finding.await?;
    let mark = move |worktree: &Worktree| if is_new { worktree.mark_disposable() } else { Ok(()) };
    worktree.iter().try_for_each(mark)?;

    for round in rounds {
        let snapshot = round.changes.as_ref().map_or("", |changes| &changes.snapshot);
        if worktree.as_ref().map(|worktree| worktree.holds(snapshot)).transpose()? != Some(true) {
            let received = Received::fetch(home, client, round.clone(), here).await;
            let received = received.with_context(|| {
                format!("cannot fetch the changes of {}, which this round starts from", round.id)
            })?;
            let applying = site.run(move |worktrees, root| {
                worktrees.apply(&received.incoming(), root, root, OnConflict::Refuse)
            });
            mark(worktree.insert(applying.await?))?;
        }
    }

    let (task, commit) = (task.clone(), starting_commit(task, here));
    site.run(move |worktrees, root| {
        let worktree = match worktree {
            Some(worktree) => worktree,
            None => worktrees.start(changes::thread_id(&task), &task, commit.as_deref(), root)?,
        };
        mark(&worktree)?;
        // One that `xfer apply` made may have somebody at work in it, whose edits must stay.
        if worktree.is_disposable()? {
            worktree.set_checkpoint()?;
        }
        Ok(worktree)
    })
    .await
}

/// The worktree of `thread`, if this machine has one.
pub(crate) fn find(home: &Home, thread: &str) -> Result<Option<Worktree>, Error> {
    changes::worktrees(home).find(thread, &[])
}

struct Site {
    worktrees: Arc<Worktrees>,
    root: PathBuf,
}

impl Site {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Worktrees, &PathBuf) -> Result<T, Error> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (worktrees, root) = (Arc::clone(&self.worktrees), self.root.clone());
        Ok(spawn_blocking(move || work(&worktrees, &root)).await??)
    }
}

/// The newest changes from each side, less any whose work the other's include.
fn rounds_to_hold<'a>(mail: &'a Handoff, exchange: &'a [HandoffStatus]) -> Vec<&'a Handoff> {
    let standing = exchange.iter().filter(|status| status.state() != State::Cancelled);
    let all: Vec<_> = standing.map(HandoffStatus::handoff).collect();
    let earlier = all.iter().take_while(|handoff| handoff.id != mail.id).copied();
    let last_from = |name: &str, handoffs: Vec<&'a Handoff>| {
        handoffs.into_iter().rfind(|handoff| handoff.sender == name && handoff.changes.is_some())
    };
    let theirs = last_from(&mail.sender, earlier.chain([mail]).collect());
    let ours = last_from(&mail.recipient, all);
    let includes = |later: &Handoff, earlier: &Handoff| {
        let pair = later.changes.as_ref().zip(earlier.changes.as_ref());
        pair.is_some_and(|(later, earlier)| later.held.contains(&earlier.snapshot))
    };
    match (ours, theirs) {
        (Some(ours), Some(theirs)) if includes(ours, theirs) => vec![ours],
        (Some(ours), Some(theirs)) if includes(theirs, ours) => vec![theirs],
        _ => ours.into_iter().chain(theirs).collect(),
    }
}

/// None where the task is not about a commit of the sender's, so that the listener's own serves.
fn starting_commit(task: &Handoff, here: &Workdir) -> Option<String> {
    let sender = task.workspace().filter(|sender| !sender.commit.is_empty())?;
    let is_about_ours =
        task.edit_target() == EditTarget::Recipient && !here.workspace().shares_repo(sender);
    (!is_about_ours).then(|| sender.commit.clone())
}
