//! What a keeper is started with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ops::here::Search, runtimes::Runtime};

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// After this many wake-ups with no prompt from the user, mail waits for one
    #[arg(long, env = "XFER_MAX_WAKES", value_name = "N", default_value_t = 50)]
    pub(super) max_wakes: u32,
    #[command(flatten)]
    pub(super) search: Search,
}

/// What the first hook knows of a session.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seed {
    pub(crate) runtime: Runtime,
    /// The session ends with this process.
    pub(crate) process: u32,
    pub(crate) session_id: Option<String>,
    /// The session whose name this one takes up, if it has none of its own.
    pub(crate) continues: Option<String>,
    pub(crate) dir: PathBuf,
    pub(crate) is_one_shot: bool,
    /// It has only the hooks of xfer 0.1.0's settings.
    pub(crate) has_old_hooks: bool,
    /// The name in its environment was meant for another session.
    pub(crate) is_name_for_another: bool,
    /// Nothing will tell of its end, so it holds its name only during a turn.
    pub(crate) ends_when_idle: bool,
}
