//! A mailbox as the store knows it, and the limits that apply to it.

use std::{collections::BTreeMap, time::Duration};

use xfer_proto::{Name, limits, v1::HeldMail};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    consumer::{Consumer, Eviction, InstanceId, StreamId},
    put_off::PutOff,
    record::Record,
    stalls::Attendance,
};
use crate::moment::Moment;

/// The limits that an operator sets.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) store_bytes: u64,
    pub(crate) token_bytes: u64,
    pub(crate) token_mailboxes: u32,
    pub(crate) mailbox_handoffs: u32,
    pub(crate) mailbox_bytes: u64,
    /// What one person may have held in one mailbox.
    pub(crate) held_handoffs: u32,
    pub(crate) held_bytes: u64,
    pub(crate) reply_depth: u32,
    pub(crate) retention: Duration,
}

/// The token whose share of the store something counts against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Account(pub(crate) i64);

impl Account {
    /// For xfer's own notices, and for a token that covers every name.
    pub(crate) const UNLIMITED: Self = Self(0);

    pub(crate) fn of_token(label: Name) -> Self {
        Self(xxh3_64(label.as_bytes()).cast_signed())
    }
}

/// What an account takes up, or a change in that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) bytes: i64,
    pub(crate) mailboxes: i64,
    /// Finished mail that still has its documents. It counts against no limit until the store is full.
    pub(crate) finished_bytes: i64,
}

impl Usage {
    pub(super) fn bytes(bytes: u64) -> Self {
        Self { bytes: bytes.cast_signed(), ..Self::default() }
    }

    pub(super) fn finished(bytes: u64) -> Self {
        Self { finished_bytes: bytes.cast_signed(), ..Self::default() }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            mailboxes: self.mailboxes + other.mailboxes,
            finished_bytes: self.finished_bytes + other.finished_bytes,
        }
    }

    pub(super) fn negated(self) -> Self {
        Self {
            bytes: -self.bytes,
            mailboxes: -self.mailboxes,
            finished_bytes: -self.finished_bytes,
        }
    }
}

/// A consumer that acts for a model, as far as that decides which mail it gets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Session {
    pub(crate) person: Name,
    /// Empty where it is not known.
    pub(crate) machine: String,
}

/// One person's held mail in one mailbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Held {
    pub(crate) handoffs: u32,
    pub(crate) bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Mailbox {
    pub(crate) name: Name,
    /// Rises with each change, so that a replica can tell that it has missed one.
    pub(crate) revision: i64,
    /// Unfinished handoffs, without notices or held mail.
    pub(crate) waiting: u32,
    pub(crate) waiting_bytes: u64,
    pub(crate) notices: u32,
    pub(crate) held: BTreeMap<Name, Held>,
    /// How many handoffs have come, held ones counting once they are let through.
    pub(crate) arrivals: u64,
    /// Set if the last consumer to come was a session.
    pub(crate) session: Option<Session>,
    /// The last watcher, whose polls are a session's even while its stream is broken.
    pub(crate) watcher: Option<InstanceId>,
    pub(crate) attendance: Attendance,
    /// Mail is numbered under the mailbox's lock, so positions commit in order.
    pub(crate) last_position: i64,
    /// All unfinished mail up to this position is leased or held, so a search for free mail starts here.
    pub(crate) leased_up_to: i64,
    pub(crate) last_seen: Moment,
    /// Changes with the directory entry.
    pub(crate) entry_version: i64,
    /// Who wrote the directory entry, and how much it was charged for that.
    pub(crate) account: Account,
    pub(crate) charged_bytes: u64,
    pub(crate) consumers: Vec<Consumer>,
    /// Streams that have lost the name, until their replicas have closed them.
    pub(crate) evicted: Vec<(StreamId, Eviction)>,
    /// In the order in which they were last given back.
    pub(crate) put_off: Vec<PutOff>,
}

impl Mailbox {
    pub(super) fn new(name: Name, now: Moment) -> Self {
        Self {
            name,
            // A name that is removed and made again must not repeat a revision.
            revision: now.0,
            waiting: 0,
            waiting_bytes: 0,
            notices: 0,
            held: BTreeMap::new(),
            arrivals: 0,
            session: None,
            watcher: None,
            attendance: Attendance::default(),
            last_position: 0,
            leased_up_to: 0,
            last_seen: now,
            entry_version: 0,
            account: Account::UNLIMITED,
            charged_bytes: 0,
            consumers: Vec::new(),
            evicted: Vec::new(),
            put_off: Vec::new(),
        }
    }

    pub(super) fn usage(&self) -> Usage {
        Usage { mailboxes: 1, ..Usage::bytes(self.charged_bytes) }
    }

