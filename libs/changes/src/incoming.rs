//! Brings a peer's pack into a repository, without trusting it.

use std::{fs::File, path::Path};

use xfer_checkout::Applied;
use xfer_proto::v1::{Changes, Handoff};

use crate::{
    error::{Error, Result},
    git::{self, Git},
};

/// The changes of a handoff, ready to apply.
pub struct Incoming<'a> {
    pub handoff: &'a Handoff,
    /// The handoff's own, which have passed their check.
    pub changes: &'a Changes,
    /// A copy of the attachment that they name.
    pub pack: &'a Path,
}

impl Incoming<'_> {
    /// Adds the pack's objects to the repository, and changes no ref.
    pub(crate) fn import(&self, git: &Git) -> Result<()> {
        for base in &self.changes.bases {
            if git.commit(base)?.is_none() {
                return Err(self.missing(git, base));
            }
        }
        // `--strict` refuses a tree that names `.git` or `..`, or one name twice.
        let mut index = git.command(&["index-pack", "--stdin", "--fix-thin", "--strict"]);
        git::run("index-pack", index.stdin(File::open(self.pack)?))?;
        let snapshot = &self.changes.snapshot;
        git.bytes(&["rev-list", "--objects", "--quiet", snapshot, "--not", "--all"]).map(drop)
    }

    fn missing(&self, git: &Git, commit: &str) -> Error {
        let ours = xfer_checkout::describe(git.root()).repos;
        let theirs = self.handoff.workspace().map_or(&[][..], |sender| &sender.repos);
        let lacking =
            theirs.iter().filter(|repo| !ours.iter().any(|r| r.eq_ignore_ascii_case(repo)));
        let other_remotes = lacking.cloned().collect();
        Error::MissingBase { checkout: git.root().into(), commit: commit.into(), other_remotes }
    }

    /// The commit whose tree is the sender's index.
    pub(crate) fn index(&self) -> String {
        format!("{}^", self.changes.snapshot)
    }

    /// The sender's HEAD. None before its first commit.
    pub(crate) fn head(&self, git: &Git) -> Result<Option<String>> {
        git.commit(&format!("{}^", self.index()))
    }

    pub(crate) fn as_applied(&self) -> Applied {
        Applied {
            id: self.handoff.id.clone(),
            sender: self.handoff.sender.clone(),
            snapshot: self.changes.snapshot.clone(),
        }
    }
}
