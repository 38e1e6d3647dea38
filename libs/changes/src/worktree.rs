//! The one worktree that a thread has on a machine.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use xfer_checkout::Repository;
use xfer_proto::v1::Handoff;

use crate::{
    Incoming, Merged, OnConflict,
    checkout::{self, Checkout, entries, found},
    error::Result,
    maker::{Maker, Start},
    prune,
    rounds::Rounds,
};

/// In a finished worktree's own folder. It holds the thread's id.
pub(crate) const THREAD_FILE: &str = "thread";
/// The end of a UUIDv7 is its random part.
const ID_CHARS: usize = 8;

/// The threads' worktrees on this machine.
pub struct Worktrees {
    /// A folder with a link to each, named for its thread.
    links: PathBuf,
}

#[derive(Debug)]
pub struct Worktree {
    pub root: PathBuf,
    pub thread: String,
    /// Set where it has just been made, and some files are not as a checkout would have them.
    pub warning: Option<String>,
    /// Set where a later round has just been merged into it.
    pub merged: Option<Merged>,
}

impl Worktrees {
    /// Keeps track of them in the folder `links`.
    pub fn new(links: PathBuf) -> Self {
        Self { links }
    }

    /// All that are known, and those of the repository around `near`.
    pub fn list(&self, near: &Path) -> Result<Vec<Worktree>> {
        let mut roots = xfer_checkout::worktrees(near);
        for link in entries(&self.links)? {
            match found(link.canonicalize())? {
                Some(root) => roots.push(root),
                None => _ = found(fs::remove_file(link))?,
            }
        }
        roots.sort();
        roots.dedup();
        roots.into_iter().filter_map(|root| Worktree::at(root).transpose()).collect()
    }

    /// That of `thread`. It is looked for in the repositories around `near` too.
    pub fn find(&self, thread: &str, near: &[PathBuf]) -> Result<Option<Worktree>> {
        let linked = found(self.links.join(thread).canonicalize())?;
        for root in linked.into_iter().chain(near.iter().flat_map(|r| xfer_checkout::worktrees(r)))
        {
            if let Some(worktree) = Worktree::at(root)?.filter(|found| found.thread == thread) {
                return Ok(Some(worktree));
            }
        }
        Ok(None)
    }

    /// Brings `incoming` into its thread's worktree. If there is none, it makes one of the repository
    /// at `root`, inside the directory `under`, since an agent's sandbox ends there.
    pub fn apply(
        &self,
        incoming: &Incoming<'_>,
        root: &Path,
        under: &Path,
        on_conflict: OnConflict,
    ) -> Result<Worktree> {
        let (checkout, start) = (Checkout::open(root)?, Start::Changes(incoming));
        let mut worktree = self.find_or_make(&incoming.thread.id, &checkout, under, start)?;
        worktree.merge(incoming, on_conflict)?;
        Ok(worktree)
    }

    /// The worktree of `thread`, for a `task` that came without changes. If there is none, it makes
    /// one inside the checkout at `root`, at `commit` or else at that checkout's HEAD.
    pub fn start(
        &self,
        thread: &str,
        task: &Handoff,
        commit: Option<&str>,
        root: &Path,
    ) -> Result<Worktree> {
        self.find_or_make(thread, &Checkout::open(root)?, root, Start::Commit { task, commit })
    }

    /// Brings back the worktree of `thread` inside the checkout at `root`, if one was removed from
    /// that repository.
    pub fn revive(&self, thread: &str, root: &Path) -> Result<Option<Worktree>> {
        let checkout = Checkout::open(root)?;
        let removed = prune::removed(&checkout, thread)?;
        removed
            .map(|last| self.find_or_make(thread, &checkout, root, Start::Removed(last)))
            .transpose()
    }

    fn find_or_make(
        &self,
        thread: &str,
        checkout: &Checkout,
        under: &Path,
        start: Start<'_>,
    ) -> Result<Worktree> {
        let lock = checkout::lock(&shared_folder(&checkout.repository), "worktrees.lock")?;
        let maker = Maker { checkout, lock: &lock, thread };
        maker.discard_unfinished()?;
        let worktree = match self.find(thread, &[checkout.root().into()])? {
            Some(worktree) => worktree,
            None => maker
                .make(start, under)
                .or_else(|error| maker.discard_unfinished().and(Err(error)))?,
        };
        drop(lock);
        self.link(&worktree)?;
        Ok(worktree)
    }

    fn link(&self, worktree: &Worktree) -> io::Result<()> {
        checkout::create_private(&self.links)?;
        let link = self.links.join(&worktree.thread);
        if found(fs::read_link(&link))?.is_some_and(|target| target != worktree.root) {
            found(fs::remove_file(&link))?;
        }
        match symlink(&worktree.root, link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }
}

impl Worktree {
    pub(crate) fn at(root: PathBuf) -> Result<Option<Self>> {
        let Some(repository) = xfer_checkout::repository(&root) else { return Ok(None) };
        Ok(thread_of(&repository)?.map(|thread| Self { root, thread, warning: None, merged: None }))
    }

    /// Whether it has sent or merged the changes with this `snapshot`.
    pub fn holds(&self, snapshot: &str) -> Result<bool> {
        let rounds = Rounds::read(&checkout::repository(&self.root)?, &self.thread)?;
        Ok(rounds.live().any(|round| round.snapshot == snapshot))
    }

    /// Merges a later round. One that it has had already leaves it as it is now.
    pub fn merge(&mut self, incoming: &Incoming<'_>, on_conflict: OnConflict) -> Result<()> {
        if !self.holds(&incoming.changes.snapshot)? {
            self.merged = Some(incoming.merge_into(&self.root, on_conflict)?);
        }
        Ok(())
    }
}

/// The thread that this work tree was made for, if xfer made it.
pub(crate) fn thread_of(repository: &Repository) -> Result<Option<String>> {
    let thread = found(fs::read_to_string(checkout::folder(repository).join(THREAD_FILE)))?;
    // 0.2.0 left only the name, after the first handoff that the worktree got.
    Ok(thread.or_else(|| {
        let first = xfer_checkout::exchanges(repository).into_iter().next()?;
        let name = repository.git_dir.file_name()?.to_string_lossy();
        (first.thread.is_none() && name.contains(&branch_name(&first.id))).then_some(first.id)
    }))
}

/// For what all the work trees of a repository share.
pub(crate) fn shared_folder(repository: &Repository) -> PathBuf {
    repository.common_dir.join("xfer")
}

pub(crate) fn branch_name(thread: &str) -> String {
    format!("xfer-{}", &thread[thread.len().saturating_sub(ID_CHARS)..])
}
