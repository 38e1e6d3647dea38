//! Who is acting. Finding that out can fail, and never falls back to another agent's name.
//!
//! The name is the session's, if a session is acting and no other name was given. Otherwise it is
//! the one that was given, or else the checkout's.

use std::path::Path;

use anyhow::ensure;
use serde_json::{Map, Value};
use svc_base::Home;
use xfer_checkout::{Search, Workdir};
use xfer_client::{Client, Inbox};
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, Handoff},
};

use super::lookup;
use crate::{
    hub::{self, Log},
    runtimes::{self, NOT_FOR_SUBAGENTS, SessionKey},
    session::{self, NOT_FOR_ONE_SHOTS, Session, files::SavedSession, names},
};

pub(crate) const UNKNOWN_WORKDIR: &str =
    "this server cannot tell where you work; call again with `cwd`";

pub(crate) struct Actor {
    pub(crate) home: Home,
    pub(crate) name: Name,
    /// Where it works now. None if that is not known: it is never guessed.
    pub(crate) workdir: Option<Workdir>,
    pub(super) role: Role,
}

pub(super) enum Role {
    Session(Box<Session>),
    /// A session whose keeper is out of reach, as from a sandbox, under the name that it last had.
    SandboxedSession,
    /// A script or an MCP client with a name of its own.
    Named,
    /// A shell that was given no name, and so has its checkout's.
    Unnamed,
}

impl Actor {
    /// The agent that runs this process from its shell. `given` is from `--as` or `XFER_NAME`.
    pub(crate) async fn of_shell(home: &Home, given: Option<Name>) -> anyhow::Result<Self> {
        let workdir = session::workdir(home, Path::new("."))?;
        let (mut keys, mut sessions) = (Vec::new(), Vec::new());
        for runtime in runtimes::ALL {
            let own_keys = runtime.keys_in_shell();
            sessions.extend(Session::find(home, &own_keys, runtime.is_subagents_shell()).await?);
            keys.extend(own_keys);
        }
        // One runtime may have started another, which inherits its variables.
        let youngest = sessions.into_iter().max_by_key(|session| session.profile.started);
        let (name, role) = match youngest.filter(|session| session.answers_to(given)) {
            Some(session) => return Self::of_session(home, session, Some(workdir)).await,
            None => match (last_name(home, &keys, given), given) {
                (Some(name), _) => (name, Role::SandboxedSession),
                (None, Some(name)) => (name, Role::Named),
                (None, None) => (names::of_checkout(home, &workdir)?, Role::Unnamed),
            },
        };
        Ok(Self { home: home.clone(), name, workdir: Some(workdir), role })
    }

    /// The session behind a tool call that came with `meta`, to a server that the processes
    /// `ancestors` started. None for a client without hooks.
    pub(crate) async fn of_call(
        home: &Home,
        given: Option<Name>,
        meta: &Map<String, Value>,
        ancestors: &[SessionKey],
    ) -> anyhow::Result<Option<Self>> {
        // A call that names its session may come through a server that has another's environment.
        let (keys, is_subagent, given) =
            match runtimes::ALL.iter().find_map(|runtime| runtime.session_of_call(meta)) {
                Some((key, is_subagent)) => (vec![key], is_subagent, None),
                None => (ancestors.to_vec(), false, given),
            };
        let found = Session::find(home, &keys, is_subagent).await?;
        let Some(session) = found.filter(|session| session.answers_to(given)) else {
            ensure!(
                last_name(home, &keys, given).is_none(),
                "this session is offline; its next prompt brings it back"
            );
            return Ok(None);
        };
        let workdir = session::workdir(home, &session.profile.dir).ok();
        Self::of_session(home, session, workdir).await.map(Some)
    }

    /// A session that does not hold a name yet must not act under the one that it hopes for.
    async fn of_session(
        home: &Home,
        mut session: Session,
        workdir: Option<Workdir>,
    ) -> anyhow::Result<Self> {
        if session.profile.has_no_name {
            // This waits for a hub that is restarting, and says what is wrong with one that is away.
            hub::client(home)?.agents(Some(session.name)).await?;
            session = session.refresh().await?;
            ensure!(
                !session.profile.has_no_name,
                "this session has no name yet; try again, or see {}",
                Log::of_keepers(home).path().display()
            );
        }
        let (home, name) = (home.clone(), session.name);
        Ok(Self { home, name, workdir, role: Role::Session(Box::new(session)) })
    }

    /// An agent that is no session.
    pub(crate) fn named(home: &Home, name: Name, workdir: Option<Workdir>) -> Self {
        Self { home: home.clone(), name, workdir, role: Role::Named }
    }

    pub(crate) fn session(&self) -> Option<&Session> {
        match &self.role {
            Role::Session(session) => Some(session),
            _ => None,
        }
    }

