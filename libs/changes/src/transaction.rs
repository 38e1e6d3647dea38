//! Changes a checkout's files, index and HEAD together: all of them, or none.
//!
//! The new files are written to a stage first, and the plan to a journal beside them. Only then is
//! anything moved. Saving the thread's rounds is the last step, and decides whether it happened.
//! After a failure, or at the next call after a kill, the journal is played backwards.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    sync::{RwLock, TryLockError},
};

use serde::{Deserialize, Serialize};

use crate::{
    checkout::{self, Checkout, MERGES, entries, found, read_json, remove_folder, write_json},
    commits::{IndexChanges, Position},
    error::{Error, Result},
    git::{self, Git},
    obstacles,
    rounds::Rounds,
    swap::{self, Places, Swap, Version},
    tree::{self, Change},
};

const FILES: &str = "files";
const STARTED: &str = "started.json";
const FINISHED: &str = "finished.json";

pub(crate) const RECOVERED: &str = "A merge here had been cut short, and was taken back.";

/// Each transaction holds this for reading while it runs.
static RUNNING: RwLock<()> = RwLock::new(());

/// Whether this process is in the middle of changing a checkout. That takes only a moment, so it
/// is better finished than interrupted.
pub fn is_changing_files() -> bool {
    matches!(RUNNING.try_write(), Err(TryLockError::WouldBlock))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Journal {
    pub(crate) thread: String,
    /// The revision of the thread's rounds before this.
    revision: u64,
    /// The place among them of the round that this merges. None where this undoes a merge.
    pub(crate) round: Option<usize>,
    pub(crate) swaps: Vec<Swap>,
    pub(crate) index: IndexChanges,
    pub(crate) from: Position,
    pub(crate) to: Position,
}

pub(crate) struct Transaction<'a> {
    checkout: &'a Checkout,
    lock: &'a File,
    stage: PathBuf,
    pub(crate) journal: Journal,
}

impl<'a> Transaction<'a> {
    /// Checks that the files are as `changes` expect them, and that nothing is in the way. `git`
    /// can read the objects that they name.
    pub(crate) fn plan(
        (checkout, lock): (&'a Checkout, &'a File),
        git: &Git,
        rounds: &Rounds,
        changes: Vec<Change>,
        from: Position,
    ) -> Result<Self> {
        let stages = stages(checkout);
        let number = numbered(&stages)?.last().map_or(0, |(number, _)| number + 1);
        let stage = stages.join(number.to_string());
        let swaps = changes.into_iter().map(|change| Swap::plan(checkout.root(), change));
        let mut swaps = swaps.collect::<Result<Vec<_>, _>>()?;
        // A new file may need the place of a deleted one.
        swaps.sort_by_key(|swap| swap.change.new.is_some());
        let in_the_way = obstacles::find(checkout.root(), &swaps);
        let changing = differing(git, &swaps, &checkout.folder().join("check"))?;
        if !changing.is_empty() {
            return Err(Error::Changing(changing));
        }
        if !in_the_way.is_empty() {
            return Err(Error::InTheWay(in_the_way));
        }
        let journal = Journal {
            thread: rounds.thread.clone(),
            revision: rounds.revision,
            round: None,
            swaps,
            index: IndexChanges::default(),
            to: from.clone(),
            from,
        };
        Ok(Self { checkout, lock, stage, journal })
    }

    /// The last merge that was finished here, unless it has been undone.
    pub(crate) fn last_merge(checkout: &'a Checkout, lock: &'a File) -> Result<Option<Self>> {
        let Some((_, stage)) = numbered(&stages(checkout))?.pop() else { return Ok(None) };
        let journal = read_json::<Journal>(&stage.join(FINISHED))?;
        let journal = journal.filter(|journal| journal.round.is_some());
        Ok(journal.map(|journal| Self { checkout, lock, stage, journal }))
    }

