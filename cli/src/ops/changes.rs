//! Sends a checkout's changes with a handoff, and applies those that came with one.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use svc_base::Home;
use tokio::task::spawn_blocking;
use xfer_changes::{
    Error, Incoming, Merged, OnConflict, Packed, Thread, Undone, Worktree, Worktrees,
};
use xfer_checkout::{Search, Workdir};
use xfer_client::{Client, Upload};
use xfer_proto::{
    HandoffId, Kinship,
    text::counted,
    v1::{Agent, Changes, Handoff, HandoffStatus, Outcome, State, Workspace, handoff::Origin},
};

use super::{Actor, lookup};
use crate::hub::{self, Caller};

/// Packs the checkout that is `handoff`'s origin, and describes the pack in `handoff`, which gets
/// an id if it has none. Returns the file to attach too.
pub(super) async fn pack(
    home: &Home,
    client: &Client,
    handoff: &mut Handoff,
) -> anyhow::Result<(Packed, Upload)> {
    let origin =
        handoff.workspace().context("only an agent's checkout has changes to send")?.clone();
    let root = checkout_root(&origin)?;
    let id = HandoffId::parse_optional("id", &handoff.id)?.unwrap_or_else(HandoffId::generate);
    handoff.id = id.to_string();
    let parent = visible(client, &handoff.reply_to).await?.and_then(|status| status.handoff);
    let mut thread = Thread::new(id);
    if let Some(parent) = &parent {
        thread = thread_of(client, parent, &origin).await?;
        for sent in thread.sent_from(&root)? {
            // The changes of a task that was sent again went along with it.
            let status = visible(client, &sent).await?.filter(|it| it.retried_as.is_empty());
            if status.is_some_and(|status| is_withdrawn(&status)) {
                thread.withdrawn.push(sent);
            }
        }
    }
    let (worktrees, recipient) = (worktrees(home), handoff.recipient.to_ascii_lowercase());
    let packing = spawn_blocking(move || {
        let is_held = parent.is_none() || thread.is_held_in(&root)?;
        if !is_held
            && let Some(worktree) = worktrees.find(&thread.id, std::slice::from_ref(&root))?
        {
            bail!(
                "this thread's work is in {}, not in {}. Send from there",
                worktree.root.display(),
                root.display()
            );
        }
        let packed = xfer_changes::pack(&root, &thread, &id, &recipient)?;
        if let Some(parent) = parent.filter(|parent| parent.changes.is_some() && !is_held) {
            ensure!(
                packed.changes.commits + packed.changes.files > 0,
                "{} has none, and those of {} were not applied there. Send from where you worked, \
                 or without changes",
                root.display(),
                parent.id
            );
        }
        let file = Upload::open(packed.file())?;
        anyhow::Ok((packed, file))
    });
    let (packed, file) = packing.await?.context("cannot pack the changes")?;
    if let Some(Origin::Agent(origin)) = &mut handoff.origin {
        origin.dirty = Some(packed.changes.files > 0);
    }
    handoff.changes = Some(packed.changes.clone());
    Ok((packed, file))
}

/// Brings the changes of `id` into their thread's worktree. If there is none yet, it is made from
/// the checkout `here`, or from another of the sender's repository.
pub(crate) async fn apply(
    actor: &Actor,
    id: HandoffId,
    (here, search): (&Workdir, &Search),
    on_conflict: OnConflict,
) -> anyhow::Result<Worktree> {
    let (client, worktrees) = (actor.client()?, worktrees(&actor.home));
    let handoff = to_apply(&client, id).await?;
    let mut agent = here.agent(search).await;
    // Another person must not choose among a session's repositories by naming a remote.
    if handoff.other_person && !Caller::current().is_person() {
        agent.checkouts.clear();
    }
    let sender = handoff.workspace().cloned().unwrap_or_default();
    let roots = candidates(&agent, &sender, handoff.other_person);
    let known = worktrees.find(thread_id(&handoff), &roots)?;
    if handoff.changes.is_none() {
        return known.with_context(|| no_changes(&handoff));
    }
    let received = Received::fetch(&actor.home, &client, handoff, here).await?;
    // A session's sandbox lets it write below the directory that it was started in.
    let own_dir = actor.session().map(|session| session.profile.own_dir.clone());
    let under = own_dir.or_else(|| checkout_root(&here.workspace()).ok());
    let applied = spawn_blocking(move || {
        if let Some(mut worktree) = known {
            worktree.merge(&received.incoming(), on_conflict)?;
            return Ok(worktree);
        }
        let mut lacking = None;
        for root in roots {
            let under = under.as_ref().unwrap_or(&root);
            match worktrees.apply(&received.incoming(), &root, under, on_conflict) {
                Err(error @ Error::MissingHistory { .. }) => lacking = lacking.or(Some(error)),
                made => return Ok(made?),
            }
        }
        let repo = sender.repos.first().unwrap_or(&sender.project);
        Err(lacking.with_context(|| {
            format!("no checkout of {repo} is known here. Run this in one, or name its folder with --checkouts")
        })?.into())
    });
    applied.await?
}

/// The checkouts that may be of the sender's repository, the likeliest first. A path that
/// another person gives is never one of them.
fn candidates(agent: &Agent, sender: &Workspace, is_other_person: bool) -> Vec<PathBuf> {
    let Some(own) = &agent.workspace else { return Vec::new() };
    let matching = agent.matches(sender).checkouts.into_iter().filter(|c| c.shares_repo(sender));
    let senders = Some(sender).filter(|sender| !is_other_person && sender.shares_machine(own));
    // Where remotes cannot tell, the user's choice of directory does.
    let may_match =
        own.repos.is_empty() || sender.repos.is_empty() || own.kinship(sender) > Kinship::Unrelated;
    let all = matching.chain(senders).chain(may_match.then_some(own));
    all.filter_map(|checkout| checkout_root(checkout).ok()).collect()
}

