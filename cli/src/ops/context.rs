//! What every client command starts from.

use std::{env, path::Path, sync::OnceLock};

use svc_base::Home;
use xfer_client::{Client, Config, Inbox};
use xfer_proto::{HandoffId, Name};

use crate::{
    hub::on_demand,
    ops::here::Here,
    session::{Session, files},
    views::output,
};

/// Who this command acts as, and where that agent works.
pub(crate) struct Me {
    pub(crate) name: Name,
    pub(crate) here: Here,
}

pub(crate) struct Context {
    pub(crate) home: Home,
    /// From `--as` or `XFER_NAME`.
    pub(crate) given_name: Option<Name>,
    pub(crate) json: bool,
    session: OnceLock<Option<Session>>,
}

impl Context {
    pub(crate) fn new(home: Home, given_name: Option<Name>, json: bool) -> Self {
        Self { home, given_name, json, session: OnceLock::new() }
    }

    /// The session of an agent runtime that this command acts as, because it runs in its shell.
    pub(crate) fn session(&self) -> Option<&Session> {
        let find = || Session::of_shell(&self.home).filter(|it| it.answers_to(self.given_name));
        self.session.get_or_init(find).as_ref()
    }

    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        self.client_of(Config::load(&self.home)?)
    }

    pub(crate) fn client_of(&self, config: Config) -> anyhow::Result<Client> {
        let (client, home) = (Client::new(config)?, self.home.clone());
        let client = client.on_absent_hub(move || on_demand::start(home.clone()));
        Ok(client.on_outage(|error| output::remark(&format!("{error} (trying again)"))))
    }

    /// A new consumer of `name`'s mail, which saves documents in `doc_dir` or the usual folder.
    pub(crate) fn inbox(&self, name: Name, doc_dir: Option<&Path>) -> anyhow::Result<Inbox> {
        Ok(Inbox::new(&self.client()?, name, doc_dir.unwrap_or(&self.home.documents()))?)
    }

    pub(crate) fn me(&self) -> anyhow::Result<Me> {
        let here = Here::at(&self.home, None)?;
        let in_session = self.session().map(|session| session.name);
        let name = in_session
            .or_else(|| Session::remembered_name(&self.home, self.given_name))
            .or(self.given_name);
        Ok(Me { name: name.map_or_else(|| self.checkout_name(&here), Ok)?, here })
    }

    /// The name of an agent that starts `here`.
    pub(crate) fn name_at(&self, here: &Here) -> anyhow::Result<Name> {
        self.given_name.map_or_else(|| self.checkout_name(here), Ok)
    }

    pub(crate) fn checkout_name(&self, here: &Here) -> anyhow::Result<Name> {
        let default = here.default_name()?;
        Ok(files::chosen_name(&self.home, default).unwrap_or(default))
    }

    /// Prints `message` for `--json`, and `words` otherwise.
    pub(crate) fn report(&self, message: &impl prost::Name, words: &str) -> anyhow::Result<()> {
        if self.json { output::json(message) } else { Ok(output::line(words)?) }
    }
}

/// Inside a `listen --exec` handler, the handoff being handled. Linking to it is what lets the
/// chain limit stop handlers that pass work round a ring.
pub(crate) fn handler_parent(sender: Name) -> Option<HandoffId> {
    let handler: Name = env::var("XFER_NAME").ok()?.parse().ok()?;
    env::var("XFER_ID").ok()?.parse().ok().filter(|_| handler == sender)
}