    pub(crate) fn swaps(&self) -> impl DoubleEndedIterator<Item = (&Swap, Places)> {
        self.journal.swaps.iter().enumerate().map(|(number, swap)| {
            (
                swap,
                Places::new(
                    self.checkout.root(),
                    &self.stage.join(FILES),
                    number,
                    &swap.change.path,
                ),
            )
        })
    }

    /// `write` puts each new file in the folder that it is given. `rounds` are as they will be.
    pub(crate) fn run(
        mut self,
        rounds: &mut Rounds,
        write: impl FnOnce(&Self, &Path) -> Result<()>,
    ) -> Result<()> {
        let _running = RUNNING.read();
        if let Err(error) = self.prepare(write).and_then(|()| self.make(rounds)) {
            recover(self.checkout, self.lock)?;
            return Err(match error {
                Error::Changing(_) => error,
                other => Error::RolledBack(other.into()),
            });
        }
        self.finish(rounds)
    }

    fn prepare(&mut self, write: impl FnOnce(&Self, &Path) -> Result<()>) -> Result<()> {
        create_stage(self.checkout, &self.stage)?;
        write(self, &self.stage.join(FILES).canonicalize()?.join("new"))?;
        let staged = self.swaps().map(|(swap, at)| match swap.change.new {
            Some(_) => Version::at(&at.staged)?.ok_or(io::ErrorKind::NotFound.into()).map(Some),
            None => Ok(None),
        });
        let staged = staged.collect::<io::Result<Vec<_>>>()?;
        self.journal.swaps.iter_mut().zip(staged).for_each(|(swap, new)| swap.new = new);
        Ok(write_json(&self.stage.join(STARTED), &self.journal)?)
    }

    fn make(&self, rounds: &mut Rounds) -> Result<()> {
        let git = self.checkout.git.guarded();
        for (swap, at) in self.swaps() {
            between_steps();
            swap.make(&at)?;
        }
        between_steps();
        self.journal.index.make(&git, self.lock)?;
        between_steps();
        self.journal.from.move_to(&self.journal.to, &git, self.lock)?;
        between_steps();
        self.swaps().try_for_each(|(swap, at)| swap.verify(&at))?;
        rounds.save()
    }

    fn finish(&self, rounds: &Rounds) -> Result<()> {
        between_steps();
        for swap in self.journal.swaps.iter().filter(|swap| swap.new.is_none()) {
            swap::remove_empty_folders(self.checkout.root(), &swap.change.path, 0);
        }
        self.journal.index.make_submodule_folders(self.checkout.root());
        let mut earlier = numbered(&stages(self.checkout))?;
        earlier.retain(|(_, stage)| *stage != self.stage);
        earlier.iter().try_for_each(|(_, stage)| remove_stage(stage))?;
        // The merge has happened. If the disk is too full for this, the next call does it.
        if rounds.announce(&self.checkout.repository).is_ok() {
            fs::rename(self.stage.join(STARTED), self.stage.join(FINISHED))?;
        }
        Ok(())
    }

    fn take_back(&self) -> Result<()> {
        for (swap, at) in self.swaps().rev() {
            between_steps();
            swap.take_back(&at)?;
        }
        // This makes room for the index, if the disk is full.
        remove_folder(&self.stage.join(FILES).join("new"))?;
        let git = self.checkout.git.guarded();
        let Journal { from, to, index, .. } = &self.journal;
        if from != to && Position::read(&git)? == *to {
            to.move_to(from, &git, self.lock)?;
        }
        index.take_back(&git, self.lock)
    }
}

/// Takes back what an earlier call left half done, and says whether that was a merge.
pub(crate) fn recover(checkout: &Checkout, lock: &File) -> Result<bool> {
    let recovered = || {
        let mut has_recovered = false;
        for (_, stage) in numbered(&stages(checkout))? {
            if let Some(journal) = read_json::<Journal>(&stage.join(STARTED))? {
                let rounds = Rounds::read(&checkout.repository, &journal.thread)?;
                let is_saved = rounds.revision > journal.revision;
                let transaction = Transaction { checkout, lock, stage: stage.clone(), journal };
                if is_saved {
                    transaction.finish(&rounds)?;
                    continue;
                }
                transaction.take_back()?;
                has_recovered |= transaction.journal.round.is_some();
            }
            if !stage.join(FINISHED).exists() {
                remove_stage(&stage)?;
            }
        }
        Ok(has_recovered)
    };
    recovered().map_err(|error: Error| Error::Unfinished(error.into()))
}

