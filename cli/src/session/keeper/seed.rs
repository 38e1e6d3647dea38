//! What a keeper is started with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use svc_base::Home;
use xfer_checkout::Search;
use xfer_proto::Name;

use crate::runtimes::Runtime;

/// What the hook's command line and environment say.
pub(crate) struct Settings {
    pub(crate) home: Home,
    pub(crate) runtime: &'static dyn Runtime,
    pub(crate) given_name: Option<Name>,
    pub(crate) max_wakes: u32,
    pub(crate) search: Search,
}

/// What the first hook knows of a session.
#[derive(Serialize, Deserialize)]
pub(crate) struct SessionInfo {
    /// The session ends with this process.
    pub(crate) process: u32,
    pub(crate) session_id: Option<String>,
    /// The session whose name this one takes up, if it has none of its own.
    pub(crate) continues: Option<String>,
    pub(crate) dir: PathBuf,
    pub(crate) is_one_shot: bool,
    /// The name in its environment was meant for another session.
    pub(crate) is_name_for_another: bool,
    /// Nothing will tell of its end, so it holds its name only during a turn.
    pub(crate) ends_when_idle: bool,
}
