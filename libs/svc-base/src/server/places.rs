//! Which connections may stay open.
//!
//! Nobody knows whose a new connection is, so there is always room for one: the oldest connection
//! that has shown no valid token is closed for it. The first valid token makes it a person's.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::{
    budget::{Budget, Reservation},
    connection::ConnectionHandle,
    person::Person,
};

/// Places that people cannot take, so that a new connection has time to show its token.
const SPARE: usize = 256;

pub(super) struct Places {
    budget: Budget,
    total: usize,
    claimed: AtomicUsize,
    unclaimed: Mutex<Unclaimed>,
}

#[derive(Default)]
struct Unclaimed {
    oldest_first: BTreeMap<u64, ConnectionHandle>,
    last_number: u64,
}

/// One connection's place, until it is dropped.
pub(super) struct Place {
    pub(super) handle: ConnectionHandle,
    places: Arc<Places>,
    number: u64,
    claim: OnceLock<Reservation>,
}

impl Places {
    pub(super) fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(max_connections),
            total: Self::total(max_connections),
            claimed: AtomicUsize::new(0),
            unclaimed: Mutex::default(),
        })
    }

    /// How many connections can be open, where one person can have `max_connections`.
    pub(super) const fn total(max_connections: usize) -> usize {
        Budget::total(max_connections) + SPARE
    }

    pub(super) fn add(self: &Arc<Self>) -> Place {
        let (mut unclaimed, handle) = (self.unclaimed(), ConnectionHandle::default());
        if self.claimed.load(Relaxed) + unclaimed.oldest_first.len() >= self.total {
            unclaimed.close_oldest();
        }
        unclaimed.last_number += 1;
        let number = unclaimed.last_number;
        unclaimed.oldest_first.insert(number, handle.clone());
        Place { handle, places: Arc::clone(self), number, claim: OnceLock::new() }
    }

    /// False if every connection is some person's.
    pub(super) fn close_oldest_unclaimed(&self) -> bool {
        self.unclaimed().close_oldest()
    }

    fn unclaimed(&self) -> MutexGuard<'_, Unclaimed> {
        self.unclaimed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unclaimed {
    fn close_oldest(&mut self) -> bool {
        self.oldest_first.pop_first().map(|(_, handle)| handle.close()).is_some()
    }
}

impl Place {
    /// Counts the connection for `person`, unless it counts for someone already. False if they have
    /// no room for another.
    pub(super) fn claim(&self, person: Person) -> bool {
        if self.claim.get().is_none() {
            let mut unclaimed = self.places.unclaimed();
            // Two calls on one connection may get this far together.
            if self.claim.get().is_none() {
                let Some(claim) = self.places.budget.try_reserve(person, 1) else { return false };
                self.claim.get_or_init(|| claim);
                self.places.claimed.fetch_add(1, Relaxed);
                unclaimed.oldest_first.remove(&self.number);
            }
        }
        true
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.claim.get().is_some() {
            self.places.claimed.fetch_sub(1, Relaxed);
        } else {
            self.places.unclaimed().oldest_first.remove(&self.number);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_oldest_connections_without_a_token_make_way() {
        let [alice, bob] = ["alice", "bob"].map(|name| Person::Known(name.parse().unwrap()));
        let places = Places::new(1);
        let open: Vec<_> = (0..Places::total(1)).map(|_| places.add()).collect();
        assert!(open[0].claim(alice) && !open[1].claim(alice));
        // sender-svc's connection carries everyone's calls.
        assert!(open[0].claim(bob));

        let new = [places.add(), places.add()];
        let closed = open.iter().filter(|place| place.handle.closed().now_or_never().is_some());
        assert_eq!(closed.map(|place| place.number).collect::<Vec<_>>(), [2, 3]);
        assert!(new[0].claim(bob));
        drop(open);
        assert!(new[1].claim(alice));
    }
}
