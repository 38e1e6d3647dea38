//! Shares out something scarce, such as memory or turns, between people.
//!
//! There is one rule: a person may hold at most seven times what is left free. So one who is alone
//! gets seven eighths, and a newcomer finds room at once. While several want more, what is given
//! back goes to the one who holds least, and their shares become equal. No list of people is needed.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

use super::person::Person;

const HELD_PER_FREE: usize = 7;

/// An amount that people reserve parts of. Its clones share it.
#[derive(Clone)]
pub struct Budget(Arc<Mutex<Ledger>>);

struct Ledger {
    free: usize,
    held: BTreeMap<Person, usize>,
    /// Each person's waiters, by ticket.
    waiting: BTreeMap<Person, BTreeMap<u64, Waiter>>,
    last_ticket: u64,
}

struct Waiter {
    amount: usize,
    granted: oneshot::Sender<()>,
}

/// A part of a [`Budget`], which is given back when dropped.
pub struct Reservation {
    budget: Budget,
    person: Person,
    amount: usize,
    /// Set while it may still be waiting for its amount.
    ticket: Option<u64>,
}

impl Budget {
    /// One person can hold `limit`. The rest of [`Self::total`] is kept for others.
    pub fn new(limit: usize) -> Self {
        let (held, waiting) = Default::default();
        Self(Arc::new(Mutex::new(Ledger {
            free: Self::total(limit),
            held,
            waiting,
            last_ticket: 0,
        })))
    }

    /// What everyone together can hold, where one person can hold `limit`.
    pub const fn total(limit: usize) -> usize {
        limit + limit.div_ceil(HELD_PER_FREE)
    }

    /// Waits until `person` may have `amount`, which must be within the limit. Safe to cancel.
    pub async fn reserve(&self, person: Person, amount: usize) -> Reservation {
        let (reservation, grant) = {
            let mut ledger = self.ledger();
            if ledger.may_take(person, amount) {
                return self.take(&mut ledger, person, amount);
            }
            let (granted, grant) = oneshot::channel();
            ledger.last_ticket += 1;
            let ticket = ledger.last_ticket;
            ledger.waiting.entry(person).or_default().insert(ticket, Waiter { amount, granted });
            (Reservation { budget: self.clone(), person, amount, ticket: Some(ticket) }, grant)
        };
        grant.await.expect("a waiter stays until it is granted or dropped");
        reservation
    }

    pub fn try_reserve(&self, person: Person, amount: usize) -> Option<Reservation> {
        let mut ledger = self.ledger();
        ledger.may_take(person, amount).then(|| self.take(&mut ledger, person, amount))
    }

    /// Succeeds only if as much again would fit, so that a person's large claims leave room for
    /// their small ones.
    pub fn try_reserve_leaving_room(&self, person: Person, amount: usize) -> Option<Reservation> {
        let mut ledger = self.ledger();
        ledger.may_take(person, 2 * amount).then(|| self.take(&mut ledger, person, amount))
    }

    /// For an amount that is known only once it is in use, after a look at [`Self::room`].
    pub fn reserve_regardless(&self, person: Person, amount: usize) -> Reservation {
        let mut ledger = self.ledger();
        let amount = amount.min(ledger.free);
        self.take(&mut ledger, person, amount)
    }

    /// How much more `person` may have.
    pub fn room(&self, person: Person) -> usize {
        self.ledger().room(person)
    }

    pub fn held(&self, person: Person) -> usize {
        self.ledger().held(person)
    }

    /// Whether someone waits who holds no more than `person`, which may be that person.
    pub fn is_wanted_from(&self, person: Person) -> bool {
        self.ledger().is_wanted_from(person)
    }

    fn take(&self, ledger: &mut Ledger, person: Person, amount: usize) -> Reservation {
        ledger.add(person, amount);
        Reservation { budget: self.clone(), person, amount, ticket: None }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    fn held(&self, person: Person) -> usize {
        self.held.get(&person).copied().unwrap_or_default()
    }

    fn room(&self, person: Person) -> usize {
        (HELD_PER_FREE * self.free).saturating_sub(self.held(person)) / (HELD_PER_FREE + 1)
    }

    /// One who holds nothing may take the last of it.
    fn fits(&self, person: Person, amount: usize) -> bool {
        amount <= if self.held(person) == 0 { self.free } else { self.room(person) }
    }

    fn may_take(&self, person: Person, amount: usize) -> bool {
        self.fits(person, amount) && !self.is_wanted_from(person)
    }

    fn is_wanted_from(&self, person: Person) -> bool {
        self.waiting.keys().any(|&other| self.held(other) <= self.held(person))
    }

    fn add(&mut self, person: Person, amount: usize) {
        if amount > 0 {
            self.free -= amount;
            *self.held.entry(person).or_default() += amount;
        }
    }

    fn remove(&mut self, person: Person, amount: usize) {
        self.free += amount;
        match self.held(person) - amount {
            0 => self.held.remove(&person),
            left => self.held.insert(person, left),
        };
    }

    fn remove_waiter(&mut self, person: Person, ticket: u64) -> Option<Waiter> {
        let waiters = self.waiting.get_mut(&person)?;
        let waiter = waiters.remove(&ticket);
        if waiters.is_empty() {
            self.waiting.remove(&person);
        }
        waiter
    }

    /// Grants in turn, and stops at a waiter that does not fit, so that a large one is not starved.
    fn grant(&mut self) {
        while let Some((_, ticket, person, amount)) = self.first_in_line()
            && self.fits(person, amount)
            && let Some(waiter) = self.remove_waiter(person, ticket)
        {
            self.add(person, amount);
            // If its caller has just gone, dropping its reservation gives the amount back.
            let _ = waiter.granted.send(());
        }
    }

    /// The oldest waiter of the person who holds least.
    fn first_in_line(&self) -> Option<(usize, u64, Person, usize)> {
        let oldest = self.waiting.iter().filter_map(|(&person, waiters)| {
            let (&ticket, waiter) = waiters.first_key_value()?;
            Some((self.held(person), ticket, person, waiter.amount))
        });
        oldest.min()
    }
}

impl Reservation {
    pub fn person(&self) -> Person {
        self.person
    }

    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Takes over `other`, which must be the same person's, of the same budget.
    pub fn merge(&mut self, mut other: Self) {
        debug_assert!(self.person == other.person && Arc::ptr_eq(&self.budget.0, &other.budget.0));
        self.amount += std::mem::take(&mut other.amount);
    }

    /// Gives back all but `amount`.
    pub fn shrink_to(&mut self, amount: usize) {
        let excess = self.amount.saturating_sub(amount);
        if excess > 0 {
            self.amount = amount;
            let mut ledger = self.budget.ledger();
            ledger.remove(self.person, excess);
            ledger.grant();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let mut ledger = self.budget.ledger();
            if ledger.remove_waiter(self.person, ticket).is_some() {
                return ledger.grant();
            }
        }
        self.shrink_to(0);
    }
}
