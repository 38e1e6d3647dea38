//! The bounded queue between the engine and one subscriber's stream.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use svc_base::{Budget, Person, Reservation};
use tokio::sync::Notify;
use xfer_proto::v1::{Agent, Heartbeat};

use crate::mailbox::{Error, Mail, StoreError};

/// The rest of a slow subscriber's mail stays on disk.
const QUEUE_BYTES: u64 = 2 << 20;
/// A queue takes more only below this, so that it is refilled in large steps.
const REFILL_BYTES: u64 = QUEUE_BYTES / 2;
/// The limit for all of one person's subscribers together.
pub(crate) const QUEUED_BYTES: usize = 64 << 20;

#[expect(clippy::large_enum_variant, reason = "nearly every event is mail")]
pub(crate) enum Event {
    /// With the agent that it is to be rendered for.
    Mail(Mail, Arc<Agent>),
    Heartbeat(Heartbeat),
}

/// What a stream has to tell the engine.
pub(super) enum Signal {
    HasRoom,
    AllHaveRoom,
    Closed,
}

#[derive(Default)]
struct State {
    mail: VecDeque<(Mail, Arc<Agent>)>,
    bytes: u64,
    /// Those bytes, as part of the person's share.
    memory: Option<Reservation>,
    was_read: bool,
    heartbeat: Heartbeat,
    is_heartbeat_due: bool,
    has_had_heartbeat: bool,
    end: Option<Error>,
}

struct Queue {
    state: Mutex<State>,
    changed: Notify,
    budget: Budget,
    person: Person,
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn retain_mail(&self, state: &mut State, keep: impl Fn(&Mail) -> bool) {
        state.mail.retain(|(mail, _)| keep(mail));
        self.shrink_to(state, state.mail.iter().map(|(mail, _)| mail.bytes).sum());
    }

    /// Returns whether that brought the person's queues down to half of what they may hold.
    fn shrink_to(&self, state: &mut State, bytes: u64) -> bool {
        let is_over_half = || self.budget.held(self.person) > self.budget.room(self.person);
        let was_over_half = is_over_half();
        state.bytes = bytes;
        if let Some(memory) = &mut state.memory {
            memory.shrink_to(bytes as usize);
        }
        was_over_half && !is_over_half()
    }
}

/// The engine's end. Dropping it ends the stream.
pub(super) struct Outbox(Arc<Queue>);

/// The stream's end. Dropping it ends the subscription.
pub(crate) struct Subscription {
    queue: Arc<Queue>,
    signal: Box<dyn Fn(Signal) + Send + Sync>,
}

/// The queue counts against the current person's share of `budget`.
pub(super) fn pair(
    budget: Budget,
    signal: impl Fn(Signal) + Send + Sync + 'static,
) -> (Outbox, Subscription) {
    let queue = Arc::new(Queue {
        state: Mutex::default(),
        changed: Notify::new(),
        budget,
        person: Person::current(),
    });
    (Outbox(Arc::clone(&queue)), Subscription { queue, signal: Box::new(signal) })
}

impl Outbox {
    pub(super) fn room(&self) -> u64 {
        let bytes = self.0.state().bytes;
        if bytes < REFILL_BYTES { (QUEUE_BYTES - bytes).min(self.persons_room()) } else { 0 }
    }

    /// What all the queues of its person can take together.
    pub(super) fn persons_room(&self) -> u64 {
        self.0.budget.room(self.0.person) as u64
    }

    /// Counts `mail` from the moment that it is read, so that one transaction cannot overdraw.
    pub(super) fn reserve(&self, mail: &[Mail]) -> Reservation {
        let bytes = mail.iter().map(|mail| mail.bytes as usize).sum();
        self.0.budget.reserve_regardless(self.0.person, bytes)
    }

    /// Whether mail is queued, and none has been read since the last call.
    pub(super) fn take_is_stuck(&self) -> bool {
        let mut state = self.0.state();
        let is_empty = state.mail.is_empty();
        !mem::replace(&mut state.was_read, is_empty) && !is_empty
    }

    pub(super) fn push(&self, mail: Vec<Mail>, mut memory: Reservation, agent: &Arc<Agent>) {
        let (mut state, bytes) = (self.0.state(), mail.iter().map(|mail| mail.bytes).sum::<u64>());
        if let Some(earlier) = state.memory.take() {
            memory.merge(earlier);
        }
        state.memory = Some(memory);
        state.was_read |= state.mail.is_empty();
        state.bytes += bytes;
        state.mail.extend(mail.into_iter().map(|mail| (mail, Arc::clone(agent))));
        self.0.changed.notify_one();
    }

    /// Sends it at once if it is the first, or has news for the subscriber.
    pub(super) fn set_heartbeat(&self, mut heartbeat: Heartbeat, is_watcher: bool) {
        let mut state = self.0.state();
        let counts = |heartbeat: &Heartbeat| (heartbeat.available, heartbeat.arrivals);
        state.is_heartbeat_due |= !state.has_had_heartbeat
            || !heartbeat.lost_leases.is_empty()
            || heartbeat.held != state.heartbeat.held
            || (is_watcher && counts(&heartbeat) != counts(&state.heartbeat));
        if !heartbeat.lost_leases.is_empty() {
            // A heartbeat goes ahead of the queue, so the envelope must not follow it.
            let is_lost =
                |mail: &Mail| heartbeat.lost_leases.iter().any(|lost| lost.id == *mail.id);
            self.0.retain_mail(&mut state, |mail| !is_lost(mail));
        }
        heartbeat.lost_leases.splice(..0, mem::take(&mut state.heartbeat.lost_leases));
        (state.heartbeat, state.has_had_heartbeat) = (heartbeat, true);
        if state.is_heartbeat_due {
            self.0.changed.notify_one();
        }
    }

    pub(super) fn close(self, cause: Error) {
        self.0.state().end = Some(cause);
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let mut state = self.0.state();
        self.0.retain_mail(&mut state, |_| false);
        state.end.get_or_insert_with(|| StoreError::closed().into());
        // Every stream begins with a heartbeat, even one that has lost its name already.
        state.is_heartbeat_due |= !state.has_had_heartbeat;
        self.0.changed.notify_one();
    }
}

impl Subscription {
    /// Has the next event be a heartbeat, once the first has been worked out.
    pub(crate) fn request_heartbeat(&self) {
        let mut state = self.queue.state();
        state.is_heartbeat_due |= state.has_had_heartbeat;
    }

    /// Loses nothing if it is cancelled.
    pub(crate) async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(next) = self.try_next() {
                return next;
            }
            self.queue.changed.notified().await;
        }
    }

    pub(crate) fn try_next(&mut self) -> Option<Result<Event, Error>> {
        let mut state = self.queue.state();
        if mem::take(&mut state.is_heartbeat_due) {
            let lost_leases = mem::take(&mut state.heartbeat.lost_leases);
            return Some(Ok(Event::Heartbeat(Heartbeat {
                lost_leases,
                ..state.heartbeat.clone()
            })));
        }
        let Some((mail, agent)) = state.mail.pop_front() else { return state.end.clone().map(Err) };
        let left = state.bytes - mail.bytes;
        let all_have_room = self.queue.shrink_to(&mut state, left);
        state.was_read = true;
        if state.bytes < REFILL_BYTES && state.bytes + mail.bytes >= REFILL_BYTES {
            (self.signal)(Signal::HasRoom);
        }
        if all_have_room {
            (self.signal)(Signal::AllHaveRoom);
        }
        Some(Ok(Event::Mail(mail, agent)))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        (self.signal)(Signal::Closed);
    }
}
