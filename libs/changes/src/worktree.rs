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
        let (id, worktrees) = (&self.handoff.id, xfer_checkout::worktrees(root));
        let first = format!("xfer-{}", &id[id.len().saturating_sub(ID_CHARS)..]);
        if let Some(made) = worktrees.iter().find(|top| self.was_made(top, &first)) {
            return Ok(Worktree { root: made.clone(), unfiltered: Vec::new() });
        }
        let main = worktrees.first().map_or(root, PathBuf::as_path);
        let project = xfer_checkout::describe(root).project;
        let (mut branch, mut tries) = (first.clone(), 1);
        loop {
            let path = main.with_file_name(format!("{project}-{branch}"));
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

    /// The folder's name tells such a worktree from one that these changes were merged into.
    fn was_made(&self, top: &Path, name: &str) -> bool {
        top.file_name().is_some_and(|folder| folder.to_string_lossy().contains(name))
            && xfer_checkout::applied(top).first() == Some(&self.as_applied())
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
        self.as_applied().record(path)?;
        Ok(Worktree { root: path.into(), unfiltered })
    }
}

/// Removes a worktree that could not be finished. The first error is the one to report.
fn undo(repository: &Git, path: &Path) {
    drop(repository.command(&["worktree", "remove", "--force"]).arg(path).output());
    drop(fs::remove_dir(path));
}
