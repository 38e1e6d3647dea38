//! A consumer as the store knows it: one reader of a mailbox, with its leases.

use std::sync::Arc;

use xfer_proto::{
    HandoffId,
    v1::{Activity, LostLease},
};
use xxhash_rust::xxh3::xxh3_64;

use super::put_off::{Pause, Trouble};
use crate::moment::Moment;

/// One run of one receiver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ReplicaId(pub(crate) i64);

/// One `Subscribe` stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub(crate) replica: ReplicaId,
    pub(crate) number: i64,
}

/// One runtime, across its streams and polls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct InstanceId(pub(crate) i64);

impl InstanceId {
    /// None for a runtime that gave no `instance_id`.
    pub(crate) fn of(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self(xxh3_64(text.as_bytes()).cast_signed()))
    }

    /// One that no later call can name.
    pub(crate) fn anonymous() -> Self {
        Self(fastrand::i64(..))
    }
}

/// The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Role {
    Poll = 0,
    /// The name's only subscriber.
    Lone = 1,
    LoneKeepingLeases = 2,
    PoolMember = 3,
    /// A lone subscriber that takes its mail with polls.
    Watcher = 4,
}

impl Role {
    /// Whether its leases outlive its stream.
    pub(super) fn keeps_leases(self) -> bool {
        matches!(self, Self::LoneKeepingLeases | Self::PoolMember)
    }

    pub(super) fn shares_with(self, other: Self) -> bool {
        self == Self::PoolMember && other == Self::PoolMember
    }
}

/// How long a consumer lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    StreamEnds(StreamId),
    /// In steady time: for a poll, and for a subscriber that may come back.
    Time(Moment),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Consumer {
    pub(crate) instance: InstanceId,
    pub(crate) role: Role,
    pub(crate) until: Until,
    pub(crate) activity: Activity,
    /// What people are told to call it. Set if its role keeps leases.
    pub(crate) member: Option<Arc<str>>,
    /// The positions of its handoffs, in order.
    pub(crate) leases: Vec<i64>,
    /// Leases that it has lost, until the replica with its stream has told it.
    pub(crate) lost: Vec<LostLease>,
    pub(crate) trouble: Option<Trouble>,
    /// The threads in which this pool member waits for an answer, oldest first.
    pub(crate) asked_in: Vec<HandoffId>,
}

impl Consumer {
    pub(super) fn new(instance: InstanceId, role: Role, until: Until) -> Self {
        let (member, leases, lost, trouble, asked_in) = Default::default();
        let activity = Activity::Unspecified;
        Self { instance, role, until, activity, member, leases, lost, trouble, asked_in }
    }

    pub(crate) fn pause(&self) -> Option<&Pause> {
        self.trouble.as_ref()?.pause.as_ref()
    }

    /// Whether it has anything to come back to after its stream has broken.
    pub(super) fn is_worth_keeping(&self) -> bool {
        let has_past = self.trouble.is_some() || !self.asked_in.is_empty();
        !self.leases.is_empty() || (has_past && self.role.keeps_leases())
    }

    pub(crate) fn stream(&self) -> Option<StreamId> {
        match self.until {
            Until::StreamEnds(stream) => Some(stream),
            Until::Time(_) => None,
        }
    }

    pub(crate) fn has_lease(&self, position: i64) -> bool {
        self.leases.binary_search(&position).is_ok()
    }

    pub(super) fn add_lease(&mut self, position: i64) {
        if let Err(place) = self.leases.binary_search(&position) {
            self.leases.insert(place, position);
        }
    }
}

/// Why a stream no longer holds its name. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Eviction {
    TakenOver = 0,
    /// By a newer stream of the same instance.
    Replaced = 1,
    Left = 2,
}
