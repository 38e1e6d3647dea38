//! Finds a handoff, the others that it is linked to, and an agent's tasks.

use anyhow::bail;
use svc_base::Home;
use xfer_client::{Client, Code};
use xfer_proto::{
    HandoffId,
    v1::{Handoff, HandoffStatus, ListHandoffsRequest},
};

use super::Actor;
use crate::hub;

/// How many ids an ambiguous part is answered with.
const CANDIDATES: u32 = 5;
/// Each one costs a call.
const CONVERSATION_HANDOFFS: usize = 500;

/// The handoff with this id, or else the only one whose id starts or ends so.
pub(crate) async fn find(client: &Client, part: HandoffId) -> anyhow::Result<HandoffStatus> {
    let not_found = match client.status(part).await {
        Err(error) if error.code() == Some(Code::NotFound) => error,
        status => return Ok(status?),
    };
    Ok(only_match(client, part, |_| true).await?.ok_or(not_found)?)
}

/// The whole id for the short form that tables print. Any other id stays as it is, so that a slip
/// of the finger cannot cancel or answer some other handoff.
pub(crate) async fn whole_id(home: &Home, given: HandoffId) -> anyhow::Result<HandoffId> {
    if !given.may_be_short() {
        return Ok(given);
    }
    let client = &hub::client(home)?;
    match client.status(given).await {
        Err(error) if error.code() == Some(Code::NotFound) => {}
        status => return Ok(status.map(|_| given)?),
    }
    let found = only_match(client, given, |id| HandoffId::short(id) == &*given).await?;
    Ok(found.map_or(Ok(given), |status| status.handoff().id.parse())?)
}

/// The one handoff whose id starts or ends with `part`, and passes `fits`.
async fn only_match(
    client: &Client,
    part: HandoffId,
    fits: impl Fn(&str) -> bool,
) -> anyhow::Result<Option<HandoffStatus>> {
    let filter = ListHandoffsRequest { id_part: part.to_string(), ..Default::default() };
    let mut found = client.history(filter, CANDIDATES).await?;
    found.retain(|status| fits(&status.handoff().id));
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|status| &*status.handoff().id).collect();
        bail!("{part} fits several handoffs, such as {}; give more of the id", ids.join(", "));
    }
    Ok(found.pop())
}

/// The newest `limit` tasks that `actor` sent or received, and whether there are more. Those that
/// have ended count only with `all`.
pub(crate) async fn tasks(
    actor: &Actor,
    all: bool,
    limit: u32,
) -> anyhow::Result<(Vec<HandoffStatus>, bool)> {
    let party = actor.name.to_string();
    let filter =
        ListHandoffsRequest { party, only_tasks: true, only_open: !all, ..Default::default() };
    let mut found = actor.client()?.history(filter, limit.saturating_add(1)).await?;
    let has_more = found.len() > limit as usize;
    found.truncate(limit as usize);
    Ok((found, has_more))
}

/// All that `reply_to` or a retry links to `status` and that the caller may see, oldest first.
pub(crate) async fn conversation(
    client: &Client,
    status: &HandoffStatus,
) -> anyhow::Result<Vec<HandoffStatus>> {
    linked(client, status, |_| true).await
}

/// As [`conversation`], as far as it stays between the two names of `status`.
pub(crate) async fn exchange(
    client: &Client,
    status: &HandoffStatus,
) -> anyhow::Result<Vec<HandoffStatus>> {
    let Handoff { sender, recipient, .. } = status.handoff();
    let is_between = |other: &Handoff| {
        [(sender, recipient), (recipient, sender)].contains(&(&other.sender, &other.recipient))
    };
    linked(client, status, is_between).await
}

async fn linked(
    client: &Client,
    status: &HandoffStatus,
    follows: impl Fn(&Handoff) -> bool,
) -> anyhow::Result<Vec<HandoffStatus>> {
    let mut found = vec![status.clone()];
    while found.len() < CONVERSATION_HANDOFFS
        && let Handoff { retry_of, reply_to, .. } = found[0].handoff()
        && let Ok(parent) = retry_of.parse().or_else(|_| reply_to.parse())
    {
        match client.status(parent).await {
            Ok(parent) if !follows(parent.handoff()) => break,
            Err(error) if is_hidden(&error) => break,
            parent => found.insert(0, parent?),
        }
    }
    let mut followed = 0;
    while followed < found.len() && found.len() < CONVERSATION_HANDOFFS {
        let mut replies = client.replies(found[followed].handoff().id.parse()?).await?;
        if let Ok(retry) = found[followed].retried_as.parse() {
            // Its former recipient may not see where it went.
            match client.status(retry).await {
                Err(error) if is_hidden(&error) => {}
                retry => replies.push(retry?),
            }
        }
        for reply in replies.into_iter().rev().filter(|reply| follows(reply.handoff())) {
            if found.iter().all(|known| known.handoff().id != reply.handoff().id) {
                found.push(reply);
            }
        }
        followed += 1;
    }
    found.sort_by_key(|status| status.accepted_at.map(|at| (at.seconds, at.nanos)));
    Ok(found)
}

/// Whether the hub has no such handoff, or does not show it to this caller.
pub(super) fn is_hidden(error: &xfer_client::Error) -> bool {
    matches!(error.code(), Some(Code::NotFound | Code::PermissionDenied))
}
