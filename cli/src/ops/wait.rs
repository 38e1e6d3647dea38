//! Waits for several tasks of one sender, and notices when someone is waiting for that sender.

use std::collections::HashSet;

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use xfer_client::Client;
use xfer_proto::{
    HandoffId, Name,
    v1::{Handoff, HandoffStatus, Outcome, State},
};

use super::Actor;
use crate::views::{self, people::IS_HELD};

/// Hides the round trips to a distant hub, and stays well within its memory for responses.
const FETCHES_AT_ONCE: usize = 16;

pub(crate) struct Wait {
    client: Client,
    waiter: Name,
    /// How many tasks may still be open when the wait is over.
    may_stay_open: usize,
    open: Vec<HandoffId>,
    /// The last word on each of `open`.
    statuses: Vec<HandoffStatus>,
    arrivals: u64,
    /// The tasks for the sender, and the notices of stalls, that it has been told of.
    mentioned: HashSet<String>,
}

/// What happened during one turn of a wait. It may be nothing.
pub(crate) struct Progress {
    pub(crate) ended: Vec<Ending>,
    /// A sentence for each new task that waits for the waiter, whose sender may be waiting too.
    pub(crate) hints: Vec<String>,
    pub(crate) stalled: Vec<Stalled>,
}

/// A stall that has lasted long enough for its notice.
pub(crate) struct Stalled {
    pub(crate) sentence: String,
    pub(crate) notice: HandoffId,
    /// That notice is the waiter's own mail.
    pub(crate) is_own: bool,
}

pub(crate) struct Ending {
    pub(crate) task: HandoffStatus,
    /// With its document.
    pub(crate) answer: Option<HandoffStatus>,
    /// The answer, if it is the waiter's own mail. Ack it once it has been shown.
    pub(crate) to_ack: Option<HandoffId>,
}

impl Wait {
    /// With `any`, the wait is over as soon as one task has ended.
    pub(crate) fn new(
        actor: &Actor,
        client: &Client,
        ids: &[HandoffId],
        any: bool,
    ) -> anyhow::Result<Self> {
        actor.ensure_takes_mail(true)?;
        ensure!(!ids.is_empty(), "`ids` must name a task");
        let mut seen = HashSet::new();
        let open: Vec<_> = ids.iter().copied().filter(|id| seen.insert(*id)).collect();
        Ok(Self {
            client: client.clone(),
            waiter: actor.name,
            may_stay_open: if any { open.len() - 1 } else { 0 },
            open,
            statuses: Vec::new(),
            arrivals: 0,
            mentioned: HashSet::new(),
        })
    }

    pub(crate) fn is_over(&self) -> bool {
        self.open.len() <= self.may_stay_open
    }

    /// A sentence for each task that is held now, which nobody may look at for a long time.
    pub(crate) async fn held(&self) -> anyhow::Result<Vec<String>> {
        let found = self.client.wait_for_tasks(&self.open, 0, Instant::now()).await?;
        Ok(found.statuses.iter().filter(|status| status.held).map(standing).collect())
    }

    /// Returns when a task ends, when mail comes for the sender, or at `until`.
    pub(crate) async fn next(&mut self, until: Instant) -> anyhow::Result<Progress> {
        let found = self.client.wait_for_tasks(&self.open, self.arrivals, until).await?;
        let (open, ended): (Vec<_>, Vec<_>) =
            found.statuses.into_iter().partition(|status| status.outcome().is_open());
        let endings = stream::iter(ended).map(|task| ending(&self.client, self.waiter, task));
        let ended = endings.buffered(FETCHES_AT_ONCE).try_collect().await?;
        let stalled = open.iter().filter_map(|task| self.new_stall(task)).collect();
        let mut progress = Progress { ended, hints: Vec::new(), stalled };
        self.open.retain(|id| open.iter().any(|status| status.handoff().id == **id));
        self.statuses = open;
        if found.arrivals != std::mem::replace(&mut self.arrivals, found.arrivals) {
            progress.hints = self.hints().await?;
        }
        Ok(progress)
    }

