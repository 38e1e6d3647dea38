//! The memory for responses that their callers have not yet read.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::body::Body;
use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::{limits, outbound};
use crate::{retry, server::connection::Closer};

#[derive(Default)]
pub(super) struct ResponseMemory(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    used: usize,
    frames_seen: u64,
    unsent: BTreeMap<Key, (usize, Closer)>,
}

/// When a frame should have been read, and a number that makes the key unique.
type Key = (Instant, u64);

/// A frame that is in the ledger until HTTP/2 has written it and lets go of it.
struct Unsent {
    data: Bytes,
    key: Key,
    memory: Arc<ResponseMemory>,
}

impl ResponseMemory {
    /// Counts each frame of `body`, or ends the call where there is no room for one. `held` is
    /// dropped with the body.
    pub(super) fn track(
        self: &Arc<Self>,
        body: Body,
        closer: Closer,
        held: impl Send + 'static,
    ) -> Body {
        let memory = Arc::clone(self);
        Body::new(body.map_frame(move |frame| {
            let _held = &held;
            let data = match frame.into_data() {
                Ok(data) => data,
                Err(trailers) => return trailers,
            };
            let Some(key) = memory.ledger().add(data.len(), &closer) else {
                return outbound::trailers(&retry::busy(
                    "too many responses are waiting to be read",
                ));
            };
            Frame::data(Bytes::from_owner(Unsent { data, key, memory: Arc::clone(&memory) }))
        }))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    /// Makes room, if need be, by closing the connections of callers that have stopped reading.
    /// Nothing less takes a frame back from HTTP/2.
    fn add(&mut self, bytes: usize, closer: &Closer) -> Option<Key> {
        let now = Instant::now();
        while !limits::has_room(bytes, self.used, limits::UNSENT_RESPONSES) {
            let overdue = self.unsent.first_entry().filter(|entry| entry.key().0 < now)?;
            let (freed, stalled) = overdue.remove();
            self.used -= freed;
            stalled.close();
        }
        self.used += bytes;
        self.frames_seen += 1;
        let key = (now + limits::time_allowed(bytes), self.frames_seen);
        self.unsent.insert(key, (bytes, closer.clone()));
        Some(key)
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let mut ledger = self.memory.ledger();
        if let Some((bytes, _)) = ledger.unsent.remove(&self.key) {
            ledger.used -= bytes;
        }
    }
}
