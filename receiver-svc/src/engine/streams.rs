//! Keeps this replica's `Subscribe` streams in step with the subscribers in the store.

use std::sync::Arc;

use foldhash::HashMap;
use svc_base::Reservation;
use xfer_proto::{
    Name,
    v1::{Agent, Heartbeat},
};

use super::outbox::Outbox;
use crate::mailbox::{
    Denial, Error, Eviction, Mail, Mailbox, ReplicaId, Role, StoreError, StreamId, Window,
    WorkingSet,
};

pub(super) struct Stream {
    pub(super) name: Name,
    pub(super) outbox: Outbox,
    pub(super) max_unacked: usize,
    pub(super) takes_notices: bool,
    pub(super) agent: StreamAgent,
    /// Whether its claim has committed.
    pub(super) is_subscribed: bool,
}

/// The agent that a stream's envelopes are rendered for.
pub(super) enum StreamAgent {
    /// A pool member's, as it gave it.
    Own(Arc<Agent>),
    /// The directory entry as last read, with its version. Only a lone subscriber itself can move it.
    Entry(Option<(i64, Arc<Agent>)>),
}

/// What a transaction has decided for one stream, to be carried out once it has committed.
pub(super) struct Plan {
    number: i64,
    action: Result<Delivery, Error>,
}

struct Delivery {
    mail: Vec<Mail>,
    memory: Reservation,
    /// Set with mail: the agent to render it for, and the version of the directory entry.
    agent: Option<(i64, Arc<Agent>)>,
    heartbeat: Heartbeat,
    is_watcher: bool,
    /// It may take more at once.
    wants_more: bool,
}

pub(super) struct Streams {
    replica: ReplicaId,
    by_number: HashMap<i64, Stream>,
    by_name: HashMap<Name, Vec<i64>>,
}

impl Streams {
    pub(super) fn new(replica: ReplicaId) -> Self {
        Self { replica, by_number: HashMap::default(), by_name: HashMap::default() }
    }

    pub(super) fn count(&self) -> usize {
        self.by_number.len()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Name> {
        self.by_name.keys().copied()
    }

    pub(super) fn has(&self, name: Name) -> bool {
        self.by_name.contains_key(&name)
    }

    pub(super) fn is_open(&self, number: i64) -> bool {
        self.by_number.contains_key(&number)
    }

    pub(super) fn open(&mut self, number: i64, stream: Stream) {
        self.by_name.entry(stream.name).or_default().push(number);
        self.by_number.insert(number, stream);
    }

    /// Returns the stream's name if no plan has yet seen it subscribed.
    pub(super) fn mark_subscribed(&mut self, number: i64) -> Option<Name> {
        let stream = self.by_number.get_mut(&number).filter(|stream| !stream.is_subscribed)?;
        stream.is_subscribed = true;
        Some(stream.name)
    }

    /// Returns the stream's name. The next transaction on that mailbox ends the subscriber.
    pub(super) fn close(&mut self, number: i64, cause: Error) -> Option<Name> {
        let Stream { name, outbox, .. } = self.by_number.remove(&number)?;
        let numbers = self.by_name.get_mut(&name)?;
        numbers.retain(|&other| other != number);
        if numbers.is_empty() {
            self.by_name.remove(&name);
        }
        outbox.close(cause);
        Some(name)
    }

    pub(super) fn close_all_of(&mut self, name: Name, cause: &Error) {
        for number in self.by_name.get(&name).cloned().unwrap_or_default() {
            self.close(number, cause.clone());
        }
    }

    /// The streams that have read none of their mail since the last call, and whose person has no
    /// room left.
    pub(super) fn take_stuck(&self) -> Vec<i64> {
        let stuck = self.by_number.iter().filter(|(_, stream)| {
            stream.outbox.take_is_stuck() && stream.outbox.persons_room() == 0
        });
        stuck.map(|(&number, _)| number).collect()
    }

    /// Whether a stream of `name` can take no mail until its person's other streams read theirs.
    pub(super) fn lacks_room(&self, name: Name) -> bool {
        let mut numbers = self.by_name.get(&name).into_iter().flatten();
        numbers.any(|number| self.by_number[number].outbox.persons_room() == 0)
    }

    /// Leases up to about `room` bytes of mail to the streams of `name`, which `set` has locked.
    pub(super) fn plan(
        &self,
        set: &mut WorkingSet<'_>,
        name: Name,
        room: &mut u64,
        plans: &mut Vec<Plan>,
    ) -> Result<(), StoreError> {
        let id = |number| StreamId { replica: self.replica, number };
        let mut numbers = self.by_name.get(&name).cloned().unwrap_or_default();
        // The least busy member of a pool is served first.
        numbers.sort_by_cached_key(|&number| {
            Some(set.mailbox(name)?.subscriber(id(number))?.leases.len())
        });
        for number in numbers {
            let stream = &self.by_number[&number];
            let action = match set.mailbox(name) {
                Some(mailbox) if mailbox.subscriber(id(number)).is_some() => {
                    Ok(stream.deliver(set, id(number), room)?)
                }
                mailbox => match stream.cause_of_end(mailbox, id(number)) {
                    Some(cause) => Err(cause),
                    None => continue,
                },
            };
            plans.push(Plan { number, action });
        }
        Ok(())
    }

    /// Returns the stream's name if its mailbox needs another look.
    pub(super) fn carry_out(&mut self, Plan { number, action }: Plan) -> Option<Name> {
        let delivery = match action {
            Ok(delivery) => delivery,
            Err(cause) => return self.close(number, cause),
        };
        let stream = self.by_number.get_mut(&number)?;
        stream.is_subscribed = true;
        let has_lost_mail = !delivery.heartbeat.lost_leases.is_empty();
        stream.outbox.set_heartbeat(delivery.heartbeat, delivery.is_watcher);
        if let Some((version, agent)) = delivery.agent {
            stream.outbox.push(delivery.mail, delivery.memory, &agent);
            if let StreamAgent::Entry(cached) = &mut stream.agent {
                *cached = Some((version, agent));
            }
        }
        // Lost mail leaves the queue, which may make room.
        (delivery.wants_more || has_lost_mail).then_some(stream.name)
    }
}

impl Stream {
    /// None for a stream whose claim has yet to commit.
    fn cause_of_end(&self, mailbox: Option<&Mailbox>, id: StreamId) -> Option<Error> {
        let eviction =
            mailbox.and_then(|mailbox| mailbox.evicted.iter().find(|(other, _)| *other == id));
        Some(match (eviction, mailbox) {
            (Some((_, Eviction::TakenOver)), _) => Denial::TakenOver(self.name).into(),
            (Some((_, Eviction::Replaced)), _) => Denial::Replaced(self.name).into(),
            (Some((_, Eviction::Left)), _) => Denial::Left(self.name).into(),
            _ if !self.is_subscribed => return None,
            (None, None) => Denial::Removed(self.name).into(),
            (None, Some(_)) => {
                StoreError::Unavailable("other replicas took this one for dead".into()).into()
            }
        })
    }

