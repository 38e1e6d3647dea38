//! Packs what a checkout has and its remotes do not.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::Stdio,
};

use bytesize::ByteSize;
use tempfile::TempDir;
use xfer_proto::{limits, text, v1::Changes};

use crate::{
    Thread,
    checkout::Checkout,
    error::{Error, Result, listed, shown},
    expansion,
    git::{self, Git},
    held::Held,
    left_out, objects,
    put_away::{Missing, Shelves},
    rounds::{Round, Rounds},
    snapshot::Snapshot,
    status::Status,
    transaction,
    tree::{self, Change},
};

const FILE_NAME: &str = "xfer-changes.pack";
/// Uncommitted files past this are refused before git spends minutes compressing them.
const UNSAVED_BYTES: u64 = 256 << 20;
/// A pack past this is made thin: it then builds on files that a partial clone may have to fetch.
const WHOLE_BYTES: u64 = 1 << 20;

/// Its `Display` says what was packed, and what was not.
pub struct Packed {
    /// For the handoff, which must also have [`Self::file`] attached.
    pub changes: Changes,
    pub(crate) shown: Shown,
    round: Round,
    thread: Thread,
    checkout: Checkout,
    snapshot: Snapshot,
    scratch: TempDir,
}

/// Every path that a merge of these changes can alter.
#[derive(Default)]
pub(crate) struct Shown {
    pub(crate) committed: Vec<PathBuf>,
    pub(crate) tracked: Vec<PathBuf>,
    pub(crate) untracked: Vec<PathBuf>,
    /// They have no uncommitted change, but are not as an earlier round had them.
    pub(crate) taken_back: Vec<PathBuf>,
    /// They are sent as the last round had them.
    pub(crate) put_away: Vec<PathBuf>,
}

/// Packs the checkout whose top is `root`, for the handoff `id` to `recipient`. One state always
/// gives the same bytes, so a retry is seen as a duplicate.
pub fn pack(root: &Path, thread: &Thread, id: &str, recipient: &str) -> Result<Packed> {
    let checkout = Checkout::open(root)?;
    let _lock = transaction::settle(&checkout)?;
    let mut rounds = Rounds::read(&checkout.repository, &thread.id)?;
    thread.complete(&mut rounds, root);
    let scratch = tempfile::tempdir()?;
    let git = checkout.git_with_objects(&scratch.path().join("objects"), &[&rounds.objects()])?;
    let mut status = Status::read(&checkout.git)?;
    let held = Held::among(rounds.live().take_while(|round| round.id != id), &git, &status)?;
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
    let largest = check_size(root, &status)?;

    let snapshot = Snapshot::take(&checkout, &git, &status, scratch.path())?;
    let shelves = Shelves::read(&git, &status)?;
    let (mut files, mut shown) = (snapshot.files_tree.clone(), Shown::default());
    if let Some(work) = &work {
        let mut drift = git.diff(work, &files)?;
        // The peer must not take a file that is only left out for one that was deleted.
        let hidden: Vec<_> = snapshot.hidden(&mut drift).iter().map(Change::reversed).collect();
        if !hidden.is_empty() {
            files = git.edited(&files, &hidden, scratch.path())?;
            ignored.extend(tree::paths(&hidden).into_iter().filter(|path| !secret.contains(path)));
        }
        let missing = Missing::find(&git, status.head.as_deref(), (work, &files), &drift)?;
        let restored =
            missing.restore(&missing.shelved(&shelves, &held, &status)?, scratch.path())?;
        (files, shown.put_away) = (restored.tree, restored.paths);
    }

    // Only its own sender gets a snapshot back, since it may hold what was removed since.
    let began_from = held.rounds.iter().rfind(|round| !round.was_sent && round.peer == recipient);
    let began_from = began_from.map(|round| &*round.snapshot);
    let tip = snapshot.commit(&files, began_from)?;
    let walk = git.line(&["rev-list", "--boundary", &tip, "--not", "--remotes"])?;
    let bases: Vec<_> = walk.lines().filter_map(|line| line.strip_prefix('-')).collect();
    write_pack(&git, &tip, &bases, &scratch.path().join(FILE_NAME), largest)?;

    let commits = shown.list(&git, &status, &held, &files)?;
    let all = [&shown.committed[..], &shown.tracked, &shown.untracked].concat();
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
        files: (shown.tracked.len() + shown.untracked.len()).try_into().unwrap_or(u32::MAX),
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
        old_shelves: match held.rounds.last() {
            // That work is still put away.
            Some(last) if !shown.put_away.is_empty() => last.old_shelves.clone(),
            _ => shelves.ids(),
        },
        ..Round::default()
    };
    Ok(Packed { changes, shown, round, thread: thread.clone(), checkout, snapshot, scratch })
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

