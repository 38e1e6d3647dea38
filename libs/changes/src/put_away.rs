//! Tells a thread's work that was put away, as in a stash, from work that was taken back on
//! purpose. The files look the same in both cases, but only the second may reach the peer.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, Result},
    git::Git,
    held::Held,
    status::Status,
    tree::{self, Change},
};

/// How far back a switch of branches is looked for.
const REFLOG_ENTRIES: &str = "--max-count=200";

/// Where a checkout may have put work away.
pub(crate) struct Shelves(Vec<Shelf>);

enum Shelf {
    Stash {
        id: String,
        commit: String,
        has_untracked: bool,
        subject: String,
    },
    /// A branch that the checkout has switched away from, with commits that HEAD lacks.
    Branch {
        commit: String,
    },
    /// The last `git reset`, which may have been `--hard`.
    Reset {
        when: String,
    },
}

impl Shelf {
    fn id(&self) -> &str {
        match self {
            Self::Stash { id, .. } => id,
            Self::Branch { commit } => commit,
            Self::Reset { when } => when,
        }
    }
}

impl Shelves {
    pub(crate) fn read(git: &Git, now: &Status) -> Result<Self> {
        let mut shelves = Vec::new();
        if now.head.is_none() {
            return Ok(Self(shelves));
        }
        let log = ["log", "--walk-reflogs", "--no-show-signature", "--date=unix"];
        let moves = git.line(&[&log[..], &["--format=%gd %gs", REFLOG_ENTRIES, "--"]].concat())?;
        let moves = || moves.lines().filter_map(|line| line.split_once(' '));
        let resets = || moves().filter(|(_, what)| what.starts_with("reset: ")).map(|(at, _)| at);
        shelves.extend(resets().next().map(|when| Shelf::Reset { when: when.into() }));
        let stashes = ["--format=%H%x09%ct%x09%P%x09%gs", "--ignore-missing", "refs/stash", "--"];
        for line in git.line(&[&log[..], &stashes].concat())?.lines() {
            if let [commit, time, parents, subject] = line.splitn(4, '\t').collect::<Vec<_>>()[..] {
                // The same stash twice in a second is one commit. The resets tell the two apart.
                let times = resets().filter(|at| at.contains(time)).count();
                let (id, commit, subject) =
                    (format!("{commit}/{times}"), commit.into(), subject.into());
                let has_untracked = parents.split(' ').count() > 2;
                shelves.push(Shelf::Stash { id, commit, has_untracked, subject });
            }
        }
        let left = moves().filter_map(|(_, what)| what.strip_prefix("checkout: moving from "));
        let left: HashSet<_> = left.filter_map(|names| names.split(' ').next()).collect();
        if !left.is_empty() {
            let format = "--format=%(objectname) %(refname:lstrip=2)";
            let branches = git.line(&["for-each-ref", "--no-merged=HEAD", format, "refs/heads"])?;
            let branches = branches.lines().filter_map(|line| line.split_once(' '));
            let branches = branches.filter(|(_, name)| left.contains(name));
            shelves.extend(branches.map(|(commit, _)| Shelf::Branch { commit: commit.into() }));
        }
        Ok(Self(shelves))
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.0.iter().map(|shelf| shelf.id().into()).collect()
    }

    /// Those that came after the last round.
    fn since<'a>(&'a self, held: &'a Held) -> impl Iterator<Item = &'a Shelf> {
        let old = held.rounds.last().map_or(&[][..], |round| &round.old_shelves);
        self.0.iter().filter(|shelf| !old.iter().any(|id| id == shelf.id()))
    }

    /// The changes that were put away after the last round.
    fn changes_since(&self, held: &Held, git: &Git, now: &Status) -> Result<Vec<Change>> {
        // All the work trees of a repository share its stashes, which name their branch.
        let branches = held.rounds.iter().map(|round| &round.branch).chain([&now.branch]);
        let marks: Vec<_> = branches
            .map(|branch| format!("n {}: ", branch.as_deref().unwrap_or("(no branch)")))
            .collect();
        let mut changes = Vec::new();
        for shelf in self.since(held) {
            match shelf {
                Shelf::Stash { commit, has_untracked, subject, .. }
                    if marks.iter().any(|mark| subject.contains(mark)) =>
                {
                    changes.extend(git.diff(&format!("{commit}^"), commit)?);
                    if *has_untracked {
                        changes.extend(git.diff(&git.tree_of(None)?, &format!("{commit}^3"))?);
                    }
                }
                Shelf::Branch { commit } => {
                    let fork = git.merge_base("HEAD", commit)?;
                    changes.extend(git.diff(&git.tree_of(fork.as_deref())?, commit)?);
                }
                _ => {}
            }
        }
        Ok(changes)
    }
}

