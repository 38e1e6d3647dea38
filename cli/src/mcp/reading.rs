//! The tools that bring a handoff's text and files to the agent.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use rmcp::model::RequestId;
use xfer_client::Mail;
use xfer_proto::v1::{ConsumerOptions, ReceiveRequest};

use super::{
    caller::{Caller, WHERE},
    params,
    server::{RESULT_BYTES, Server, Texts, deadline},
};
use crate::ops::{changes, context::handler_parent};

impl Server {
    pub(super) async fn receive(
        &self,
        caller: &Caller,
        call: RequestId,
        params: params::Receive,
    ) -> Texts {
        if let Some(session) = &caller.session {
            session.ensure_takes_mail(params.reply_to.is_some())?;
        }
        ensure!(
            params.reply_to.is_some() || handler_parent(caller.name).is_none(),
            "a handler takes no mail, since that belongs to its listener; for an answer, call `wait`"
        );
        let request = ReceiveRequest {
            agent: Some(self.agent(caller).await),
            reply_to: params.reply_to.unwrap_or_default(),
            keep_entry: caller.session.is_some(),
            options: Some(ConsumerOptions { notices: true, ..ConsumerOptions::default() }),
            ..ReceiveRequest::default()
        };
        let inbox = self.inbox(caller).await?;
        let found = inbox.poll(request, deadline(params.wait_seconds, Duration::ZERO)).await?.pop();
        let Some(Mail { id, envelope }) = found else {
            return Ok(vec![format!("No mail for {}.", caller.name)]);
        };
        let handoff = envelope.handoff.filter(|handoff| !handoff.is_notice());
        let room = RESULT_BYTES.saturating_sub(envelope.text.len());
        let page = handoff.map(|handoff| page(&handoff.document, 0, room)).transpose()?;
        self.ack_when_seen(caller, call, inbox, vec![id], Some(envelope.edit_dir.into())).await;
        Ok([envelope.text].into_iter().chain(page.unwrap_or_default()).collect())
    }

    pub(super) async fn read(&self, caller: &Caller, params: params::Read) -> Texts {
        let (id, mut last_read) = (params.id.parse()?, self.last_read.lock().await);
        if let Some(session) = &caller.session {
            session.note_used(id);
        }
        let document = match last_read.take() {
            Some((last, document)) if last == id => document,
            _ => self.client().await?.document(id).await?,
        };
        page(&last_read.insert((id, document)).1, params.offset.unwrap_or(0), RESULT_BYTES)
    }

    /// They go only to xfer's own folder, whatever the caller or the sender asks.
    pub(super) async fn attachments(&self, caller: &Caller, params: params::Id) -> Texts {
        let inbox = self.inbox(caller).await?;
        let status = inbox.client().status(params.id.parse()?).await?;
        let paths = inbox.client().save_attachments(status.handoff(), inbox.doc_dir()).await?;
        ensure!(!paths.is_empty(), "{} has no attachments", params.id);
        let lines: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        Ok(vec![lines.join("\n")])
    }

    pub(super) async fn apply(&self, caller: &Caller, params: params::Apply) -> Texts {
        let here = caller.place(&self.context.home, params.cwd.as_deref())?.context(WHERE)?;
        let id = params.id.parse()?;
        if params.here {
            return Ok(vec![changes::merge(&self.context, id, &here).await?.to_string()]);
        }
        let worktree = changes::make_worktree(&self.context, id, &here, &self.search).await?;
        let made = format!(
            "The sender's state is in {}. Work there, and give it as `cwd` when you answer.",
            worktree.root.display()
        );
        Ok([made].into_iter().chain(worktree.warning()).collect())
    }
}

/// The text from `offset`, then where to go on if there is more.
pub(super) fn page(document: &str, offset: usize, bytes: usize) -> Texts {
    let total = document.len();
    let rest = document
        .get(offset..)
        .with_context(|| format!("`offset` must be one that a page gave, up to {total}"))?;
    let text = &rest[..rest.floor_char_boundary(bytes)];
    let end = offset + text.len();
    let more = (end < total).then(|| {
        format!("That is up to byte {end} of {total}. Call `read` with offset {end} for more.")
    });
    Ok([text.to_owned()].into_iter().chain(more).collect())
}
