//! The memory for requests, which all the calls of a service share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use xfer_proto::limits::RESPONSE_BYTES;

use super::limits::{
    self, HELD_BACK_CALLS, KEPT_REQUESTS, LARGE_MESSAGES, MESSAGE_OVERHEAD, SMALL_MESSAGE,
    SMALL_MESSAGES,
};
use crate::retry;

/// Memory for requests, given back when dropped.
pub type Reservation = OwnedSemaphorePermit;

pub(super) struct RequestMemory {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    pub(super) held_back: Semaphore,
    kept: AtomicUsize,
}

impl Default for RequestMemory {
    fn default() -> Self {
        Self {
            small: Arc::new(Semaphore::new(SMALL_MESSAGES)),
            large: Arc::new(Semaphore::new(LARGE_MESSAGES)),
            held_back: Semaphore::new(HELD_BACK_CALLS),
            kept: AtomicUsize::new(0),
        }
    }
}

impl RequestMemory {
    /// Waits for room for a message of `size`. Callers are served in turn.
    pub(super) async fn reserve(&self, size: usize) -> Reservation {
        let reserving = Arc::clone(self.pool(size)).acquire_many_owned(cost(size));
        reserving.await.expect("the semaphore is never closed")
    }

    pub(super) fn try_reserve(&self, size: usize) -> Option<Reservation> {
        Arc::clone(self.pool(size)).try_acquire_many_owned(cost(size)).ok()
    }

    /// Whether a message of about `size` is waiting. A waiter takes whatever is free.
    pub(super) fn is_exhausted(&self, size: usize) -> bool {
        self.pool(size).available_permits() == 0
    }

    fn pool(&self, size: usize) -> &Arc<Semaphore> {
        if size <= SMALL_MESSAGE { &self.small } else { &self.large }
    }
}

fn cost(size: usize) -> u32 {
    u32::try_from(size + MESSAGE_OVERHEAD).expect("a message is within the request limit")
}

/// The memory of a call whose requests tonic decodes. The handler may keep a request, and tonic
/// keeps its buffer, so the largest one counts until the call ends.
pub(super) struct Kept {
    memory: Arc<RequestMemory>,
    bytes: AtomicUsize,
}

impl Kept {
    pub(super) fn new(memory: &Arc<RequestMemory>) -> Self {
        Self { memory: Arc::clone(memory), bytes: AtomicUsize::new(0) }
    }

    pub(super) fn grow_to(&self, size: usize) -> Result<(), Status> {
        // tonic refuses a larger message on sight, which is the more useful answer.
        let size = size.min(RESPONSE_BYTES);
        // The first bytes are free, because the limit on calls bounds them.
        let more = size.saturating_sub(MESSAGE_OVERHEAD + self.bytes.load(Relaxed));
        let add = |used| limits::has_room(more, used, KEPT_REQUESTS).then_some(used + more);
        if self.memory.kept.try_update(Relaxed, Relaxed, add).is_err() {
            return Err(retry::busy("its memory for open calls is full"));
        }
        self.bytes.fetch_add(more, Relaxed);
        Ok(())
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.memory.kept.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
