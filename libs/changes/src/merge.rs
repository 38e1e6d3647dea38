//! Merges a peer's changes into a checkout that has changes of its own.

use std::{collections::HashSet, ffi::OsString, fs::File, path::Path};

use crate::{
    Incoming, Merged,
    checkout::Checkout,
    commits::{Commits, IndexChanges, Position},
    error::{Error, Result},
    git::{self, Git},
    held::Held,
    left_out, objects,
    put_away::{Missing, Restored, Shelves},
    rounds::{Round, Rounds},
    snapshot::Snapshot,
    status::Status,
    transaction::{self, Transaction},
    tree::{self, Change},
};

/// A merge starts again when a file that it needs is saved meanwhile.
const TRIES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    /// Merge the rest, and leave git's markers.
    Mark,
}

/// One merge, from the moment that its pack is in.
struct Merging<'a> {
    incoming: &'a Incoming<'a>,
    checkout: &'a Checkout,
    lock: &'a File,
    scratch: &'a Path,
    /// Writes objects that the thread keeps. Those of `git` are dropped.
    keeping: Git,
    git: Git,
    their_head: Option<String>,
    on_conflict: OnConflict,
}

impl Incoming<'_> {
    /// Merges into the checkout whose top is `root`. It makes all of the merge, or none of it.
    pub fn merge_into(&self, root: &Path, on_conflict: OnConflict) -> Result<Merged> {
        let checkout = Checkout::open(root)?;
        let lock = checkout.lock()?;
        let has_recovered = transaction::recover(&checkout, &lock)?;
        let scratch = checkout.scratch()?;
        let earlier = Rounds::read(&checkout.repository, &self.thread.id)?.objects();
        let kept = scratch.0.join("kept");
        let keeping = checkout.git_with_objects(&kept, &[&earlier])?;
        let merging = Merging {
            their_head: self.import(&checkout, &keeping)?,
            git: checkout.git_with_objects(&scratch.0.join("objects"), &[&kept])?,
            incoming: self,
            checkout: &checkout,
            lock: &lock,
            scratch: &scratch.0,
            keeping,
            on_conflict,
        };
        let mut tries = 1;
        loop {
            match merging.run() {
                Err(Error::Changing(_)) if tries < TRIES => tries += 1,
                merged => return Ok(Merged { has_recovered, ..merged? }),
            }
        }
    }
}

