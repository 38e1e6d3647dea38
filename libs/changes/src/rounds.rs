//! What one checkout has sent and merged in one thread, as it is kept on disk.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use xfer_checkout::{Exchange, Repository};

use crate::{
    checkout::{self, entries, read_json, remove_folder, write_json},
    error::Result,
    objects, worktree,
};

/// git itself keeps a commit that was rebased away for as long.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const FILE: &str = "rounds.json";

/// One handoff's changes, and how this checkout stood once it had them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) id: String,
    /// The other end of the handoff.
    pub(crate) peer: String,
    pub(crate) was_sent: bool,
    pub(crate) is_undone: bool,
    pub(crate) snapshot: String,
    /// Earlier snapshots whose work came with this one.
    pub(crate) includes: Vec<String>,
    /// The snapshot's files. Its parents are its checkout's HEAD, and the `commit` of each earlier
    /// round that both checkouts held. That lets git find the base of a merge.
    pub(crate) commit: String,
    pub(crate) head: Option<String>,
    pub(crate) branch: Option<String>,
    /// The stashes and the like that were there already, and so hold none of this round's work.
    pub(crate) old_shelves: Vec<String>,
    /// The files that its merge left with git's markers.
    #[serde(default)]
    pub(crate) conflicts: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rounds {
    /// Rises with each save.
    pub(crate) revision: u64,
    /// Oldest first.
    pub(crate) list: Vec<Round>,
    #[serde(skip)]
    pub(crate) thread: String,
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

impl Rounds {
    pub(crate) fn read(repository: &Repository, thread: &str) -> Result<Self> {
        let folder = checkout::folder(repository).join("threads").join(thread);
        let mut rounds = match read_json(&folder.join(FILE))? {
            Some(rounds) => rounds,
            None => Self { list: merged_by_0_2(repository, thread), ..Self::default() },
        };
        (rounds.thread, rounds.folder) = (thread.into(), folder);
        Ok(rounds)
    }

    /// Holds the snapshots of these rounds.
    pub(crate) fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    /// Holds the checkout's `.gitignore` files, as they were when the thread began.
    pub(crate) fn ignore_files(&self) -> PathBuf {
        self.folder.join("ignores")
    }

    pub(crate) fn live(&self) -> impl DoubleEndedIterator<Item = &Round> {
        self.list.iter().filter(|round| !round.is_undone)
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.revision += 1;
        fs::create_dir_all(&self.folder)?;
        Ok(write_json(&self.folder.join(FILE), self)?)
    }

    /// Copies the rounds and their snapshots to `folder`.
    pub(crate) fn copy_to(&self, folder: &Path) -> Result<()> {
        checkout::create_private(folder)?;
        objects::keep(&self.objects(), &folder.join("objects"))?;
        Ok(write_json(&folder.join(FILE), self)?)
    }

    /// Takes the rounds that [`Self::copy_to`] left in `folder`.
    pub(crate) fn copy_from(&mut self, folder: &Path) -> Result<()> {
        objects::keep(&folder.join("objects"), &self.objects())?;
        self.list = read_json::<Self>(&folder.join(FILE))?.unwrap_or_default().list;
        Ok(())
    }

    /// Lets envelopes name this checkout, and forgets the threads that have long been quiet.
    pub(crate) fn announce(&self, repository: &Repository) -> Result<()> {
        let latest = self.live().map(|round| Exchange {
            id: round.id.clone(),
            peer: round.peer.clone(),
            snapshot: round.snapshot.clone(),
            thread: Some(self.thread.clone()),
            was_sent: round.was_sent,
        });
        Exchange::replace(repository, &self.thread, latest.collect())?;
        let own = worktree::thread_of(repository)?;
        for folder in entries(self.folder.parent().unwrap_or(&self.folder))? {
            let is_old = folder.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR);
            if is_old && own.as_ref().is_none_or(|own| !folder.ends_with(own)) {
                remove_folder(&folder)?;
            }
        }
        Ok(())
    }
}

/// 0.2.0 noted no thread. The handoff that began a thread is known to be of it, by its id.
fn merged_by_0_2(repository: &Repository, thread: &str) -> Vec<Round> {
    let exchanges = xfer_checkout::exchanges(repository).into_iter();
    let first = exchanges.filter(|old| old.thread.is_none() && old.id == thread).take(1);
    let round = first.map(|Exchange { id, peer, snapshot, .. }| Round {
        id,
        peer,
        commit: snapshot.clone(),
        snapshot,
        ..Round::default()
    });
    round.collect()
}
