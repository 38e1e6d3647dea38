//! What a sender is shown of its changes: every path that a merge of them can alter.

use std::{
    collections::{BTreeSet, HashSet},
    fmt, fs,
    path::{Path, PathBuf},
};

use crate::{
    error::{Result, listed, shown},
    git::Git,
    held::Held,
    status::Status,
    tree,
};

/// Its `Display` has a line for each list, and begins with a line break.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) committed: Vec<PathBuf>,
    pub(crate) tracked: Vec<PathBuf>,
    pub(crate) untracked: Vec<PathBuf>,
    /// They have no uncommitted change, but are not as an earlier round had them.
    pub(crate) taken_back: Vec<PathBuf>,
    /// They are sent as the last round had them, since they are in a stash or the like.
    pub(crate) put_away: Vec<PathBuf>,
    /// The same, since they are ignored or look secret. They are named among what is not carried.
    pub(crate) hidden: Vec<PathBuf>,
    /// A merge left conflicts in them, which nobody has resolved.
    marked: Vec<PathBuf>,
}

impl Listing {
    /// Fills in the lists for the tree `files`, and counts the unpushed commits.
    pub(crate) fn fill(
        &mut self,
        git: &Git,
        status: &Status,
        held: &Held,
        files: &str,
    ) -> Result<u32> {
        let mut commits = 0;
        if let Some(head) = &status.head {
            let walk = git.line(&["rev-list", "--boundary", head, "--not", "--remotes"])?;
            commits = walk.lines().filter(|line| !line.starts_with('-')).count();
            if commits > 0 {
                let pushed = walk.lines().find_map(|line| line.strip_prefix('-'));
                self.committed = tree::paths(&git.diff(&git.tree_of(pushed)?, head)?);
            }
        }
        let tracked = status.staged.iter().chain(&status.modified).chain(&status.deleted);
        self.tracked = tracked.cloned().collect::<BTreeSet<_>>().into_iter().collect();
        self.untracked = status.untracked.clone();

        // The peer may hold any of the rounds, so each can be the base of its merge.
        let named: HashSet<_> =
            [&self.committed, &self.tracked, &self.untracked, &self.put_away, &self.hidden]
                .into_iter()
                .flatten()
                .collect();
        let mut taken_back = BTreeSet::new();
        for commit in held.commits() {
            taken_back.extend(tree::paths(&git.diff(commit, files)?));
        }
        self.taken_back = taken_back.into_iter().filter(|path| !named.contains(path)).collect();
        let conflicts = held.rounds.iter().flat_map(|round| &round.conflicts).map(PathBuf::from);
        let marked = conflicts.filter(|path| has_markers(&git.root().join(path)));
        self.marked = marked.collect::<BTreeSet<_>>().into_iter().collect();
        Ok(commits.try_into().unwrap_or(u32::MAX))
    }
}

fn has_markers(file: &Path) -> bool {
    let is_marker = |line: &[u8]| line.starts_with(b"<<<<<<< ");
    file.is_file() && fs::read(file).is_ok_and(|text| text.split(|&b| b == b'\n').any(is_marker))
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, paths) in [
            ("Committed", &self.committed),
            ("Changed", &self.tracked),
            ("Also changed or deleted since an earlier round", &self.taken_back),
            ("Put away here, so sent as the last round had them", &self.put_away),
            ("Still with conflict markers", &self.marked),
        ] {
            if !paths.is_empty() {
                write!(f, "\n  {label}: {}", listed(paths))?;
            }
        }
        // Every one is named, since any of them may hold a secret.
        self.untracked.iter().try_for_each(|path| write!(f, "\n  Untracked: {}", shown(path)))
    }
}