    fn deliver(
        &self,
        set: &mut WorkingSet<'_>,
        id: StreamId,
        room: &mut u64,
    ) -> Result<Delivery, StoreError> {
        let (name, takes_notices) = (self.name, self.takes_notices);
        let bytes = self.outbox.room().min(*room);
        let handoffs = if bytes == 0 { 0 } else { self.credit(set, id) };
        let mail = set.deliver(name, id, Window { handoffs, bytes, overhead: 0, takes_notices })?;
        *room = room.saturating_sub(mail.iter().map(|mail| mail.bytes).sum());

        let agent = if mail.is_empty() { None } else { Some(self.agent(set)?) };
        let lost_leases = set.take_lost(name, id);
        let mailbox = set.mailbox(name).expect("it has a subscriber");
        let heartbeat = Heartbeat {
            waiting: mailbox.waiting,
            lost_leases,
            available: mailbox.available(takes_notices),
            arrivals: mailbox.arrivals,
            held: mailbox.held_mail(),
        };
        let is_watcher = mailbox.subscriber(id).is_some_and(|own| own.role == Role::Watcher);
        let wants_more = !mail.is_empty() && self.credit(set, id) > 0;
        Ok(Delivery {
            memory: self.outbox.reserve(&mail),
            mail,
            agent,
            heartbeat,
            is_watcher,
            wants_more,
        })
    }

    /// How many more handoffs it should have now. A member leaves the others their part.
    fn credit(&self, set: &WorkingSet<'_>, id: StreamId) -> usize {
        let Some(mailbox) = set.mailbox(self.name) else { return 0 };
        let Some(own) = mailbox.subscriber(id) else { return 0 };
        let part = (mailbox.available(self.takes_notices) as usize)
            .div_ceil(mailbox.subscribers().count());
        self.max_unacked.saturating_sub(own.leases.len()).min(part)
    }

    fn agent(&self, set: &mut WorkingSet<'_>) -> Result<(i64, Arc<Agent>), StoreError> {
        let version = set.mailbox(self.name).map_or(0, |mailbox| mailbox.entry_version);
        let agent = match &self.agent {
            StreamAgent::Own(agent) => Arc::clone(agent),
            StreamAgent::Entry(Some((cached, agent))) if *cached == version => Arc::clone(agent),
            StreamAgent::Entry(_) => set.agent(self.name)?.unwrap_or_default(),
        };
        Ok((version, agent))
    }
}
