//! Brings a peer's pack in beside a repository, without trusting it.

use std::{fs::File, path::Path};

use xfer_proto::v1::{Changes, Handoff};

use crate::{
    Thread,
    checkout::Checkout,
    error::{Error, Result, shown},
    expansion,
    git::{self, Git},
    held::Held,
    rounds::Round,
};

/// The changes of a handoff, ready to apply.
pub struct Incoming<'a> {
    pub handoff: &'a Handoff,
    /// The handoff's own, which have passed their check.
    pub changes: &'a Changes,
    /// A copy of the attachment that they name.
    pub pack: &'a Path,
    pub thread: &'a Thread,
}

impl Incoming<'_> {
    /// Adds the pack's objects to those of `git`. Returns the sender's HEAD, which is None before
    /// its first commit.
    pub(crate) fn import(&self, checkout: &Checkout, git: &Git) -> Result<Option<String>> {
        let Changes { snapshot, bases, .. } = self.changes;
        for base in bases {
            if git.commit(base)?.is_none() {
                let what = format!("commit {base}, which the changes build on");
                return Err(self.missing(checkout, what, base));
            }
        }
        expansion::check_objects(self.pack, snapshot)?;
        // This refuses a tree that names `.git` or `..`, or one name twice.
        let mut index = git.command(&["index-pack", "--stdin", "--fix-thin", "--fsck-objects"]);
        git::run("index-pack", index.stdin(File::open(self.pack)?))?;
        let walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", snapshot];
        git.bytes(&[&walk[..], &["--not", "--all"]].concat())?;

        let index = self.index();
        let head = git.commit(&format!("{index}^"))?;
        let commits: Vec<_> = [&**snapshot, &index].into_iter().chain(head.as_deref()).collect();
        expansion::check_files(git, bases.first().map(String::as_str), &commits)?;
        Ok(head)
    }

    pub(crate) fn missing(&self, checkout: &Checkout, what: String, commit: &str) -> Error {
        missing(self.handoff, checkout, what, commit)
    }

    /// The commit whose tree is the sender's index.
    pub(crate) fn index(&self) -> String {
        format!("{}^", self.changes.snapshot)
    }

    /// The snapshots that the sender's checkout held, this one among them.
    pub(crate) fn held_by_sender(&self) -> Vec<&str> {
        let Changes { held, began_from, snapshot, .. } = self.changes;
        held.iter().chain([began_from, snapshot]).map(String::as_str).collect()
    }

    /// These changes as a round of a checkout that held `held` before them.
    pub(crate) fn round(&self, commit: String, held: &Held) -> Round {
        let known = held.snapshots();
        Round {
            id: self.handoff.id.clone(),
            peer: self.handoff.sender.clone(),
            snapshot: self.changes.snapshot.clone(),
            includes: self.changes.held.iter().filter(|s| !known.contains(s)).cloned().collect(),
            commit,
            ..Round::default()
        }
    }
}

/// Says how to fetch `commit`, which `handoff` needs, and the history that leads to it.
pub(crate) fn missing(handoff: &Handoff, checkout: &Checkout, what: String, commit: &str) -> Error {
    let ours = xfer_checkout::describe(checkout.root()).repos;
    let theirs = handoff.workspace().map_or(&[][..], |sender| &sender.repos);
    let lacking = theirs.iter().filter(|repo| !ours.iter().any(|r| r.eq_ignore_ascii_case(repo)));
    if let ([ours, ..], [first, ..]) = (&ours[..], theirs)
        && lacking.clone().count() == theirs.len()
    {
        let (checkout, ours, theirs) = (checkout.root().into(), ours.clone(), first.clone());
        return Error::OtherRepository { checkout, ours, theirs };
    }
    let fetches_all = checkout.git.values(b"remote.", b".fetch").all(|to| to.contains(&b'*'));
    let remotes = checkout.git.line(&["remote"]).unwrap_or_default();
    let remote = remotes.lines().min_by_key(|&name| name != "origin").unwrap_or("origin");
    let remote = shlex::try_quote(remote).unwrap_or_default();
    let how = match (checkout.is_shallow(), fetches_all) {
        (true, _) => format!("--unshallow {remote} {commit}"),
        (false, false) => format!("{remote} {commit}"),
        (false, true) => "--all".into(),
    };
    let folder = shown(checkout.root());
    Error::MissingHistory {
        checkout: checkout.root().into(),
        what,
        fetch: format!("git -C {} fetch {how}", shlex::try_quote(&folder).unwrap_or_default()),
        other_remotes: lacking.cloned().collect(),
    }
}
