//! The messages that pass over the socket of a session's keeper.
//!
//! A keeper and an MCP server both outlive an upgrade, so messages only grow: a new field has a
//! default, and a keeper ignores a field or a kind of event that it does not know. A hook replaces
//! a keeper of an older [`VERSION`] at the user's next prompt.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use crate::runtimes::Event;

/// Raise it when a hook needs something new of a keeper. That of xfer 0.2.0 gives none.
pub(super) const VERSION: u32 = 1;
/// A keeper answers well before this, whatever its hub does.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// From the hook. Gets an [`Answer`]. A further line says that the runtime has taken it.
    Event {
        event: Event,
        session_id: Option<String>,
        cwd: Option<PathBuf>,
        transcript: Option<PathBuf>,
    },
    /// From `xfer hook --wake`. Gets `true` when it is time to wake the agent, or `false`.
    Wait,
    /// Gets a [`Profile`].
    Profile,
    /// A tool's result carries these handoffs, which tell the agent to edit `edit_dir`.
    Shown { ids: Vec<String>, edit_dir: Option<PathBuf> },
    /// The agent has read, answered or passed on this handoff.
    Used(String),
    /// Gets a `Result<(), String>`.
    Rename(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    #[serde(default)]
    pub(crate) version: u32,
    pub(crate) for_model: Option<String>,
    pub(crate) for_person: Option<String>,
}

impl Answer {
    pub(super) fn new(for_model: Option<String>, for_person: Option<String>) -> Self {
        Self { version: VERSION, for_model, for_person }
    }
}

/// Who a live session is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Profile {
    pub(crate) name: String,
    /// It only hopes for `name`, and must not act under it.
    #[serde(default)]
    pub(crate) has_no_name: bool,
    /// The `--as` or `XFER_NAME` that it was started with.
    pub(crate) given_name: Option<String>,
    /// Its polls must give this, because its keeper holds the name.
    pub(crate) instance_id: String,
    /// Where it works now.
    pub(crate) dir: PathBuf,
    /// What its envelopes call its own checkout.
    pub(crate) own_dir: PathBuf,
    /// False for a one-shot that has no name of its own.
    pub(crate) takes_mail: bool,
    /// A subagent is the one that asks.
    pub(crate) is_subagent: bool,
    pub(crate) started: SystemTime,
}
