//! Takes a thread's worktree back to how it was before a run that did not finish.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Worktree,
    checkout::{self, Checkout, found, read_json, write_json},
    error::Result,
    rounds::Rounds,
    snapshot::Snapshot,
    status::Status,
};

/// Each work tree has its own `refs/worktree`, which go with it.
const START_REF: &str = "refs/worktree/xfer/start";
/// These last as long as a removed worktree's last state does.
pub(crate) const REWOUND_REFS: &str = "refs/xfer/rewound";
const DISPOSABLE_FILE: &str = "disposable";

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    snapshot: String,
    head: Option<String>,
    branch: Option<String>,
    /// That of the thread's rounds.
    revision: u64,
}

impl Worktree {
    /// Notes that it was made for unattended runs, and so is no person's or session's place of work.
    pub fn mark_disposable(&self) -> Result<()> {
        Ok(fs::write(self.own_file(DISPOSABLE_FILE)?, "")?)
    }

    pub fn is_disposable(&self) -> Result<bool> {
        Ok(self.own_file(DISPOSABLE_FILE)?.try_exists()?)
    }

    /// Notes how it is now, for [`Self::rewind`].
    pub fn set_checkpoint(&self) -> Result<()> {
        let checkout = Checkout::open(&self.root)?;
        let (_lock, scratch) = (checkout.lock()?, checkout.scratch()?);
        let status = Status::read(&checkout.git)?;
        let now = Snapshot::take(&checkout, &checkout.git, &status, &scratch.0)?;
        let snapshot = now.commit(&now.files_tree, None, None)?;
        checkout.git.guarded().bytes(&["update-ref", START_REF, &snapshot])?;
        let revision = Rounds::read(&checkout.repository, &self.thread)?.revision;
        let Status { head, branch, .. } = status;
        Ok(write_json(&self.checkpoint_file()?, &Checkpoint { snapshot, head, branch, revision })?)
    }

    /// What was done since the checkpoint is to stay.
    pub fn clear_checkpoint(&self) -> Result<()> {
        Ok(found(fs::remove_file(self.checkpoint_file()?)).map(drop)?)
    }

    /// Goes back to the checkpoint, if there is one. Ignored files stay, and what is undone stays
    /// under a ref. Nothing else may be at work in the worktree.
    pub fn rewind(&self) -> Result<()> {
        let Some(start) = read_json::<Checkpoint>(&self.checkpoint_file()?)? else { return Ok(()) };
        let checkout = Checkout::open(&self.root)?;
        let (_lock, scratch) = (checkout.lock()?, checkout.scratch()?);
        // Work that has been sent or merged since belongs to the thread.
        if Rounds::read(&checkout.repository, &self.thread)?.revision != start.revision {
            return self.clear_checkpoint();
        }
        // A git that was killed with the run leaves this behind.
        found(fs::remove_file(checkout.repository.git_dir.join("index.lock")))?;
        let (git, status) = (checkout.git.guarded(), Status::read(&checkout.git)?);
        let now = Snapshot::take(&checkout, &git, &status, &scratch.0)?;
        let undone = now.commit(&now.files_tree, None, None)?;
        if undone != start.snapshot {
            let name = format!("{REWOUND_REFS}/{}", self.thread);
            git.bytes(&["update-ref", "--create-reflog", &name, &undone])?;
            // This index has the run's new files too, so they go.
            now.git.bytes(&["read-tree", "--reset", "-u", &start.snapshot])?;
            git.bytes(&["read-tree", "--reset", &format!("{}^", start.snapshot)])?;
        }
        if let Some(branch) = &start.branch {
            git.bytes(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])?;
        }
        if let Some(head) = &start.head {
            let how = if start.branch.is_some() { "--deref" } else { "--no-deref" };
            git.bytes(&["update-ref", how, "HEAD", head])?;
        }
        self.clear_checkpoint()
    }

    fn checkpoint_file(&self) -> Result<PathBuf> {
        self.own_file("checkpoint.json")
    }

    fn own_file(&self, name: &str) -> Result<PathBuf> {
        Ok(checkout::folder(&checkout::repository(&self.root)?).join(name))
    }
}
