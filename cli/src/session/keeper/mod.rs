//! The keeper: one process for each live session of an agent runtime.
//!
//! It holds the session's name, takes its mail and wakes it. The session's first hook starts it,
//! and it ends with the runtime. If it is killed, the next hook starts another, and the mail that
//! it had not acked comes again.
//!
//! [`state`] makes every decision, with [`rules`], [`stalls`] and [`mailbox`], and does no input
//! or output.
//! [`server`] feeds it the socket's requests and the time, and [`worker`] makes its calls to the hub.

mod mailbox;
#[cfg(test)]
mod model_test;
mod naming;
mod place;
mod rules;
mod server;
mod stalls;
mod state;
mod words;
mod worker;

use std::{
    env, fs,
    os::{fd::OwnedFd, unix::net},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use svc_base::Home;
use xfer_checkout::Search;
use xfer_proto::Name;

pub(crate) use self::server::run;
use super::{Connection, files};
use crate::{hub::Log, runtimes::Runtime};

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
pub(super) struct SessionInfo {
    /// The session ends with this process.
    pub(super) process: u32,
    pub(super) session_id: Option<String>,
    /// The session whose name this one takes up, if it has none of its own.
    pub(super) continues: Option<String>,
    pub(super) dir: PathBuf,
    pub(super) is_one_shot: bool,
    /// The name in its environment was meant for another session.
    pub(super) is_name_for_another: bool,
    /// Nothing will tell of its end, so it holds its name only during a turn.
    pub(super) ends_when_idle: bool,
}

/// Starts a keeper at `socket`, unless another hook just has, and connects to it.
pub(super) async fn start(
    home: &Home,
    socket: &Path,
    session: &SessionInfo,
) -> anyhow::Result<Connection> {
    let _lock = files::lock(home)?;
    if let Ok(keeper) = Connection::open(socket).await {
        return Ok(keeper);
    }
    drop(fs::remove_file(socket));
    // Bound here and handed over, so that hooks can queue while the keeper starts.
    let listener = net::UnixListener::bind(socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    let keeper = Connection::open(socket).await?;
    Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .args(["--keep", &serde_json::to_string(session)?])
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Log::of_keepers(home).open().map_or_else(|_| Stdio::null(), Stdio::from))
        .spawn()?;
    Ok(keeper)
}
