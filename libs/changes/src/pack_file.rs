//! Has git write a pack, within the limits of a handoff.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::Stdio,
};

use bytesize::ByteSize;
use xfer_proto::limits;

use crate::{
    error::{Error, Result},
    expansion,
    git::{self, Git},
    status::Status,
};

/// Uncommitted files past this are refused before git spends minutes compressing them.
const UNSAVED_BYTES: u64 = 256 << 20;
/// A pack past this is made thin: it then builds on files that a partial clone may have to fetch.
const WHOLE_BYTES: u64 = 1 << 20;

/// Returns the largest uncommitted file.
pub(crate) fn check_size(root: &Path, status: &Status) -> Result<Option<PathBuf>> {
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

pub(crate) fn write(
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
