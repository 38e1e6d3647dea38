//! Removes a thread's worktree once it has nothing that was not sent back.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use crate::{
    Worktree,
    checkout::{self, Checkout, entries, remove_folder},
    checkpoint::REWOUND_REFS,
    error::{Result, listed},
    git,
    held::Held,
    left_out,
    rounds::{KEPT_FOR, Rounds},
    snapshot::Snapshot,
    status::Status,
    transaction, tree,
    worktree::{branch_name, shared_folder},
};

const REFS: &str = "refs/xfer/removed";
/// A larger ignored file is not kept with a worktree's last state.
const KEPT_BYTES: u64 = 1 << 20;

/// Why a worktree has to stay. Its `Display` is a clause, such as "it is locked".
#[derive(Debug, PartialEq, Eq)]
pub enum Unsent {
    Files(Vec<PathBuf>),
    Commits,
    /// With `git worktree lock`.
    Locked,
}

/// What is left of a worktree that was removed.
pub(crate) struct Removed {
    pub(crate) snapshot: String,
    pub(crate) rounds: PathBuf,
}

impl Worktree {
    /// The handoffs whose changes it has sent or merged, oldest first.
    pub fn handoffs(&self) -> Result<Vec<String>> {
        let rounds = Rounds::read(&checkout::repository(&self.root)?, &self.thread)?;
        Ok(rounds.live().map(|round| round.id.clone()).collect())
    }

    /// The files that it has changed since its last round.
    pub fn unsent_files(&self) -> Result<Vec<PathBuf>> {
        let checkout = Checkout::open(&self.root)?;
        let (rounds, scratch) =
            (Rounds::read(&checkout.repository, &self.thread)?, tempfile::tempdir()?);
        let git =
            checkout.git_with_objects(&scratch.path().join("objects"), &[&rounds.objects()])?;
        let git = git.guarded();
        let mut status = Status::read(&git)?;
        status.untracked.retain(|path| !left_out::looks_secret(&self.root, path));
        let snapshot = Snapshot::take(&checkout, &git, &status, scratch.path())?;
        let work = Held::among(rounds.live(), &git, &status)?.work(&git)?;
        let mut drift =
            git.diff(&git.tree_of(work.or(status.head).as_deref())?, &snapshot.files_tree)?;
        snapshot.hidden(&mut drift);
        Ok(tree::paths(&drift))
    }

    /// Whether it has files or commits that no round of its thread has.
    pub fn has_unsent_work(&self) -> Result<bool> {
        let checkout = Checkout::open(&self.root)?;
        let (_lock, scratch) = (checkout.lock()?, checkout.scratch()?);
        let (rounds, status, mut snapshot) = self.state(&checkout, &scratch.0)?;
        Ok(unsent(&checkout, &rounds, &status, &mut snapshot)?.is_some())
    }

    fn state(&self, checkout: &Checkout, scratch: &Path) -> Result<(Rounds, Status, Snapshot)> {
        let rounds = Rounds::read(&checkout.repository, &self.thread)?;
        let git = checkout.git_with_objects(&scratch.join("objects"), &[&rounds.objects()])?;
        let status = Status::read(&checkout.git)?;
        let snapshot = Snapshot::take(checkout, &git, &status, scratch)?;
        Ok((rounds, status, snapshot))
    }

    /// Removes it, and returns the ref that has its last state; or says why it has to stay.
    pub fn remove(&self) -> Result<Result<String, Unsent>> {
        let checkout = Checkout::open(&self.root)?;
        let shared = shared_folder(&checkout.repository);
        let _making = checkout::lock(&shared, "worktrees.lock")?;
        let lock = checkout.lock()?;
        transaction::recover(&checkout, &lock)?;
        let scratch = checkout.scratch()?;
        let (rounds, status, mut snapshot) = self.state(&checkout, &scratch.0)?;
        if let Some(unsent) = unsent(&checkout, &rounds, &status, &mut snapshot)? {
            return Ok(Err(unsent));
        }

        // An ignored folder is what a build makes again. A lone ignored file may be someone's notes.
        let mut lone = ignored(&snapshot)?;
        lone.retain(|path| {
            self.root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|f| f.is_file() && f.len() <= KEPT_BYTES)
        });
        snapshot.add(&lone)?;
        let last = snapshot.commit(&snapshot.files_tree, None, None)?;
        checkout.publish(&snapshot.git, &[&last], status.head.as_deref())?;
        let name = format!("{REFS}/{}", self.thread);
        checkout.git.bytes(&["update-ref", &name, &last])?;
        let kept = shared.join("removed").join(&self.thread);
        remove_folder(&kept)?;
        rounds.copy_to(&kept)?;

