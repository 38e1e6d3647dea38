//! Makes a thread's worktree, whole or not at all.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xfer_proto::v1::Handoff;

use crate::{
    Incoming, Worktree,
    checkout::{self, Checkout, Scratch, WORKTREES, found, read_json, remove_folder, write_json},
    error::{Error, Result},
    git::{self, Git},
    held::Held,
    incoming, left_out,
    merged::unfiltered_warning,
    objects,
    prune::{self, Removed},
    put_away::Shelves,
    rounds::{Round, Rounds},
    status::Status,
    tree::{self, any_path},
    worktree::{THREAD_FILE, branch_name, shared_folder},
};

/// What a new worktree holds.
pub(crate) enum Start<'a> {
    Changes(&'a Incoming<'a>),
    /// Without a `commit`, the checkout's HEAD.
    Commit {
        task: &'a Handoff,
        commit: Option<&'a str>,
    },
    Removed(Removed),
}

/// Where a new worktree's rounds come from.
enum Past {
    First(Box<Round>),
    Removed(Removed),
}

/// A worktree that is being made. If this is on disk when the lock is free, its maker was killed.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    #[serde(with = "any_path")]
    root: PathBuf,
    branch: String,
}

/// Makes one worktree, while it holds the repository's lock.
pub(crate) struct Maker<'a> {
    pub(crate) checkout: &'a Checkout,
    pub(crate) lock: &'a File,
    pub(crate) thread: &'a str,
}

impl Maker<'_> {
    fn unfinished_file(&self) -> PathBuf {
        shared_folder(&self.checkout.repository).join("unfinished.json")
    }

    /// Gives `git` the objects of `start`.
    fn past(&self, start: Start<'_>, git: &Git) -> Result<Past> {
        match start {
            Start::Removed(removed) => Ok(Past::Removed(removed)),
            Start::Changes(incoming) => {
                incoming.import(self.checkout, git)?;
                let first = || incoming.round(String::new(), &Held { rounds: Vec::new() }).into();
                // A worktree that was pruned comes back as it was, and then gets these changes.
                let removed = prune::removed(self.checkout, self.thread)?;
                Ok(removed.map_or_else(|| Past::First(first()), Past::Removed))
            }
            Start::Commit { task, commit } => {
                let head = match commit {
                    Some(commit) => Some(self.senders_commit(task, commit)?),
                    None => git.commit("HEAD")?,
                };
                // A snapshot of that commit, with nothing staged or changed.
                let (tree, id) = (git.tree_of(head.as_deref())?, &task.id);
                let index = git.commit_tree(&tree, head.as_deref(), id)?;
                let snapshot = git.commit_tree(&tree, [&*index], id)?;
                let (id, peer) = (id.clone(), task.sender.clone());
                Ok(Past::First(Round { id, peer, snapshot, ..Round::default() }.into()))
            }
        }
    }

    fn senders_commit(&self, task: &Handoff, commit: &str) -> Result<String> {
        // Any other text could name one of this checkout's own branches, or be an option.
        if !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Unrelated(self.checkout.root().into()));
        }
        self.checkout.git.commit(commit)?.ok_or_else(|| {
            incoming::missing(task, self.checkout, format!("the sender's commit {commit}"), commit)
        })
    }

    pub(crate) fn make(&self, start: Start<'_>, under: &Path) -> Result<Worktree> {
        let &Self { checkout, thread, .. } = self;
        let scratch = Scratch::at(shared_folder(&checkout.repository).join("making"))?;
        let imported = scratch.0.join("objects");
        let git = checkout.git_with_objects(&imported, &[])?;
        let past = self.past(start, &git)?;
        let snapshot = &match &past {
            Past::First(round) => round.snapshot.clone(),
            Past::Removed(removed) => removed.snapshot.clone(),
        };
        checkout.publish(&git, &[snapshot], git.commit("HEAD")?.as_deref())?;

        let Unfinished { root, branch } = self.claim_name(under)?;
        let made = self.check_out(&root, &branch, snapshot)?;
        let mut rounds = Rounds::read(&made.repository, thread)?;
        checkout::create_private(&made.folder())?;
        left_out::save_ignore_files(&checkout.git, &rounds.ignore_files())?;
        match past {
            Past::Removed(removed) => rounds.copy_from(&removed.rounds)?,
            Past::First(round) => {
                let head = git.commit(&format!("{snapshot}^^"))?;
                let commit =
                    git.commit_tree(&git.tree_of(Some(snapshot))?, head.as_deref(), "Theirs")?;
                objects::keep(&imported, &rounds.objects())?;
                let status = Status { head, branch: Some(branch), ..Status::default() };
                rounds.list.push(Round {
                    old_shelves: Shelves::read(&made.git, &status)?.ids(),
                    head: status.head,
                    branch: status.branch,
                    commit,
                    ..*round
                });
            }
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
        let first = branch_name(self.thread);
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

    pub(crate) fn discard_unfinished(&self) -> Result<()> {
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