/// The part of a thread's work that some files no longer show.
pub(crate) struct Missing<'a> {
    git: &'a Git,
    files: &'a str,
    work: &'a str,
    /// From the history that the files and the work have in common, to the work.
    changes: Vec<Change>,
    /// The paths where the files differ from the work.
    drift: HashMap<&'a Path, &'a Change>,
}

/// Files with a thread's work back in them.
pub(crate) struct Restored {
    pub(crate) tree: String,
    pub(crate) paths: Vec<PathBuf>,
}

impl<'a> Missing<'a> {
    /// `drift` leads from the commit `work` to the tree `files`, whose checkout is at `head`.
    pub(crate) fn find(
        git: &'a Git,
        head: Option<&str>,
        (work, files): (&'a str, &'a str),
        drift: &'a [Change],
    ) -> Result<Self> {
        let mut changes = Vec::new();
        if !drift.is_empty() {
            let fork = head.map(|head| git.merge_base(head, work)).transpose()?.flatten();
            changes = git.diff(&git.tree_of(fork.as_deref())?, work)?;
        }
        let drift = drift.iter().map(|change| (&*change.path, change)).collect();
        Ok(Self { git, files, work, changes, drift })
    }

    /// Whether no trace of `change` is left.
    fn is_gone(&self, change: &Change) -> bool {
        self.drift.get(&*change.path).is_some_and(|now| now.new == change.old)
    }

    pub(crate) fn gone(&self) -> Vec<&Change> {
        self.changes.iter().filter(|change| self.is_gone(change)).collect()
    }

    /// Whether the checkout was made clean, which says nothing about any one change.
    pub(crate) fn was_cleaned(&self, shelves: &Shelves, held: &Held) -> bool {
        // `git reset --hard` leaves the untracked files.
        let was_reset = shelves.since(held).any(|shelf| matches!(shelf, Shelf::Reset { .. }));
        let tracked = self.changes.iter().filter(|change| change.old.is_some());
        let tracked_are_gone = tracked.map(|change| self.is_gone(change)).reduce(|a, b| a && b);
        self.gone().len() == self.changes.len() || (was_reset && tracked_are_gone == Some(true))
    }

    /// The changes that a stash or another branch has taken since the last round.
    pub(crate) fn shelved(&self, on: &Shelves, held: &Held, now: &Status) -> Result<Vec<&Change>> {
        let mut changes: Vec<_> = self.changes.iter().collect();
        changes.retain(|change| self.drift.contains_key(&*change.path));
        if changes.is_empty() {
            return Ok(changes);
        }
        let mut shelved = HashMap::<_, Vec<_>>::new();
        for change in on.changes_since(held, self.git, now)? {
            shelved.entry(change.path).or_default().push(change.old);
        }
        changes.retain(|change| shelved.contains_key(&change.path));
        // A shelf that begins from another version was made after a commit to that file. Where the
        // work conflicts with that version, the commit replaced it, and the shelf does not have it.
        let committed = changes
            .iter()
            .filter(|c| !shelved[&c.path].contains(&c.old))
            .map(|c| Change { new: shelved[&c.path][0].clone(), ..(*c).clone() });
        let committed: Vec<_> = committed.collect();
        if !committed.is_empty() {
            let scratch = tempfile::tempdir()?;
            let fork = self.without(&self.changes.iter().collect::<Vec<_>>(), scratch.path())?;
            let start = self.git.edited(&fork, &committed, scratch.path())?;
            let merge = self.git.merge_trees(&fork, &start, &self.git.tree_of(Some(self.work))?)?;
            changes.retain(|change| !merge.conflicts.contains(&change.path));
        }
        Ok(changes)
    }

    /// The work's tree, with `changes` undone.
    fn without(&self, changes: &[&Change], scratch: &Path) -> Result<String> {
        let undone: Vec<_> = changes.iter().map(|change| change.reversed()).collect();
        self.git.edited(self.work, &undone, scratch)
    }

    /// Makes `changes` again, beside whatever has been edited since.
    pub(crate) fn restore(&self, changes: &[&Change], scratch: &Path) -> Result<Restored> {
        if changes.is_empty() {
            return Ok(Restored { tree: self.files.into(), paths: Vec::new() });
        }
        let without = self.without(changes, scratch)?;
        let merge =
            self.git.merge_trees(&without, self.files, &self.git.tree_of(Some(self.work))?)?;
        if !merge.conflicts.is_empty() {
            return Err(Error::PutAway(merge.conflicts));
        }
        let paths = tree::paths(&self.git.diff(self.files, &merge.tree)?);
        Ok(Restored { tree: merge.tree, paths })
    }
}
