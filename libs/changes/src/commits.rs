//! What a merge does to HEAD and the index.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    checkout::Checkout,
    error::Result,
    git::{self, Git},
    snapshot::Snapshot,
    status::Status,
    tree::{self, Change, Entry},
};

/// While one of these is in the git directory, git is in the middle of making a commit.
const UNDER_WAY: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// What becomes of the peer's commits.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Commits {
    /// It had none that this checkout lacks.
    NoneNew,
    /// HEAD moves forward to this one.
    FastForwarded(String),
    /// HEAD cannot move to this one, so what they changed is uncommitted here.
    LeftOut(String),
}

impl Commits {
    /// With a fast-forward comes the tree for the index, which keeps what was staged here. `sent`
    /// is the newest snapshot of this checkout that the peer holds.
    pub(crate) fn plan(
        checkout: &Checkout,
        (ours, status): (&Snapshot, &Status),
        theirs: Option<&str>,
        sent: Option<&str>,
        scratch: &Path,
    ) -> Result<(Self, Option<String>)> {
        let (git, head) = (&ours.git, status.head.as_deref());
        let Some(theirs) = theirs.filter(|_| theirs != head) else {
            return Ok((Self::NoneNew, None));
        };
        let fork = head.map(|head| git.merge_base(head, theirs)).transpose()?.flatten();
        if fork.as_deref() == Some(theirs) {
            return Ok((Self::NoneNew, None));
        }
        let git_dir = &checkout.repository.git_dir;
        if fork.as_deref() != head || UNDER_WAY.iter().any(|name| git_dir.join(name).exists()) {
            return Ok((Self::LeftOut(theirs.into()), None));
        }
        let (before, after) = (git.tree_of(head)?, git.tree_of(Some(theirs))?);
        if status.staged.is_empty() {
            return Ok((Self::FastForwarded(theirs.into()), Some(after)));
        }
        // The peer's commits have the last word on what it got as staged.
        let staged = &ours.index_tree;
        let got = sent.map_or_else(|| before.clone(), |sent| format!("{sent}^"));
        let unseen = tree::paths(&git.diff(&got, staged)?);
        let is_staged: HashSet<_> = status.staged.iter().collect();
        let unseen: HashSet<_> = unseen.iter().filter(|path| is_staged.contains(path)).collect();
        let committed = git.diff(&before, &after)?;
        let index = git.edited(staged, &committed, scratch)?;
        if git.diff(staged, &index)?.iter().all(|change| !unseen.contains(&change.path)) {
            return Ok((Self::FastForwarded(theirs.into()), Some(index)));
        }
        let mut seen = git.diff(staged, &before)?;
        seen.retain(|change| !unseen.contains(&change.path));
        let committed: HashSet<_> = committed.iter().map(|change| &change.path).collect();
        seen.retain(|change| committed.contains(&change.path));
        let merge = git.merge_trees(&before, &git.edited(staged, &seen, scratch)?, &after)?;
        Ok(match merge.conflicts[..] {
            [] => (Self::FastForwarded(theirs.into()), Some(merge.tree)),
            _ => (Self::LeftOut(theirs.into()), None),
        })
    }
}

/// Where HEAD is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) branch: Option<String>,
    pub(crate) head: Option<String>,
}

impl Position {
    pub(crate) fn of(status: &Status) -> Self {
        Self { branch: status.branch.clone(), head: status.head.clone() }
    }

    pub(crate) fn read(git: &Git) -> Result<Self> {
        let branch = Some(git.line(&["branch", "--show-current"])?).filter(|b| !b.is_empty());
        Ok(Self { branch, head: git.commit("HEAD")? })
    }

    /// Fails if HEAD is no longer here.
    pub(crate) fn move_to(&self, other: &Self, git: &Git, lock: &File) -> Result<()> {
        let old = self.head.as_deref().unwrap_or_default();
        let update = ["update-ref", "-m", "xfer apply"];
        match &other.head {
            _ if self == other => Ok(()),
            Some(new) => git.to_the_end(&[&update[..], &["HEAD", new, old]].concat(), b"", lock),
            None => git.to_the_end(&[&update[..], &["-d", "HEAD", old]].concat(), b"", lock),
        }
    }
}

/// The entries of an index, each with whether a sparse checkout leaves its file off the disk.
pub(crate) struct Index(HashMap<PathBuf, (Entry, bool)>);

