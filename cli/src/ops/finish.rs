//! Ends a handoff by hand: as its recipient, or as its sender.

use anyhow::{bail, ensure};
use xfer_client::{Client, Code, Inbox};
use xfer_proto::{
    HandoffId,
    v1::{CancelHandoffResponse, Outcome, State},
};

use super::Actor;

/// Acks `id`, or rejects it for `reason`. Returns its state, which may have been final before.
pub(crate) async fn ack(
    actor: &Actor,
    id: HandoffId,
    reason: Option<&str>,
) -> anyhow::Result<State> {
    let client = actor.client()?;
    let status = client.status(id).await?;
    actor.ensure_recipient_of(status.handoff())?;
    let name = status.handoff().recipient.parse()?;
    // With no instance, a rejection holds whoever has the lease.
    let inbox = Inbox::new(&client, name, actor.home.documents())?.with_instance("");
    let state = match reason {
        Some(reason) => inbox.reject(id, reason).await?,
        None => inbox.ack(&[id]).await?.pop().unwrap_or_default(),
    };
    ensure!(state != State::Unspecified, "no handoff to {name} has the id {id}");
    Ok(state)
}

/// Withdraws `id`. `option` is how this sender sets `working`, which also withdraws an acked task.
pub(crate) async fn cancel(
    client: &Client,
    id: HandoffId,
    working: bool,
    option: &str,
) -> anyhow::Result<CancelHandoffResponse> {
    match client.cancel(id, working).await {
        Err(error)
            if error.code() == Some(Code::FailedPrecondition)
                && client.status(id).await?.outcome() == Outcome::Working =>
        {
            bail!("{error}; to withdraw it even so, use {option}")
        }
        cancelled => Ok(cancelled?),
    }
}