        let common_dir = &checkout.repository.common_dir;
        let outside = git::Git::at(common_dir).with_variable("GIT_DIR", common_dir);
        let mut remove = outside.command(&["worktree", "remove", "--force"]);
        git::run("worktree remove", remove.arg(&self.root))?;
        let own_branch = status.branch.filter(|name| name.starts_with(&branch_name(&self.thread)));
        if let Some((branch, head)) = own_branch.zip(status.head) {
            outside.bytes(&["update-ref", "-d", &format!("refs/heads/{branch}"), &head])?;
        }
        forget_old(&outside, &shared)?;
        Ok(Ok(name))
    }
}

fn unsent(
    checkout: &Checkout,
    rounds: &Rounds,
    status: &Status,
    snapshot: &mut Snapshot,
) -> Result<Option<Unsent>> {
    if checkout.repository.git_dir.join("locked").exists() {
        return Ok(Some(Unsent::Locked));
    }
    let git = snapshot.git.clone();
    let Some(work) = Held::among(rounds.live(), &git, status)?.work(&git)? else {
        return Ok(Some(Unsent::Commits));
    };
    let hidden = snapshot.hidden(&mut git.diff(&work, &snapshot.files_tree)?);
    snapshot.add(&tree::paths(&hidden))?;
    let mut files = tree::paths(&git.diff(&work, &snapshot.files_tree)?);
    files.extend(status.nested.iter().cloned());
    let is_precious = |path: &PathBuf| {
        left_out::looks_secret(checkout.root(), path)
            || holds_checkouts(&checkout.root().join(path))
    };
    files.extend(ignored(snapshot)?.into_iter().filter(is_precious));
    if !files.is_empty() {
        return Ok(Some(Unsent::Files(files)));
    }
    match &status.head {
        Some(head) if !git.is_ancestor(head, &work)? => Ok(Some(Unsent::Commits)),
        _ => Ok(None),
    }
}

/// A folder that is ignored as a whole stands for its files.
fn ignored(snapshot: &Snapshot) -> Result<Vec<PathBuf>> {
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    Ok(git::fields(&snapshot.git.bytes(&list)?).map(git::path).collect())
}

/// Whether `folder`, or a folder directly in it, is the top of a checkout.
fn holds_checkouts(folder: &Path) -> bool {
    let inside = entries(folder).unwrap_or_default();
    inside.iter().any(|path| path.ends_with(".git") || path.join(".git").exists())
}

pub(crate) fn removed(checkout: &Checkout, thread: &str) -> Result<Option<Removed>> {
    let rounds = shared_folder(&checkout.repository).join("removed").join(thread);
    if !rounds.exists() {
        return Ok(None);
    }
    let snapshot = checkout.git.commit(&format!("{REFS}/{thread}"))?;
    Ok(snapshot.map(|snapshot| Removed { snapshot, rounds }))
}

/// Drops the last states of the worktrees that were removed long ago.
fn forget_old(git: &git::Git, shared: &Path) -> Result<()> {
    for folder in entries(&shared.join("removed"))? {
        if fs::metadata(&folder)?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            let thread = folder.file_name().unwrap_or_default().to_string_lossy();
            for refs in [REFS, REWOUND_REFS] {
                git.bytes(&["update-ref", "-d", &format!("{refs}/{thread}")])?;
            }
            remove_folder(&folder)?;
        }
    }
    Ok(())
}

impl fmt::Display for Unsent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(paths) => write!(f, "it has work that was not sent: {}", listed(paths)),
            Self::Commits => write!(f, "it has commits that were not sent"),
            Self::Locked => write!(f, "it is locked"),
        }
    }
}
