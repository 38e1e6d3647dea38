//! The one worktree that a thread has on a machine.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xfer_checkout::Repository;

use crate::{
    Incoming, Merged, OnConflict,
    checkout::{
        self, Checkout, Scratch, WORKTREES, entries, found, read_json, remove_folder, write_json,
    },
    error::{Error, Result},
    git::{self, Git},
    held::Held,
    left_out,
    merged::unfiltered_warning,
    objects, prune,
    put_away::Shelves,
    rounds::{Round, Rounds},
    status::Status,
    tree::{self, any_path},
};

/// In a finished worktree's own folder. It holds the thread's id.
const THREAD_FILE: &str = "thread";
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

/// A worktree that is being made. If this is on disk when the lock is free, its maker was killed.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    #[serde(with = "any_path")]
    root: PathBuf,
    branch: String,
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
        let thread = &*incoming.thread.id;
        let checkout = Checkout::open(root)?;
        let lock = checkout::lock(&shared_folder(&checkout.repository), "worktrees.lock")?;
        let maker = Maker { checkout: &checkout, lock: &lock, incoming };
        maker.discard_unfinished()?;
        let mut worktree = match self.find(thread, &[root.into()])? {
            Some(worktree) => worktree,
            None => {
                maker.make(under).or_else(|error| maker.discard_unfinished().and(Err(error)))?
            }
        };
        drop(lock);
        self.link(&worktree)?;
        worktree.merge(incoming, on_conflict)?;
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
    fn at(root: PathBuf) -> Result<Option<Self>> {
        let Some(repository) = xfer_checkout::repository(&root) else { return Ok(None) };
        Ok(thread_of(&repository)?.map(|thread| Self { root, thread, warning: None, merged: None }))
    }

    /// Merges a later round. One that it has had already leaves it as it is now.
    pub fn merge(&mut self, incoming: &Incoming<'_>, on_conflict: OnConflict) -> Result<()> {
        let rounds = Rounds::read(&checkout::repository(&self.root)?, &self.thread)?;
        if rounds.live().all(|round| round.snapshot != incoming.changes.snapshot) {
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

/// Makes one worktree, while it holds the repository's lock.
struct Maker<'a> {
    checkout: &'a Checkout,
    lock: &'a File,
    incoming: &'a Incoming<'a>,
}

impl Maker<'_> {
    fn unfinished_file(&self) -> PathBuf {
        shared_folder(&self.checkout.repository).join("unfinished.json")
    }

    fn make(&self, under: &Path) -> Result<Worktree> {
        let Self { checkout, incoming, .. } = self;
        let thread = &*incoming.thread.id;
        let scratch = Scratch::at(shared_folder(&checkout.repository).join("making"))?;
        let imported = scratch.0.join("objects");
        let git = checkout.git_with_objects(&imported, &[])?;
        incoming.import(checkout, &git)?;
        // A worktree that was pruned comes back as it was, and then gets these changes.
        let removed = prune::removed(checkout, thread)?;
        let snapshot = removed.as_ref().map_or(&incoming.changes.snapshot, |last| &last.snapshot);
        checkout.publish(&git, &[snapshot], git.commit("HEAD")?.as_deref())?;

        let Unfinished { root, branch } = self.claim_name(under)?;
        let made = self.check_out(&root, &branch, snapshot)?;
        let mut rounds = Rounds::read(&made.repository, thread)?;
        checkout::create_private(&made.folder())?;
        left_out::save_ignore_files(&checkout.git, &rounds.ignore_files())?;
        if let Some(removed) = &removed {
            rounds.copy_from(&removed.rounds)?;
        } else {
            let head = git.commit(&format!("{snapshot}^^"))?;
            let commit =
                git.commit_tree(&git.tree_of(Some(snapshot))?, head.as_deref(), "Theirs")?;
            objects::keep(&imported, &rounds.objects())?;
            let status = Status { head, branch: Some(branch), ..Status::default() };
            rounds.list.push(Round {
                old_shelves: Shelves::read(&made.git, &status)?.ids(),
                head: status.head,
                branch: status.branch,
                ..incoming.round(commit, &Held { rounds: Vec::new() })
            });
        }
        rounds.save()?;
        rounds.announce(&made.repository)?;
        let guarded = made.git.guarded();
        let files = tree::paths(&guarded.diff(&guarded.tree_of(None)?, snapshot)?);
        let warning = unfiltered_warning(&guarded.unfiltered(&files)?);
        let draft = made.folder().join("thread.new");
        fs::write(&draft, thread)?;
        fs::rename(draft, made.folder().join(THREAD_FILE))?;
        fs::remove_file(self.unfinished_file())?;
        Ok(Worktree { root, thread: thread.into(), warning, merged: None })
    }

    /// Picks a folder and a branch that are both free, and notes that they are this maker's.
    fn claim_name(&self, under: &Path) -> Result<Unfinished> {
        // An agent that is inside one worktree gets the next beside it.
        let outermost = under.ancestors().filter(|dir| dir.ends_with(WORKTREES)).last();
        let folder = outermost.map_or_else(|| under.join(WORKTREES), Path::to_owned);
        let made = fs::create_dir_all(&folder).and_then(|()| checkout::hide(&folder));
        let folder = made
            .and_then(|()| folder.canonicalize())
            .map_err(|cause| Error::NoWorktree { path: folder, cause })?;
        let project = xfer_checkout::describe(self.checkout.root()).project;
        let first = branch_name(&self.incoming.thread.id);
        let (mut branch, mut tries) = (first.clone(), 1);
        loop {
            let root = folder.join(format!("{project}-{branch}"));
            if found(root.symlink_metadata())?.is_none()
                && self.checkout.git.commit(&format!("refs/heads/{branch}"))?.is_none()
            {
                let unfinished = Unfinished { root, branch };
                write_json(&self.unfinished_file(), &unfinished)?;
                return Ok(unfinished);
            }
            tries += 1;
            branch = format!("{first}-{tries}");
        }
    }

    /// Makes the worktree, with the HEAD, the index and the files of `snapshot`.
    fn check_out(&self, root: &Path, branch: &str, snapshot: &str) -> Result<Checkout> {
        // `--force` takes over the name of a worktree whose folder was deleted by hand.
        let add = ["worktree", "add", "--quiet", "--force", "--no-checkout", "--detach"];
        self.run(&self.checkout.git.guarded(), &add, [root.into(), snapshot.into()])?;
        // Some configuration applies to one worktree alone, so it is read again.
        let made = Checkout::open(root)?;
        let git = made.git.guarded();
        // git-crypt looks for its keys in the work tree's own git directory.
        let keys = self.checkout.repository.git_dir.join("git-crypt");
        if keys.is_dir() {
            symlink(keys.canonicalize()?, made.repository.git_dir.join("git-crypt"))?;
        }
        let index = format!("{snapshot}^");
        self.run(&git, &["read-tree", "--reset", "-u", snapshot], [])?;
        // A sparse checkout has left out the uncommitted files that are outside its folders.
        let mut unwritten = git.diff(&index, snapshot)?;
        unwritten.retain(|change| root.join(&change.path).symlink_metadata().is_err());
        let paths = |has: fn(&tree::Change) -> bool| {
            git::joined(unwritten.iter().filter(|change| has(change)).map(|change| &change.path))
        };
        let write = ["checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin"];
        git.fed(&write, &paths(|change| change.new.is_some()))?;
        git.bytes(&["read-tree", "--reset", &index])?;
        let show = ["update-index", "--no-skip-worktree", "-z", "--stdin"];
        git.fed(&show, &paths(|change| change.old.is_some()))?;

        let branch = format!("refs/heads/{branch}");
        if let Some(head) = git.commit(&format!("{index}^"))? {
            git.to_the_end(
                &["update-ref", "-m", "xfer apply", &branch, &head, ""],
                b"",
                self.lock,
            )?;
        }
        git.bytes(&["symbolic-ref", "HEAD", &branch])?;
        Ok(made)
    }

    /// git keeps the lock until it ends, even if this process is killed first.
    fn run<const N: usize>(&self, git: &Git, args: &[&str], more: [OsString; N]) -> Result<()> {
        git::run(args[0], git.command(args).args(more).stdout(self.lock.try_clone()?)).map(drop)
    }

    fn discard_unfinished(&self) -> Result<()> {
        let Some(Unfinished { root, branch }) = read_json(&self.unfinished_file())? else {
            return Ok(());
        };
        if Worktree::at(root.clone())?.is_none() {
            let git = self.checkout.git.guarded();
            remove_folder(&root)?;
            // This fails where git had not yet heard of the worktree.
            drop(self.run(&git, &["worktree", "remove", "--force", "--force"], [root.into()]));
            git.bytes(&["update-ref", "-d", &format!("refs/heads/{branch}")])?;
        }
        Ok(fs::remove_file(self.unfinished_file())?)
    }
}
