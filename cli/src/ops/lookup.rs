//! Finds a handoff, the others that it is linked to, and an agent's tasks.

use anyhow::bail;
use xfer_client::{Client, Code};
use xfer_proto::{
    HandoffId,
    v1::{Handoff, HandoffStatus, ListHandoffsRequest},
};

use super::Actor;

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
    let filter = ListHandoffsRequest { id_part: part.to_string(), ..Default::default() };
    let mut found = client.history(filter, CANDIDATES).await?;
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|status| &*status.handoff().id).collect();
        bail!("{part} fits several handoffs, such as {}; give more of the id", ids.join(", "));
    }
    Ok(found.pop().ok_or(not_found)?)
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

/// Every handoff that `reply_to` links to `status` and that the caller may see, oldest first.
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
        && let Ok(parent) = found[0].handoff().reply_to.parse()
    {
        match client.status(parent).await {
            Err(error) if matches!(error.code(), Some(Code::NotFound | Code::PermissionDenied)) => {
                break;
            }
            Ok(parent) if !follows(parent.handoff()) => break,
            parent => found.insert(0, parent?),
        }
    }
    let mut followed = 0;
    while followed < found.len() && found.len() < CONVERSATION_HANDOFFS {
        let replies = client.replies(found[followed].handoff().id.parse()?).await?;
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
