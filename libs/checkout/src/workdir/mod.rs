//! A directory of this machine, as the agent that works in it describes it.

mod dirty;
mod search;
mod status;

use std::{
    io,
    path::{Path, PathBuf},
};

use xfer_proto::v1::{Agent, Workspace};

pub use self::search::Search;
use crate::Machine;

#[derive(Debug, Clone)]
pub struct Workdir {
    machine: Machine,
    path: PathBuf,
}

impl Workdir {
    /// Fails unless `dir` is a directory whose real path is UTF-8.
    pub fn open(dir: &Path, machine: Machine) -> io::Result<Self> {
        let path = dir.canonicalize()?;
        if !path.is_dir() {
            return Err(io::Error::other("it is not a directory"));
        }
        path.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?;
        Ok(Self { machine, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What git's small files say of it.
    pub fn workspace(&self) -> Workspace {
        Workspace {
            machine: self.machine.name(),
            machine_id: self.machine.id.clone(),
            ..crate::describe(&self.path)
        }
    }

    /// The same with its branch and commit, even where only git can read them.
    pub async fn workspace_with_head(&self) -> Workspace {
        let mut workspace = self.workspace();
        if !workspace.root.is_empty() && workspace.branch.is_empty() && workspace.commit.is_empty()
        {
            status::add_head(&mut workspace).await;
        }
        workspace
    }

    /// The workspace to stamp on a handoff, which also says whether it has uncommitted changes.
    pub async fn workspace_with_status(&self) -> Workspace {
        let mut workspace = self.workspace();
        if !workspace.root.is_empty() {
            status::complete(&mut workspace).await;
        }
        workspace
    }

    /// An agent that works here, without its name.
    pub async fn agent(&self, search: &Search) -> Agent {
        Agent {
            workspace: Some(self.workspace_with_head().await),
            checkouts: search.checkouts(&self.path).await,
            ..Agent::default()
        }
    }
}
