//! What the store knows of mailboxes and handoffs.

use std::time::Duration;

use xfer_proto::{
    HandoffId, Name,
    v1::{EditTarget, HandoffStatus, Kind, State},
};

use super::Content;
use crate::moment::Moment;

/// How stale `last_seen` may be, so that an agent that polls does not cost a write each time.
const SEEN_PRECISION: Duration = Duration::from_secs(10);

/// The limits that an operator sets.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) mailbox_handoffs: u32,
    pub(crate) mailbox_bytes: u64,
    pub(crate) reply_depth: u32,
    pub(crate) retention: Duration,
}

/// One run of one receiver. Its holds last as long as its lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ReplicaId(pub(crate) i64);

/// One subscription. A replica delivers only while the mailbox names this very hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct HoldId {
    pub(crate) replica: ReplicaId,
    pub(crate) epoch: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Hold {
    pub(crate) id: HoldId,
    /// A hash of the runtime's `instance_id`; zero if it gave none.
    pub(crate) instance: i64,
    /// The position of the last handoff that went to this subscription.
    pub(crate) cursor: i64,
    /// How many of those are unfinished.
    pub(crate) unacked: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mailbox {
    pub(crate) name: Name,
    pub(crate) waiting: u32,
    pub(crate) waiting_bytes: u64,
    /// Mail is numbered under the mailbox's lock, so positions commit in order.
    pub(crate) last_position: i64,
    pub(crate) last_seen: Moment,
    /// Changes with the agent's description, workspace or checkouts.
    pub(crate) agent_version: i64,
    pub(crate) hold: Option<Hold>,
}

impl Mailbox {
    pub(super) fn new(name: Name, now: Moment) -> Self {
        Self {
            name,
            waiting: 0,
            waiting_bytes: 0,
            last_position: 0,
            last_seen: now,
            agent_version: 0,
            hold: None,
        }
    }

    pub(super) fn see(&mut self, now: Moment) {
        if now.since(self.last_seen) > SEEN_PRECISION {
            self.last_seen = now;
        }
    }

    /// The unfinished handoffs that have not gone to the present holder.
    pub(crate) fn undelivered(&self) -> u32 {
        self.waiting.saturating_sub(self.hold.map_or(0, |hold| hold.unacked))
    }
}

/// What the rules need to know of a handoff.
#[derive(Debug, Clone)]
pub(crate) struct Record {
    /// The store's key, which orders the history. Zero until the record is saved.
    pub(crate) seq: i64,
    pub(crate) id: HandoffId,
    pub(crate) sender: Name,
    pub(crate) recipient: Name,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) position: i64,
    /// How many `reply_to` links lead here.
    pub(crate) depth: u32,
    pub(crate) bytes: u64,
    /// Tells a duplicate from a conflict, even after the document is gone.
    pub(crate) fingerprint: [u8; 16],
    pub(crate) kind: Kind,
    pub(crate) edit_target: EditTarget,
    pub(crate) recipient_online: bool,
    pub(crate) accepted_at: Moment,
    pub(crate) expires_at: Option<Moment>,
    pub(crate) state: State,
    /// When it was finished or, until then, accepted.
    pub(crate) changed_at: Moment,
    pub(crate) attempts: u32,
    /// Until when `Receive` skips it.
    pub(crate) leased_until: Moment,
    pub(crate) reject_reason: String,
}

impl Record {
    /// When its `ttl` ran out, if that has happened and is not yet recorded.
    pub(super) fn overdue(&self, now: Moment) -> Option<Moment> {
        self.expires_at.filter(|&expiry| expiry <= now && !self.state.is_final())
    }

    pub(crate) fn into_status(self, content: Content, now: Moment) -> HandoffStatus {
        let (state, changed_at) =
            self.overdue(now).map_or((self.state, self.changed_at), |at| (State::Expired, at));
        HandoffStatus {
            handoff: Some(content.into_handoff(self.kind, self.edit_target)),
            state: state.into(),
            accepted_at: Some(self.accepted_at.into()),
            finished_at: state.is_final().then(|| changed_at.into()),
            attempts: self.attempts,
            reject_reason: self.reject_reason,
            ..Default::default()
        }
    }
}