/// For a reader: waits for a merge to end, or takes back one that was cut short. Where no merge is
/// on record it writes nothing, so a checkout that cannot be written to can still be packed.
pub(crate) fn settle(checkout: &Checkout) -> Result<(Option<File>, bool)> {
    let lock = found(File::open(checkout.folder().join("lock")))?;
    let Some(lock) = lock else { return Ok((None, false)) };
    lock.lock()?;
    let has_recovered = recover(checkout, &lock)?;
    Ok((Some(lock), has_recovered))
}

fn stages(checkout: &Checkout) -> PathBuf {
    checkout.folder().join("merges")
}

/// A file can be moved only within its mount. Where the git directory is on another, the stage's
/// files are in the work tree, behind a link.
fn create_stage(checkout: &Checkout, stage: &Path) -> io::Result<()> {
    let (root, files) = (checkout.root(), stage.join(FILES));
    checkout::create_private(stage)?;
    // Two mounts of one device fail this before the names are looked up.
    let trial = fs::rename(stage.join("missing"), root.join(MERGES));
    if trial.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
        || root.metadata()?.dev() != stage.metadata()?.dev()
    {
        let folder = root.join(MERGES).join(stage.file_name().unwrap_or_default());
        remove_folder(&folder)?;
        checkout::create_private(&folder)?;
        checkout::hide(&root.join(MERGES))?;
        symlink(folder, &files)?;
    }
    checkout::create_private(&files.join("old"))
}

fn remove_stage(stage: &Path) -> io::Result<()> {
    // A stage without its journal is only leftovers, wherever this stops.
    for journal in [STARTED, FINISHED] {
        found(fs::remove_file(stage.join(journal)))?;
    }
    if let Some(files) = found(stage.join(FILES).canonicalize())? {
        remove_folder(&files)?;
    }
    remove_folder(stage)
}

/// Oldest first.
fn numbered(stages: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let number = |stage: PathBuf| Some((stage.file_name()?.to_str()?.parse().ok()?, stage));
    let mut stages: Vec<_> = entries(stages)?.into_iter().filter_map(number).collect();
    stages.sort();
    Ok(stages)
}

/// The paths whose files are not what the swaps replace. `index` is a free name.
fn differing(git: &Git, swaps: &[Swap], index: &Path) -> Result<Vec<PathBuf>> {
    let replaced = swaps.iter().filter(|swap| swap.change.old.is_some());
    let expected: Vec<_> = replaced.clone().map(|swap| swap.change.reversed()).collect();
    if expected.is_empty() {
        return Ok(Vec::new());
    }
    for leftover in [index, &index.with_extension("lock")] {
        found(fs::remove_file(leftover))?;
    }
    // An index that knows no sizes or times makes git read each file.
    let git = git.with_index(index).with_setting("core.sparseCheckout=false");
    let git = git.with_setting("core.fsmonitor=false").with_setting("core.ignoreStat=false");
    git.set_entries(&expected)?;
    let modified = git.bytes(&["ls-files", "-z", "--modified"])?;
    fs::remove_file(index)?;
    let modified: HashSet<_> = git::fields(&modified).map(git::path).collect();
    let differing = replaced.filter(|s| s.old.is_none() || modified.contains(&s.change.path));
    Ok(tree::paths(differing.map(|swap| &swap.change)))
}

/// Where a test stops a transaction, or saves a file during one.
fn between_steps() {
    #[cfg(test)]
    crate::tests::between_steps();
}
