//! The memory for requests, which all the calls of a service share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tonic::Status;
use xfer_proto::limits::RESPONSE_BYTES;

use super::limits::{
    HELD_BACK_CALLS, KEPT_BYTES, LARGE_MESSAGES, MESSAGE_OVERHEAD, SMALL_MESSAGE, SMALL_MESSAGES,
};
use crate::{Budget, Person, Reservation, retry};

pub(super) struct RequestMemory {
    small: Budget,
    large: Budget,
    held_back: Budget,
    kept: Budget,
}

impl Default for RequestMemory {
    fn default() -> Self {
        let [small, large, held_back, kept] =
            [SMALL_MESSAGES, LARGE_MESSAGES, HELD_BACK_CALLS, KEPT_BYTES].map(Budget::new);
        Self { small, large, held_back, kept }
    }
}

/// One call's use of that memory.
pub(super) struct CallMemory {
    shared: Arc<RequestMemory>,
    person: Mutex<Person>,
    largest_request: Mutex<Option<Reservation>>,
}

impl CallMemory {
    pub(super) fn new(shared: &Arc<RequestMemory>, person: Person) -> Arc<Self> {
        let (shared, person) = (Arc::clone(shared), Mutex::new(person));
        Arc::new(Self { shared, person, largest_request: Mutex::default() })
    }

    pub(super) fn count_for(&self, person: Person) {
        *lock(&self.person) = person;
    }

    /// Waits for room for a message of `size`.
    pub(super) async fn reserve(&self, size: usize) -> Reservation {
        self.budget(size).reserve(self.person(), size + MESSAGE_OVERHEAD).await
    }

    /// Room for a further message, which can be merged into that of the `first`.
    pub(super) fn try_reserve_after(
        &self,
        first: &Reservation,
        size: usize,
    ) -> Option<Reservation> {
        self.budget(size).try_reserve(first.person(), size + MESSAGE_OVERHEAD)
    }

    /// Whether a message of about `size` waits, for a person who holds no more than this one.
    pub(super) fn is_wanted(&self, size: usize) -> bool {
        self.budget(size).is_wanted_from(self.person())
    }

    pub(super) fn try_hold_back(&self) -> Option<Reservation> {
        self.shared.held_back.try_reserve(self.person(), 1)
    }

    pub(super) fn can_hold_back_more(&self) -> bool {
        self.shared.held_back.room(self.person()) > 0
    }

    pub(super) fn keep(&self, bytes: usize) -> Result<Reservation, Status> {
        let kept = self.shared.kept.try_reserve_leaving_room(self.person(), bytes);
        kept.ok_or_else(|| retry::busy("your open calls hold too much of its memory"))
    }

    /// For a call whose requests tonic decodes. The handler may keep a request, and tonic keeps its
    /// buffer, so the largest one counts until the call ends.
    pub(super) fn keep_request(&self, size: usize) -> Result<(), Status> {
        // tonic refuses a larger message on sight, which is the more useful answer. The first bytes
        // are free, because the limit on calls bounds them.
        let bytes = size.min(RESPONSE_BYTES).saturating_sub(MESSAGE_OVERHEAD);
        let mut largest = lock(&self.largest_request);
        if bytes > largest.as_ref().map_or(0, Reservation::amount) {
            *largest = None;
            *largest = Some(self.keep(bytes)?);
        }
        Ok(())
    }

    fn person(&self) -> Person {
        *lock(&self.person)
    }

    fn budget(&self, size: usize) -> &Budget {
        if size <= SMALL_MESSAGE { &self.shared.small } else { &self.shared.large }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
