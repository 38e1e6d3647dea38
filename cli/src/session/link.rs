//! The socket of a session's keeper, and the lines of JSON that pass over it.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use svc_base::Home;

use super::files;
use crate::{
    runtimes::{Anchor, Event},
    session::json_line,
};

/// A keeper answers well before this, whatever its hub does.
const PATIENCE: Duration = Duration::from_secs(4);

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

pub(crate) fn socket(home: &Home, anchor: &Anchor) -> PathBuf {
    let key = match anchor {
        Anchor::Id(id) => format!("id {id}"),
        // Containers that share a home each number their own processes.
        Anchor::Process(id) => {
            format!("process {id} {:?}", fs::read_link("/proc/self/ns/pid").ok())
        }
    };
    files::path(home, &key, "sock")
}

pub(crate) struct Link(BufReader<UnixStream>);

impl Link {
    pub(crate) fn connect(socket: &std::path::Path) -> io::Result<Self> {
        let link = Self(BufReader::new(UnixStream::connect(socket)?));
        link.set_patience(Some(PATIENCE))?;
        Ok(link)
    }

    /// None waits for ever.
    pub(crate) fn set_patience(&self, patience: Option<Duration>) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(patience)
    }

    pub(crate) fn tell(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.get_mut().write_all(&json_line::encode(message)?)
    }

    pub(crate) fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> io::Result<T> {
        self.tell(request)?;
        let mut answer = String::new();
        self.0.read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    }
}
