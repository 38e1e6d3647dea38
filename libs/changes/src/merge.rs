//! Merges a peer's changes into a checkout that has changes of its own.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use xfer_proto::text::counted;

use crate::{
    Incoming,
    error::{Error, Result, listed},
    git::{self, Git},
    obstacles,
    snapshot::{self, Snapshot},
    status::Status,
    worktree::unfiltered_warning,
};

/// Its `Display` says what the merge did.
#[derive(Debug)]
pub struct Merged {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) commits: Commits,
    unfiltered: Vec<PathBuf>,
}

/// What became of the peer's commits.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Commits {
    /// It had none that this checkout lacks.
    NoneNew,
    /// HEAD moved forward to this one.
    FastForwarded(String),
    /// HEAD could not move to this one, so what they changed is uncommitted here.
    LeftOut(String),
}

impl Incoming<'_> {
    /// Merges into the checkout whose top is `root`. The whole result is worked out first, so that
    /// a conflict changes nothing.
    pub fn merge_into(&self, root: &Path) -> Result<Merged> {
        let git = Git::open(root)?;
        let status = Status::read(&git)?;
        if !status.unmerged.is_empty() {
            return Err(Error::Unresolved(status.unmerged));
        }
        self.import(&git)?;
        let scratch = tempfile::tempdir()?;
        let ours = Snapshot::take(&git, &status, scratch.path())?;
        let before = ours.files_tree()?;

        let base = self.base(&git, &status)?;
        let our_files = ours.commit(&before, &[ours.head.as_deref(), base])?;
        let after = merge(&ours, &our_files, &self.changes.snapshot)?;
        let (added, deleted) =
            (git.changed(&before, &after, "A")?, git.changed(&before, &after, "D")?);
        let in_the_way = obstacles::find(root, &added, &deleted);
        if !in_the_way.is_empty() {
            return Err(Error::InTheWay(in_the_way));
        }
        let (commits, new_index) = self.plan_commits(&ours, base)?;

        // git overwrites only the files that it knows to be as the index has them.
        ours.git.bytes(&["update-index", "-q", "--refresh"])?;
        let git = git.guarded()?;
        ours.git.clone().guarded()?.bytes(&["read-tree", "-m", "-u", &before, &after])?;
        if let (Commits::FastForwarded(head), Some(index)) = (&commits, new_index) {
            git.bytes(&["read-tree", "--reset", &index])?;
            let old = ours.head.as_deref().unwrap_or_default();
            git.bytes(&["update-ref", "-m", "xfer apply --here", "HEAD", head, old])?;
        }
        self.as_applied().record(root)?;
        let files = git.changed(&before, &after, "ADMT")?;
        Ok(Merged { unfiltered: git.unfiltered(&files)?, files, commits })
    }

    /// The snapshot that the peer began from, if this checkout went on from it too. One that never
    /// had that work, or has put it away, merges by its history instead, and so gets all of it.
    fn base(&self, git: &Git, status: &Status) -> Result<Option<&str>> {
        let began_from = &*self.changes.began_from;
        if began_from.is_empty() || !snapshot::was_taken_in(git, began_from)? {
            return Ok(None);
        }
        let is_put_away = status.is_clean() && git.is_ancestor("HEAD", began_from)?;
        Ok((!is_put_away).then_some(began_from))
    }

    /// With a fast-forward comes the tree for the index, which keeps what was staged here.
    fn plan_commits(
        &self,
        ours: &Snapshot,
        base: Option<&str>,
    ) -> Result<(Commits, Option<String>)> {
        let Some(theirs) = self.head(&ours.git)? else { return Ok((Commits::NoneNew, None)) };
        if let Some(head) = &ours.head {
            if ours.git.is_ancestor(&theirs, head)? {
                return Ok((Commits::NoneNew, None));
            }
            if !ours.git.is_ancestor(head, &theirs)? {
                return Ok((Commits::LeftOut(theirs), None));
            }
        }
        let base = base.map(|snapshot| format!("{snapshot}^"));
        let our_index = ours.commit(&ours.index_tree, &[ours.head.as_deref(), base.as_deref()])?;
        let their_tree = format!("{}^{{tree}}", self.index());
        let their_index = ours.commit(&their_tree, &[Some(&theirs), base.as_deref()])?;
        match merge(ours, &our_index, &their_index) {
            Ok(index) => Ok((Commits::FastForwarded(theirs), Some(index))),
            Err(Error::Conflict(_)) => Ok((Commits::LeftOut(theirs), None)),
            Err(error) => Err(error),
        }
    }
}

/// The tree that merges two commits.
fn merge(snapshot: &Snapshot, ours: &str, theirs: &str) -> Result<String> {
    // A folder that the peer renamed must not take this checkout's new files with it.
    let git = snapshot.git.clone().with_setting("merge.directoryRenames=false");
    let mut merge =
        git.command(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"]);
    merge.args(snapshot.head.is_none().then_some("--allow-unrelated-histories"));
    let output = merge.args([ours, theirs]).output()?;
    if output.status.code() == Some(1) && !output.stdout.is_empty() {
        return Err(Error::Conflict(git::fields(&output.stdout).skip(1).map(git::path).collect()));
    }
    let tree = git::checked("merge-tree", output)?;
    Ok(String::from_utf8_lossy(&tree).trim_end_matches('\0').into())
}

impl fmt::Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.files.len() {
            0 => write!(f, "No file needed to change.")?,
            count => {
                write!(f, "Merged {}: {}", counted(count as u64, "file"), listed(&self.files))?
            }
        }
        match &self.commits {
            Commits::NoneNew => {}
            Commits::FastForwarded(head) => write!(f, "\nHEAD moved forward to {head:.12}.")?,
            Commits::LeftOut(head) => write!(
                f,
                "\nHEAD could not move forward, so the sender's commits are here as uncommitted \
                 edits. `git log HEAD..{head:.12}` shows them."
            )?,
        }
        unfiltered_warning(&self.unfiltered).iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}
