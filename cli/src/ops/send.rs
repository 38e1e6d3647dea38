//! Sends a handoff: a new one, or a reply.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use tokio::task::spawn_blocking;
use xfer_changes::Packed;
use xfer_checkout::Search;
use xfer_client::{Client, Upload};
use xfer_proto::{
    HandoffId,
    v1::{
        EditTarget, Handoff, Kind, Receipt, ReplyEffect, ServiceOrigin, WebOrigin, handoff::Origin,
    },
};

use super::{Actor, SHORTEST_TIMEOUT, UNKNOWN_WORKDIR, changes};
use crate::{hub::Caller, session::names};

/// What a sender has chosen. The hub decides whatever is left at its default.
#[derive(Default)]
pub(crate) struct Draft {
    /// None answers the sender of `reply_to`.
    pub(crate) recipient: Option<String>,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) document: String,
    pub(crate) summary: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) edit_target: EditTarget,
    pub(crate) failed: bool,
    pub(crate) ttl: Option<Duration>,
    pub(crate) source: Source,
    pub(crate) files: Vec<Upload>,
    pub(crate) with_changes: bool,
}

/// Where a handoff says that it comes from.
#[derive(Default)]
pub(crate) enum Source {
    #[default]
    Workdir,
    Dir(PathBuf),
    Service,
    Web(String),
}

pub(crate) struct Sent {
    pub(crate) id: HandoffId,
    pub(crate) receipt: Receipt,
    /// As it was sent, without its document.
    pub(crate) handoff: Handoff,
    /// Words about the changes that went along, or did not.
    pub(crate) packed: Option<String>,
}

pub(crate) async fn send(actor: &Actor, client: &Client, draft: Draft) -> anyhow::Result<Sent> {
    let mut handoff = header(actor, client, &draft).await?;
    if let (Some(session), Some(parent)) = (actor.session(), draft.reply_to) {
        session.note_used(parent).await;
    }
    if matches!(draft.source, Source::Dir(_))
        && draft.recipient.is_some()
        && draft.kind != Kind::Notification
    {
        // The send itself reports a hub that is away.
        drop(open_mailbox(actor, &client.without_retries().with_timeout(SHORTEST_TIMEOUT)).await);
    }
    let (mut files, mut packed) = (draft.files, None);
    if draft.with_changes {
        let (changes, file) = changes::pack(&actor.home, client, &mut handoff).await?;
        files.push(file);
        packed = Some(changes);
    }
    let whole = Handoff { document: draft.document, ..handoff.clone() };
    let xfer_client::Sent { id, receipt } = client.send_with(whole, &files).await?;
    let packed = match packed {
        Some(packed) => Some(spawn_blocking(move || record(&packed)).await?),
        // The answer has gone, so a worktree that cannot be read is no failure of it.
        None if receipt.effect() == ReplyEffect::Done => {
            changes::left_behind(&actor.home, client, &handoff)
                .await
                .unwrap_or_else(|error| Some(format!("Cannot look for unsent edits: {error:#}")))
        }
        None => None,
    };
    Ok(Sent { id, receipt, handoff, packed })
}

/// Says what [`send`] would send, and sends nothing.
pub(crate) async fn dry_run(
    actor: &Actor,
    client: &Client,
    draft: Draft,
) -> anyhow::Result<String> {
    let mut handoff = header(actor, client, &draft).await?;
    let mut lines = vec![format!("Nothing was sent. This would go to {}.", handoff.recipient)];
    lines.extend(draft.files.iter().map(|file| format!("Attached: {}", file.attachment().name)));
    if draft.with_changes {
        lines.push(changes::pack(&actor.home, client, &mut handoff).await?.0.to_string());
    }
    Ok(lines.join("\n"))
}

/// Says how far the work on `task` is. That is no handoff, and wakes nobody.
pub(crate) async fn progress(actor: &Actor, task: HandoffId, text: &str) -> anyhow::Result<()> {
    let client = actor.client()?;
    actor.ensure_recipient_of(client.status(task).await?.handoff())?;
    Ok(client.set_progress(task, text).await?)
}

/// The handoff has gone, so a checkout that cannot be written to is no failure.
fn record(packed: &Packed) -> String {
    match packed.record() {
        Ok(()) => packed.to_string(),
        Err(error) => format!(
            "{packed}\nThe checkout has no record of this round, so later rounds may conflict with \
             it: {error}"
        ),
    }
}

async fn header(actor: &Actor, client: &Client, draft: &Draft) -> anyhow::Result<Handoff> {
    Ok(Handoff {
        origin: Some(origin(actor, draft).await?),
        id: draft.id.clone().unwrap_or_default(),
        summary: draft.summary.clone().unwrap_or_default(),
        kind: draft.kind.into(),
        edit_target: draft.edit_target.into(),
        failed: draft.failed,
        by_hand: draft.reply_to.is_some() && Caller::current().is_person(),
        ttl: draft.ttl.map(TryInto::try_into).transpose()?,
        ..address(actor, client, draft).await?
    })
}

/// A handoff with only its sender, its recipient and the one that it replies to.
async fn address(actor: &Actor, client: &Client, draft: &Draft) -> anyhow::Result<Handoff> {
    let Some(recipient) = draft.recipient.clone() else {
        let id = draft.reply_to.context("give `recipient`, or `reply_to` to answer a handoff")?;
        let parent = client.status(id).await?;
        actor.ensure_recipient_of(parent.handoff())?;
        let thread = parent.handoff().thread.clone();
        return Ok(Handoff { thread, ..xfer_client::answer_to(parent.handoff())? });
    };
    ensure!(!draft.failed, "only an answer can fail; leave `recipient` out");
    // This link lets the limit on a chain's length stop handlers that pass work round a ring.
    let reply_to = draft.reply_to.or_else(|| names::handled_by(actor.name));
    Ok(Handoff {
        sender: actor.name.to_string(),
        recipient,
        reply_to: reply_to.as_deref().unwrap_or_default().to_owned(),
        ..Handoff::default()
    })
}

async fn origin(actor: &Actor, draft: &Draft) -> anyhow::Result<Origin> {
    let workdir = match &draft.source {
        Source::Service => return Ok(Origin::Service(ServiceOrigin {})),
        Source::Web(url) => return Ok(Origin::Web(WebOrigin { url: url.clone() })),
        Source::Workdir => actor.workdir_or(None)?,
        Source::Dir(dir) => actor.workdir_or(Some(dir))?,
    };
    // An answer names no directory to edit, so it needs no stamp.
    if workdir.is_none() && draft.recipient.is_none() && !draft.with_changes {
        return Ok(Origin::Service(ServiceOrigin {}));
    }
    let workdir = workdir.context(UNKNOWN_WORKDIR)?;
    // Packing finds the uncommitted changes, so they are not looked for twice.
    Ok(Origin::Agent(if draft.with_changes {
        workdir.workspace_with_head().await
    } else {
        workdir.workspace_with_status().await
    }))
}

/// A sender's first task makes its mailbox, in the project of the stamp. When the stamp names
/// another directory, that is not where it will ask for the answer.
async fn open_mailbox(actor: &Actor, client: &Client) -> anyhow::Result<()> {
    if client.agents(Some(actor.name)).await?.is_empty() {
        client.register(actor.agent(&Search::default()).await, false).await?;
    }
    Ok(())
}
