//! Packs what a checkout has and its remotes do not.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use xfer_proto::{limits, text, v1::Changes};

use crate::{
    Thread,
    checkout::Checkout,
    error::{Result, listed},
    held::Held,
    left_out,
    listing::Listing,
    objects, pack_file,
    put_away::{Missing, Shelves},
    rounds::{Round, Rounds},
    snapshot::Snapshot,
    status::Status,
    transaction,
    tree::{self, Change},
};

const FILE_NAME: &str = "xfer-changes.pack";

/// Its `Display` says what was packed, and what was not.
pub struct Packed {
    /// For the handoff, which must also have [`Self::file`] attached.
    pub changes: Changes,
    pub(crate) listing: Listing,
    has_recovered: bool,
    round: Round,
    thread: Thread,
    checkout: Checkout,
    snapshot: Snapshot,
    scratch: TempDir,
}

/// Packs the checkout whose top is `root`, for the handoff `id` to `recipient`. One state always
/// gives the same bytes, so a retry is seen as a duplicate.
pub fn pack(root: &Path, thread: &Thread, id: &str, recipient: &str) -> Result<Packed> {
    let checkout = Checkout::open(root)?;
    let (_lock, has_recovered) = transaction::settle(&checkout)?;
    let mut rounds = Rounds::read(&checkout.repository, &thread.id)?;
    thread.complete(&mut rounds, root);
    let scratch = tempfile::tempdir()?;
    let git = checkout.git_with_objects(&scratch.path().join("objects"), &[&rounds.objects()])?;
    let mut status = Status::read(&checkout.git)?;
    let earlier = rounds.live().take_while(|round| round.id != id);
    let earlier = earlier.filter(|round| !thread.withdrawn.contains(&round.id));
    let mut held = Held::among(earlier, &git, &status)?;
    let work = held.work(&git)?;

    let mut ignored = left_out::ignored_by(&rounds.ignore_files(), &checkout, &status.untracked)?;
    if let Some(work) = work.as_ref().filter(|_| !ignored.is_empty()) {
        // What the thread has carried already is no longer this checkout's alone.
        let carried = git.diff(&git.tree_of(status.head.as_deref())?, work)?;
        carried.iter().for_each(|change| _ = ignored.remove(&change.path));
    }
    let untracked = &mut status.untracked;
    let secret: Vec<_> = untracked.extract_if(.., |p| left_out::looks_secret(root, p)).collect();
    let mut ignored: Vec<_> = untracked.extract_if(.., |path| ignored.contains(path)).collect();
    let largest = pack_file::check_size(root, &status)?;

    let snapshot = Snapshot::take(&checkout, &git, &status, scratch.path())?;
    let shelves = Shelves::read(&git, &status)?;
    let fill = |held: &Held, work: Option<&str>| {
        with_absent_work(&snapshot, &status, (held, work), &shelves, scratch.path())
    };
    let (mut files, mut listing) = fill(&held, work.as_deref())?;
    let old_shelves = match held.rounds.last() {
        // That work is still put away.
        Some(last) if !listing.put_away.is_empty() => last.old_shelves.clone(),
        _ => shelves.ids(),
    };
    ignored.extend(listing.hidden.iter().filter(|path| !secret.contains(path)).cloned());
    if files != snapshot.files_tree && held.rounds.iter().any(|round| round.peer != recipient) {
        // What is absent here may go only to one who has had it already.
        let mut theirs = Held { rounds: held.rounds.clone() };
        theirs.rounds.retain(|round| round.peer == recipient);
        let known = fill(&theirs, theirs.work(&git)?.as_deref())?;
        if known.0 != files {
            (held, (files, listing)) = (theirs, known);
        }
    }

    // Only its own sender gets a snapshot back, since it may hold what was removed since.
    let began_from = held.rounds.iter().rfind(|round| !round.was_sent && round.peer == recipient);
    let began_from = began_from.map(|round| &*round.snapshot);
    let tip = snapshot.commit(&files, began_from, held.rounds.last().map(|r| &*r.snapshot))?;
    let walk = git.line(&["rev-list", "--boundary", &tip, "--not", "--remotes"])?;
    let bases: Vec<_> = walk.lines().filter_map(|line| line.strip_prefix('-')).collect();
    pack_file::write(&git, &tip, &bases, &scratch.path().join(FILE_NAME), largest)?;

    let commits = listing.fill(&git, &status, &held, &files)?;
    let all = [&listing.committed[..], &listing.tracked, &listing.untracked].concat();
    let lines = [
        ("what usually holds a secret, and was not added to git:", secret),
        ("what is ignored, or was when the thread began:", ignored),
        ("what is no ordinary file:", status.special),
        ("what is inside the submodule or nested repository", status.nested),
        ("the LFS content of", git.filtered(&all, &[b"lfs".into()])?),
        ("the unfinished merge, other than its conflict markers, in", status.unmerged),
    ];
    let changes = Changes {
        attachment: FILE_NAME.into(),
        snapshot: tip.clone(),
        bases: bases.iter().take(limits::CHANGES_LISTED).map(|&base| base.into()).collect(),
        began_from: began_from.unwrap_or_default().into(),
        commits,
        files: (listing.tracked.len() + listing.untracked.len()).try_into().unwrap_or(u32::MAX),
        left_out: lines.iter().filter_map(|(what, paths)| left_out_line(what, paths)).collect(),
        held: held.snapshots(),
    };
    let round = Round {
        id: id.into(),
        peer: recipient.into(),
        was_sent: true,
        snapshot: tip,
        commit: git.commit_tree(
            &files,
            status.head.as_deref().into_iter().chain(held.commits()),
            id,
        )?,
        head: status.head,
        branch: status.branch,
        old_shelves,
        ..Round::default()
    };
    Ok(Packed {
        changes,
        listing,
        has_recovered,
        round,
        thread: thread.clone(),
        checkout,
        snapshot,
        scratch,
    })
}

