//! Sends a failed or stalled task again, as the hub has stored it.

use anyhow::{bail, ensure};
use tokio::task::spawn_blocking;
use xfer_client::{Client, Error, Upload};
use xfer_proto::{
    HandoffId, Name,
    v1::{Handoff, HandoffStatus, Outcome, StallCause},
};

use super::{Actor, send::Sent};
use crate::hub::Caller;

pub(crate) struct Retry<'a> {
    pub(crate) id: HandoffId,
    /// None for the recipient that it had.
    pub(crate) to: Option<Name>,
    pub(crate) force: bool,
    /// How this sender sets `force`.
    pub(crate) option: &'a str,
}

/// The hub withdraws the old task as it takes the new one, so that never both are open.
pub(crate) async fn retry(actor: &Actor, retry: Retry<'_>) -> anyhow::Result<Sent> {
    let client = actor.client()?;
    let status = client.status_with_document(retry.id).await?;
    actor.ensure_sender_of(status.handoff())?;
    check(&status, &retry)?;
    let mut handoff = status.handoff.unwrap_or_default();
    ensure!(!handoff.document.is_empty(), Error::DocumentGone(retry.id));
    if let Some(to) = retry.to.filter(|to| **to != *handoff.recipient) {
        ensure_files_may_go(&client, &handoff, to).await?;
        handoff.recipient = to.to_string();
    }
    let doc_dir = actor.home.documents();
    let paths = client.save_attachments(&handoff, &doc_dir.to_string_lossy()).await?;
    let files = spawn_blocking(move || Upload::open_all(&paths)).await??;

    let document = std::mem::take(&mut handoff.document);
    (handoff.retry_of, handoff.by_hand) = (std::mem::take(&mut handoff.id), false);
    let sent = client.send_with(Handoff { document, ..handoff.clone() }, &files).await?;
    Ok(Sent { id: sent.id, receipt: sent.receipt, handoff, packed: None })
}

fn check(
    status: &HandoffStatus,
    Retry { id, force, option, .. }: &Retry<'_>,
) -> anyhow::Result<()> {
    let (to, retry) = (&status.handoff().recipient, &status.retried_as);
    ensure!(retry.is_empty(), "{id} was already sent again, as {retry}");
    match (status.outcome(), status.stall.as_ref().map(|stall| stall.cause())) {
        (Outcome::Unspecified, _) => bail!("{id} is no task"),
        (Outcome::Failed, _) => Ok(()),
        (ended @ (Outcome::Done | Outcome::Cancelled), _) => {
            bail!("{id} is {}, so there is nothing to retry; send a new task", ended.word())
        }
        _ if *force => Ok(()),
        (_, Some(StallCause::Blocked)) => bail!(
            "{to} waits for its user, and may yet go on with {id}; to take it away even so, use {option}"
        ),
        (_, Some(_)) => Ok(()),
        (open, None) => bail!(
            "{id} is {}, and has neither failed nor stalled; to take it from {to} even so, use {option}",
            open.word()
        ),
    }
}

/// The `retry` tool runs without a prompt, and its user let those files go only to their first recipient.
async fn ensure_files_may_go(client: &Client, task: &Handoff, to: Name) -> anyhow::Result<()> {
    if Caller::current() == Caller::Model && !task.attachments.is_empty() {
        ensure!(
            client.agents(Some(to)).await?.iter().all(|agent| !agent.other_person),
            "{to} is another person's agent, and this task has files; ask your user to run \
             `xfer retry {} --to {to}`",
            task.id
        );
    }
    Ok(())
}
