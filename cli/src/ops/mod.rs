//! What a command or a tool can do, each written once. Nothing here parses arguments or prints.

pub(crate) mod accept;
mod actor;
pub(crate) mod changes;
pub(crate) mod finish;
pub(crate) mod lookup;
pub(crate) mod name;
pub(crate) mod overview;
mod placement;
pub(crate) mod prune;
pub(crate) mod receive;
pub(crate) mod retry;
pub(crate) mod run_log;
pub(crate) mod send;
pub(crate) mod setup;
pub(crate) mod wait;
pub(crate) mod worktree;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use self::actor::{Actor, UNKNOWN_WORKDIR};

/// A wait of no time still has to make its calls.
pub(crate) const SHORTEST_TIMEOUT: Duration = Duration::from_secs(3);
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// When a wait of this length ends. None: never.
pub(crate) fn deadline(wait: Option<Duration>) -> Instant {
    Instant::now() + wait.map_or(FOR_EVER, |wait| wait.min(FOR_EVER))
}
