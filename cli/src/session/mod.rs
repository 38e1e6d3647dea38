//! Finds the session of an agent runtime that a command or a tool call belongs to.
//!
//! Each live session has a keeper, a process that holds its name. All else asks the keeper.

pub(crate) mod files;
pub(crate) mod hook;
pub(crate) mod json_line;
pub(crate) mod keeper;
pub(crate) mod link;

use std::path::PathBuf;

use anyhow::ensure;
use svc_base::Home;
use xfer_client::Inbox;
use xfer_proto::{HandoffId, Name};

use self::{
    files::SavedSession,
    link::{Link, Profile, Request},
};
use crate::{
    ops::here::Here,
    runtimes::{Anchor, NOT_FOR_SUBAGENTS, Runtime, codex},
};

pub(crate) const NOT_FOR_ONE_SHOTS: &str = "A one-shot run has no mailbox, unless --as or \
    XFER_NAME gives it a name that nobody holds. It can still wait for the answers to its tasks.";

pub(crate) struct Session {
    socket: PathBuf,
    pub(crate) name: Name,
    pub(crate) profile: Profile,
}

impl Session {
    /// The first of `anchors` that has a keeper.
    pub(crate) fn find(home: &Home, anchors: impl IntoIterator<Item = Anchor>) -> Option<Self> {
        anchors.into_iter().find_map(|anchor| {
            let socket = link::socket(home, &anchor);
            let profile: Profile = Link::connect(&socket).ok()?.ask(&Request::Profile).ok()?;
            Some(Self { socket, name: profile.name.parse().ok()?, profile })
        })
    }

    /// The session whose shell runs this process. One runtime may have started another, which then
    /// inherits its variables, so the youngest wins.
    pub(crate) fn of_shell(home: &Home) -> Option<Self> {
        let found = Runtime::all().filter_map(|runtime| {
            let session = Self::find(home, runtime.dialect().anchors_in_shell())?;
            let is_subagent = runtime == Runtime::Codex && codex::events::is_subagents_shell();
            Some(session.for_subagent(is_subagent))
        });
        found.max_by_key(|session| session.profile.started)
    }

    /// The last name of this shell's session, for when a sandbox keeps its keeper out of reach.
    pub(crate) fn remembered_name(home: &Home, given: Option<Name>) -> Option<Name> {
        Runtime::all().flat_map(|runtime| runtime.dialect().anchors_in_shell()).find_map(|anchor| {
            let Anchor::Id(id) = anchor else { return None };
            SavedSession::load(home, &id)?.name_under(given)
        })
    }

    #[must_use]
    pub(crate) fn for_subagent(mut self, is_subagent: bool) -> Self {
        self.profile.is_subagent |= is_subagent;
        self
    }

    /// A one-shot may still take the answers to its own tasks.
    pub(crate) fn ensure_takes_mail(&self, only_answers: bool) -> anyhow::Result<()> {
        ensure!(!self.profile.is_subagent, NOT_FOR_SUBAGENTS);
        ensure!(self.profile.takes_mail || only_answers, NOT_FOR_ONE_SHOTS);
        Ok(())
    }

    /// Its keeper holds the name, so the hub lets `inbox` poll only as that same consumer.
    pub(crate) fn adopt(&self, inbox: Inbox) -> Inbox {
        inbox.with_instance(&self.profile.instance_id)
    }

    /// What its envelopes call its own checkout, unless that is gone.
    pub(crate) fn own_place(&self, home: &Home) -> Option<Here> {
        Here::at(home, Some(&self.profile.own_dir)).ok()
    }

    /// Whether a process that was given this name acts as the session. The name that the session
    /// was started with is inherited by all that it runs, and so asks for no other.
    pub(crate) fn answers_to(&self, given: Option<Name>) -> bool {
        given.is_none_or(|given| {
            given == self.name || self.profile.given_name.as_deref() == Some(&*given)
        })
    }

    /// Leaves the acks of `ids` to the keeper, which waits for proof that the model had them.
    pub(crate) fn note_shown(&self, ids: &[HandoffId], edit_dir: Option<PathBuf>) {
        self.tell(&Request::Shown { ids: ids.iter().map(ToString::to_string).collect(), edit_dir });
    }

    /// Reading, answering or passing on a handoff proves that the model had its envelope.
    pub(crate) fn note_used(&self, id: HandoffId) {
        self.tell(&Request::Used(id.to_string()));
    }

    /// If the keeper misses this, the mail comes again.
    fn tell(&self, request: &Request) {
        drop(Link::connect(&self.socket).and_then(|mut link| link.tell(request)));
    }

    pub(crate) fn rename(&self, name: Name) -> anyhow::Result<()> {
        let mut link = Link::connect(&self.socket)?;
        // The keeper's own calls to the hub have time limits.
        link.set_patience(None)?;
        let renamed: Result<(), String> = link.ask(&Request::Rename(name.to_string()))?;
        renamed.map_err(anyhow::Error::msg)
    }
}
