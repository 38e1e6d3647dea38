//! The name that a session has or hopes for, and what is remembered of it for a resume.

use std::{io, path::Path, sync::Arc};

use xfer_checkout::Workdir;
use xfer_proto::Name;

use super::{Settings, naming::NameWish};
use crate::session::{files::SavedSession, names};

pub(super) struct Identity {
    context: Arc<Settings>,
    given: Option<Name>,
    /// The name that it was given, or its checkout's.
    first: Name,
    /// The name that it holds or, until it does, hopes for.
    pub(super) name: Name,
    pub(super) is_held: bool,
    pub(super) session_id: Option<String>,
}

impl Identity {
    pub(super) fn new(
        context: Arc<Settings>,
        given: Option<Name>,
        here: &Workdir,
        session_id: Option<String>,
    ) -> anyhow::Result<Self> {
        let first = given.map_or_else(|| names::of_checkout(&context.home, here), Ok)?;
        Ok(Self { context, given, first, name: first, is_held: false, session_id })
    }

    /// The name in the environment of all that the session runs, even if it does not count.
    pub(super) fn inherited(&self) -> Option<String> {
        self.context.given_name.map(|name| name.to_string())
    }

    /// A one-shot without a name of its own leaves the hub alone. So does a run inside a handler,
    /// whose name is its listener's.
    pub(super) fn wants_a_name(&self, is_one_shot: bool) -> bool {
        self.given.map_or(!is_one_shot, |name| names::handled_by(name).is_none())
    }

    /// The name that the conversation `id` had before.
    pub(super) fn former(&self, id: Option<&str>) -> Option<Name> {
        SavedSession::load(&self.context.home, id?)?.name_under(self.given)
    }

    /// `continues` is the conversation whose name it takes up, if it has none of its own.
    pub(super) fn wish(&mut self, is_one_shot: bool, continues: Option<&str>) -> NameWish {
        let former = self.former(self.session_id.as_deref()).or_else(|| self.former(continues));
        let former = former.filter(|_| !is_one_shot);
        (self.name, self.is_held) = (former.unwrap_or(self.first), false);
        let is_given = self.given.is_some();
        NameWish { first: self.first, is_given, former, takes_another: !is_one_shot }
    }

    pub(super) fn remember(&self, dir: &Path) -> io::Result<()> {
        let Some(id) = self.session_id.as_ref().filter(|_| self.is_held) else { return Ok(()) };
        let saved = SavedSession {
            name: self.name.to_string(),
            given_name: self.inherited(),
            dir: dir.into(),
        };
        saved.save(&self.context.home, id)
    }
}
