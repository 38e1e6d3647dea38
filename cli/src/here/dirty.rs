//! Tells whether a checkout has uncommitted changes, in this process.
//!
//! `git status` would run programs that the repository configures, such as `core.fsmonitor` and
//! filters. A tool that needs no prompt comes here from outside the agent's sandbox, so none may run.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use gix::{
    ObjectId, Repository,
    bstr::BStr,
    index,
    status::{
        index_worktree::Options,
        plumbing::{
            index_as_worktree::{
                Change, EntryStatus,
                traits::{FastEq, SubmoduleStatus},
            },
            index_as_worktree_with_renames::{Entry, VisitEntry},
        },
        tree_index::TrackRenames,
    },
};

/// Below this many files, starting more threads costs more than it saves.
const FILES_FOR_THREADS: usize = 2000;

/// `head` is none before the first commit. Returns none where it cannot be told. The scan ends
/// when `stop` is set, and sets it at the first change.
pub(super) fn is_dirty(root: &Path, head: Option<ObjectId>, stop: &AtomicBool) -> Option<bool> {
    let repo = open(root)?;
    let index = repo.index_or_empty().ok()?;
    let is_staged = has_staged_changes(&repo, &index, head);
    if is_staged == Some(true) {
        return is_staged;
    }
    let counts_untracked = (repo.config_snapshot().string("status.showUntrackedFiles"))
        .is_none_or(|shown| shown != "no" && shown != "false");
    let options = Options {
        dirwalk_options: counts_untracked.then_some(repo.dirwalk_options().ok()?),
        thread_limit: (index.entries().len() < FILES_FOR_THREADS).then_some(1),
        ..Options::default()
    };
    let scan = Scan { root, stop };
    let mut verdict = Verdict { scan, repo: &repo, is_dirty: is_staged };
    let (everything, progress): ([&BStr; 0], _) = ([], &mut gix::progress::Discard);
    let finished = repo
        .index_worktree_status(
            &index,
            everything,
            &mut verdict,
            FastEq,
            scan,
            progress,
            stop,
            options,
        )
        .is_ok();
    verdict.is_dirty.filter(|&is_dirty| is_dirty || (finished && !stop.load(Ordering::Relaxed)))
}

/// Filters are the only configured programs that gix would run here.
fn open(root: &Path) -> Option<Repository> {
    let options = gix::open::Options::default().config_overrides(["index.skipHash=true"]);
    let mut repo = gix::open_opts(root, options).ok()?;
    let sections = repo
        .config_snapshot()
        .sections_and_ids_by_name("filter")
        .map(|found| found.map(|(_, id)| id).collect::<Vec<_>>());
    if let Some(ids) = sections {
        let mut config = repo.config_snapshot_mut();
        for id in ids {
            config.remove_section_by_id(id);
        }
        config.commit().ok()?;
    }
    Some(repo)
}

fn has_staged_changes(
    repo: &Repository,
    index: &index::State,
    head: Option<ObjectId>,
) -> Option<bool> {
    let Some(head) = head else { return Some(!index.entries().is_empty()) };
    let tree = repo.find_commit(head).ok()?.tree_id().ok()?.detach();
    if let Some(cached) = index.tree().filter(|cached| cached.num_entries.is_some()) {
        return Some(cached.id != tree);
    }
    let mut is_changed = false;
    let compared = repo.tree_index_status(&tree, index, None, TrackRenames::Disabled, |_, _, _| {
        is_changed = true;
        Ok(std::ops::ControlFlow::Break(()))
    });
    compared.ok().map(|_| is_changed)
}

#[derive(Clone, Copy)]
struct Scan<'a> {
    root: &'a Path,
    stop: &'a AtomicBool,
}

impl Scan<'_> {
    fn path(self, relative: &BStr) -> PathBuf {
        self.root.join(OsStr::from_bytes(relative))
    }
}

/// gix's own would open a submodule with its filters on.
impl SubmoduleStatus for Scan<'_> {
    type Output = Option<bool>;

    fn status(&mut self, entry: &index::Entry, path: &BStr) -> gix::Result<Option<Option<bool>>> {
        let dir = self.path(path);
        let is_dirty = || {
            let head: ObjectId = xfer_checkout::describe(&dir).commit.parse().ok()?;
            if head == entry.id { is_dirty(&dir, Some(head), self.stop) } else { Some(true) }
        };
        Ok(dir.join(".git").exists().then(is_dirty))
    }
}

struct Verdict<'a> {
    scan: Scan<'a>,
    repo: &'a Repository,
    is_dirty: Option<bool>,
}

impl Verdict<'_> {
    /// A file that a filter expands, as LFS does, cannot be compared without that filter. Only a
    /// new size tells that it changed.
    fn needs_filter(&self, entry: &index::Entry, path: &BStr) -> bool {
        let size = u64::from(entry.stat.size);
        size > 0
            && self.repo.find_header(entry.id).is_ok_and(|blob| blob.size() != size)
            && self.scan.path(path).symlink_metadata().is_ok_and(|file| file.len() == size)
    }
}

impl<'a> VisitEntry<'a> for Verdict<'_> {
    type ContentChange = ();
    type SubmoduleStatus = Option<bool>;

    fn visit_entry(&mut self, found: Entry<'a, (), Option<bool>>) {
        let is_change = match &found {
            Entry::Modification {
                status: EntryStatus::Change(change), entry, rela_path, ..
            } => match change {
                Change::SubmoduleModification(is_dirty) => *is_dirty,
                _ => (!self.needs_filter(entry, rela_path)).then_some(true),
            },
            _ => Some(found.summary().is_some()),
        };
        if is_change == Some(true) {
            self.scan.stop.store(true, Ordering::Relaxed);
        }
        if self.is_dirty != Some(true) && is_change != Some(false) {
            self.is_dirty = is_change;
        }
    }
}
