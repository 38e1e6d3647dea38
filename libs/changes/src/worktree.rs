//! Makes a new worktree in the sender's state.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    Incoming,
    error::{Error, Result, listed},
    git::{self, Git},
};

/// The end of a UUIDv7 is its random part.
const ID_CHARS: usize = 8;

pub struct Worktree {
    pub root: PathBuf,
    /// Files that are as git stores them, since their filter was not run.
    unfiltered: Vec<PathBuf>,
}

impl Worktree {
    pub fn warning(&self) -> Option<String> {
        unfiltered_warning(&self.unfiltered)
    }
}

pub(crate) fn unfiltered_warning(paths: &[PathBuf]) -> Option<String> {
    let names = listed(paths);
    (!paths.is_empty()).then(|| {
        format!("These are as git stores them, since their filter could be a peer's code: {names}")
    })
}

impl Incoming<'_> {
    /// Makes a worktree beside the main checkout of the repository at `root`, on a new branch. One
    /// that an earlier call made for this handoff is returned as it is now.
    pub fn make_worktree(&self, root: &Path) -> Result<Worktree> {
        let git = Git::open(root)?.guarded()?;
        let main = xfer_checkout::worktrees(root).into_iter().next().unwrap_or(root.into());
        let id = &self.handoff.id;
        let first = format!("xfer-{}", &id[id.len().saturating_sub(ID_CHARS)..]);
        let (mut branch, mut tries) = (first.clone(), 1);
        loop {
            let mut name = main.file_name().unwrap_or_default().to_owned();
            name.push(format!("-{branch}"));
            let path = main.with_file_name(name);
            let is_ours = |applied: &xfer_checkout::Applied| {
                applied.id == *id && applied.snapshot == self.changes.snapshot
            };
            if xfer_checkout::applied(&path).first().is_some_and(is_ours) {
                return Ok(Worktree { root: path, unfiltered: Vec::new() });
            }
            // Making the folder claims the name, also against another call at the same moment.
            if git.commit(&format!("refs/heads/{branch}"))?.is_none() {
                match fs::create_dir(&path) {
                    Ok(()) => {
                        return self.fill(&git, &path, &branch).inspect_err(|_| undo(&git, &path));
                    }
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                    Err(cause) => return Err(Error::NoWorktree { path, cause }),
                }
            }
            tries += 1;
            branch = format!("{first}-{tries}");
        }
    }

    fn fill(&self, repository: &Git, path: &Path, branch: &str) -> Result<Worktree> {
        self.import(repository)?;
        // Starting at the snapshot puts it in the worktree's reflog, which keeps it for the reply.
        let snapshot = &self.changes.snapshot;
        let mut add = repository.command(&["worktree", "add", "--no-checkout", "--detach"]);
        git::run("worktree add", add.arg(path).arg(snapshot))?;

        // Some configuration applies to one worktree alone, so it is read again.
        let git = Git::at(path).guarded()?;
        git.bytes(&["read-tree", "--reset", "-u", snapshot])?;
        git.bytes(&["read-tree", "--reset", &self.index()])?;
        let unfiltered = git.unfiltered(&git.changed(&git.empty_tree()?, snapshot, "A")?)?;
        let branch = format!("refs/heads/{branch}");
        if let Some(head) = self.head(&git)? {
            git.bytes(&["update-ref", "-m", "xfer apply", &branch, &head, ""])?;
        }
        git.bytes(&["symbolic-ref", "HEAD", &branch])?;
        self.record(path)?;
        Ok(Worktree { root: path.into(), unfiltered })
    }
}

/// Removes a worktree that could not be finished. The first error is the one to report.
fn undo(repository: &Git, path: &Path) {
    drop(repository.command(&["worktree", "remove", "--force"]).arg(path).output());
    drop(fs::remove_dir(path));
}
