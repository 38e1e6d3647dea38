//! The memory for responses that their callers have not yet read.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::{
    limits::{MIN_PROGRESS, STALL_TIME, UNSENT_RESPONSES},
    outbound,
};
use crate::{Budget, Person, Reservation, retry, server::connection::ConnectionHandle};

/// While the memory is full, how often to look for callers that have stopped reading.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// An extension of a response, which is called if there is no room to send that response.
#[derive(Clone)]
pub struct OnRefused(pub Arc<dyn Fn() + Send + Sync>);

pub(super) struct ResponseMemory {
    budget: Budget,
    frames: Mutex<UnsentFrames>,
}

impl Default for ResponseMemory {
    fn default() -> Self {
        Self { budget: Budget::new(UNSENT_RESPONSES), frames: Mutex::default() }
    }
}

#[derive(Default)]
struct UnsentFrames {
    entries: BTreeMap<u64, Entry>,
    last_key: u64,
    next_sweep: Option<Instant>,
}

struct Entry {
    reservation: Reservation,
    connection: ConnectionHandle,
    /// What the connection had written at the time `checked`.
    written: usize,
    checked: Instant,
    /// Other calls may be keeping the connection busy, so progress does not count for ever.
    checks_left: usize,
}

/// A frame that counts against the memory until HTTP/2 has written it and lets go of it.
struct TrackedFrame {
    data: Bytes,
    key: u64,
    memory: Arc<ResponseMemory>,
}

impl ResponseMemory {
    /// Counts each frame of `body`, or ends the call where there is no room for one. `held` is
    /// dropped with the body.
    pub(super) fn track(
        self: &Arc<Self>,
        body: Body,
        person: Person,
        handle: ConnectionHandle,
        on_refused: Option<OnRefused>,
        held: impl Send + 'static,
    ) -> Body {
        let memory = Arc::clone(self);
        Body::new(body.map_frame(move |frame| {
            let _held = &held;
            let data = match frame.into_data() {
                Ok(data) => data,
                Err(trailers) => return trailers,
            };
            let Some(key) = memory.lock().add(&memory.budget, person, data.len(), &handle) else {
                if let Some(OnRefused(undo)) = &on_refused {
                    undo();
                }
                return outbound::trailers(&retry::busy(
                    "too many of your responses are waiting to be read",
                ));
            };
            Frame::data(Bytes::from_owner(TrackedFrame { data, key, memory: Arc::clone(&memory) }))
        }))
    }

    fn lock(&self) -> MutexGuard<'_, UnsentFrames> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl UnsentFrames {
    fn add(
        &mut self,
        budget: &Budget,
        person: Person,
        bytes: usize,
        connection: &ConnectionHandle,
    ) -> Option<u64> {
        let (now, reserve) = (Instant::now(), || budget.try_reserve_leaving_room(person, bytes));
        let reservation = reserve().or_else(|| {
            if self.next_sweep.is_none_or(|next| now >= next) {
                let held = budget.held(person);
                self.close_stalled(now, |other| other == person || budget.held(other) >= held);
                self.next_sweep = Some(now + SWEEP_INTERVAL);
            }
            reserve()
        })?;
        self.last_key += 1;
        let entry = Entry {
            reservation,
            connection: connection.clone(),
            written: connection.written(),
            checked: now,
            checks_left: 1 + bytes / MIN_PROGRESS,
        };
        self.entries.insert(self.last_key, entry);
        Some(self.last_key)
    }

    /// Nothing less than closing its connection takes a frame back from HTTP/2.
    fn close_stalled(&mut self, now: Instant, must_yield: impl Fn(Person) -> bool) {
        self.entries.retain(|_, entry| {
            let stays = !must_yield(entry.reservation.person()) || entry.check_progress(now);
            if !stays {
                entry.connection.close();
            }
            stays
        });
    }
}

impl Entry {
    /// False if its caller has stalled. Otherwise starts the next period, if one has passed.
    fn check_progress(&mut self, now: Instant) -> bool {
        if now - self.checked < STALL_TIME {
            return true;
        }
        let before = std::mem::replace(&mut self.written, self.connection.written());
        if self.written - before < MIN_PROGRESS || self.checks_left == 0 {
            return false;
        }
        (self.checked, self.checks_left) = (now, self.checks_left - 1);
        true
    }
}

impl AsRef<[u8]> for TrackedFrame {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for TrackedFrame {
    fn drop(&mut self) {
        self.memory.lock().entries.remove(&self.key);
    }
}
