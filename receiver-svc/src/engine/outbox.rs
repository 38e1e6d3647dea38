//! The bounded queue between the engine and one subscriber's stream.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::Notify;
use xfer_proto::v1::{Agent, Heartbeat};

use crate::mailbox::{Error, Mail, StoreError};

/// The rest of a slow subscriber's mail stays on disk.
const QUEUE_BYTES: u64 = 2 << 20;
/// A queue takes more only below this, so that it is refilled in large steps.
const REFILL_BYTES: u64 = QUEUE_BYTES / 2;
/// The limit for all subscribers together.
const TOTAL_BYTES: u64 = 64 << 20;

/// The mail in all the queues of one engine.
#[derive(Clone, Default)]
pub(super) struct QueuedBytes(Arc<AtomicU64>);

impl QueuedBytes {
    pub(super) fn room(&self) -> u64 {
        TOTAL_BYTES.saturating_sub(self.0.load(Ordering::Relaxed))
    }

    /// Returns whether that brought the total down to half of its limit.
    fn remove(&self, bytes: u64) -> bool {
        let before = self.0.fetch_sub(bytes, Ordering::Relaxed);
        before > TOTAL_BYTES / 2 && before - bytes <= TOTAL_BYTES / 2
    }
}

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
    was_read: bool,
    heartbeat: Heartbeat,
    is_heartbeat_due: bool,
    has_had_heartbeat: bool,
    end: Option<Error>,
}

struct Queue {
    state: Mutex<State>,
    changed: Notify,
    total: QueuedBytes,
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn retain_mail(&self, state: &mut State, keep: impl Fn(&Mail) -> bool) {
        state.mail.retain(|(mail, _)| keep(mail));
        let left = state.mail.iter().map(|(mail, _)| mail.bytes).sum();
        self.total.remove(mem::replace(&mut state.bytes, left) - left);
    }
}

/// The engine's end. Dropping it ends the stream.
pub(super) struct Outbox(Arc<Queue>);

/// The stream's end. Dropping it ends the subscription.
pub(crate) struct Subscription {
    queue: Arc<Queue>,
    signal: Box<dyn Fn(Signal) + Send + Sync>,
}

pub(super) fn pair(
    total: QueuedBytes,
    signal: impl Fn(Signal) + Send + Sync + 'static,
) -> (Outbox, Subscription) {
    let queue = Arc::new(Queue { state: Mutex::default(), changed: Notify::new(), total });
    (Outbox(Arc::clone(&queue)), Subscription { queue, signal: Box::new(signal) })
}

impl Outbox {
    pub(super) fn room(&self) -> u64 {
        let bytes = self.0.state().bytes;
        if bytes < REFILL_BYTES { QUEUE_BYTES - bytes } else { 0 }
    }

    /// Whether mail is queued, and none has been read since the last call.
    pub(super) fn take_is_stuck(&self) -> bool {
        let mut state = self.0.state();
        let is_empty = state.mail.is_empty();
        !mem::replace(&mut state.was_read, is_empty) && !is_empty
    }

    pub(super) fn push(&self, mail: Vec<Mail>, agent: &Arc<Agent>) {
        let (mut state, bytes) = (self.0.state(), mail.iter().map(|mail| mail.bytes).sum());
        self.0.total.0.fetch_add(bytes, Ordering::Relaxed);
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
        state.bytes -= mail.bytes;
        state.was_read = true;
        if state.bytes < REFILL_BYTES && state.bytes + mail.bytes >= REFILL_BYTES {
            (self.signal)(Signal::HasRoom);
        }
        if self.queue.total.remove(mail.bytes) {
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
