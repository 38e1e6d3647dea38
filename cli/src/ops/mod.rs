//! Follows tasks and their conversations, for the commands and the MCP server alike.

pub(crate) mod changes;
pub(crate) mod context;
mod conversation;
pub(crate) mod here;
mod placement;
mod wait;

use std::time::Duration;

use tokio::time::Instant;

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
