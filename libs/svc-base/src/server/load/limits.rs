//! The numbers behind a service's memory bound. docs/services.md lists them.
//!
//! Each limit is what one person can have. A [`Budget`] keeps a little more for the others.

use std::time::Duration;

use crate::{Budget, http2::FRAME_BYTES, server::places::Places};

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

/// What a request's answer takes in memory until it is encoded, besides its id.
pub(super) const ANSWER_BYTES: usize = 512;

/// A burst ends at this size, so that a handler takes turns with the others.
pub(super) const BURST_BYTES: usize = 512 * KIB;
pub(super) const BURST_MESSAGES: usize = 128;

/// A call that has sent less than this may wait without counting as held back.
pub(super) const READ_AHEAD: usize = 8 * KIB;
/// Calls that may be held back at once. Each can have a full HTTP/2 window buffered.
pub(super) const HELD_BACK_CALLS: usize = 256;

/// What handlers keep: the agents of subscriptions and waiting polls, and answers not yet encoded.
pub(super) const KEPT_BYTES: usize = 48 * MIB;
/// Responses that have not been written to their connections.
pub(super) const UNSENT_RESPONSES: usize = 96 * MIB;

/// A caller that moves less than [`MIN_PROGRESS`] in this time has stalled. It loses the memory that
/// it holds, but only if others need it.
pub(super) const STALL_TIME: Duration = Duration::from_secs(5);
pub(super) const MIN_PROGRESS: usize = 64 * KIB;

/// What one call may have in transit, and so what it costs in memory while it is held back.
pub(crate) const STREAM_WINDOW: u32 = 512 << 10;

/// What a connection can keep in its buffers, those of TLS included, once it has carried large
/// messages.
pub const CONNECTION_BYTES: usize = 400 * KIB;
/// What an open call takes, with the start of a request that it may have buffered.
pub const CALL_BYTES: usize = 32 * KIB;
/// The program itself.
const BASE_BYTES: usize = 32 * MIB;

/// The most that callers can make a service use, besides what its handlers hold.
pub(crate) fn memory_bound(max_connections: usize) -> usize {
    // A request is in memory twice while it is decoded or stamped.
    let requests = 2 * Budget::total(SMALL_MESSAGES + LARGE_MESSAGES + KEPT_BYTES);
    let held_back = Budget::total(HELD_BACK_CALLS) * (STREAM_WINDOW + FRAME_BYTES) as usize;
    let connections = Places::total(max_connections) * CONNECTION_BYTES;
    let calls = streams_per_connection(max_connections) * CALL_BYTES;
    BASE_BYTES + requests + held_back + Budget::total(UNSENT_RESPONSES) + connections + calls
}

/// As many as all the calls that can be open. sender-svc carries everyone's calls over one
/// connection, where a lower limit would make one person's call wait for another's to end.
pub(crate) fn streams_per_connection(max_connections: usize) -> usize {
    Budget::total(max_connections * CALLS_PER_CONNECTION) + Budget::total(HEALTH_CHECKS)
}
