//! Who and where this client is: its name, its workspace and its other checkouts.

mod checkouts;
mod dirty;
mod git_status;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use receiver_svc::auth;
use sha2::{Digest, Sha256};
use svc_base::Home;
use xfer_checkout::Machine;
use xfer_client::Config;
use xfer_proto::{
    Name, path,
    v1::{Agent, Workspace},
};

pub(crate) use self::checkouts::Search;

const FOLDER_BYTES: usize = 48;
/// Leaves room for a session's suffix.
const DEFAULT_NAME_BYTES: usize = 56;

/// A directory on this machine.
#[derive(Clone)]
pub(crate) struct Here {
    machine: Machine,
    dir: PathBuf,
    home: Home,
}

impl Here {
    /// `dir`, or the current directory.
    pub(crate) fn at(home: &Home, dir: Option<&Path>) -> anyhow::Result<Self> {
        let given = dir.unwrap_or(Path::new("."));
        let cannot_use = || format!("cannot use {} as `cwd`", given.display());
        let dir = given.canonicalize().with_context(cannot_use)?;
        ensure!(dir.is_dir(), "{}: it is not a directory", cannot_use());
        ensure!(dir.to_str().is_some(), "{}: its path is not UTF-8", cannot_use());
        Ok(Self { machine: Machine::identify(home.machine_seed().ok()), dir, home: home.clone() })
    }

    /// The directory that the agent runtime above this process was started in, if it says.
    pub(crate) fn runtime_start() -> Option<PathBuf> {
        let mut dirs =
            ["GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"].into_iter().filter_map(env::var_os);
        dirs.find(|dir| !dir.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The checkout's folder name and a hash of where it is, so that no two checkouts share one.
    /// A token that would not cover it puts its own prefix in front.
    pub(crate) fn default_name(&self) -> anyhow::Result<Name> {
        let workspace = xfer_checkout::describe(&self.dir);
        let machine =
            if self.machine.id.is_empty() { self.machine.name() } else { self.machine.id.clone() };
        let hash = Sha256::new().chain_update(machine).chain_update(workspace.top()).finalize();
        let is_kept = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        let words =
            path::folder_name(workspace.top()).split(|c| !is_kept(c)).filter(|w| !w.is_empty());
        let folder = words.collect::<Vec<_>>().join("-");
        let folder = folder.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        let folder =
            if folder.is_empty() { "agent" } else { &folder[..folder.len().min(FOLDER_BYTES)] };
        let name = format!("{folder}-{}", hex::encode(&hash[..3])).parse()?;
        let token = Config::load(&self.home).ok().and_then(|config| config.token);
        let scope = token.as_deref().and_then(auth::scope_of);
        Ok(scope.map_or(name, |scope| scope.fit(name, DEFAULT_NAME_BYTES)))
    }

    /// The workspace as files describe it.
    pub(crate) fn described(&self) -> Workspace {
        Workspace {
            machine: self.machine.name(),
            machine_id: self.machine.id.clone(),
            ..xfer_checkout::describe(&self.dir)
        }
    }

    /// The workspace to stamp on a handoff, which also says whether it has uncommitted changes.
    pub(crate) async fn origin(&self) -> Workspace {
        let mut workspace = self.described();
        if !workspace.root.is_empty() {
            git_status::complete(&mut workspace).await;
        }
        workspace
    }

    /// The workspace with its branch and commit, even where only git can read them.
    pub(crate) async fn located(&self) -> Workspace {
        let mut workspace = self.described();
        if !workspace.root.is_empty() && workspace.branch.is_empty() && workspace.commit.is_empty()
        {
            git_status::add_head(&mut workspace).await;
        }
        workspace
    }

    /// The agent `name`, working here.
    pub(crate) async fn agent(&self, name: Name, search: &Search) -> Agent {
        Agent {
            name: name.to_string(),
            description: String::new(),
            workspace: Some(self.located().await),
            checkouts: search.checkouts(&self.dir).await,
        }
    }
}
