//! Takes mail, and fetches a handoff's files.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use tokio::time::Instant;
use xfer_checkout::Search;
use xfer_client::{Client, Inbox, Mail};
use xfer_proto::{
    HandoffId,
    v1::{Agent, ConsumerOptions, ReceiveRequest},
};

use super::{Actor, lookup};
use crate::runtimes::text_of;

/// How an agent takes its mail.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) consumer: ConsumerOptions,
    pub(crate) search: Search,
    pub(crate) description: String,
    pub(crate) take_over: bool,
    /// Takes only the replies to this handoff.
    pub(crate) reply_to: Option<HandoffId>,
}

impl Options {
    pub(crate) async fn agent(&self, actor: &Actor) -> Agent {
        Agent { description: self.description.clone(), ..actor.agent(&self.search).await }
    }
}

/// The oldest handoff that waits by `until`. Ack it through `inbox` once it has been shown.
pub(crate) async fn receive(
    actor: &Actor,
    inbox: &Inbox,
    options: &Options,
    until: Instant,
) -> anyhow::Result<Option<Mail>> {
    actor.ensure_takes_mail(options.reply_to.is_some())?;
    let request = ReceiveRequest {
        agent: Some(options.agent(actor).await),
        reply_to: options.reply_to.as_deref().unwrap_or_default().to_owned(),
        take_over: options.take_over,
        // A session's entry is its keeper's to write, unless it is given a description.
        keep_entry: actor.session().is_some() && options.description.is_empty(),
        options: Some(options.consumer),
        ..ReceiveRequest::default()
    };
    Ok(inbox.poll(request, until).await?.pop())
}

/// Saves the attachments of the handoff that `id` names under `doc_dir`, and returns their paths.
pub(crate) async fn attachments(
    client: &Client,
    id: HandoffId,
    doc_dir: &Path,
) -> anyhow::Result<Vec<PathBuf>> {
    let status = lookup::find(client, id).await?;
    let (handoff, doc_dir) = (status.handoff(), std::path::absolute(doc_dir)?);
    ensure!(!handoff.attachments.is_empty(), "{} has no attachments", handoff.id);
    Ok(client.save_attachments(handoff, &text_of(&doc_dir)?).await?)
}
