//! The messages that pass over the socket of a session's keeper.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use crate::runtimes::Event;

/// A keeper answers well before this, whatever its hub does.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// From the hook. Gets an [`Answer`]. A further line says that the runtime has taken it.
    Event { event: Event, session_id: Option<String>, cwd: Option<PathBuf> },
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

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) for_model: Option<String>,
    pub(crate) for_person: Option<String>,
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
