//! Tells whether a checkout has uncommitted changes, in this process.
//!
//! `git status` would run programs that the repository configures, such as `core.fsmonitor` and
//! filters. A tool that needs no prompt comes here from outside the agent's sandbox, so none may run.

use std::{
    ffi::OsStr,
    ops::ControlFlow,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use gix::{
    ObjectId, Repository,
    bstr::BStr,
    dir, filter, index, pathspec,
    status::{
        plumbing::index_as_worktree::{
            Change, Context, EntryStatus, Options, VisitEntry,
            traits::{FastEq, SubmoduleStatus},
        },
        tree_index::TrackRenames,
    },
    worktree::stack::state::attributes::Source,
};

/// Below this many files, starting threads costs more than it saves.
const FILES_FOR_THREADS: usize = 500;

/// `head` is none before the first commit. Returns none where it cannot be told. The scan ends
/// when `stop` is set, and sets it at the first change.
pub(super) fn is_dirty(root: &Path, head: Option<ObjectId>, stop: &AtomicBool) -> Option<bool> {
    let options = gix::open::Options::default().config_overrides(["index.skipHash=true"]);
    let repo = gix::open_opts(root, options).ok()?;
    let index = repo.index_or_empty().ok()?;
    let scan = Scan { root, index: &index, stop };
    let staged = scan.has_staged(&repo, head);
    if staged == Some(true) {
        return staged;
    }
    let (edited, untracked) = if scan.is_large() {
        thread::scope(|scope| {
            let second = repo.clone();
            let untracked = scope.spawn(move || scan.has_untracked(&second));
            (scan.has_edited(&repo), untracked.join().ok().flatten())
        })
    } else {
        (scan.has_edited(&repo), scan.has_untracked(&repo))
    };
    either(staged, either(edited, untracked))
}

/// A change that was found outweighs what could not be told.
fn either(one: Option<bool>, other: Option<bool>) -> Option<bool> {
    if one == Some(true) || other == Some(false) { one } else { other }
}

#[derive(Clone, Copy)]
struct Scan<'a> {
    root: &'a Path,
    index: &'a index::State,
    stop: &'a AtomicBool,
}

impl Scan<'_> {
    fn is_large(self) -> bool {
        self.index.entries().len() >= FILES_FOR_THREADS
    }

    fn has_staged(self, repo: &Repository, head: Option<ObjectId>) -> Option<bool> {
        let Some(head) = head else { return Some(!self.index.entries().is_empty()) };
        let tree = repo.find_commit(head).ok()?.tree_id().ok()?.detach();
        if let Some(cached) = self.index.tree().filter(|cached| cached.num_entries.is_some()) {
            return Some(cached.id != tree);
        }
        let mut is_changed = false;
        let compared =
            repo.tree_index_status(&tree, self.index, None, TrackRenames::Disabled, |_, _, _| {
                is_changed = true;
                Ok(ControlFlow::Break(()))
            });
        compared.ok().map(|_| is_changed)
    }

    fn has_edited(self, repo: &Repository) -> Option<bool> {
        let mut filters = filter::Pipeline::options(repo).ok()?;
        // These are the only configured programs that gix would run here.
        filters.drivers.clear();
        let context = Context {
            pathspec: pathspec::Search::from_specs([], None, self.root).ok()?,
            stack: repo.attributes_only(self.index, Source::WorktreeThenIdMapping).ok()?.detach(),
            filter: filter::plumbing::Pipeline::new(
                Default::default(),
                repo.object_hash(),
                filters,
            ),
            should_interrupt: self.stop,
        };
        let options = Options {
            fs: repo.filesystem_options().ok()?,
            stat: repo.stat_options().ok()?,
            thread_limit: (!self.is_large()).then_some(1),
            ..Options::default()
        };
        let mut verdict = Verdict { scan: self, repo, is_dirty: Some(false) };
        let scanned = gix::status::plumbing::index_as_worktree(
            self.index,
            self.root,
            &mut verdict,
            FastEq,
            self,
            repo.objects.clone(),
            &mut gix::progress::Discard,
            context,
            options,
        );
        verdict.conclude(scanned.is_ok())
    }

    fn has_untracked(self, repo: &Repository) -> Option<bool> {
        let shown = repo.config_snapshot().string("status.showUntrackedFiles");
        if shown.is_some_and(|shown| shown == "no" || shown == "false") {
            return Some(false);
        }
        let (everything, options): ([&BStr; 0], _) = ([], repo.dirwalk_options().ok()?);
        let mut verdict = Verdict { scan: self, repo, is_dirty: Some(false) };
        let walked = repo.dirwalk(self.index, everything, self.stop, options, &mut verdict);
        verdict.conclude(walked.is_ok())
    }
}