impl Merging<'_> {
    fn run(&self) -> Result<Merged> {
        let Self { incoming, checkout, git, scratch, .. } = self;
        let status = Status::read(&checkout.git)?;
        if !status.unmerged.is_empty() {
            return Err(Error::Unresolved(status.unmerged));
        }
        let mut rounds = Rounds::read(&checkout.repository, &incoming.thread.id)?;
        incoming.thread.complete(&mut rounds, checkout.root());
        incoming.thread.check_branch(git, &rounds, &status)?;
        let held = Held::among(rounds.live(), git, &status)?;
        let shared = held.shared(&incoming.held_by_sender());
        let shelves = Shelves::read(git, &status)?;

        let mut snapshot = Snapshot::take(checkout, git, &status, scratch)?;
        let ours = self.our_files(&mut snapshot, &status, &held, &shelves)?;
        let theirs = self.their_files(&shared)?;
        let our_parents = status.head.as_deref().into_iter().chain(held.commits());
        let our_commit = git.commit_tree(&ours.tree, our_parents, "here")?;
        let their_parents = self.their_head.as_deref().into_iter().chain(shared.commits());
        let their_commit = self.keeping.commit_tree(&theirs.tree, their_parents, "sender")?;

        // A later round may have brought this one's work already, and changed it since.
        let is_new = !held.snapshots().contains(&incoming.changes.snapshot);
        let (commits, index) = self.plan_commits((&snapshot, &status), &held, &shared, is_new)?;
        if status.head.is_some() && commits != Commits::NoneNew && index.is_none() {
            self.check_related(&our_commit, &their_commit)?;
        }
        // git labels its markers with these spellings of the two commits.
        let [here, sender] =
            [format!("{our_commit:.16}^{{/here}}"), format!("{their_commit:.16}^{{/sender}}")];
        let merge = git.merge(&here, if is_new { &sender } else { &here })?;
        if !merge.conflicts.is_empty() && self.on_conflict == OnConflict::Refuse {
            return Err(Error::Conflict {
                checkout: checkout.root().into(),
                paths: merge.conflicts,
            });
        }

        let changes = git.diff(&snapshot.files_tree, &merge.tree)?;
        let (files, guarded) = (tree::paths(&changes), snapshot.git.guarded());
        let changed: HashSet<_> = files.iter().collect();
        let merged = Merged {
            conflicts: merge.conflicts,
            restored: ours.paths.into_iter().filter(|path| changed.contains(path)).collect(),
            deleted: tree::paths(changes.iter().filter(|change| change.new.is_none())),
            unclear: theirs.paths,
            unfiltered: Vec::new(),
            snapshot: incoming.changes.snapshot.clone(),
            has_recovered: false,
            files,
            commits,
        };
        // A merge that is repeated must not take the place of the one that can be undone.
        if !is_new && changes.is_empty() && index.is_none() {
            return Ok(merged);
        }
        let mut to = Position::of(&status);
        if let Commits::FastForwarded(head) = &merged.commits {
            to.head = Some(head.clone());
        }
        let transaction =
            self.plan(&rounds, (&snapshot, &status), changes, index.as_deref(), &to)?;
        self.publish(&merged, index.as_deref(), &status)?;
        objects::keep(&scratch.join("kept"), &rounds.objects())?;
        left_out::save_ignore_files(&snapshot.git, &rounds.ignore_files())?;
        let round = match held.rounds.last() {
            Some(last) if !is_new => last.clone(),
            _ => incoming.round(their_commit, &held),
        };
        rounds.list.push(Round {
            head: to.head,
            branch: to.branch,
            old_shelves: shelves.ids(),
            conflicts: merged.conflicts.iter().map(|path| path.to_string_lossy().into()).collect(),
            ..round
        });
        transaction.run(&mut rounds, |transaction, folder| stage(transaction, &guarded, folder))?;
        Ok(Merged { unfiltered: guarded.unfiltered(&merged.files)?, ..merged })
    }

    fn plan_commits(
        &self,
        ours @ (_, status): (&Snapshot, &Status),
        held: &Held,
        shared: &Held,
        is_new: bool,
    ) -> Result<(Commits, Option<String>)> {
        let sent = shared.rounds.iter().rfind(|round| round.was_sent).map(|r| &*r.snapshot);
        let theirs = self.their_head.as_deref();
        let plan = match Commits::plan(self.checkout, ours, theirs, sent, self.scratch)? {
            // A commit that was taken off this branch must not come back, and then be pushed.
            (Commits::FastForwarded(head), _)
                if held.was_dropped_under(&head, &self.git, status)? =>
            {
                (Commits::LeftOut(head), None)
            }
            plan => plan,
        };
        Ok(if is_new || plan.1.is_some() { plan } else { (Commits::NoneNew, None) })
    }

    /// This checkout's files, with the thread's work back in them where it has been put away.
    fn our_files(
        &self,
        snapshot: &mut Snapshot,
        status: &Status,
        held: &Held,
        shelves: &Shelves,
    ) -> Result<Restored> {
        let Some(work) = held.work(&self.git)? else {
            return Ok(Restored { tree: snapshot.files_tree.clone(), paths: Vec::new() });
        };
        let mut drift = self.git.diff(&work, &snapshot.files_tree)?;
        let hidden = snapshot.hidden(&mut drift);
        if !hidden.is_empty() {
            // The thread brought these, so it may change them, though they are ignored here.
            snapshot.add(&tree::paths(&hidden))?;
            drift = self.git.diff(&work, &snapshot.files_tree)?;
        }
        let trees = (&*work, &*snapshot.files_tree);
        let missing = Missing::find(&self.git, status.head.as_deref(), trees, &drift)?;
        let mut put_away = missing.shelved(shelves, held, status)?;
        if missing.was_cleaned(shelves, held) {
            put_away.extend(missing.gone());
        }
        missing.restore(&put_away, self.scratch)
    }

    /// A 0.2.0 sender names no `held`. It was not shown what it had undone, and may only have put
    /// that away, so that work stays.
    fn their_files(&self, shared: &Held) -> Result<Restored> {
        let changes = self.incoming.changes;
        let files = self.git.tree_of(Some(&changes.snapshot))?;
        if !changes.held.is_empty() || shared.snapshots().iter().all(|s| *s != changes.began_from) {
            return Ok(Restored { tree: files, paths: Vec::new() });
        }
        let drift = self.git.diff(&changes.began_from, &files)?;
        let trees = (&*changes.began_from, &*files);
        let missing = Missing::find(&self.keeping, self.their_head.as_deref(), trees, &drift)?;
        missing.restore(&missing.gone(), self.scratch)
    }

    fn check_related(&self, ours: &str, theirs: &str) -> Result<()> {
        if self.git.merge_base(ours, theirs)?.is_some() {
            return Ok(());
        }
        match self.incoming.changes.bases.first() {
            Some(base) if self.checkout.is_shallow() => {
                let what = "the history that it shares with the sender".into();
                Err(self.incoming.missing(self.checkout, what, base))
            }
            _ => Err(Error::Unrelated(self.checkout.root().into())),
        }
    }

    fn plan(
        &self,
        rounds: &Rounds,
        (snapshot, status): (&Snapshot, &Status),
        mut files: Vec<Change>,
        index: Option<&str>,
        to: &Position,
    ) -> Result<Transaction<'_>> {
        let committed = index.map(|index| self.git.diff(&snapshot.index_tree, index));
        let committed = committed.transpose()?.unwrap_or_default();
        let index = IndexChanges::plan(&self.checkout.git, &mut files, committed)?;
        let (here, from) = ((self.checkout, self.lock), Position::of(status));
        let mut transaction = Transaction::plan(here, &self.git, rounds, files, from)?;
        let journal = &mut transaction.journal;
        (journal.index, journal.to) = (index, to.clone());
        journal.round = Some(rounds.list.len());
        Ok(transaction)
    }

    /// Gives the repository what HEAD and the index will name, and what the user is told to look at.
    fn publish(&self, merged: &Merged, index: Option<&str>, status: &Status) -> Result<()> {
        let mut revisions: Vec<_> = index.into_iter().collect();
        if let Commits::FastForwarded(head) | Commits::LeftOut(head) = &merged.commits {
            revisions.push(head);
        }
        if !merged.conflicts.is_empty() {
            revisions.push(&merged.snapshot);
        }
        if revisions.is_empty() {
            return Ok(());
        }
        self.checkout.publish(&self.git, &revisions, status.head.as_deref())
    }
}

/// Has git write the merged files to `folder`. `git` works on a copy of the index.
fn stage(transaction: &Transaction<'_>, git: &Git, folder: &Path) -> Result<()> {
    let changes = transaction.journal.swaps.iter().map(|swap| &swap.change);
    let written = git::joined(changes.clone().filter(|c| c.new.is_some()).map(|c| &c.path));
    if written.is_empty() {
        return Ok(());
    }
    git.set_entries(changes)?;
    let mut prefix = OsString::from("--prefix=");
    prefix.push(folder.join(""));
    let mut write = git.command(&["checkout-index", "-z", "--stdin"]);
    git::run("checkout-index", write.arg(prefix).stdin(git::stdin(&written)?))?;
    Ok(transaction.swaps().try_for_each(|(swap, at)| swap.inherit(&at))?)
}