/// The snapshot's files, with what they lack of the thread's `work` only because it is left out or
/// put away. The peer must not take that for work that was undone.
fn with_absent_work(
    snapshot: &Snapshot,
    status: &Status,
    (held, work): (&Held, Option<&str>),
    shelves: &Shelves,
    scratch: &Path,
) -> Result<(String, Listing)> {
    let (git, mut files, mut listing) =
        (&snapshot.git, snapshot.files_tree.clone(), Listing::default());
    let Some(work) = work else { return Ok((files, listing)) };
    let mut drift = git.diff(work, &files)?;
    let hidden: Vec<_> = snapshot.hidden(&mut drift).iter().map(Change::reversed).collect();
    if !hidden.is_empty() {
        files = git.edited(&files, &hidden, scratch)?;
    }
    let missing = Missing::find(git, status.head.as_deref(), (work, &files), &drift)?;
    let restored = missing.restore(&missing.shelved(shelves, held, status)?, scratch)?;
    (listing.hidden, listing.put_away) = (tree::paths(&hidden), restored.paths);
    Ok((restored.tree, listing))
}

impl Packed {
    /// The pack. It is deleted when this is dropped.
    pub fn file(&self) -> PathBuf {
        self.scratch.path().join(FILE_NAME)
    }

    /// Notes in the checkout that it has sent these changes, for the thread's later rounds.
    pub fn record(&self) -> Result<()> {
        let checkout = &self.checkout;
        let lock = checkout.lock()?;
        transaction::recover(checkout, &lock)?;
        let mut rounds = Rounds::read(&checkout.repository, &self.thread.id)?;
        if rounds.live().any(|old| old.id == self.round.id && old.snapshot == self.round.snapshot) {
            return Ok(());
        }
        self.thread.complete(&mut rounds, checkout.root());
        objects::keep(&self.scratch.path().join("objects"), &rounds.objects())?;
        left_out::save_ignore_files(&self.snapshot.git, &rounds.ignore_files())?;
        rounds.list.push(self.round.clone());
        rounds.save()?;
        rounds.announce(&checkout.repository)
    }
}

fn left_out_line(what: &str, paths: &[PathBuf]) -> Option<String> {
    let line = format!("{what} {}", listed(paths));
    (!paths.is_empty()).then(|| text::shorten(&line, limits::PATH_BYTES / 4).into())
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_recovered {
            writeln!(f, "{}", transaction::RECOVERED)?;
        }
        write!(f, "Packed {}.{}", self.changes.extent(), self.listing)?;
        self.changes.left_out.iter().try_for_each(|what| write!(f, "\n  Not carried: {what}"))
    }
}