    fn new_stall(&mut self, task: &HandoffStatus) -> Option<Stalled> {
        let notice: HandoffId = task.stall.as_ref()?.notice.parse().ok()?;
        let is_own = task.handoff().sender == *self.waiter;
        let is_new = self.mentioned.insert(notice.to_string());
        is_new.then(|| Stalled { sentence: standing(task), notice, is_own })
    }

    async fn hints(&mut self) -> anyhow::Result<Vec<String>> {
        let Some(status) = self.statuses.first() else { return Ok(Vec::new()) };
        let me = status.handoff().sender.parse()?;
        let tasks = self.client.open_tasks(me).await?;
        let unseen = tasks
            .iter()
            .rev()
            .filter(|task| task.state() == State::Queued && !task.held)
            .map(HandoffStatus::handoff);
        Ok(unseen
            .filter(|task| task.recipient == *me && self.mentioned.insert(task.id.clone()))
            .map(|Handoff { id, sender, .. }| {
                format!("a task from {sender}, {id}, waits for you; {sender} may be waiting too")
            })
            .collect())
    }

    /// Names the tasks that have not ended, such as `t1 is still working (bob)`.
    pub(crate) fn still_open(&self) -> Option<String> {
        let each = self.statuses.iter().map(standing);
        (!self.open.is_empty()).then(|| each.collect::<Vec<_>>().join(", "))
    }
}

fn standing(task: &HandoffStatus) -> String {
    let Handoff { id, recipient, .. } = task.handoff();
    if task.held {
        return format!("{id} ({recipient}) is {IS_HELD}");
    }
    match views::state::stall(task) {
        Some(why) => format!("{id} ({recipient}) is {}: {why}", views::state::word(task)),
        None => format!("{id} is still {} ({recipient})", views::state::word(task)),
    }
}

/// Fetches the first answer that was not cancelled.
async fn ending(client: &Client, waiter: Name, task: HandoffStatus) -> anyhow::Result<Ending> {
    let Handoff { id, sender, .. } = task.handoff();
    let replies = client.replies(id.parse()?).await?;
    let first = replies.iter().rev().find(|reply| {
        reply.handoff().recipient == *sender && reply.handoff().kind().answers(reply.state())
    });
    let answer = match first {
        Some(first) => Some(client.status_with_document(first.handoff().id.parse()?).await?),
        None => None,
    };
    // To anyone else, such as a hub's owner, the answer is still someone's mail.
    let own = first.filter(|_| *sender == *waiter);
    let to_ack = own.map(|answer| answer.handoff().id.parse()).transpose()?;
    Ok(Ending { task, answer, to_ack })
}

impl Ending {
    pub(crate) fn is_done(&self) -> bool {
        self.task.outcome() == Outcome::Done
    }

    /// How it ended, such as `t1 (bob) failed: it expired`.
    pub(crate) fn headline(&self) -> String {
        let (Handoff { id, recipient, .. }, reason) =
            (self.task.handoff(), &self.task.reject_reason);
        let retry = &self.task.retried_as;
        let how = match (self.task.outcome(), self.task.state()) {
            (Outcome::Cancelled, _) if !retry.is_empty() => format!("was sent again, as {retry}"),
            (Outcome::Done, _) if self.answer.is_none() => "is done, with no answer".to_owned(),
            (Outcome::Done, _) => "is done".to_owned(),
            (Outcome::Cancelled, _) => "was cancelled".to_owned(),
            (Outcome::Failed, State::Rejected) => format!("failed: it was rejected: {reason}"),
            (Outcome::Failed, State::Expired) => "failed: it expired".to_owned(),
            (Outcome::Failed, _) if reason.is_empty() => "failed".to_owned(),
            (Outcome::Failed, _) => format!("failed: {reason}"),
            (_, state) => format!("is {}, and has no outcome to wait for", state.word()),
        };
        format!("{id} ({recipient}) {how}")
    }
}