    /// Adds an unfinished handoff to the counters.
    pub(super) fn count_in(&mut self, record: &Record) {
        if record.is_notice() {
            self.notices += 1;
        } else if let Some(stranger) = held_from(record) {
            let held = self.held.entry(stranger).or_default();
            (held.handoffs, held.bytes) = (held.handoffs + 1, held.bytes + record.bytes);
        } else {
            self.waiting += 1;
            self.waiting_bytes += record.bytes;
        }
    }

    pub(super) fn count_out(&mut self, record: &Record) {
        if record.is_notice() {
            self.notices = self.notices.saturating_sub(1);
        } else if let Some(stranger) = held_from(record) {
            let held = self.held.entry(stranger).or_default();
            held.handoffs = held.handoffs.saturating_sub(1);
            held.bytes = held.bytes.saturating_sub(record.bytes);
            self.held.retain(|_, held| held.handoffs > 0);
        } else {
            self.waiting = self.waiting.saturating_sub(1);
            self.waiting_bytes = self.waiting_bytes.saturating_sub(record.bytes);
        }
    }

    /// The mail that waits or is held.
    pub(super) fn unfinished(&self) -> u32 {
        self.waiting + self.held.values().map(|held| held.handoffs).sum::<u32>()
    }

    pub(crate) fn held_mail(&self) -> Vec<HeldMail> {
        let held = self.held.iter();
        held.map(|(person, held)| HeldMail { person: person.to_string(), handoffs: held.handoffs })
            .collect()
    }

    /// The consumers that hold the name: those with an open stream.
    pub(crate) fn subscribers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.iter().filter(|consumer| consumer.stream().is_some())
    }

    pub(crate) fn subscriber(&self, stream: StreamId) -> Option<&Consumer> {
        self.consumers.iter().find(|consumer| consumer.stream() == Some(stream))
    }

    pub(super) fn subscriber_mut(&mut self, stream: StreamId) -> Option<&mut Consumer> {
        self.consumers.iter_mut().find(|consumer| consumer.stream() == Some(stream))
    }

    pub(crate) fn lessee(&self, position: i64) -> Option<&Consumer> {
        self.consumers.iter().find(|consumer| consumer.has_lease(position))
    }

    fn lease_count(&self) -> u32 {
        self.consumers.iter().map(|consumer| consumer.leases.len() as u32).sum()
    }

    fn leased_notices(&self) -> u32 {
        let count = |consumer: &Consumer| consumer.leases.partition_point(|&at| at < 0) as u32;
        self.consumers.iter().map(count).sum()
    }

    pub(super) fn free_notices(&self) -> u32 {
        self.notices.saturating_sub(self.leased_notices())
    }

    pub(super) fn free_mail(&self) -> u32 {
        self.waiting.saturating_sub(self.lease_count() - self.leased_notices())
    }

    /// How many handoffs have no lease.
    pub(crate) fn available(&self, with_notices: bool) -> u32 {
        self.free_mail() + if with_notices { self.free_notices() } else { 0 }
    }

    pub(super) fn leases_left(&self) -> usize {
        limits::LEASES.saturating_sub(self.lease_count() as usize)
    }

    /// A poll that got nothing leaves no trace.
    pub(super) fn add_poll(&mut self, poll: Consumer) {
        if !poll.leases.is_empty() {
            self.consumers.push(poll);
        }
    }

    /// Takes the lease on `position` from whoever has it. Returns that consumer, if it lasts.
    pub(super) fn end_lease(&mut self, position: i64) -> Option<&mut Consumer> {
        let (index, place) = self.consumers.iter().enumerate().find_map(|(index, consumer)| {
            Some((index, consumer.leases.binary_search(&position).ok()?))
        })?;
        let consumer = &mut self.consumers[index];
        consumer.leases.remove(place);
        if consumer.stream().is_none() && !consumer.is_worth_keeping() {
            self.consumers.remove(index);
            return None;
        }
        Some(&mut self.consumers[index])
    }

    /// Makes the search for free mail find `position` again.
    pub(super) fn offer_again(&mut self, position: i64) {
        if position > 0 {
            self.leased_up_to = self.leased_up_to.min(position - 1);
        }
    }

    /// Removes the consumers that `is_ending` picks, and frees their handoffs.
    pub(super) fn end_consumers(&mut self, is_ending: impl Fn(&Consumer) -> bool) -> Vec<Consumer> {
        let ended: Vec<_> = self.consumers.extract_if(.., |consumer| is_ending(consumer)).collect();
        for &position in ended.iter().flat_map(|consumer| &consumer.leases) {
            self.offer_again(position);
        }
        ended
    }

    /// As [`Self::end_consumers`], and leaves word for their streams.
    pub(super) fn evict(&mut self, cause: Eviction, is_ending: impl Fn(&Consumer) -> bool) {
        let ended = self.end_consumers(is_ending);
        self.evicted.extend(ended.iter().filter_map(|consumer| Some((consumer.stream()?, cause))));
    }
}

fn held_from(record: &Record) -> Option<Name> {
    record.screened_for.filter(|_| record.is_held).map(|reader| record.people.stranger_to(reader))
}
