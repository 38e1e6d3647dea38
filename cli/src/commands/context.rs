//! What every client command starts from.

use std::path::Path;

use svc_base::Home;
use xfer_checkout::Workdir;
use xfer_client::Client;
use xfer_proto::{HandoffId, Name};

use crate::{
    hub,
    ops::{Actor, lookup},
    session,
    views::output,
};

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

    /// The id that `given` means, which may be the short form that tables print.
    pub(super) async fn id(&self, given: HandoffId) -> anyhow::Result<HandoffId> {
        lookup::whole_id(&self.home, given).await
    }

    pub(super) async fn optional_id(
        &self,
        given: Option<HandoffId>,
    ) -> anyhow::Result<Option<HandoffId>> {
        let Some(given) = given else { return Ok(None) };
        self.id(given).await.map(Some)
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