impl Index {
    pub(crate) fn read(git: &Git) -> Result<Self> {
        let output = git.bytes(&["ls-files", "-z", "-t", "--stage"])?;
        let entries = git::fields(&output).filter_map(|record| {
            let tab = record.iter().position(|&byte| byte == b'\t')?;
            let words: Vec<_> = record[..tab].split(|&byte| byte == b' ').collect();
            let [tag, mode, object, _] = words[..] else { return None };
            Some((git::path(&record[tab + 1..]), (Entry::parse(mode, object)?, tag == b"S")))
        });
        Ok(Self(entries.collect()))
    }

    pub(crate) fn entry(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path).map(|(entry, _)| entry)
    }

    pub(crate) fn is_sparse(&self, path: &Path) -> bool {
        self.0.get(path).is_some_and(|&(_, is_sparse)| is_sparse)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexChange {
    pub(crate) change: Change,
    pub(crate) was_sparse: bool,
    pub(crate) is_sparse: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct IndexChanges(pub(crate) Vec<IndexChange>);

impl IndexChanges {
    /// For a merge that makes `files`, and with a fast-forward also `committed`. Takes out of
    /// `files` those that a sparse checkout can go on without.
    pub(crate) fn plan(git: &Git, files: &mut Vec<Change>, committed: Vec<Change>) -> Result<Self> {
        let plain = |change| IndexChange { change, was_sparse: false, is_sparse: false };
        let mut changes: HashMap<_, _> =
            committed.into_iter().map(|change| (change.path.clone(), plain(change))).collect();
        let is_submodule =
            |change: &Change| change.old.iter().chain(&change.new).any(Entry::is_submodule);
        let is_absent = |change: &Change| {
            change.old.is_some() && git.root().join(&change.path).symlink_metadata().is_err()
        };
        if files.iter().any(|change| is_submodule(change) || is_absent(change)) {
            let index = Index::read(git)?;
            files.retain_mut(|file| {
                let is_sparse = is_absent(file) && index.is_sparse(&file.path);
                if !is_sparse && !is_submodule(file) {
                    return true;
                }
                let old = index.entry(&file.path).cloned();
                let unchanged = Change { path: file.path.clone(), new: old.clone(), old };
                let entry = changes.entry(file.path.clone()).or_insert(plain(unchanged));
                // The index is the only place for a submodule's commit.
                if is_submodule(file) {
                    entry.change.new = file.new.clone();
                }
                entry.was_sparse = is_sparse;
                entry.is_sparse = is_sparse && entry.change.new == file.new;
                if is_sparse {
                    file.old = None;
                }
                !entry.is_sparse
            });
        }
        *files = files.iter().filter_map(Change::of_files).collect();
        Ok(Self(changes.into_values().collect()))
    }

    pub(crate) fn reversed(&self) -> Self {
        let changes = self.0.iter().map(|entry| IndexChange {
            change: entry.change.reversed(),
            was_sparse: entry.is_sparse,
            is_sparse: entry.was_sparse,
        });
        Self(changes.collect())
    }

    pub(crate) fn make(&self, git: &Git, lock: &File) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let entries = tree::index_info(self.0.iter().map(|entry| &entry.change));
        git.to_the_end(&["update-index", "-z", "--index-info"], &entries, lock)?;
        let sparse = self.0.iter().filter(|entry| entry.is_sparse && entry.change.new.is_some());
        let sparse = git::joined(sparse.map(|entry| &entry.change.path));
        if sparse.is_empty() {
            return Ok(());
        }
        git.to_the_end(&["update-index", "--skip-worktree", "-z", "--stdin"], &sparse, lock)
    }

    /// Takes back those that were made, and that nobody has staged over since.
    pub(crate) fn take_back(&self, git: &Git, lock: &File) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (index, mut back) = (Index::read(git)?, self.reversed());
        back.0.retain(|IndexChange { change, is_sparse, .. }| {
            let (entry, now_sparse) = (index.entry(&change.path), index.is_sparse(&change.path));
            let is_as_before = entry == change.new.as_ref();
            if is_as_before { *is_sparse && !now_sparse } else { entry == change.old.as_ref() }
        });
        back.make(git, lock)
    }

    /// git takes a submodule without a folder for a deleted one. A folder with files in it stays.
    pub(crate) fn make_submodule_folders(&self, root: &Path) {
        for IndexChange { change, is_sparse, .. } in &self.0 {
            let [was, is] =
                [&change.old, &change.new].map(|e| e.as_ref().is_some_and(Entry::is_submodule));
            if is && !is_sparse {
                drop(crate::swap::make_folders(root, &change.path.join("inside")));
            } else if was {
                drop(fs::remove_dir(root.join(&change.path)));
            }
        }
    }
}