    /// The directory `dir`, or else the one where it works.
    pub(crate) fn workdir_or(&self, dir: Option<&Path>) -> anyhow::Result<Option<Workdir>> {
        let given = dir.map(|dir| session::workdir(&self.home, dir)).transpose()?;
        Ok(given.or_else(|| self.workdir.clone()))
    }

    /// A new one each time, which picks up settings that did not exist at the start.
    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        hub::client(&self.home)
    }

    /// The id that it means by `text`, which may be the short form that tables print.
    pub(crate) async fn id(&self, text: &str) -> anyhow::Result<HandoffId> {
        lookup::whole_id(&self.home, text.parse()?).await
    }

    pub(crate) async fn optional_id(
        &self,
        text: Option<&str>,
    ) -> anyhow::Result<Option<HandoffId>> {
        let Some(text) = text else { return Ok(None) };
        self.id(text).await.map(Some)
    }

    /// Who it sends as, when it will itself wait for the answer. If a live session has its name,
    /// the answer would wake that session too, so it is then `NAME-user`. A repeat of the handoff
    /// `id` keeps its first sender.
    pub(crate) async fn beside_session(self, id: Option<&str>) -> anyhow::Result<Self> {
        let is_no_session = matches!(self.role, Role::Named | Role::Unnamed);
        let other = format!("{}-user", self.name).parse().ok().filter(|_| is_no_session);
        let Some(other) = other.filter(|&name| names::is_covered(&self.home, name)) else {
            return Ok(self);
        };
        let client = self.client()?;
        let first = match id.and_then(|id| id.parse().ok()) {
            Some(id) => client.status(id).await.ok(),
            None => None,
        };
        let is_apart = match first {
            Some(first) => first.handoff().sender == *other,
            None => client
                .agents(Some(self.name))
                .await?
                .iter()
                .any(|it| it.online && it.session.is_some()),
        };
        Ok(if is_apart { Self { name: other, ..self } } else { self })
    }

    /// A consumer of its mail, which saves documents in `doc_dir` or the usual folder.
    pub(crate) fn inbox(&self, doc_dir: Option<&Path>) -> anyhow::Result<Inbox> {
        let inbox =
            Inbox::new(&self.client()?, self.name, doc_dir.unwrap_or(&self.home.documents()))?;
        Ok(match self.session() {
            // Its keeper holds the name, so the hub lets it poll only as that same consumer.
            Some(session) => inbox.with_instance(&session.profile.instance_id),
            None => inbox,
        })
    }

    /// Its directory entry. A session that is a guest in another checkout gives its own.
    pub(crate) async fn agent(&self, search: &Search) -> Agent {
        let own =
            self.session().and_then(|it| session::workdir(&self.home, &it.profile.own_dir).ok());
        let agent = match own.as_ref().or(self.workdir.as_ref()) {
            Some(workdir) => workdir.agent(search).await,
            None => Agent::default(),
        };
        Agent { name: self.name.to_string(), ..agent }
    }

    /// A one-shot or a handler may still take the answers to its own tasks.
    pub(crate) fn ensure_takes_mail(&self, only_answers: bool) -> anyhow::Result<()> {
        let profile = self.session().map(|session| &session.profile);
        ensure!(profile.is_none_or(|profile| !profile.is_subagent), NOT_FOR_SUBAGENTS);
        ensure!(
            only_answers || names::handled_by(self.name).is_none(),
            "a handler takes no mail, since that belongs to its listener; for an answer, use \
             `xfer wait ID` or the `wait` tool"
        );
        ensure!(only_answers || profile.is_none_or(|it| it.takes_mail), NOT_FOR_ONE_SHOTS);
        Ok(())
    }

    /// As [`Self::ensure_recipient_of`], for what only its sender may do.
    pub(super) fn ensure_sender_of(&self, handoff: &Handoff) -> anyhow::Result<()> {
        let Handoff { id, sender, .. } = handoff;
        ensure!(
            matches!(self.role, Role::Unnamed) || *sender == *self.name,
            "{id} was sent by {sender}, not by you ({})",
            self.name
        );
        Ok(())
    }

    /// Only its recipient answers or finishes a handoff. A shell with no name of its own acts for
    /// whoever that is, since an envelope's `xfer reply ID` gives none.
    pub(super) fn ensure_recipient_of(&self, handoff: &Handoff) -> anyhow::Result<()> {
        let Handoff { id, recipient, .. } = handoff;
        ensure!(
            matches!(self.role, Role::Unnamed) || *recipient == *self.name,
            "{id} was sent to {recipient}, not to you ({})",
            self.name
        );
        Ok(())
    }
}

/// The name that a session with one of `keys` had when its keeper last saved it.
fn last_name(home: &Home, keys: &[SessionKey], given: Option<Name>) -> Option<Name> {
    keys.iter().find_map(|key| {
        let SessionKey::Id(id) = key else { return None };
        SavedSession::load(home, id)?.name_under(given)
    })
}
