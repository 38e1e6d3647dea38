//! The numbers behind a service's memory bound. docs/services.md adds them up.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// On average: a session has a subscription and a poll.
pub(super) const CALLS_PER_CONNECTION: usize = 2;
pub(super) const HEALTH_CHECKS: usize = 256;

/// Messages up to this size have memory of their own, so that they never queue behind large ones.
pub(super) const SMALL_MESSAGE: usize = 64 * KIB;
pub(super) const SMALL_MESSAGES: usize = 16 * MIB;
/// Enough to fill a commit many times over, and to hold the largest request.
pub(super) const LARGE_MESSAGES: usize = 32 * MIB;
/// What a message takes in memory besides its encoded size.
pub(super) const MESSAGE_OVERHEAD: usize = KIB;

/// A burst ends at this size, so that a handler takes turns with the others.
pub(super) const BURST_BYTES: usize = 512 * KIB;
pub(super) const BURST_MESSAGES: usize = 128;

/// A call that has sent less than this may wait without counting as held back.
pub(super) const READ_AHEAD: usize = 8 * KIB;
/// Calls that may be held back at once. Each can have a full HTTP/2 window buffered.
pub(super) const HELD_BACK_CALLS: usize = 256;

/// The requests that handlers keep, such as the agents of subscriptions and waiting polls.
pub(super) const KEPT_REQUESTS: usize = 48 * MIB;
/// Responses that have not been written to their connections.
pub(super) const UNSENT_RESPONSES: usize = 96 * MIB;

/// Whether `bytes` may be added to the `used` part of `limit`. Large claims stop early, which
/// leaves room for small ones.
pub(super) fn has_room(bytes: usize, used: usize, limit: usize) -> bool {
    bytes * 4 <= limit.saturating_sub(used)
}

/// A caller that moves less than [`MIN_PROGRESS`] in this time has stalled. It loses the memory that
/// it holds, but only if others need it.
pub(super) const STALL_TIME: Duration = Duration::from_secs(5);
pub(super) const MIN_PROGRESS: usize = 64 * KIB;
