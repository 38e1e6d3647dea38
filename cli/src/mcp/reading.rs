//! The tools that bring a handoff's text and files to the agent.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use rmcp::model::RequestId;
use xfer_changes::OnConflict;
use xfer_client::Mail;
use xfer_proto::v1::{ConsumerOptions, Handoff};

use super::{
    pages::{RESULT_BYTES, Texts, page},
    params,
    server::{Server, deadline},
};
use crate::{
    ops::{self, Actor, UNKNOWN_WORKDIR, changes},
    views::people,
};

pub(super) async fn receive(
    server: &Server,
    actor: &Actor,
    call: RequestId,
    params: params::Receive,
) -> Texts {
    let options = ops::receive::Options {
        consumer: ConsumerOptions { notices: true, ..ConsumerOptions::default() },
        search: server.search.clone(),
        reply_to: actor.optional_id(params.reply_to.as_deref()).await?,
        ..Default::default()
    };
    let (inbox, until) = (actor.inbox(None)?, deadline(params.wait_seconds, Duration::ZERO));
    let Some(Mail { id, envelope }) = ops::receive::receive(actor, &inbox, &options, until).await?
    else {
        return Ok(vec![format!("No mail for {}.", actor.name)]);
    };
    let handoff = envelope.handoff.filter(|handoff| !handoff.is_notice());
    let room = RESULT_BYTES.saturating_sub(envelope.text.len());
    let page = handoff.map(|handoff| page_of(&handoff, 0, room)).transpose()?;
    server.ack_when_seen(actor, call, inbox, vec![id], Some(envelope.edit_dir.into())).await;
    Ok([envelope.text].into_iter().chain(page.unwrap_or_default()).collect())
}

pub(super) async fn read(server: &Server, actor: &Actor, params: params::Read) -> Texts {
    let (id, mut last_read) = (actor.id(&params.id).await?, server.last_read.lock().await);
    if let Some(session) = actor.session() {
        session.note_used(id).await;
    }
    let handoff = match last_read.take() {
        Some(last) if last.id == *id => last,
        _ => actor.client()?.status_with_document(id).await?.handoff.unwrap_or_default(),
    };
    ensure!(!handoff.document.is_empty(), xfer_client::Error::DocumentGone(id));
    page_of(last_read.insert(handoff), params.offset.unwrap_or(0), RESULT_BYTES)
}

/// The first page also has what the envelope did not quote.
fn page_of(handoff: &Handoff, offset: usize, bytes: usize) -> Texts {
    let preface = people::preface(handoff).filter(|_| offset == 0);
    let room = bytes.saturating_sub(preface.as_ref().map_or(0, String::len));
    Ok(preface.into_iter().chain(page(&handoff.document, offset, room)?).collect())
}

/// They go only to xfer's own folder, whatever the agent or the sender asks.
pub(super) async fn attachments(actor: &Actor, params: params::Id) -> Texts {
    let (client, doc_dir) = (actor.client()?, actor.home.documents());
    let paths = ops::receive::attachments(&client, params.id.parse()?, &doc_dir).await?;
    let lines: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    Ok(vec![lines.join("\n")])
}

pub(super) async fn apply(server: &Server, actor: &Actor, params: params::Apply) -> Texts {
    let cwd = params::absolute(params.cwd)?;
    let workdir = actor.workdir_or(cwd.as_deref())?.context(UNKNOWN_WORKDIR)?;
    let id = actor.optional_id(params.id.as_deref()).await?;
    if params.undo {
        return Ok(vec![changes::undo(&workdir, id).await?.to_string()]);
    }
    let id = id.context("give the handoff's `id`")?;
    let on_conflict = if params.conflicts { OnConflict::Mark } else { OnConflict::Refuse };
    if params.here {
        return Ok(vec![changes::merge(&actor.home, id, &workdir, on_conflict).await?.to_string()]);
    }
    let worktree = changes::apply(actor, id, (&workdir, &server.search), on_conflict).await?;
    let place = format!(
        "The changes are in {}. Work there, and give it as `cwd` when you answer.",
        worktree.root.display()
    );
    let merged = worktree.merged.map(|merged| merged.to_string());
    Ok([place].into_iter().chain(merged).chain(worktree.warning).collect())
}