impl Shown {
    /// Fills in the lists for the tree `files`, and counts the unpushed commits.
    fn list(&mut self, git: &Git, status: &Status, held: &Held, files: &str) -> Result<u32> {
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
        let named: HashSet<_> = [&self.committed, &self.tracked, &self.untracked, &self.put_away]
            .into_iter()
            .flatten()
            .collect();
        let mut taken_back = BTreeSet::new();
        for commit in held.commits() {
            taken_back.extend(tree::paths(&git.diff(commit, files)?));
        }
        self.taken_back = taken_back.into_iter().filter(|path| !named.contains(path)).collect();
        Ok(commits.try_into().unwrap_or(u32::MAX))
    }
}

fn left_out_line(what: &str, paths: &[PathBuf]) -> Option<String> {
    let line = format!("{what} {}", listed(paths));
    (!paths.is_empty()).then(|| text::shorten(&line, limits::PATH_BYTES / 4).into())
}

/// Returns the largest uncommitted file.
fn check_size(root: &Path, status: &Status) -> Result<Option<PathBuf>> {
    let size = |path: &Path| root.join(path).symlink_metadata().map_or(0, |found| found.len());
    let files: Vec<_> = status.unsaved().into_iter().map(|path| (size(&path), path)).collect();
    if files.len() as u64 > expansion::FILES {
        return Err(expansion::too_many_files());
    }
    let total: u64 = files.iter().map(|(size, _)| size).sum();
    let largest = files.into_iter().max().map(|(_, path)| path);
    if total > UNSAVED_BYTES {
        let limit = format!("{} before compression", ByteSize(UNSAVED_BYTES));
        return Err(Error::TooLarge { limit, largest });
    }
    Ok(largest)
}

fn write_pack(
    git: &Git,
    tip: &str,
    bases: &[&str],
    file: &Path,
    largest: Option<PathBuf>,
) -> Result<()> {
    let revisions = format!("{tip}\n--not\n{}\n", bases.join("\n"));
    // One thread and no reuse: the bytes then do not depend on how the objects are stored.
    let options = ["--revs", "--stdout", "--quiet", "--threads=1", "--no-reuse-object"];
    let limit = limits::ATTACHMENT_BYTES as u64;
    for (form, limit) in [("--no-thin", WHOLE_BYTES), ("--thin", limit)] {
        let mut child = (git.command(&["pack-objects", form]).args(options))
            .stdin(git::stdin(revisions.as_bytes())?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdout = child.stdout.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        // Past the limit the pipe closes, which ends git.
        let size = io::copy(&mut stdout.take(limit + 1), &mut File::create(file)?)?;
        let output = child.wait_with_output()?;
        if size <= limit {
            git::checked("pack-objects", output)?;
            // The recipient would refuse what this refuses, when the sender can no longer mend it.
            return expansion::check_objects(file, tip);
        }
    }
    Err(Error::TooLarge { limit: ByteSize(limit).to_string(), largest })
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shown { committed, tracked, untracked, taken_back, put_away } = &self.shown;
        write!(f, "Packed {}.", self.changes.extent())?;
        for (label, paths) in [
            ("Committed", committed),
            ("Changed", tracked),
            ("Put away here, so sent as the last round had them", put_away),
        ] {
            if !paths.is_empty() {
                write!(f, "\n  {label}: {}", listed(paths))?;
            }
        }
        if !taken_back.is_empty() {
            write!(
                f,
                "\n  Undone, deleted or updated since an earlier round: {}",
                listed(taken_back)
            )?;
        }
        // Every one is named, since any of them may hold a secret.
        for path in untracked {
            write!(f, "\n  Untracked: {}", shown(path))?;
        }
        self.changes.left_out.iter().try_for_each(|what| write!(f, "\n  Not carried: {what}"))
    }
}
