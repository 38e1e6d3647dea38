//! What every client command starts from.

use std::path::Path;

use svc_base::Home;
use xfer_checkout::Workdir;
use xfer_client::Client;
use xfer_proto::Name;

use crate::{hub, ops::Actor, session, views::output};

pub(super) struct Context {
    pub(super) home: Home,
    /// From `--as` or `XFER_NAME`.
    pub(super) given_name: Option<Name>,
    pub(super) json: bool,
}

impl Context {
    pub(super) async fn actor(&self) -> anyhow::Result<Actor> {
        Actor::of_shell(&self.home, self.given_name).await
    }

    pub(super) fn client(&self) -> anyhow::Result<Client> {
        hub::client(&self.home)
    }

    /// The current directory.
    pub(super) fn workdir(&self) -> anyhow::Result<Workdir> {
        session::workdir(&self.home, Path::new("."))
    }

    /// Prints `message` for `--json`, and `words` otherwise.
    pub(super) fn report(&self, message: &impl prost::Name, words: &str) -> anyhow::Result<()> {
        if self.json { output::json(message) } else { Ok(output::line(words)?) }
    }
}
