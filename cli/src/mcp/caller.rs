//! Works out which agent is behind an MCP client, and where it works.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::ensure;
use serde_json::{Map, Value};
use svc_base::Home;
use xfer_proto::{Name, v1::Workspace};

use crate::{
    ops::{context::Context, here::Here},
    runtimes::{Anchor, codex, process::Process},
    session::Session,
};

pub(super) const WHERE: &str = "this server cannot tell where you work; call again with `cwd`";

/// The agent that made one call.
pub(super) struct Caller {
    pub(super) name: Name,
    /// Where it works. None if that is not known: it is never guessed.
    pub(super) here: Option<Here>,
    pub(super) session: Option<Session>,
}

impl Caller {
    /// `cwd`, else where the agent works.
    pub(super) fn place(&self, home: &Home, cwd: Option<&Path>) -> anyhow::Result<Option<Here>> {
        ensure!(cwd.is_none_or(Path::is_absolute), "`cwd` must be an absolute path");
        Ok(cwd.map(|cwd| Here::at(home, Some(cwd))).transpose()?.or_else(|| self.here.clone()))
    }

    /// The workspace to stamp.
    pub(super) async fn origin(
        &self,
        home: &Home,
        cwd: Option<&Path>,
    ) -> anyhow::Result<Option<Workspace>> {
        let Some(here) = self.place(home, cwd)? else { return Ok(None) };
        Ok(Some(here.origin().await))
    }
}

pub(super) struct Callers {
    /// From `--cwd`.
    cwd: Option<PathBuf>,
    ancestors: Vec<u32>,
    /// For a client that has no hooks. It keeps this name and directory, wherever it goes.
    lone: OnceLock<(Name, Option<Here>)>,
}

impl Callers {
    pub(super) fn new(cwd: Option<PathBuf>) -> Self {
        let ancestors = Process::ancestors().map(|process| process.id).collect();
        Self { cwd, ancestors, lone: OnceLock::new() }
    }

    /// The caller, if it is a session that has hooks. `meta` comes with each call.
    pub(super) fn in_session(
        &self,
        context: &Context,
        meta: &Map<String, Value>,
    ) -> Option<Caller> {
        let home = &context.home;
        let session = match codex::events::caller(meta) {
            Some((anchor, is_subagent)) => Session::find(home, [anchor])?.for_subagent(is_subagent),
            None => Session::find(home, self.ancestors.iter().copied().map(Anchor::Process))
                .filter(|session| session.answers_to(context.given_name))?,
        };
        let here = Here::at(home, Some(self.cwd.as_ref().unwrap_or(&session.profile.dir))).ok();
        Some(Caller { name: session.name, here, session: Some(session) })
    }

    /// Whether the client's roots could still tell where a caller without hooks works.
    pub(super) fn needs_roots(&self) -> bool {
        self.lone.get().is_none() && self.told().is_none()
    }

    fn told(&self) -> Option<PathBuf> {
        self.cwd.clone().or_else(Here::runtime_start)
    }

    /// The caller, where it has no hooks. Only the first call's `roots` count.
    pub(super) fn lone(&self, context: &Context, roots: &[PathBuf]) -> anyhow::Result<Caller> {
        let (name, here) = match self.lone.get() {
            Some(known) => known,
            None => {
                let found = self.locate(context, roots)?;
                self.lone.get_or_init(|| found)
            }
        };
        Ok(Caller { name: *name, here: here.clone(), session: None })
    }

    fn locate(&self, context: &Context, roots: &[PathBuf]) -> anyhow::Result<(Name, Option<Here>)> {
        let current = env::current_dir().unwrap_or_default();
        let is_in_a_root = roots.iter().any(|root| current.starts_with(root));
        let only_root = || roots.first().filter(|_| roots.len() == 1 && !is_in_a_root).cloned();
        let told = self.told().or_else(only_root);

        let here = Here::at(&context.home, told.as_deref())?;
        // Some clients start their servers in `/`, the home folder or their own install folder.
        let is_known =
            told.is_some() || is_in_a_root || (roots.is_empty() && is_in_a_project(&here));
        Ok((context.name_at(&here)?, is_known.then_some(here)))
    }
}

fn is_in_a_project(here: &Here) -> bool {
    let root = PathBuf::from(here.described().root);
    root.is_absolute() && env::home_dir().and_then(|home| home.canonicalize().ok()) != Some(root)
}
