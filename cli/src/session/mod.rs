//! Sessions of agent runtimes: their hook, their keeper, and how other processes find that keeper.

mod connection;
pub(crate) mod files;
pub(crate) mod hook;
pub(crate) mod keeper;
pub(crate) mod names;
mod protocol;

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use svc_base::Home;
use xfer_checkout::{Machine, Workdir};
use xfer_proto::{HandoffId, Name};

pub(crate) use self::connection::Connection;
use self::protocol::{ANSWER_TIMEOUT, Profile, Request};
use crate::runtimes::SessionKey;

pub(crate) const NOT_FOR_ONE_SHOTS: &str = "A one-shot run has no mailbox, unless --as or \
    XFER_NAME gives it a name that nobody holds. It can still wait for the answers to its tasks.";

/// The directory `dir`, on the machine that `home` identifies.
pub(crate) fn workdir(home: &Home, dir: &Path) -> anyhow::Result<Workdir> {
    Workdir::open(dir, Machine::identify(home.machine_seed().ok()))
        .with_context(|| format!("cannot use {} as `cwd`", dir.display()))
}

/// A live session, as its keeper describes it.
pub(crate) struct Session {
    socket: PathBuf,
    pub(crate) name: Name,
    pub(crate) profile: Profile,
}

impl Session {
    /// The first of `keys` that is a session's. Fails if its keeper has died or does not answer.
    pub(crate) async fn find(
        home: &Home,
        keys: &[SessionKey],
        is_subagent: bool,
    ) -> anyhow::Result<Option<Self>> {
        for key in keys {
            let socket = files::socket(home, key);
            match Connection::open(&socket).await {
                Ok(keeper) => return Self::ask(keeper, socket, is_subagent).await.map(Some),
                // A sandbox may refuse every socket, whether or not it is there.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                Err(_) => ensure!(
                    !files::is_of_live_session(&socket, key),
                    "this session's keeper has stopped, so its name is not known; try again, \
                     since the session's next hook starts another"
                ),
            }
        }
        Ok(None)
    }

    pub(crate) async fn refresh(self) -> anyhow::Result<Self> {
        Self::ask(Connection::open(&self.socket).await?, self.socket, self.profile.is_subagent)
            .await
    }

    async fn ask(
        mut keeper: Connection,
        socket: PathBuf,
        is_subagent: bool,
    ) -> anyhow::Result<Self> {
        let asked = keeper.ask(&Request::Profile, ANSWER_TIMEOUT).await;
        let mut profile: Profile =
            asked.context("this session's keeper does not answer, so its name is not known")?;
        profile.is_subagent |= is_subagent;
        Ok(Self { socket, name: profile.name.parse()?, profile })
    }

    /// Whether a process that was given this name acts as the session. The name that the session
    /// was started with is inherited by all that it runs, and so asks for no other.
    pub(crate) fn answers_to(&self, given: Option<Name>) -> bool {
        given.is_none_or(|given| {
            given == self.name || self.profile.given_name.as_deref() == Some(&*given)
        })
    }

    /// Leaves the acks of `ids` to the keeper, which waits for proof that the model had them.
    pub(crate) async fn note_shown(&self, ids: &[HandoffId], edit_dir: Option<PathBuf>) {
        let ids = ids.iter().map(ToString::to_string).collect();
        self.tell(&Request::Shown { ids, edit_dir }).await;
    }

    /// Reading, answering or passing on a handoff proves that the model had its envelope.
    pub(crate) async fn note_used(&self, id: HandoffId) {
        self.tell(&Request::Used(id.to_string())).await;
    }

    /// If the keeper misses this, the mail comes again.
    async fn tell(&self, request: &Request) {
        if let Ok(mut keeper) = Connection::open(&self.socket).await {
            drop(keeper.send(request).await);
        }
    }

    pub(crate) async fn rename(&self, name: Name) -> anyhow::Result<()> {
        let (mut keeper, request) =
            (Connection::open(&self.socket).await?, Request::Rename(name.to_string()));
        // The keeper's own calls to the hub have time limits.
        let renamed: Result<(), String> = keeper.ask(&request, Duration::MAX).await?;
        renamed.map_err(anyhow::Error::msg)
    }
}