/// Merges the changes of `id` into the checkout around `here`.
pub(crate) async fn merge(
    home: &Home,
    id: HandoffId,
    here: &Workdir,
    on_conflict: OnConflict,
) -> anyhow::Result<Merged> {
    let root = checkout_root(&here.workspace())?;
    let client = hub::client(home)?;
    let handoff = to_apply(&client, id).await?;
    let received = Received::fetch(home, &client, handoff, here).await?;
    Ok(spawn_blocking(move || received.incoming().merge_into(&root, on_conflict)).await??)
}

/// Takes back the last merge in the checkout around `here`. With `only`, it must be that handoff's.
pub(crate) async fn undo(here: &Workdir, only: Option<HandoffId>) -> anyhow::Result<Undone> {
    let root = checkout_root(&here.workspace())?;
    Ok(spawn_blocking(move || xfer_changes::undo(&root, only.as_deref())).await??)
}

pub(super) fn worktrees(home: &Home) -> Worktrees {
    Worktrees::new(home.worktrees())
}

pub(super) fn checkout_root(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    if !Path::new(&workspace.root).is_dir() {
        bail!("{} is not in a git checkout", workspace.cwd);
    }
    Ok(workspace.root.clone().into())
}

fn is_withdrawn(status: &HandoffStatus) -> bool {
    status.state() == State::Cancelled || status.outcome() == Outcome::Cancelled
}

async fn to_apply(client: &Client, id: HandoffId) -> anyhow::Result<Handoff> {
    let status = client.status(id).await?;
    ensure!(!is_withdrawn(&status), "{id} was cancelled by its sender, so it is not applied");
    Ok(status.handoff.unwrap_or_default())
}

/// Words for one who answers without the edits that it made in the thread's worktree.
pub(super) async fn left_behind(
    home: &Home,
    client: &Client,
    answer: &Handoff,
) -> anyhow::Result<Option<String>> {
    let Some(worktree) = worktrees(home).find(thread_id(answer), &[])? else { return Ok(None) };
    // Whoever began the thread is answering a question, and the edits there are its worker's.
    if visible(client, thread_id(answer))
        .await?
        .is_some_and(|first| first.handoff().sender == answer.sender)
    {
        return Ok(None);
    }
    let root = worktree.root.clone();
    let files = spawn_blocking(move || worktree.unsent_files()).await??;
    Ok((!files.is_empty()).then(|| {
        format!(
            "Edits to {} in {} did not go along. To send them, reply again from there with \
             --with-changes (the `send_files` tool).",
            counted(files.len() as u64, "file"),
            root.display()
        )
    }))
}

fn no_changes(handoff: &Handoff) -> String {
    format!("{} came with no changes; its sender can send them with --with-changes", handoff.id)
}

/// A hub from before threads marks none.
pub(super) fn thread_id(handoff: &Handoff) -> &str {
    [&handoff.thread, &handoff.reply_to]
        .into_iter()
        .find(|id| !id.is_empty())
        .unwrap_or(&handoff.id)
}

/// The thread of `received`, with what its recipient sent in it from the machine of `here`.
async fn thread_of(
    client: &Client,
    received: &Handoff,
    here: &Workspace,
) -> anyhow::Result<Thread> {
    let mut thread = Thread::new(thread_id(received).parse()?);
    let mut earlier = vec![thread_id(received), &received.reply_to];
    earlier.dedup();
    for id in earlier.into_iter().filter(|&id| id != received.id) {
        thread.sent.extend(visible(client, id).await?.and_then(|status| status.handoff).filter(
            |sent| {
                sent.sender == received.recipient
                    && sent.workspace().is_some_and(|from| from.shares_machine(here))
                    && sent.changes.iter().all(|changes| changes.check(sent).is_ok())
            },
        ));
    }
    Ok(thread)
}

/// None for no id, and for a handoff that the hub does not show to this caller.
async fn visible(client: &Client, id: &str) -> anyhow::Result<Option<HandoffStatus>> {
    let Some(id) = HandoffId::parse_optional("reply_to", id)? else { return Ok(None) };
    match client.status(id).await {
        Err(error) if lookup::is_hidden(&error) => Ok(None),
        status => Ok(Some(status?)),
    }
}

pub(super) struct Received {
    handoff: Handoff,
    changes: Changes,
    pack: PathBuf,
    thread: Thread,
}

impl Received {
    /// A copy of the pack in `$XFER_HOME/docs` serves, even after the hub has dropped it.
    pub(super) async fn fetch(
        home: &Home,
        client: &Client,
        mut handoff: Handoff,
        here: &Workdir,
    ) -> anyhow::Result<Self> {
        let changes = handoff.changes.take().with_context(|| no_changes(&handoff))?;
        changes.check(&handoff)?;
        handoff.attachments.retain(|file| file.name == changes.attachment);
        let doc_dir = home.documents();
        let pack = client.save_attachments(&handoff, &doc_dir.to_string_lossy()).await?.remove(0);
        let thread = thread_of(client, &handoff, &here.workspace()).await?;
        Ok(Self { handoff, changes, pack, thread })
    }

    pub(super) fn incoming(&self) -> Incoming<'_> {
        let Self { handoff, changes, pack, thread } = self;
        Incoming { handoff, changes, pack, thread }
    }
}
