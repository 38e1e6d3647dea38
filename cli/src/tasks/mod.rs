//! Follows tasks and their conversations, for the commands and the MCP server alike.

mod conversation;
mod placement;
mod wait;

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;
use xfer_proto::v1::{Handoff, HandoffStatus};

pub(crate) use self::{
    conversation::{conversation, find},
    placement::placement,
    wait::{Ending, Progress, Wait},
};

const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// When a wait of this length ends. None: never.
pub(crate) fn deadline(wait: Option<Duration>) -> Instant {
    Instant::now() + wait.map_or(FOR_EVER, |wait| wait.min(FOR_EVER))
}

pub(crate) fn handoff(status: &HandoffStatus) -> &Handoff {
    static NONE: LazyLock<Handoff> = LazyLock::new(Handoff::default);
    status.handoff.as_ref().unwrap_or(&NONE)
}
