//! The calls that wait for a mailbox to change. Until it does, they ask nothing of the store.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, HandoffStatus},
};

use super::{
    call::Message,
    handle::EngineHandle,
    outbox::{self, Signal, Subscription},
    streams::{Stream, StreamAgent},
};
use crate::mailbox::{Claim, Denial, Error, Mail, Poll, Role, StreamId};

/// A runtime that restarts may subscribe just before its old stream is seen to close.
const HANDOVER: Duration = Duration::from_secs(1);

impl EngineHandle {
    pub(crate) async fn subscribe(
        &self,
        claim: Claim,
        max_unacked: u32,
        takes_notices: bool,
    ) -> Result<Subscription, Error> {
        let (name, inbox) = (claim.registration.name, self.inbox.clone());
        let number = self.shared.last_stream.fetch_add(1, Ordering::Relaxed) + 1;
        let (outbox, subscription) =
            outbox::pair(self.shared.queued_bytes.clone(), move |signal| {
                drop(inbox.send(match signal {
                    Signal::HasRoom => Message::Dirty(name),
                    Signal::AllHaveRoom => Message::QueuesDrained,
                    Signal::Closed => Message::Closed(number),
                }));
            });
        let agent = match claim.role {
            Role::PoolMember => StreamAgent::Own(Arc::clone(&claim.registration.agent)),
            _ => StreamAgent::Entry(None),
        };
        let max_unacked = if claim.role == Role::Watcher { 0 } else { max_unacked as usize };
        let stream =
            Stream { name, outbox, max_unacked, takes_notices, agent, is_subscribed: false };
        self.send(Message::Opened(number, stream));

        let (id, claim) = (StreamId { replica: self.replica, number }, Arc::new(claim));
        let (mut changes, deadline) = (self.shared.watchers.watch(name), Instant::now() + HANDOVER);
        loop {
            let claim = Arc::clone(&claim);
            match self.call(claim.needs(), move |set| set.subscribe(&claim, id)).await {
                Err(Error::Denied(Denial::NameInUse(_))) if Instant::now() < deadline => {
                    drop(timeout_at(deadline, changes.changed()).await);
                }
                claimed => break claimed?,
            }
        }
        self.send(Message::Subscribed(number));
        Ok(subscription)
    }

    /// Returns the mail, and the agent to render it for.
    pub(crate) async fn receive(
        &self,
        poll: Poll,
        wait: Duration,
    ) -> Result<(Vec<Mail>, Arc<Agent>), Error> {
        let (poll, deadline) = (Arc::new(poll), Instant::now() + wait);
        let (mut changes, mut is_first_look) =
            (self.shared.watchers.watch(poll.registration.name), true);
        loop {
            let poll = Arc::clone(&poll);
            let found =
                self.call(poll.needs(), move |set| set.receive(&poll, is_first_look)).await?;
            if !found.0.is_empty() || Instant::now() >= deadline {
                return Ok(found);
            }
            // A waiting poll keeps nothing but its request.
            drop(found);
            if timeout_at(deadline, changes.changed()).await.is_err() {
                return Ok((Vec::new(), Arc::default()));
            }
            is_first_look = false;
        }
    }

    /// Waits until one of the tasks of `sender` is not open, or its count of arrivals is not
    /// `known_arrivals`. Returns their statuses, in any order, and that count.
    pub(crate) async fn wait_for_tasks(
        &self,
        sender: Name,
        ids: &[HandoffId],
        known_arrivals: u64,
        wait: Duration,
    ) -> Result<(Vec<HandoffStatus>, u64), Error> {
        let (mut changes, deadline) = (self.shared.watchers.watch(sender), Instant::now() + wait);
        loop {
            // Read first, so that an answer which it counts shows in the statuses too.
            let arrivals = self.reader.arrivals(sender).await?;
            let found = self.reader.statuses(ids.to_vec()).await?;
            let statuses: Vec<_> = found.into_iter().map(|(_, status)| status).collect();
            let has_news =
                arrivals != known_arrivals || statuses.iter().any(|task| !task.outcome().is_open());
            if has_news || Instant::now() >= deadline {
                return Ok((statuses, arrivals));
            }
            drop(statuses);
            drop(timeout_at(deadline, changes.changed()).await);
        }
    }
}