/// gix's own would open a submodule with its filters on.
impl SubmoduleStatus for Scan<'_> {
    type Output = Option<bool>;

    fn status(&mut self, entry: &index::Entry, path: &BStr) -> gix::Result<Option<Option<bool>>> {
        let dir = self.root.join(OsStr::from_bytes(path));
        let is_dirty = || {
            let head: ObjectId = crate::describe(&dir).commit.parse().ok()?;
            if head == entry.id { is_dirty(&dir, Some(head), self.stop) } else { Some(true) }
        };
        Ok(dir.join(".git").exists().then(is_dirty))
    }
}

/// What one pass over the files has found so far.
struct Verdict<'a> {
    scan: Scan<'a>,
    repo: &'a Repository,
    is_dirty: Option<bool>,
}

impl Verdict<'_> {
    fn note(&mut self, is_change: Option<bool>) {
        self.is_dirty = either(self.is_dirty, is_change);
        if is_change == Some(true) {
            self.scan.stop.store(true, Ordering::Relaxed);
        }
    }

    /// Only a pass that reached its end can tell that nothing changed.
    fn conclude(&self, succeeded: bool) -> Option<bool> {
        let is_whole = succeeded && !self.scan.stop.load(Ordering::Relaxed);
        self.is_dirty.filter(|&is_dirty| is_dirty || is_whole)
    }

    /// A file that a filter expands, as LFS does, cannot be compared without that filter. Only a
    /// new size tells that it changed.
    fn needs_filter(&self, entry: &index::Entry, path: &BStr) -> bool {
        let size = u64::from(entry.stat.size);
        let file = self.scan.root.join(OsStr::from_bytes(path));
        size > 0
            && self.repo.find_header(entry.id).is_ok_and(|blob| blob.size() != size)
            && file.symlink_metadata().is_ok_and(|file| file.len() == size)
    }
}

impl<'a> VisitEntry<'a> for Verdict<'_> {
    type ContentChange = ();
    type SubmoduleStatus = Option<bool>;

    fn visit_entry(
        &mut self,
        _: &'a [index::Entry],
        entry: &'a index::Entry,
        _: usize,
        path: &'a BStr,
        status: EntryStatus<(), Option<bool>>,
    ) {
        self.note(match status {
            EntryStatus::NeedsUpdate(_) => Some(false),
            EntryStatus::Conflict { .. } | EntryStatus::IntentToAdd => Some(true),
            EntryStatus::Change(Change::SubmoduleModification(is_dirty)) => is_dirty,
            EntryStatus::Change(_) => (!self.needs_filter(entry, path)).then_some(true),
        });
    }
}

impl dir::walk::Delegate for Verdict<'_> {
    fn emit(&mut self, found: dir::EntryRef<'_>, _: Option<dir::entry::Status>) -> ControlFlow<()> {
        // git cannot track a socket or a pipe, and so does not show one.
        let is_trackable = found.disk_kind != Some(dir::entry::Kind::Untrackable);
        if is_trackable && found.status == dir::entry::Status::Untracked {
            self.note(Some(true));
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}
