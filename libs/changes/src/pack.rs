//! Packs what a checkout has and its remotes do not.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use bytesize::ByteSize;
use tempfile::TempDir;
use xfer_proto::{limits, text, v1::Changes};

use crate::{
    error::{Error, Result, listed, shown},
    git::{self, Git},
    snapshot::Snapshot,
    status::Status,
};

const FILE_NAME: &str = "xfer-changes.pack";
/// Uncommitted files past this are refused before git spends minutes compressing them.
const UNSAVED_BYTES: u64 = 256 << 20;

/// Its `Display` says what was packed, and what could not be.
pub struct Packed {
    /// For the handoff, which must also have [`Self::file`] attached.
    pub changes: Changes,
    tracked: Vec<PathBuf>,
    untracked: Vec<PathBuf>,
    scratch: TempDir,
}

impl Packed {
    /// The pack. It is deleted when this is dropped.
    pub fn file(&self) -> PathBuf {
        self.scratch.path().join(FILE_NAME)
    }
}

/// Packs the checkout whose top is `root`, and writes nothing to it or its repository. One state
/// always gives the same bytes, so a retry is seen as a duplicate.
///
/// For a reply, `replying_to` is its recipient. The last changes of theirs that were applied here
/// become the base for their merge. Nobody else gets those, as they may hold what was since removed.
pub fn pack(root: &Path, replying_to: Option<&str>) -> Result<Packed> {
    let git = Git::open(root)?;
    let status = Status::read(&git)?;
    let largest = check_size(root, &status)?;
    let applied = xfer_checkout::applied(root).into_iter();
    let began_from = match applied.rev().find(|applied| Some(&*applied.sender) == replying_to) {
        Some(applied) => git.commit(&applied.snapshot)?,
        None => None,
    };

    let scratch = tempfile::tempdir()?;
    let git = with_objects_in(&scratch.path().join("objects"), git)?;
    let snapshot = Snapshot::take(&git, &status, scratch.path())?;
    let files = match &began_from {
        Some(earlier) => snapshot.files_tree_since(earlier)?,
        None => snapshot.files_tree()?,
    };
    let index = snapshot.commit(&snapshot.index_tree, &[snapshot.head.as_deref()])?;
    let tip = snapshot.commit(&files, &[Some(&index), began_from.as_deref()])?;

    let walk = git.line(&["rev-list", "--boundary", &tip, "--not", "--remotes"])?;
    let bases: Vec<_> = walk.lines().filter_map(|line| line.strip_prefix('-')).collect();
    write_pack(&git, &tip, &bases, &scratch.path().join(FILE_NAME), largest)?;
    let commits = match &status.head {
        Some(head) => git.line(&["rev-list", "--count", head, "--not", "--remotes"])?,
        None => String::new(),
    };
    let mut tracked = [&status.staged[..], &status.modified, &status.deleted].concat();
    tracked.sort();
    tracked.dedup();
    let changes = Changes {
        attachment: FILE_NAME.into(),
        left_out: left_out(&git, &status, bases.first().copied(), &tip)?,
        snapshot: tip,
        bases: bases.iter().take(limits::CHANGES_LISTED).map(|&base| base.into()).collect(),
        began_from: began_from.unwrap_or_default(),
        commits: commits.parse().unwrap_or_default(),
        files: (tracked.len() + status.untracked.len()).try_into().unwrap_or(u32::MAX),
    };
    Ok(Packed { changes, tracked, untracked: status.untracked, scratch })
}

/// Returns the largest uncommitted file.
fn check_size(root: &Path, status: &Status) -> Result<Option<PathBuf>> {
    let size = |path: &Path| root.join(path).symlink_metadata().map_or(0, |found| found.len());
    let files: Vec<_> = status.unsaved().into_iter().map(|path| (size(&path), path)).collect();
    let total: u64 = files.iter().map(|(size, _)| size).sum();
    let largest = files.into_iter().max().map(|(_, path)| path);
    if total > UNSAVED_BYTES {
        let limit = format!("{} before compression", ByteSize(UNSAVED_BYTES));
        return Err(Error::TooLarge { limit, largest });
    }
    Ok(largest)
}

/// New objects go to `dir`, so that the repository keeps no copy of an untracked file.
fn with_objects_in(dir: &Path, git: Git) -> Result<Git> {
    fs::create_dir_all(dir.join("info"))?;
    fs::write(dir.join("info/alternates"), git.path("objects")?.as_os_str().as_bytes())?;
    Ok(git.with_variable("GIT_OBJECT_DIRECTORY", dir))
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
    let options = ["--revs", "--thin", "--stdout", "--quiet", "--threads=1", "--no-reuse-object"];
    let mut child = (git.command(&["pack-objects"]).args(options))
        .stdin(git::stdin(revisions.as_bytes())?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let limit = limits::ATTACHMENT_BYTES as u64;
    let stdout = child.stdout.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    // Past the limit the pipe closes, which ends git.
    let size = io::copy(&mut stdout.take(limit + 1), &mut File::create(file)?)?;
    let output = child.wait_with_output()?;
    if size > limit {
        return Err(Error::TooLarge { limit: ByteSize(limit).to_string(), largest });
    }
    git::checked("pack-objects", output).map(drop)
}

fn left_out(git: &Git, status: &Status, base: Option<&str>, tip: &str) -> Result<Vec<String>> {
    let base = base.map_or_else(|| git.empty_tree(), |base| Ok(base.into()))?;
    let in_lfs = git.filtered(&git.changed(&base, tip, "AMT")?, &[b"lfs".into()])?;
    let kinds = [
        ("what is inside the submodule or nested repository", &status.nested),
        ("the LFS content of", &in_lfs),
        ("the unfinished merge, other than its conflict markers, in", &status.unmerged),
    ];
    let lines = kinds.iter().filter(|(_, paths)| !paths.is_empty());
    let lines = lines.map(|(what, paths)| format!("{what} {}", listed(paths)));
    Ok(lines.map(|line| text::shorten(&line, limits::PATH_BYTES / 4).into()).collect())
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Packed {}.", self.changes.extent())?;
        if !self.tracked.is_empty() {
            write!(f, "\n  Changed: {}", listed(&self.tracked))?;
        }
        // Every one is named, since any of them may hold a secret.
        for path in &self.untracked {
            write!(f, "\n  Untracked: {}", shown(path))?;
        }
        self.changes.left_out.iter().try_for_each(|what| write!(f, "\n  Not carried: {what}"))
    }
}
