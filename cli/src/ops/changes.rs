//! Sends a checkout's changes with a handoff, and applies those that came with one.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use svc_base::Home;
use tokio::task::spawn_blocking;
use xfer_changes::{Error, Incoming, Merged, Worktree};
use xfer_checkout::{Search, Workdir};
use xfer_client::Upload;
use xfer_proto::{
    HandoffId, Kinship,
    v1::{Agent, Changes, Handoff, Workspace, handoff::Origin},
};

use crate::hub;

/// Packs the checkout that is `handoff`'s origin, and describes the pack in `handoff`. Returns the
/// file to attach, and words for the sender about what is in it.
pub(crate) async fn pack(handoff: &mut Handoff) -> anyhow::Result<(Upload, String)> {
    let origin = handoff.workspace().context("only an agent's checkout has changes to send")?;
    let root = checkout_root(origin)?;
    let replying_to =
        (!handoff.reply_to.is_empty()).then(|| handoff.recipient.to_ascii_lowercase());
    let packing = spawn_blocking(move || {
        let packed = xfer_changes::pack(&root, replying_to.as_deref())?;
        anyhow::Ok((Upload::open(packed.file())?, packed.to_string(), packed.changes))
    });
    let (file, report, changes) = packing.await?.context("cannot pack the changes")?;
    if let Some(Origin::Agent(origin)) = &mut handoff.origin {
        origin.dirty = Some(changes.files > 0);
    }
    handoff.changes = Some(changes);
    Ok((file, report))
}

/// Makes a worktree in the state of the sender of `id`, from the checkout `here` or from another
/// of the sender's repository.
pub(crate) async fn make_worktree(
    home: &Home,
    id: HandoffId,
    here: &Workdir,
    search: &Search,
) -> anyhow::Result<Worktree> {
    let received = Received::fetch(home, id).await?;
    let agent = here.agent(search).await;
    let sender = received.sender();
    let roots = candidates(&agent, &sender);
    let made = spawn_blocking(move || {
        let mut lacking = None;
        for root in roots {
            match received.incoming().make_worktree(&root) {
                Err(error @ Error::MissingBase { .. }) => lacking = lacking.or(Some(error)),
                made => return Ok(made?),
            }
        }
        let repo = sender.repos.first().unwrap_or(&sender.project);
        Err(lacking.with_context(|| {
            format!("no checkout of {repo} is known here. Run this in one, or name its folder with --checkouts")
        })?.into())
    });
    made.await?
}

/// The checkouts that may be of the sender's repository, the likeliest first.
fn candidates(agent: &Agent, sender: &Workspace) -> Vec<PathBuf> {
    let Some(own) = &agent.workspace else { return Vec::new() };
    let matching = agent.matches(sender).checkouts.into_iter().filter(|c| c.shares_repo(sender));
    let senders = Some(sender).filter(|sender| sender.shares_machine(own));
    // Where remotes cannot tell, the user's choice of directory does.
    let may_match =
        own.repos.is_empty() || sender.repos.is_empty() || own.kinship(sender) > Kinship::Unrelated;
    let all = matching.chain(senders).chain(may_match.then_some(own));
    all.filter_map(|checkout| checkout_root(checkout).ok()).collect()
}

/// Merges the changes of `id` into the checkout around `here`.
pub(crate) async fn merge(home: &Home, id: HandoffId, here: &Workdir) -> anyhow::Result<Merged> {
    let root = checkout_root(&here.workspace())?;
    let received = Received::fetch(home, id).await?;
    Ok(spawn_blocking(move || received.incoming().merge_into(&root)).await??)
}

fn checkout_root(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    if !Path::new(&workspace.root).is_dir() {
        bail!("{} is not in a git checkout", workspace.cwd);
    }
    Ok(workspace.root.clone().into())
}

struct Received {
    handoff: Handoff,
    changes: Changes,
    pack: PathBuf,
}

impl Received {
    /// A copy of the pack in `$XFER_HOME/docs` serves, even after the hub has dropped it.
    async fn fetch(home: &Home, id: HandoffId) -> anyhow::Result<Self> {
        let client = hub::client(home)?;
        let mut handoff = client.status(id).await?.handoff.unwrap_or_default();
        let changes = handoff.changes.take().with_context(|| {
            format!("{id} came with no changes; its sender can send them with --with-changes")
        })?;
        changes.check(&handoff)?;
        handoff.attachments.retain(|file| file.name == changes.attachment);
        let doc_dir = home.documents();
        let pack = client.save_attachments(&handoff, &doc_dir.to_string_lossy()).await?.remove(0);
        Ok(Self { handoff, changes, pack })
    }

    fn sender(&self) -> Workspace {
        self.handoff.workspace().cloned().unwrap_or_default()
    }

    fn incoming(&self) -> Incoming<'_> {
        Incoming { handoff: &self.handoff, changes: &self.changes, pack: &self.pack }
    }
}
