//! Takes back the last merge in a checkout.

use std::{
    fmt, fs,
    os::unix::fs::{MetadataExt, lchown, symlink},
    path::{Path, PathBuf},
};

use xfer_proto::text::counted;

use crate::{
    checkout::Checkout,
    commits::{Index, Position},
    error::{Error, Result, listed},
    rounds::Rounds,
    transaction::{self, Journal, Transaction},
    tree,
};

/// Its `Display` says what was taken back.
#[derive(Debug)]
pub enum Undone {
    Merge {
        id: String,
        files: Vec<PathBuf>,
        head: Option<String>,
    },
    /// The last merge had been cut short.
    HalfMerge,
}

/// Takes back the last merge in the checkout whose top is `root`, unless that loses a later edit.
/// With `only`, it must be the merge of that handoff.
pub fn undo(root: &Path, only: Option<&str>) -> Result<Undone> {
    let checkout = Checkout::open(root)?;
    let lock = checkout.lock()?;
    if transaction::recover(&checkout, &lock)? {
        return Ok(Undone::HalfMerge);
    }
    let merge = Transaction::last_merge(&checkout, &lock)?.ok_or(Error::NothingToUndo)?;
    let journal = &merge.journal;
    check_unchanged(&checkout, journal)?;

    let mut rounds = Rounds::read(&checkout.repository, &journal.thread)?;
    let scratch = checkout.scratch()?;
    let git = checkout.git_with_objects(&scratch.0.join("objects"), &[&rounds.objects()])?;
    let changes: Vec<_> = journal.swaps.iter().map(|swap| swap.change.reversed()).collect();
    let mut files = tree::paths(&changes);
    files.sort();
    let edited = |error| match error {
        Error::Changing(paths) => Error::ChangedSinceMerge(format!("{} changed", listed(&paths))),
        other => other,
    };
    let planned = Transaction::plan((&checkout, &lock), &git, &rounds, changes, journal.to.clone());
    let mut undoing = planned.map_err(edited)?;
    (undoing.journal.index, undoing.journal.to) = (journal.index.reversed(), journal.from.clone());

    // What was sent after the merge had its work too, so that is no longer held either.
    let merged = rounds.list.get_mut(journal.round.unwrap_or_default()..).unwrap_or_default();
    merged.iter_mut().for_each(|round| round.is_undone = true);
    let id = merged.first().map(|round| round.id.clone()).unwrap_or_default();
    if only.is_some_and(|only| only != id) {
        return Err(Error::OtherMerge(id));
    }
    undoing.run(&mut rounds, |_, folder| copy_backups(&merge, folder)).map_err(edited)?;
    Ok(Undone::Merge {
        id,
        files,
        head: journal.from.head.clone().filter(|_| journal.from != journal.to),
    })
}

fn check_unchanged(checkout: &Checkout, journal: &Journal) -> Result<()> {
    if Position::read(&checkout.git)? != journal.to {
        return Err(Error::ChangedSinceMerge("HEAD moved".into()));
    }
    let index = Index::read(&checkout.git)?;
    let set = journal.index.0.iter().map(|entry| &entry.change);
    let staged = tree::paths(set.filter(|c| index.entry(&c.path) != c.new.as_ref()));
    match staged[..] {
        [] => Ok(()),
        _ => Err(Error::ChangedSinceMerge(format!("{} was staged", listed(&staged)))),
    }
}

/// Copies them, so that the merge can still be undone if this try fails.
fn copy_backups(merge: &Transaction<'_>, folder: &Path) -> Result<()> {
    for (swap, at) in merge.swaps().filter(|(swap, _)| swap.old.is_some()) {
        let backup = swap.backup(&at)?.ok_or(Error::NothingToUndo)?;
        let (copy, old) = (folder.join(&swap.change.path), backup.symlink_metadata()?);
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        if old.is_symlink() {
            symlink(fs::read_link(backup)?, &copy)?;
        } else {
            fs::copy(backup, &copy)?;
        }
        // Only root may give a file away.
        drop(lchown(&copy, Some(old.uid()), Some(old.gid())));
    }
    Ok(())
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Merge { id, files, head } = self else {
            return f.write_str(transaction::RECOVERED);
        };
        write!(f, "Undid the merge of {id}.")?;
        if !files.is_empty() {
            let count = counted(files.len() as u64, "file");
            write!(f, "\nPut back {count}: {}", listed(files))?;
        }
        head.iter().try_for_each(|head| write!(f, "\nHEAD moved back to {head:.12}."))
    }
}
