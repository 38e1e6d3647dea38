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
    limits::{self, MIN_PROGRESS, STALL_TIME},
    outbound,
};
use crate::{retry, server::connection::ConnectionHandle};

/// While the memory is full, how often to look for callers that have stopped reading.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// An extension of a response, which is called if there is no room to send that response.
#[derive(Clone)]
pub struct OnRefused(pub Arc<dyn Fn() + Send + Sync>);

#[derive(Default)]
pub(super) struct ResponseMemory(Mutex<UnsentFrames>);

#[derive(Default)]
struct UnsentFrames {
    used: usize,
    entries: BTreeMap<u64, Entry>,
    last_key: u64,
    next_sweep: Option<Instant>,
}

struct Entry {
    bytes: usize,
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
            let Some(key) = memory.lock().add(data.len(), &handle) else {
                if let Some(OnRefused(undo)) = &on_refused {
                    undo();
                }
                return outbound::trailers(&retry::busy(
                    "too many responses are waiting to be read",
                ));
            };
            Frame::data(Bytes::from_owner(TrackedFrame { data, key, memory: Arc::clone(&memory) }))
        }))
    }

    fn lock(&self) -> MutexGuard<'_, UnsentFrames> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl UnsentFrames {
    fn add(&mut self, bytes: usize, connection: &ConnectionHandle) -> Option<u64> {
        let now = Instant::now();
        if !self.has_room(bytes) && self.next_sweep.is_none_or(|next| now >= next) {
            self.close_stalled(now);
            self.next_sweep = Some(now + SWEEP_INTERVAL);
        }
        if !self.has_room(bytes) {
            return None;
        }
        self.used += bytes;
        self.last_key += 1;
        let entry = Entry {
            bytes,
            connection: connection.clone(),
            written: connection.written(),
            checked: now,
            checks_left: 1 + bytes / MIN_PROGRESS,
        };
        self.entries.insert(self.last_key, entry);
        Some(self.last_key)
    }

    fn has_room(&self, bytes: usize) -> bool {
        limits::has_room(bytes, self.used, limits::UNSENT_RESPONSES)
    }

    /// Nothing less than closing its connection takes a frame back from HTTP/2.
    fn close_stalled(&mut self, now: Instant) {
        self.entries.retain(|_, entry| {
            let is_moving = entry.check_progress(now);
            if !is_moving {
                entry.connection.close();
                self.used -= entry.bytes;
            }
            is_moving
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
        let mut frames = self.memory.lock();
        if let Some(Entry { bytes, .. }) = frames.entries.remove(&self.key) {
            frames.used -= bytes;
        }
    }
}
