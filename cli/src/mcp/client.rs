//! What is known of the MCP client: which session it is, or else where it works.

use std::{env, path::PathBuf, sync::OnceLock};

use serde_json::{Map, Value};
use svc_base::Home;
use xfer_checkout::Workdir;
use xfer_proto::Name;

use crate::{
    ops::Actor,
    runtimes::{self, SessionKey},
    session::{self, names},
};

pub(super) struct ClientInfo {
    given_name: Option<Name>,
    /// From `--cwd`.
    cwd: Option<PathBuf>,
    ancestors: Vec<SessionKey>,
    /// A client that has no hooks keeps this name and directory, wherever it goes.
    without_hooks: OnceLock<(Name, Option<Workdir>)>,
}

impl ClientInfo {
    pub(super) fn new(given_name: Option<Name>, cwd: Option<PathBuf>) -> Self {
        let ancestors = SessionKey::of_ancestors();
        Self { given_name, cwd, ancestors, without_hooks: OnceLock::new() }
    }

    /// None unless a session with hooks made the call that came with `meta`.
    pub(super) async fn session(
        &self,
        home: &Home,
        meta: &Map<String, Value>,
    ) -> anyhow::Result<Option<Actor>> {
        let mut found = Actor::of_call(home, self.given_name, meta, &self.ancestors).await?;
        if let (Some(actor), Some(cwd)) = (&mut found, &self.cwd) {
            actor.workdir = session::workdir(home, cwd).ok();
        }
        Ok(found)
    }

    /// Whether its roots could still tell where a client without hooks works.
    pub(super) fn needs_roots(&self) -> bool {
        self.without_hooks.get().is_none() && self.told_dir().is_none()
    }

    fn told_dir(&self) -> Option<PathBuf> {
        self.cwd.clone().or_else(|| runtimes::ALL.iter().rev().find_map(|it| it.start_dir()))
    }

    /// Only the first call's `roots` count.
    pub(super) fn without_hooks(&self, home: &Home, roots: &[PathBuf]) -> anyhow::Result<Actor> {
        let (name, workdir) = match self.without_hooks.get() {
            Some(known) => known,
            None => {
                let found = self.locate(home, roots)?;
                self.without_hooks.get_or_init(|| found)
            }
        };
        Ok(Actor::named(home, *name, workdir.clone()))
    }

    fn locate(&self, home: &Home, roots: &[PathBuf]) -> anyhow::Result<(Name, Option<Workdir>)> {
        let current = env::current_dir().unwrap_or_default();
        let is_in_a_root = roots.iter().any(|root| current.starts_with(root));
        let only_root = || roots.first().filter(|_| roots.len() == 1 && !is_in_a_root).cloned();
        let told = self.told_dir().or_else(only_root);

        let workdir = session::workdir(home, told.as_deref().unwrap_or(".".as_ref()))?;
        // Some clients start their servers in `/`, the home folder or their own install folder.
        let is_known =
            told.is_some() || is_in_a_root || (roots.is_empty() && is_in_a_project(&workdir));
        let name = self.given_name.map_or_else(|| names::of_checkout(home, &workdir), Ok)?;
        Ok((name, is_known.then_some(workdir)))
    }
}

fn is_in_a_project(workdir: &Workdir) -> bool {
    let root = PathBuf::from(workdir.workspace().root);
    root.is_absolute() && env::home_dir().and_then(|home| home.canonicalize().ok()) != Some(root)
}
