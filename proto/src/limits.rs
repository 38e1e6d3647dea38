//! The fixed limits of the contract. Those that an operator can change are receiver-svc flags.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A document without its stamp. Leaves room for the envelope within [`RESPONSE_BYTES`].
pub const DOCUMENT_BYTES: usize = 3 * MIB;
/// A request that is still read, so that a 16 MiB document is refused and its stream lives.
pub const REQUEST_BYTES: usize = 16 * MIB + 64 * KIB;
/// The values in one request, counting each list entry and its fields. No valid one has as many.
pub const REQUEST_FIELDS: usize = 16_384;
/// What a stock gRPC client decodes.
pub const RESPONSE_BYTES: usize = 4 * MIB;

pub const ATTACHMENTS: usize = 32;
/// All the attachments of one handoff.
pub const ATTACHMENT_BYTES: usize = 64 * MIB;
/// Each list in the description of a handoff's changes.
pub const CHANGES_LISTED: usize = 16;
/// The earlier snapshots that a handoff's changes name.
pub const HELD_SNAPSHOTS: usize = 64;
/// One message of an upload or a download.
pub const CHUNK_BYTES: usize = MIB;

pub const NAME_BYTES: usize = 64;
pub const SUMMARY_CHARS: usize = 1000;
/// A path, a description or the progress of a task.
pub const PATH_BYTES: usize = KIB;
pub const URL_BYTES: usize = 8 * KIB;
/// Why a handoff was rejected. Holds the last lines of a handler's output.
pub const REASON_BYTES: usize = 2 * KIB;
/// Any other text.
pub const TEXT_BYTES: usize = 255;
/// An envelope's text stays below this, so that agent hooks show it whole.
pub const ENVELOPE_CHARS: usize = 8000;

pub const CHECKOUTS: usize = 256;
pub const REPOS: usize = 16;
/// The threads that one workspace lists.
pub const THREADS: usize = 16;
pub const AGENT_BYTES: usize = MIB;
pub const ACK_IDS: usize = 10_000;
pub const WAIT_IDS: usize = 256;
pub const POOL_MEMBERS: usize = 256;
/// The failures that may count against one job of a pool.
pub const POOL_TRIES: u32 = 3;
/// The leases of one mailbox. Past this, mail waits until one ends.
pub const LEASES: usize = 10_000;

/// What one person may have held in one mailbox.
pub const HELD_HANDOFFS: u32 = 100;
pub const HELD_BYTES: usize = 128 * MIB;

/// The threads that one person may have accepted, and likewise the people, counted for each machine.
pub const ACCEPTED: usize = 1000;

pub const PAGE_BYTES: usize = MIB;
pub const DEFAULT_PAGE_SIZE: u32 = 100;
pub const PAGE_SIZE: u32 = 1000;

pub const DEFAULT_UNACKED: u32 = 64;
pub const UNACKED: u32 = 1024;

/// Ends a `Receive` before the common 60 s idle limit of proxies and MCP clients.
pub const RECEIVE_WAIT: Duration = Duration::from_secs(50);
/// The lease of a poll that does not choose its own.
pub const DEFAULT_LEASE: Duration = Duration::from_secs(30);
pub const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);
/// How long the leases of a subscriber with `keep_leases` outlive its stream.
pub const RESUME_WITHIN: Duration = Duration::from_secs(120);
pub const HEARTBEAT: Duration = Duration::from_secs(15);

/// How long a stall lasts before the task's sender is told.
pub const STALL_NOTICE_AFTER: Duration = Duration::from_secs(30);
/// The least time between two notices of one cause for one task.
pub const STALL_NOTICE_INTERVAL: Duration = Duration::from_secs(30 * 60);
